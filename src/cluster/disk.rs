//! A folder of files that are replaced whole or not at all.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::os::Draft;

const LOCK: &str = "lock";

pub(crate) trait Disk {
    /// Once this succeeds, the file survives a crash. If it fails, the file is the old one or the new one.
    fn write(
        &mut self,
        name: &str,
        contents: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()>;

    fn open(&self, name: &str) -> io::Result<Box<dyn Read>>;

    /// Removes every other file that it can.
    fn retain(&mut self, keep: &dyn Fn(&str) -> bool);

    /// How to name a file, or with "" the folder, to a person.
    fn place(&self, name: &str) -> String;
}

/// One server's checkpoint folder. It is locked while in use, and removed once it is empty.
pub(crate) struct Folder {
    path: PathBuf,
    lock: Option<File>,
}

/// Which server has used this output folder, if exactly one has.
pub(super) fn only_server_in(out: &Path) -> Option<u32> {
    let entries = fs::read_dir(out.join("checkpoints")).ok()?.flatten();
    let mut servers =
        entries.filter_map(|entry| entry.file_name().to_str()?.strip_prefix("server-")?.parse().ok());
    servers.next().filter(|_| servers.next().is_none())
}

impl Folder {
    pub fn new(out: &Path, server: usize) -> Result<Self> {
        let path = out.join("checkpoints").join(format!("server-{server}"));
        let create = || fs::create_dir_all(&path).and_then(|()| File::create(path.join(LOCK)));
        // Another server may just have removed the empty parent folder.
        let lock = create().or_else(|_| create()).map_err(|error| {
            Error::input(format!("cannot write in {}: {error}; give another --out", path.display()))
        })?;
        // Some network file systems have no locks, and work without.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::input(format!(
                "another running job keeps its checkpoints in {}; wait for it, or give another --out",
                path.display()
            )));
        }
        Ok(Self { path, lock: Some(lock) })
    }

    fn names(&self) -> impl Iterator<Item = String> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| name != LOCK)
    }
}

impl Disk for Folder {
    fn write(
        &mut self,
        name: &str,
        contents: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut draft = Draft::create(self.path.join(name))?;
        contents(&mut draft)?;
        draft.commit()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn Read>> {
        Ok(Box::new(BufReader::new(File::open(self.path.join(name))?)))
    }

    fn retain(&mut self, keep: &dyn Fn(&str) -> bool) {
        for name in self.names().filter(|name| !keep(name)) {
            let _ = fs::remove_file(self.path.join(name));
        }
    }

    fn place(&self, name: &str) -> String {
        self.path.join(name).display().to_string()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.names().next().is_none() {
            self.lock = None;
            let _ = fs::remove_file(self.path.join(LOCK));
            // Only empty folders go.
            for folder in self.path.ancestors().take(2) {
                let _ = fs::remove_dir(folder);
            }
        }
    }
}
