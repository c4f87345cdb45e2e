//! Runs the product's servers and trainers on the simulated hosts, injects faults, and restarts what dies.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tempfile::TempDir;
use wire::protocol::{Interval, Join};

use super::disk::{DiskState, SimulatedDisk};
use super::faults::{Fault, FaultKind, Trigger};
use super::jobs::{PreparedJob, scratch_folder};
use super::monitor::Monitor;
use super::network::{Host, Network, Pid, SimulatedTransport, TIMEOUT};
use super::published::PublishedFiles;
use super::reshape::{SpareCopies, scatter};
use super::rng::Rng;
use crate::cluster::{Client, Outbox, Server, ServerOptions, Servers, StorageOptions, Time, Transport};
use crate::error::Result;
use crate::options::Options;
use crate::store::{Partition, SpillOptions};
use crate::team::Team;
use crate::train::{Event, Job, Progress, Trainer};

/// Stands for a host that never comes back.
pub const FOREVER: Duration = Duration::from_secs(1 << 30);
/// With no fault for this long, a job that has not ended hangs.
const HANG_AFTER: Duration = Duration::from_secs(30 * TIMEOUT.as_secs());
const RESTART_WITHIN: Duration = Duration::from_secs(3);
/// Outages closer than this count as one, since a job needs a moment to rejoin.
pub const REJOIN_TIME: Duration = Duration::from_secs(2);

enum Process {
    Server(Box<Server>),
    Trainer(Pin<Box<dyn Future<Output = Result<Progress>>>>),
}

/// How a process ended by itself.
pub struct Exit {
    pub host: Host,
    /// A trainer's progress, or nothing from a server.
    pub result: Result<Option<Progress>>,
    /// The longest time so far in which something was always broken.
    pub longest_outage: Duration,
    pub since_last_fault: Duration,
    pub job_was_done: bool,
    /// The simulation had asked every process to stop.
    pub was_stopped: bool,
}

pub struct Simulation {
    pub prepared: Rc<PreparedJob>,
    pub network: Rc<RefCell<Network>>,
    pub disks: BTreeMap<Host, Rc<RefCell<DiskState>>>,
    pub published: PublishedFiles,
    pub exits: Vec<Exit>,
    /// Whether a process that fails or stops before the job is done is started again.
    pub restarts: bool,
    pub injected: Vec<FaultKind>,
    servers: usize,
    pub most_servers: usize,
    pub copies: usize,
    spare_copies: SpareCopies,
    pub lost_disks: usize,
    /// Whether trainers offer to be replaced, where the job allows it.
    pub replaces: bool,
    is_stopping: bool,
    checkpoints: Interval,
    /// Holds the rows of servers that spill.
    table_dir: TempDir,
    rng: Rng,
    processes: BTreeMap<Pid, Process>,
    starts: Vec<(Time, Host)>,
    faults: VecDeque<Fault>,
    last_fault_at: Time,
    outage: (Time, Time),
    longest_outage: Duration,
}

impl Simulation {
    pub fn new(prepared: Rc<PreparedJob>, servers: usize, checkpoints: Interval, rng: &mut Rng) -> Self {
        let copies = rng.pick(&[1, 2, 2, 3]);
        let hosts = (0..servers).map(Host::Server).chain((0..prepared.joins.len()).map(Host::Trainer));
        let disk = |host| {
            let publishes = prepared.kind.publishes && matches!(host, Host::Trainer(_));
            (host, Rc::new(DiskState::new(rng.fork(), publishes.then(scratch_folder)).into()))
        };
        Self {
            disks: hosts.map(disk).collect(),
            published: PublishedFiles::default(),
            network: Rc::new(Network::new(rng.fork(), Monitor::new(prepared.uses_table)).into()),
            prepared,
            exits: Vec::new(),
            restarts: true,
            injected: Vec::new(),
            servers,
            most_servers: servers,
            copies,
            spare_copies: SpareCopies::new(copies.min(servers)),
            lost_disks: 0,
            replaces: !rng.one_in(5),
            is_stopping: false,
            checkpoints,
            table_dir: scratch_folder(),
            rng: rng.fork(),
            processes: BTreeMap::new(),
            starts: Vec::new(),
            faults: VecDeque::new(),
            last_fault_at: Time::ZERO,
            outage: Default::default(),
            longest_outage: Duration::ZERO,
        }
    }

    pub fn hosts(&self) -> Vec<Host> {
        self.disks.keys().copied().collect()
    }

