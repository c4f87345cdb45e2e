//! Keeps a folder to one holder, which may be several processes, for as long as any of them lives.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use super::system;

/// A holder that was just killed may take a moment to go, so it is given this many pauses.
const ATTEMPTS: u32 = 20;
const PAUSE: Duration = Duration::from_millis(50);

/// A shared lock on the file `.KIND-HOLDER.lock`. The system drops it with its process, so a crash shuts nobody out.
/// On a file system without locks, it excludes nobody.
pub(crate) struct FolderLock {
    file: File,
    path: PathBuf,
}

impl FolderLock {
    /// Gives nothing if another holder has this kind of lock on the folder. Of two that come at once, at most one gets it.
    pub(crate) fn take(folder: &Path, kind: &str, holder: &[u8]) -> io::Result<Option<Self>> {
        let prefix = format!(".{kind}-");
        let own = Self::share(folder.join(format!("{prefix}{:08x}.lock", crc32fast::hash(holder))))?;
        for _ in 0..ATTEMPTS {
            let mut others = fs::read_dir(folder)?.flatten().filter(|entry| {
                let name = entry.file_name().to_string_lossy().into_owned();
                name.starts_with(&prefix) && name.ends_with(".lock") && entry.path() != own.path
            });
            if !others.any(|other| is_held_or_remove(&other.path())) {
                return Ok(Some(own));
            }
            thread::sleep(PAUSE);
        }
        Ok(None)
    }

    fn share(path: PathBuf) -> io::Result<Self> {
        loop {
            let file = File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
            // Until it is locked, another process may take it for a leftover and remove it.
            if file.lock_shared().is_err() || system::has_name(&file, &path) {
                return Ok(Self { file, path });
            }
        }
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        let _ = self.file.unlock();
        is_held_or_remove(&self.path);
    }
}

fn is_held_or_remove(path: &Path) -> bool {
    // NFS locks only a file that is open for writing, but another user's can only be read.
    let Ok(file) = File::options().write(true).open(path).or_else(|_| File::open(path)) else { return false };
    let is_held = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    if !is_held && system::has_name(&file, path) {
        let _ = fs::remove_file(path);
    }
    is_held
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_stays_with_its_holder_until_the_last_of_its_processes_goes() {
        let folder = tempfile::tempdir().unwrap();
        let take = |kind, holder| FolderLock::take(folder.path(), kind, holder).unwrap();
        fs::write(folder.path().join(".job-crashed.lock"), "").unwrap();
        let (first, second) = (take("job", b"a").unwrap(), take("job", b"a").unwrap());
        drop(first);
        assert!(take("job", b"b").is_none() && take("launch", b"b").is_some());
        drop(second);
        assert!(take("job", b"b").is_some());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }
}
