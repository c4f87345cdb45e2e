//! Replacing a file so that readers, and a crash, find either the old one or the whole new one.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::system;

const BUFFER_BYTES: usize = 256 << 10;

/// A file that is written as `.NAME.partial`, and takes its name on `commit`. Dropping it removes it.
pub(crate) struct AtomicFile {
    // Declared first so that it closes before the file is removed, as Windows prefers.
    file: BufWriter<File>,
    temporary: RemoveOnDrop,
    path: PathBuf,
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
    pub(crate) fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref().to_owned();
        // Renaming over a device such as /dev/null would destroy it.
        let is_special = fs::metadata(&path).is_ok_and(|found| !found.is_file());
        let name = path.file_name().filter(|_| !is_special).ok_or_else(|| {
            io::Error::new(io::ErrorKind::InvalidInput, "it is a folder or a device; name an ordinary file")
        })?;
        let temporary = path.with_file_name(OsString::from_iter([".".as_ref(), name, ".partial".as_ref()]));
        let file = File::options().write(true).create(true).truncate(false).open(&temporary)?;
        // The lock tells a live writer from a crashed one's leftover. Not every file system has locks.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, "another process is writing it"));
        }
        file.set_len(0)?;
        Ok(Self {
            file: BufWriter::with_capacity(BUFFER_BYTES, file),
            temporary: RemoveOnDrop(temporary),
            path,
        })
    }

    /// Returns once the file is on disk under its name.
    pub(crate) fn commit(self) -> io::Result<()> {
        let Self { mut temporary, file, path } = self;
        file.into_inner()?.sync_all()?;
        system::replace(&temporary.0, &path)?;
        temporary.0.clear();
        Ok(())
    }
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

    #[test]
    fn a_folder_is_refused_before_anything_is_written() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(AtomicFile::create(&folder).err().unwrap().kind(), io::ErrorKind::InvalidInput);
    }
}
