//! Runs the product's servers and trainers on the simulated hosts, harms them, and starts them again.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use wire::protocol::{Interval, Join};

use super::dice::Dice;
use super::disk::{Mount, Platter};
use super::faults::{Cue, Fault, Harm};
use super::network::{Host, Network, Pid, Port, TIMEOUT};
use super::recipe::Prepared;
use super::witness::Witness;
use crate::cluster::{Client, Outbox, Server, ServerOptions, Time, Transport};
use crate::error::Result;
use crate::store::Partition;
use crate::team::Team;
use crate::train::{Event, Progress, Trainer};

/// Stands for a host that never comes back.
pub const FOR_GOOD: Duration = Duration::from_secs(1 << 30);
/// With no fault for this long, a job that has not ended hangs.
const PATIENCE: Duration = Duration::from_secs(30 * TIMEOUT.as_secs());
const RESTART_WITHIN: Duration = Duration::from_secs(3);
/// Outages closer than this count as one, since a job needs a moment to gather again.
pub const GATHERING: Duration = Duration::from_secs(2);

enum Process {
    Server(Box<Server>),
    Trainer(Pin<Box<dyn Future<Output = Result<Progress>>>>),
}

/// How a process ended by itself.
pub struct Exit {
    pub host: Host,
    /// A trainer's progress, or nothing from a server.
    pub result: Result<Option<Progress>>,
    /// The longest time so far in which something was always amiss.
    pub longest_outage: Duration,
    pub since_last_harm: Duration,
    pub job_was_done: bool,
}

pub struct World {
    pub prepared: Rc<Prepared>,
    pub network: Rc<RefCell<Network>>,
    pub disks: BTreeMap<Host, Rc<RefCell<Platter>>>,
    pub exits: Vec<Exit>,
    /// Whether a process that fails or stops before the job is done is started again.
    pub restarts: bool,
    pub harms: Vec<Harm>,
    servers: usize,
    checkpoints: Interval,
    dice: Dice,
    processes: BTreeMap<Pid, Process>,
    starts: Vec<(Time, Host)>,
    faults: VecDeque<Fault>,
    harmed_at: Time,
    outage: (Time, Time),
    longest_outage: Duration,
}

