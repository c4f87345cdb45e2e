//! A folder of files that are replaced whole or not at all.

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use crate::error::{Error, Result};
use crate::os;

const LOCK: &str = "lock";

/// A file that is being written aside. Dropping it leaves the old file as it was.
pub(crate) trait PendingFile: Write {
    /// Once this succeeds, the file survives a crash. If it fails, the file is the old one or the new one.
    fn commit(self: Box<Self>) -> io::Result<()>;

    fn commit_in_background(self: Box<Self>) -> Box<dyn BackgroundWork>;
}

pub(crate) type DiskWork = Box<dyn FnOnce(&mut dyn Disk) -> Result<()> + Send>;

/// Once this is dropped, its work does nothing more to the disk.
pub(crate) trait BackgroundWork {
    fn is_done(&mut self) -> bool;

    fn wait(self: Box<Self>) -> Result<()>;
}

pub(crate) trait Disk {
    fn create(&mut self, name: &str) -> io::Result<Box<dyn PendingFile>>;

    fn open(&self, name: &str) -> io::Result<Box<dyn Read>>;

    fn names(&self) -> Vec<String>;

    /// The folders that servers of other numbers have, or had, beside this one.
    fn neighbours(&self) -> Vec<(usize, Box<dyn Disk>)>;

    /// Removes every other file that it can. Once this returns, a loss of power brings none of them back.
    fn retain(&mut self, keep: &dyn Fn(&str) -> bool);

    /// Begins work on this disk that the caller does not wait for.
    fn in_background(&self, work: DiskWork) -> Box<dyn BackgroundWork>;

    /// How to name a file, or with "" the folder, to a person.
    fn display_path(&self, name: &str) -> String;

    /// Gives a disk that has failed some time to recover.
    fn wait_before_retry(&self, pause: std::time::Duration) {
        thread::sleep(pause);
    }
}

impl dyn Disk + '_ {
    pub fn write(
        &mut self,
        name: &str,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let written = self.create(name).and_then(|mut file| contents(&mut file).and_then(|()| file.commit()));
        written.map_err(|error| self.cannot_write(name, error))
    }

    pub fn cannot_write(&self, name: &str, why: impl Display) -> Error {
        Error::failure(format!("cannot write {}: {why}", self.display_path(name)))
    }
}

impl PendingFile for os::AtomicFile {
    fn commit(self: Box<Self>) -> io::Result<()> {
        os::AtomicFile::commit(*self)
    }

    fn commit_in_background(self: Box<Self>) -> Box<dyn BackgroundWork> {
        DiskThread::spawn(move || self.commit().map_err(|error| Error::failure(error.to_string())))
    }
}

pub(crate) struct Folder {
    path: PathBuf,
    lock: Option<File>,
    /// It exists only while it holds a file.
    is_transient: bool,
}

/// Which server has used this output folder, if exactly one has.
pub(super) fn only_server_in(out: &Path) -> Option<u32> {
    if let [(server, _)] = server_folders(&out.join("checkpoints"))[..] { Some(server) } else { None }
}

fn server_folders(checkpoints: &Path) -> Vec<(u32, PathBuf)> {
    let entries = fs::read_dir(checkpoints).into_iter().flatten().flatten();
    let number = |entry: &fs::DirEntry| entry.file_name().to_str()?.strip_prefix("server-")?.parse().ok();
    let mut folders: Vec<_> = entries.filter_map(|entry| Some((number(&entry)?, entry.path()))).collect();
    folders.sort();
    folders
}

impl Folder {
    /// The output folder. If it will be written to, it is made and tried now, so that a run does not fail at its end.
    pub fn output(out: &Path, is_needed: bool) -> Result<Self> {
        if is_needed {
            let trial = out.join(format!("trial-{}", std::process::id()));
            os::create_folders(out)
                .and_then(|()| os::AtomicFile::create(trial))
                .map_err(|error| not_writable(out, &error))?;
        }
        Ok(Self { path: out.into(), lock: None, is_transient: false })
    }

