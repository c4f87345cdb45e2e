//! Replacing a file so that readers, and a crash, find either the old one or the whole new one.

use std::ffi::OsString;
use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::system;

const BUFFER_BYTES: usize = 256 << 10;
/// As on Linux.
const MAX_LINKS: usize = 40;

/// A file that is written as `.NAME.partial`, and takes its name on `commit`. Dropping it removes it.
pub(crate) struct AtomicFile {
    // Declared first so that it closes before the file is removed, as Windows prefers.
    file: BufWriter<File>,
    temporary: RemoveOnDrop,
    path: PathBuf,
    /// Of the file that it replaces.
    old: Option<Metadata>,
}

/// Removes the file at this path, unless the path was taken out.
struct RemoveOnDrop(PathBuf);

impl Drop for RemoveOnDrop {
    fn drop(&mut self) {
        if !self.0.as_os_str().is_empty() {
            // A leftover does no harm: the next writer of this file takes it over.
            let _ = fs::remove_file(&self.0);
        }
    }
}

impl AtomicFile {
    /// Through a symbolic link, it is the link's target that is replaced. The old file's mode and owner are kept.
    pub(crate) fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::open(path.as_ref(), false)
    }

    /// A file that only its owner may read, whatever the old one allowed.
    pub(crate) fn create_private(path: &Path) -> io::Result<Self> {
        Self::open(path, true)
    }

    fn open(path: &Path, is_private: bool) -> io::Result<Self> {
        let old = fs::metadata(path).ok();
        let path = follow_links(path)?;
        // Renaming over a device such as /dev/null would destroy it.
        let name =
            path.file_name().filter(|_| old.as_ref().is_none_or(Metadata::is_file)).ok_or_else(|| {
                io::Error::new(
                    io::ErrorKind::InvalidInput,
                    "it is a folder or a device; name an ordinary file",
                )
            })?;
        let temporary = path.with_file_name(OsString::from_iter([".".as_ref(), name, ".partial".as_ref()]));
        let mut options = File::options();
        options.write(true).create(true).truncate(false);
        if is_private {
            system::make_private(&mut options);
        }
        let file = options.open(&temporary)?;
        // The lock tells a live writer from a crashed one's leftover. Not every file system has locks.
        // A writer that has just let go of the lock has renamed this very file, which must not be emptied.
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) || !system::has_name(&file, &temporary) {
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, "another process is writing it"));
        }
        file.set_len(0)?;
        let old = old.filter(|_| !is_private);
        // Others must not read what the old file kept from them. A leftover must stay writable, to be taken over.
        old.iter().for_each(|old| system::inherit_access(&file, old, true));
        let file = BufWriter::with_capacity(BUFFER_BYTES, file);
        Ok(Self { file, temporary: RemoveOnDrop(temporary), path, old })
    }

    /// Returns once the file is on disk under its name.
    pub(crate) fn commit(self) -> io::Result<()> {
        let Self { mut temporary, file, path, old } = self;
        let file = file.into_inner()?;
        // The long sync comes first, so that a crash hardly ever leaves a read-only leftover.
        file.sync_all()?;
        if let Some(old) = old.filter(|old| old.permissions().readonly()) {
            system::inherit_access(&file, &old, false);
        }
        system::replace(file, &temporary.0, &path)?;
        temporary.0.clear();
        Ok(())
    }
}

/// Where a chain of symbolic links ends, whether or not a file is there yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path = path.parent().unwrap_or(Path::new("")).join(target);
    }
    Err(io::Error::new(io::ErrorKind::InvalidInput, "it is a loop of symbolic links"))
}

/// Moves a file over another, which it replaces as an `AtomicFile` does.
pub(crate) fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    let mut file = AtomicFile::create(to)?;
    io::copy(&mut File::open(from)?, &mut file)?;
    file.commit()?;
    fs::remove_file(from)
}

/// Makes a folder and those above it, so that a power cut cannot take them away with the files in them.
pub(crate) fn create_folders(path: &Path) -> io::Result<()> {
    let new: Vec<_> = path.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.exists()).collect();
    fs::create_dir_all(path)?;
    new.into_iter().try_for_each(system::sync_name)
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pending(path: &Path, text: &str) -> AtomicFile {
        let mut file = AtomicFile::create(path).unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file.flush().unwrap();
        file
    }

    #[test]
    fn the_old_file_stays_until_the_commit() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("模型 1.sculler");
        let contents = || (fs::read_to_string(&path).unwrap(), fs::read_dir(&folder).unwrap().count());
        pending(&path, "old").commit().unwrap();
        drop(pending(&path, "given up"));
        assert_eq!(contents(), ("old".into(), 1));
        let file = pending(&path, "new");
        assert_eq!(contents(), ("old".into(), 2));
        file.commit().unwrap();
        assert_eq!(contents(), ("new".into(), 1));
    }

    #[test]
    fn a_leftover_is_taken_over_but_a_live_writers_file_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model");
        fs::write(folder.path().join(".model.partial"), "a long leftover").unwrap();
        let file = pending(&path, "new");
        assert_eq!(AtomicFile::create(&path).err().unwrap().kind(), io::ErrorKind::ResourceBusy);
        file.commit().unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "new");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    #[cfg(unix)]
    #[test]
    fn links_are_written_through_and_modes_are_kept() {
        use std::os::unix::fs::{PermissionsExt, symlink};
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        let mode = |name| fs::metadata(at(name)).unwrap().permissions().mode() & 0o777;
        create_folders(&at("a/b")).unwrap();
        for (target, link) in [("a/next", "current"), ("b/v1", "a/next"), ("loop", "loop")] {
            symlink(target, at(link)).unwrap();
        }
        pending(&at("current"), "first").commit().unwrap();
        for old in [0o600, 0o666, 0o440] {
            fs::set_permissions(at("a/b/v1"), fs::Permissions::from_mode(old)).unwrap();
            let file = pending(&at("current"), "second");
            assert_eq!(mode("a/b/.v1.partial"), old | 0o200);
            file.commit().unwrap();
            assert_eq!(mode("a/b/v1"), old);
        }
        assert!(at("current").is_symlink() && at("a/next").is_symlink());
        assert_eq!(fs::read_to_string(at("a/b/v1")).unwrap(), "second");
        AtomicFile::create_private(&at("current")).unwrap().commit().unwrap();
        assert_eq!(mode("a/b/v1"), 0o600);
        assert!(AtomicFile::create(at("loop")).err().unwrap().to_string().contains("loop"));
    }

    #[test]
    fn a_folder_is_refused_before_anything_is_written() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(AtomicFile::create(&folder).err().unwrap().kind(), io::ErrorKind::InvalidInput);
    }
}