impl World {
    pub fn new(prepared: Rc<Prepared>, servers: usize, checkpoints: Interval, dice: &mut Dice) -> Self {
        let hosts = (0..servers).map(Host::Server).chain((0..prepared.joins.len()).map(Host::Trainer));
        Self {
            disks: hosts.map(|host| (host, Rc::new(Platter::new(dice.fork()).into()))).collect(),
            network: Rc::new(Network::new(dice.fork(), Witness::default()).into()),
            prepared,
            exits: Vec::new(),
            restarts: true,
            harms: Vec::new(),
            servers,
            checkpoints,
            dice: dice.fork(),
            processes: BTreeMap::new(),
            starts: Vec::new(),
            faults: VecDeque::new(),
            harmed_at: Time::ZERO,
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
        (self.faults, self.harmed_at) = (faults.into(), self.now());
        let spread = self.dice.pick(&[Duration::ZERO, RESTART_WITHIN]);
        for host in self.hosts() {
            let delay = self.dice.up_to(spread);
            self.start_after(host, delay);
        }
        while !self.processes.is_empty() || !self.starts.is_empty() {
            assert!(self.now() < self.harmed_at + PATIENCE, "the job hangs");
            self.advance();
            self.bury_the_dead();
            let tags = std::mem::take(&mut self.network.borrow_mut().witness.tags);
            for tag in tags {
                if let Some(fault) = self.faults.pop_front_if(|fault| fault.cue.hear(tag)) {
                    self.inflict(&fault);
                }
            }
        }
    }

    /// Waits until no harm is left, and forgets the run so far.
    pub fn calm_down(&mut self) {
        while self.network.borrow().next_due_at().is_some() {
            self.network.borrow_mut().advance();
        }
        for disk in self.disks.values() {
            let disk = &mut *disk.borrow_mut();
            (disk.failures, disk.is_doomed) = (0, false);
        }
        let network = &mut *self.network.borrow_mut();
        network.now = network.now.max(self.outage.1);
        network.witness.forget_the_job();
        (self.exits, self.harms, self.longest_outage) = Default::default();
        self.outage = Default::default();
    }

    /// Does whichever is next: a timed fault, a start, or something in the network.
    fn advance(&mut self) {
        let due_at = self.network.borrow().next_due_at().unwrap_or(Time::MAX);
        let start_at = self.starts.last().map_or(Time::MAX, |(at, _)| *at);
        let fault_at = match self.faults.front() {
            Some(Fault { cue: Cue::Time(delay), .. }) => self.harmed_at + *delay,
            _ => Time::MAX,
        };
        if due_at <= start_at.min(fault_at) {
            let ready = self.network.borrow_mut().advance();
            return ready.into_iter().for_each(|pid| self.turn(pid));
        }
        self.network.borrow_mut().now = start_at.min(fault_at);
        if let Some(fault) = self.faults.pop_front_if(|_| fault_at < start_at) {
            self.inflict(&fault);
        } else if let Some((_, host)) = self.starts.pop() {
            self.start(host);
        }
    }

    fn start_after(&mut self, host: Host, delay: Duration) {
        if delay < FOR_GOOD {
            self.suffer(delay);
            self.starts.push((self.now() + delay, host));
            self.starts.sort_by(|a, b| b.cmp(a));
        }
    }

    fn start(&mut self, host: Host) {
        let pid = self.network.borrow_mut().spawn(host);
        self.narrate(format_args!("{host:?} starts"));
        let port = Port { network: self.network.clone(), pid };
        let disk = Box::new(Mount { platter: self.disks[&host].clone(), port: port.clone() });
        let process = match host {
            Host::Server(index) => {
                let part = Partition { index, count: self.servers };
                let options = ServerOptions { part, timeout: TIMEOUT, fresh: false };
                Process::Server(Server::new(options, disk, Team::new(1), port.now()).unwrap().into())
            }
            Host::Trainer(id) => {
                let prepared = self.prepared.clone();
                let endpoints = (0..self.servers).map(|server| server.to_string()).collect();
                let mut join = Join { incarnation: pid as u64, endpoints, ..prepared.joins[id].clone() };
                join.schedule.checkpoint = self.checkpoints;
                Process::Trainer(Box::pin(async move {
                    let client = Client::new(Box::new(port), join, prepared.job.spec.clone(), false, TIMEOUT);
                    Trainer::new(&prepared.job, id, client, Team::new(1), disk, &mut |_: &Event<'_>| {})
                        .run()
                        .await
                }))
            }
        };
        self.processes.insert(pid, process);
    }

    /// Lets a process run until it waits.
    fn turn(&mut self, pid: Pid) {
        let mut port = Port { network: self.network.clone(), pid };
        let result = match self.processes.get_mut(&pid) {
            Some(Process::Server(server)) => loop {
                let event = port.network.borrow_mut().next_event(pid);
                let is_idle = event.is_none();
                server.tick(port.stop_requested(), &mut port);
                event.into_iter().for_each(|event| server.handle(event, &mut port));
                match server.outcome(port.now()) {
                    Some(outcome) => break outcome.map(|()| None),
                    None if is_idle => return,
                    None => {}
                }
            },
            Some(Process::Trainer(trainer)) => {
                match trainer.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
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
        let job_was_done = self.network.borrow().witness.lead.is_some();
        self.narrate(format_args!("{host:?} exits: {:?}", result.as_ref().map(drop)));
        let (longest_outage, since_last_harm) = (self.longest_outage, self.now() - self.harmed_at);
        self.exits.push(Exit { host, result, longest_outage, since_last_harm, job_was_done });
        if self.restarts && !job_was_done {
            let delay = self.dice.up_to(RESTART_WITHIN);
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
    fn bury_the_dead(&mut self) {
        while let Some(pid) =
            self.processes.keys().copied().find(|pid| !self.network.borrow().nodes[*pid].is_alive)
        {
            let delay = self.dice.up_to(RESTART_WITHIN);
            self.kill(pid, delay);
        }
    }

    fn kill(&mut self, pid: Pid, downtime: Duration) {
        self.network.borrow_mut().end(pid, false);
        self.processes.remove(&pid);
        let host = self.network.borrow().nodes[pid].host;
        self.narrate(format_args!("{host:?} dies"));
        self.replace(host, downtime);
    }

    fn pid(&self, host: Host) -> Option<Pid> {
        self.processes.keys().copied().rfind(|pid| self.network.borrow().nodes[*pid].host == host)
    }

    fn inflict(&mut self, fault: &Fault) {
        self.narrate(format_args!("{fault:?}"));
        self.harmed_at = self.now();
        self.harms.push(fault.harm);
        for &host in &fault.hosts {
            self.pid(host).into_iter().for_each(|pid| self.harm(pid, host, fault.harm, fault.duration));
        }
    }

    fn harm(&mut self, pid: Pid, host: Host, harm: Harm, duration: Duration) {
        let (network, disk) = (self.network.clone(), self.disks[&host].clone());
        let (mut network, now) = (network.borrow_mut(), self.harmed_at);
        let end = network.pick_connection(pid);
        let mut outage = duration;
        match harm {
            Harm::Kill => {}
            Harm::PowerLoss => {
                network.partition(host, None, duration);
                disk.borrow_mut().lose_power();
            }
            Harm::TornWrite => (disk.borrow_mut().is_doomed, outage) = (true, Duration::ZERO),
            Harm::DiskFailures(count) => (disk.borrow_mut().failures, outage) = (count, Duration::ZERO),
            Harm::StopSignal => (network.nodes[pid].stop_requested, outage) = (true, Duration::ZERO),
            Harm::Freeze | Harm::Zombie => {
                network.freeze(pid, duration);
                outage = network.nodes[pid].frozen_until - now;
            }
            Harm::Stall => network.nodes[pid].busy_until = now + duration,
            Harm::Partition(from) => network.partition(host, from, duration),
            Harm::Reset => outage = end.map(|end| network.reset(end)).map_or(Duration::ZERO, |()| GATHERING),
            Harm::Garble => {
                outage = end.map(|end| network.garble(end)).map_or(Duration::ZERO, |()| GATHERING)
            }
            Harm::Silence => {
                outage = end.map(|end| network.deafen(end)).map_or(Duration::ZERO, |()| TIMEOUT / 2)
            }
        }
        drop(network);
        self.suffer(outage);
        match (harm, host) {
            (Harm::Kill | Harm::PowerLoss, _) => self.kill(pid, duration),
            (Harm::Zombie, Host::Trainer(_)) => self.start_after(host, duration / 2),
            _ => {}
        }
    }

    /// Notes that something is amiss from now on, for this long.
    fn suffer(&mut self, duration: Duration) {
        let (now, (since, until)) = (self.now(), self.outage);
        self.outage = (if now <= until + GATHERING { since } else { now }, until.max(now + duration));
        self.longest_outage = self.longest_outage.max(self.outage.1 - self.outage.0);
    }

    fn narrate(&self, what: std::fmt::Arguments<'_>) {
        if self.network.borrow().witness.narrates {
            eprintln!("{:>12.6?} == {what}", self.now());
        }
    }
}