    /// One server's folder. It is locked while in use, and removed once it is empty.
    pub fn checkpoints(out: &Path, server: usize) -> Result<Self> {
        let path = out.join("checkpoints").join(format!("server-{server}"));
        let create = || os::create_folders(&path).and_then(|()| File::create(path.join(LOCK)));
        // Another server may just have removed the empty parent folder.
        let lock = create().or_else(|_| create()).map_err(|error| not_writable(&path, &error))?;
        // Some network file systems have no locks, and work without.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::input(format!(
                "another running job keeps its checkpoints in {}; wait for it, or give another --out. \
                 If that is a frozen server of this job, end it first",
                path.display()
            )));
        }
        Ok(Self { path, lock: Some(lock), is_transient: false })
    }

    /// Where a trainer notes the job's last checkpoint. It has no lock, since a trainer may replace a frozen one.
    pub fn of_trainer(out: &Path, trainer: usize) -> Self {
        Self {
            path: out.join("checkpoints").join(format!("trainer-{trainer}")),
            lock: None,
            is_transient: true,
        }
    }

    fn remove_if_empty(&mut self) {
        if self.names().is_empty() {
            self.lock = None;
            let _ = fs::remove_file(self.path.join(LOCK));
            self.path.ancestors().take(2).for_each(|folder| _ = fs::remove_dir(folder));
        }
    }
}

fn not_writable(path: &Path, error: &io::Error) -> Error {
    Error::input(format!("cannot write in {}: {error}; give another --out", path.display()))
}

impl Disk for Folder {
    fn create(&mut self, name: &str) -> io::Result<Box<dyn PendingFile>> {
        if self.is_transient {
            os::create_folders(&self.path)?;
        }
        Ok(Box::new(os::AtomicFile::create(self.path.join(name))?))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn Read>> {
        Ok(Box::new(BufReader::new(File::open(self.path.join(name))?)))
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| name != LOCK).collect()
    }

    fn neighbours(&self) -> Vec<(usize, Box<dyn Disk>)> {
        let others = self.path.parent().into_iter().flat_map(server_folders).filter(|it| it.1 != self.path);
        let open = |path| Box::new(Self { path, lock: None, is_transient: true }) as Box<dyn Disk>;
        others.map(|(server, path)| (server as usize, open(path))).collect()
    }

    fn retain(&mut self, keep: &dyn Fn(&str) -> bool) {
        for name in self.names().into_iter().filter(|name| !keep(name)) {
            let _ = fs::remove_file(self.path.join(name));
        }
        // Windows cannot sync a folder, and journals its changes in order.
        let _ = File::open(&self.path).and_then(|folder| folder.sync_all());
        if self.is_transient {
            self.remove_if_empty();
        }
    }

    fn in_background(&self, work: DiskWork) -> Box<dyn BackgroundWork> {
        let mut folder = Self { path: self.path.clone(), lock: None, is_transient: self.is_transient };
        DiskThread::spawn(move || work(&mut folder))
    }

    fn display_path(&self, name: &str) -> String {
        self.path.join(name).display().to_string()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.lock.is_some() {
            self.remove_if_empty();
        }
    }
}

struct DiskThread(Option<io::Result<JoinHandle<Result<()>>>>);

impl DiskThread {
    fn spawn(work: impl FnOnce() -> Result<()> + Send + 'static) -> Box<dyn BackgroundWork> {
        Box::new(Self(Some(thread::Builder::new().name("disk".into()).spawn(work))))
    }

    fn join(&mut self) -> Result<()> {
        match self.0.take() {
            Some(Ok(thread)) => {
                thread.join().unwrap_or_else(|_| Err(Error::failure("crashed while it wrote")))
            }
            Some(Err(error)) => Err(Error::failure(format!("cannot start a thread: {error}"))),
            None => Ok(()),
        }
    }
}

impl BackgroundWork for DiskThread {
    fn is_done(&mut self) -> bool {
        self.0.iter().flatten().all(JoinHandle::is_finished)
    }

    fn wait(mut self: Box<Self>) -> Result<()> {
        self.join()
    }
}

impl Drop for DiskThread {
    fn drop(&mut self) {
        let _ = self.join();
    }
}
