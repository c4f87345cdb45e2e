//! A cluster by endpoint list, on loopback.

use super::{Folder, Output, Process, free_endpoint};

/// The command lines of one job's processes.
pub struct Cluster {
    pub endpoints: Vec<String>,
    trainers: usize,
    flags: String,
}

impl Cluster {
    /// Every process gets `flags`.
    pub fn new(servers: usize, trainers: usize, flags: &str) -> Self {
        Self { endpoints: (0..servers).map(|_| free_endpoint()).collect(), trainers, flags: flags.into() }
    }

    pub fn server(&self, index: usize) -> String {
        self.line(&format!("--role pserver --current-endpoint {}", self.endpoints[index]))
    }

    pub fn trainer(&self, id: usize) -> String {
        self.line(&format!("--role trainer --trainer-id {id}"))
    }

    /// The trainers, then the servers.
    pub fn lines(&self) -> Vec<String> {
        let servers = (0..self.endpoints.len()).map(|index| self.server(index));
        (0..self.trainers).map(|id| self.trainer(id)).chain(servers).collect()
    }

    /// Gives the processes in the order of `lines`.
    pub fn start(&self, folder: &Folder) -> Vec<Process> {
        let mut processes: Vec<_> = self.lines().iter().rev().map(|line| folder.start(line)).collect();
        processes.reverse();
        processes
    }

    /// Runs the job, demands that every process exits 0, and gives the trainers' outputs.
    #[track_caller]
    pub fn run(&self, folder: &Folder) -> Vec<Output> {
        let mut outputs = all_ok(self.start(folder));
        outputs.truncate(self.trainers);
        outputs
    }

    fn line(&self, role: &str) -> String {
        let Self { endpoints, trainers, flags } = self;
        format!("train {flags} --endpoints {} --trainers {trainers} {role}", endpoints.join(","))
    }
}

/// Waits for each process, and demands exit status 0.
#[track_caller]
pub fn all_ok(processes: impl IntoIterator<Item = Process>) -> Vec<Output> {
    let mut outputs = Vec::new();
    for process in processes {
        outputs.push(process.wait().ok());
    }
    outputs
}
