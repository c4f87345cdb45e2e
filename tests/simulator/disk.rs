//! A host's disk, which fills up, fails, and outlives processes that die in the middle of a write.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, Cursor, ErrorKind, Read, Write};
use std::rc::Rc;

use tempfile::TempDir;

use super::network::SimulatedTransport;
use super::rng::Rng;
use crate::cluster::{BackgroundWork, Disk, DiskWork, PendingFile};
use crate::error::{Error, Result};

pub const FAILURE: &str = "the simulated disk failed";

pub struct DiskState {
    pub files: BTreeMap<String, Vec<u8>>,
    /// A real folder that gets a copy of each file, for the code that reads models by their paths.
    pub folder: Option<TempDir>,
    /// The folders that servers have left on this host, with their numbers.
    pub neighbours: Vec<(usize, Rc<RefCell<DiskState>>)>,
    /// Files whose removal no sync has followed.
    removed: Vec<(String, Vec<u8>)>,
    /// So many of the next files cannot be written.
    pub failures: usize,
    /// The writing process dies at one of its next operations.
    pub crashes_soon: bool,
    rng: Rng,
}

impl DiskState {
    pub fn new(rng: Rng, folder: Option<TempDir>) -> Self {
        let (files, neighbours, removed) = Default::default();
        Self { files, folder, neighbours, removed, failures: 0, crashes_soon: false, rng }
    }

    pub fn wipe(&mut self) {
        (self.files, self.neighbours, self.removed) = Default::default();
    }

    /// Flips a bit in some of the files.
    pub fn damage(&mut self) {
        for bytes in self.files.values_mut().filter(|bytes| !bytes.is_empty()) {
            let at = self.rng.below(bytes.len());
            bytes[at] ^= u8::from(self.rng.one_in(2)) << self.rng.below(8);
        }
    }

    pub fn lose_power(&mut self) {
        let back = self.removed.drain(..).filter(|_| self.rng.one_in(2));
        self.files.extend(back);
    }
}

/// A process's view of its host's disk.
#[derive(Clone)]
pub struct SimulatedDisk {
    pub state: Rc<RefCell<DiskState>>,
    pub transport: SimulatedTransport,
}

impl SimulatedDisk {
    fn defer(&self, work: Box<dyn FnOnce() -> Result<()>>) -> Box<dyn BackgroundWork> {
        let polls_left = self.state.borrow_mut().rng.pick(&[0, 0, 1, 3, 15]);
        Box::new(DeferredWork { work: Some(work), polls_left, result: Ok(()) })
    }

    /// Does one thing to the disk, unless the process is dead by then.
    fn operate(&self, operation: impl FnOnce(&mut DiskState)) {
        let (state, network) = (&mut *self.state.borrow_mut(), &mut *self.transport.network.borrow_mut());
        if network.nodes[self.transport.pid].is_alive {
            operation(state);
            if state.crashes_soon && state.rng.one_in(3) {
                state.crashes_soon = false;
                network.end(self.transport.pid, false);
            }
        }
    }
}

impl Disk for SimulatedDisk {
    fn names(&self) -> Vec<String> {
        self.state.borrow().files.keys().cloned().collect()
    }

    fn neighbours(&self) -> Vec<(usize, Box<dyn Disk>)> {
        let open = |state| Box::new(Self { state, ..self.clone() }) as Box<dyn Disk>;
        self.state.borrow().neighbours.iter().map(|(server, state)| (*server, open(state.clone()))).collect()
    }

    fn create(&mut self, name: &str) -> io::Result<Box<dyn PendingFile>> {
        let state = &mut *self.state.borrow_mut();
        let fails_at = state.failures.checked_sub(1).map(|left| {
            state.failures = left;
            state.rng.pick(&[WriteStage::Write, WriteStage::Sync, WriteStage::SyncOfFolder])
        });
        Ok(Box::new(PendingWrite { disk: self.clone(), name: name.into(), bytes: Vec::new(), fails_at }))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn Read>> {
        let bytes = self.state.borrow().files.get(name).cloned().ok_or(ErrorKind::NotFound)?;
        Ok(Box::new(Cursor::new(bytes)))
    }

    fn retain(&mut self, keep: &dyn Fn(&str) -> bool) {
        let names: Vec<_> = self.state.borrow().files.keys().filter(|name| !keep(name)).cloned().collect();
        for name in names {
            self.operate(|state| state.removed.extend(state.files.remove_entry(&name)));
        }
        self.operate(|state| state.removed.clear());
    }

    fn in_background(&self, work: DiskWork) -> Box<dyn BackgroundWork> {
        let mut disk = self.clone();
        self.defer(Box::new(move || work(&mut disk)))
    }

    fn display_path(&self, name: &str) -> String {
        name.into()
    }

    fn wait_before_retry(&self, _pause: std::time::Duration) {}
}

/// Work that is done at some later moment, or never if its process has died or lost interest by then.
struct DeferredWork {
    work: Option<Box<dyn FnOnce() -> Result<()>>>,
    polls_left: usize,
    result: Result<()>,
}

impl DeferredWork {
    fn run(&mut self) {
        self.work.take().into_iter().for_each(|work| self.result = work());
    }
}

impl BackgroundWork for DeferredWork {
    fn is_done(&mut self) -> bool {
        // The work takes effect a while before that is known.
        let was_done = self.work.is_none();
        match self.polls_left.checked_sub(1) {
            Some(left) => self.polls_left = left,
            None => self.run(),
        }
        was_done
    }

    fn wait(mut self: Box<Self>) -> Result<()> {
        self.run();
        self.result
    }
}

#[derive(Clone, Copy, PartialEq)]
enum WriteStage {
    Write,
    Sync,
    /// The file has its name by then.
    SyncOfFolder,
}

struct PendingWrite {
    disk: SimulatedDisk,
    name: String,
    bytes: Vec<u8>,
    fails_at: Option<WriteStage>,
}

impl PendingWrite {
    fn pass(&self, stage: WriteStage) -> io::Result<()> {
        if self.fails_at == Some(stage) { Err(io::Error::other(FAILURE)) } else { Ok(()) }
    }
}

impl Write for PendingWrite {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pass(WriteStage::Write).and_then(|()| self.bytes.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl PendingFile for PendingWrite {
    fn commit_in_background(self: Box<Self>) -> Box<dyn BackgroundWork> {
        let disk = self.disk.clone();
        disk.defer(Box::new(|| self.commit().map_err(|error| Error::failure(error.to_string()))))
    }

    fn commit(self: Box<Self>) -> io::Result<()> {
        self.pass(WriteStage::Sync)?;
        let partial = format!(".{}.partial", self.name);
        self.disk.operate(|state| {
            let torn = self.bytes[..state.rng.below(self.bytes.len())].to_vec();
            state.files.insert(partial.clone(), torn);
        });
        self.disk.operate(|state| {
            state.files.remove(&partial);
            state.files.insert(self.name.clone(), self.bytes.clone());
            state.removed.clear();
            state
                .folder
                .iter()
                .for_each(|folder| std::fs::write(folder.path().join(&self.name), &self.bytes).unwrap());
        });
        if !self.disk.transport.network.borrow().nodes[self.disk.transport.pid].is_alive {
            // The dead process's code runs on, and must not get to touch the real folder.
            return Err(io::Error::other("the process is dead"));
        }
        self.pass(WriteStage::SyncOfFolder)
    }
}