    pub fn now(&self) -> Time {
        self.network.borrow().now
    }

    /// Starts every process, in any order, and returns when all have ended.
    pub fn run(&mut self, faults: Vec<Fault>) {
        (self.faults, self.last_fault_at, self.is_stopping) = (faults.into(), self.now(), false);
        let spread = self.rng.pick(&[Duration::ZERO, RESTART_WITHIN]);
        for host in self.hosts() {
            let delay = self.rng.up_to(spread);
            self.start_after(host, delay);
        }
        while !self.processes.is_empty() || !self.starts.is_empty() {
            assert!(self.now() < self.last_fault_at + HANG_AFTER, "the job hangs");
            self.advance();
            self.restart_crashed();
            let tags = std::mem::take(&mut self.network.borrow_mut().monitor.tags);
            for tag in tags {
                if let Some(fault) = self.faults.pop_front_if(|fault| fault.trigger.count(tag)) {
                    self.inject(&fault);
                }
            }
            if self.prepared.kind.follows && self.network.borrow().monitor.examples >= self.prepared.rows() {
                self.stop_all();
            }
        }
    }

    /// Does what `launch` does on Ctrl-C.
    fn stop_all(&mut self) {
        self.is_stopping = true;
        self.faults.clear();
        self.starts.clear();
        self.network.borrow_mut().nodes.iter_mut().for_each(|node| node.stop_requested = true);
    }

    /// Waits until no fault is left, and forgets the run so far.
    pub fn heal(&mut self) {
        while self.network.borrow().next_due_at().is_some() {
            self.network.borrow_mut().advance();
        }
        for disk in self.disks.values() {
            let disk = &mut *disk.borrow_mut();
            (disk.failures, disk.crashes_soon) = (0, false);
        }
        let network = &mut *self.network.borrow_mut();
        network.now = network.now.max(self.outage.1);
        network.monitor.forget_the_run();
        self.spare_copies.moved(&network.monitor);
        (self.exits, self.injected, self.longest_outage) = Default::default();
        self.outage = Default::default();
    }

    /// Does whichever is next: a timed fault, a start, or something in the network.
    fn advance(&mut self) {
        let due_at = self.network.borrow().next_due_at().unwrap_or(Time::MAX);
        let start_at = self.starts.last().map_or(Time::MAX, |(at, _)| *at);
        let fault_at = match self.faults.front() {
            Some(Fault { trigger: Trigger::Time(delay), .. }) => self.last_fault_at + *delay,
            _ => Time::MAX,
        };
        if due_at <= start_at.min(fault_at) {
            let ready = self.network.borrow_mut().advance();
            return ready.into_iter().for_each(|pid| self.run_process(pid));
        }
        self.network.borrow_mut().now = start_at.min(fault_at);
        if let Some(fault) = self.faults.pop_front_if(|_| fault_at < start_at) {
            self.inject(&fault);
        } else if let Some((_, host)) = self.starts.pop() {
            self.start(host);
        }
    }

    fn start_after(&mut self, host: Host, delay: Duration) {
        if delay < FOREVER && !self.is_stopping {
            self.note_outage(delay);
            self.starts.push((self.now() + delay, host));
            self.starts.sort_by(|a, b| b.cmp(a));
        }
    }

