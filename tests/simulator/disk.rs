//! A host's disk, which fills up, fails, and outlives processes that die in the middle of a write.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, Cursor, ErrorKind, Read, Write};
use std::rc::Rc;

use super::dice::Dice;
use super::network::Port;
use crate::cluster::{Disk, PendingFile};

pub const FAILURE: &str = "the simulated disk failed";

pub struct Platter {
    pub files: BTreeMap<String, Vec<u8>>,
    /// Files whose removal no sync has followed.
    removed: Vec<(String, Vec<u8>)>,
    /// So many of the next files cannot be written.
    pub failures: usize,
    /// The writing process dies at one of its next operations.
    pub is_doomed: bool,
    dice: Dice,
}

impl Platter {
    pub fn new(dice: Dice) -> Self {
        Self { files: BTreeMap::new(), removed: Vec::new(), failures: 0, is_doomed: false, dice }
    }

    pub fn lose_power(&mut self) {
        let back = self.removed.drain(..).filter(|_| self.dice.one_in(2));
        self.files.extend(back);
    }
}

/// A process's view of its host's disk.
#[derive(Clone)]
pub struct Mount {
    pub platter: Rc<RefCell<Platter>>,
    pub port: Port,
}

impl Mount {
    /// Does one thing to the disk, unless the process is dead by then.
    fn operate(&self, operation: impl FnOnce(&mut Platter)) {
        let (platter, network) = (&mut *self.platter.borrow_mut(), &mut *self.port.network.borrow_mut());
        if network.nodes[self.port.pid].is_alive {
            operation(platter);
            if platter.is_doomed && platter.dice.one_in(3) {
                platter.is_doomed = false;
                network.end(self.port.pid, false);
            }
        }
    }
}

impl Disk for Mount {
    fn create(&mut self, name: &str) -> io::Result<Box<dyn PendingFile>> {
        let platter = &mut *self.platter.borrow_mut();
        let fails_at = platter.failures.checked_sub(1).map(|left| {
            platter.failures = left;
            platter.dice.pick(&[Stage::Write, Stage::Sync, Stage::SyncOfFolder])
        });
        Ok(Box::new(Aside { mount: self.clone(), name: name.into(), bytes: Vec::new(), fails_at }))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn Read>> {
        let bytes = self.platter.borrow().files.get(name).cloned().ok_or(ErrorKind::NotFound)?;
        Ok(Box::new(Cursor::new(bytes)))
    }

    fn retain(&mut self, keep: &dyn Fn(&str) -> bool) {
        let names: Vec<_> = self.platter.borrow().files.keys().filter(|name| !keep(name)).cloned().collect();
        for name in names {
            self.operate(|platter| platter.removed.extend(platter.files.remove_entry(&name)));
        }
        self.operate(|platter| platter.removed.clear());
    }

    fn display_path(&self, name: &str) -> String {
        name.into()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Write,
    Sync,
    /// The file has its name by then.
    SyncOfFolder,
}

struct Aside {
    mount: Mount,
    name: String,
    bytes: Vec<u8>,
    fails_at: Option<Stage>,
}

impl Aside {
    fn pass(&self, stage: Stage) -> io::Result<()> {
        if self.fails_at == Some(stage) { Err(io::Error::other(FAILURE)) } else { Ok(()) }
    }
}

impl Write for Aside {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pass(Stage::Write).and_then(|()| self.bytes.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl PendingFile for Aside {
    fn commit(self: Box<Self>) -> io::Result<()> {
        self.pass(Stage::Sync)?;
        let partial = format!(".{}.partial", self.name);
        self.mount.operate(|platter| {
            let torn = self.bytes[..platter.dice.below(self.bytes.len())].to_vec();
            platter.files.insert(partial.clone(), torn);
        });
        self.mount.operate(|platter| {
            platter.files.remove(&partial);
            platter.files.insert(self.name.clone(), self.bytes.clone());
            platter.removed.clear();
        });
        self.pass(Stage::SyncOfFolder)
    }
}
