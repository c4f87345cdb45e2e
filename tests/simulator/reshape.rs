//! The faults that take a server's files away, or move them to other servers.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::disk::DiskState;
use super::monitor::Monitor;
use super::rng::Rng;

/// Counts the disks that were harmed since the job last had all its copies.
pub struct SpareCopies {
    spare: usize,
    harmed: BTreeSet<usize>,
    /// So many generations had begun at the last harm.
    generations: u64,
}

impl SpareCopies {
    pub fn new(copies: usize) -> Self {
        Self { spare: copies - 1, harmed: BTreeSet::new(), generations: 0 }
    }

    /// Whether the job must outlive this disk too. `copies` is how many it makes on its present servers.
    pub fn take(&mut self, server: usize, copies: usize, monitor: &Monitor) -> bool {
        if monitor.stepping_generations > self.generations {
            *self = Self::new(copies);
        }
        // Once the job is done, servers drop their files.
        let is_spare =
            monitor.lead.is_none() && (self.harmed.contains(&server) || self.harmed.len() < self.spare);
        if is_spare {
            self.harmed.insert(server);
            self.generations = monitor.generations;
        }
        is_spare
    }

    /// One host may now hold every copy of a file.
    pub fn moved(&mut self, monitor: &Monitor) {
        *self = Self { generations: monitor.generations, ..Self::new(1) };
    }
}

type Folder = Rc<RefCell<DiskState>>;

/// Gives the folders of `count` servers, beside which all of `old` lie, each with its server's number.
pub fn scatter(old: Vec<(usize, Folder)>, count: usize, rng: &mut Rng) -> Vec<Folder> {
    let mut hosts = vec![Vec::new(); count];
    for (server, folder) in old {
        let beside = std::mem::take(&mut folder.borrow_mut().neighbours);
        let host = if server < count && rng.one_in(2) { server } else { rng.below(count) };
        hosts[host].extend(beside.into_iter().chain([(server, folder)]));
    }
    let settle = |(server, mut folders): (usize, Vec<(usize, Folder)>)| {
        let own = folders.iter().rposition(|(number, _)| *number == server).map(|at| folders.remove(at).1);
        let own = own.unwrap_or_else(|| Rc::new(DiskState::new(rng.fork(), None).into()));
        own.borrow_mut().neighbours = folders;
        own
    };
    hosts.into_iter().enumerate().map(settle).collect()
}