    fn start(&mut self, host: Host) {
        let pid = self.network.borrow_mut().spawn(host);
        self.log(format_args!("{host:?} starts"));
        let transport = SimulatedTransport { network: self.network.clone(), pid };
        let disk = Box::new(SimulatedDisk { state: self.disks[&host].clone(), transport: transport.clone() });
        let endpoints = (0..self.servers).map(|server| server.to_string()).collect();
        let process = match host {
            Host::Server(index) => {
                let part = Partition { index, count: self.servers };
                // How a server keeps its weights may differ from the others, and from before its restart.
                let spill = self
                    .rng
                    .one_in(8)
                    .then(|| SpillOptions { folder: self.table_dir.path().into(), memory_bytes: 0 });
                let storage = StorageOptions { spill, background_from_bytes: self.rng.pick(&[0, u64::MAX]) };
                let servers = Servers { own: part, endpoints, timeout: TIMEOUT };
                let options = ServerOptions { servers, fresh: false, storage };
                Process::Server(Server::new(options, disk, Team::new(1), transport.now()).unwrap().into())
            }
            Host::Trainer(id) => {
                let prepared = &self.prepared;
                let out = self.disks[&host].borrow().folder.as_ref().map(|folder| folder.path().into());
                let options = Options { out: out.unwrap_or_default(), ..prepared.options.clone() };
                let job = Job::new(super::jobs::config(options), id).unwrap();
                let mut join = Join {
                    incarnation: pid as u64,
                    endpoints,
                    copies: self.copies as u32,
                    replaceable: self.replaces && prepared.kind.staleness.is_none() && !prepared.kind.follows,
                    least_generation: self.now().as_millis() as u64,
                    ..prepared.joins[id].clone()
                };
                join.schedule.checkpoint = self.checkpoints;
                Process::Trainer(Box::pin(async move {
                    let client = Client::new(Box::new(transport), join, job.spec.clone(), false, TIMEOUT);
                    Trainer::new(&job, id, client, Team::new(1), disk, &mut |_: &Event<'_>| {}).run().await
                }))
            }
        };
        self.processes.insert(pid, process);
    }

    /// Lets a process run until it waits.
    fn run_process(&mut self, pid: Pid) {
        let mut transport = SimulatedTransport { network: self.network.clone(), pid };
        let result = match self.processes.get_mut(&pid) {
            Some(Process::Server(server)) => loop {
                let event = transport.network.borrow_mut().next_event(pid);
                let is_idle = event.is_none();
                server.tick(transport.stop_requested(), &mut transport);
                event.into_iter().for_each(|event| server.handle(event, &mut transport));
                match server.outcome(transport.now()) {
                    Some(outcome) => break outcome.map(|()| None),
                    None if is_idle => return,
                    None => {}
                }
            },
            Some(Process::Trainer(trainer)) => {
                let poll = trainer.as_mut().poll(&mut Context::from_waker(Waker::noop()));
                let host = self.network.borrow().nodes[pid].host;
                self.disks[&host].borrow().folder.iter().for_each(|out| self.published.check(out.path()));
                match poll {
                    Poll::Ready(result) => result.map(Some),
                    Poll::Pending => return,
                }
            }
            None => return,
        };
        if self.network.borrow().nodes[pid].is_alive {
            self.exit(pid, result);
        }
    }

    fn exit(&mut self, pid: Pid, result: Result<Option<Progress>>) {
        self.processes.remove(&pid);
        self.network.borrow_mut().end(pid, true);
        let host = self.network.borrow().nodes[pid].host;
        let job_was_done = self.network.borrow().monitor.lead.is_some();
        self.log(format_args!("{host:?} exits: {:?}", result.as_ref().map(drop)));
        let (longest_outage, since_last_fault) = (self.longest_outage, self.now() - self.last_fault_at);
        self.exits.push(Exit {
            host,
            result,
            longest_outage,
            since_last_fault,
            job_was_done,
            was_stopped: self.is_stopping,
        });
        if self.restarts && !job_was_done {
            let delay = self.rng.up_to(RESTART_WITHIN);
            self.replace(host, delay);
        }
    }

    /// Starts a host's process again, unless another runs there or is about to.
    fn replace(&mut self, host: Host, delay: Duration) {
        if self.pid(host).is_none() && self.starts.iter().all(|(_, starting)| *starting != host) {
            self.start_after(host, delay);
        }
    }

    /// Starts again those that died while they wrote.
    fn restart_crashed(&mut self) {
        while let Some(pid) =
            self.processes.keys().copied().find(|pid| !self.network.borrow().nodes[*pid].is_alive)
        {
            let delay = self.rng.up_to(RESTART_WITHIN);
            self.kill(pid, delay);
        }
    }

    fn kill(&mut self, pid: Pid, downtime: Duration) {
        self.network.borrow_mut().end(pid, false);
        self.processes.remove(&pid);
        let host = self.network.borrow().nodes[pid].host;
        self.log(format_args!("{host:?} dies"));
        self.replace(host, downtime);
    }

    fn pid(&self, host: Host) -> Option<Pid> {
        self.processes.keys().copied().rfind(|pid| self.network.borrow().nodes[*pid].host == host)
    }

    fn inject(&mut self, fault: &Fault) {
        self.log(format_args!("{fault:?}"));
        self.last_fault_at = self.now();
        self.injected.push(fault.kind);
        if let FaultKind::NewServers { count, loses_one } = fault.kind {
            return self.change_servers(count, loses_one, fault.duration);
        }
        for &host in &fault.hosts {
            self.pid(host)
                .into_iter()
                .for_each(|pid| self.inject_into(pid, host, fault.kind, fault.duration));
        }
    }

    fn may_harm_disk(&mut self, server: usize) -> bool {
        let may =
            self.spare_copies.take(server, self.copies.min(self.servers), &self.network.borrow().monitor);
        self.lost_disks += usize::from(may);
        self.network.borrow_mut().monitor.has_lost_record |= may && server == 0;
        may
    }

    fn change_servers(&mut self, count: usize, loses_one: bool, downtime: Duration) {
        if self.network.borrow().monitor.lead.is_some() {
            return;
        }
        for pid in std::mem::take(&mut self.processes).into_keys() {
            self.network.borrow_mut().end(pid, false);
        }
        let lost =
            Some(self.rng.below(self.servers)).filter(|&server| loses_one && self.may_harm_disk(server));
        let old =
            (0..self.servers).filter_map(|server| Some((server, self.disks.remove(&Host::Server(server))?)));
        let old = old.filter(|(server, _)| Some(*server) != lost).collect();
        self.disks.extend((0..).map(Host::Server).zip(scatter(old, count, &mut self.rng)));
        self.spare_copies.moved(&self.network.borrow().monitor);
        (self.servers, self.most_servers) = (count, count.max(self.most_servers));
        self.starts.clear();
        for host in self.hosts() {
            let delay = self.rng.up_to(downtime);
            self.start_after(host, delay);
        }
    }

    fn inject_into(&mut self, pid: Pid, host: Host, kind: FaultKind, duration: Duration) {
        let (network, disk) = (self.network.clone(), self.disks[&host].clone());
        match (kind, host) {
            (FaultKind::LostDisk, Host::Server(server)) if self.may_harm_disk(server) => {
                disk.borrow_mut().wipe()
            }
            (FaultKind::DamagedFiles, Host::Server(server)) if self.may_harm_disk(server) => {
                disk.borrow_mut().damage()
            }
            _ => {}
        }
        let (mut network, now) = (network.borrow_mut(), self.last_fault_at);
        let end = network.pick_connection(pid);
        let mut outage = duration;
        match kind {
            FaultKind::Kill
            | FaultKind::LostDisk
            | FaultKind::DamagedFiles
            | FaultKind::NewServers { .. } => {}
            FaultKind::PowerLoss => {
                network.partition(host, None, duration);
                disk.borrow_mut().lose_power();
            }
            FaultKind::TornWrite => (disk.borrow_mut().crashes_soon, outage) = (true, Duration::ZERO),
            FaultKind::DiskFailures(count) => (disk.borrow_mut().failures, outage) = (count, Duration::ZERO),
            FaultKind::StopSignal => (network.nodes[pid].stop_requested, outage) = (true, Duration::ZERO),
            FaultKind::Freeze | FaultKind::Zombie => {
                network.freeze(pid, duration);
                outage = network.nodes[pid].frozen_until - now;
            }
            FaultKind::Stall => network.nodes[pid].busy_until = now + duration,
            FaultKind::Partition(from) => network.partition(host, from, duration),
            FaultKind::Reset => {
                outage = end.map(|end| network.reset(end)).map_or(Duration::ZERO, |()| REJOIN_TIME)
            }
            FaultKind::BitFlip => {
                outage = end.map(|end| network.flip_bit(end)).map_or(Duration::ZERO, |()| REJOIN_TIME)
            }
            FaultKind::Silence => {
                outage = end.map(|end| network.drop_packets(end)).map_or(Duration::ZERO, |()| TIMEOUT / 2)
            }
        }
        drop(network);
        self.note_outage(outage);
        match (kind, host) {
            (FaultKind::Kill | FaultKind::PowerLoss | FaultKind::LostDisk | FaultKind::DamagedFiles, _) => {
                self.kill(pid, duration)
            }
            (FaultKind::Zombie, Host::Trainer(_)) => self.start_after(host, duration / 2),
            _ => {}
        }
    }

    /// Notes that something is broken from now on, for this long.
    fn note_outage(&mut self, duration: Duration) {
        let (now, (since, until)) = (self.now(), self.outage);
        self.outage = (if now <= until + REJOIN_TIME { since } else { now }, until.max(now + duration));
        self.longest_outage = self.longest_outage.max(self.outage.1 - self.outage.0);
    }

    fn log(&self, what: std::fmt::Arguments<'_>) {
        if self.network.borrow().monitor.is_verbose {
            eprintln!("{:>12.6?} == {what}", self.now());
        }
    }
}
