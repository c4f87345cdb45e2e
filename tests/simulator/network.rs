//! Virtual time, and TCP as processes see it. Each connection runs the product's own `Link` at both ends.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use wire::protocol::{Message, Step};

use super::monitor::Monitor;
use super::rng::Rng;
use crate::cluster::{Access, Disconnect, Link, LinkOptions, NetEvent, Outbox, Peer, Side, Time, Transport};

pub const TIMEOUT: Duration = Duration::from_secs(10);
/// How often a process that has nothing to do looks at its clock.
const TICK: Duration = Duration::from_millis(300);
/// A trainer waits for input in real time before it sends a step without rows. This is that wait in virtual time.
const IDLE_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    Server(usize),
    Trainer(usize),
}

/// A process. One that is started again is another.
pub type Pid = usize;

pub struct Node {
    pub host: Host,
    pub is_alive: bool,
    pub stop_requested: bool,
    /// Until then it does nothing at all, and its clock stands still.
    pub frozen_until: Time,
    /// Until then it keeps its connections alive, and does nothing else.
    pub busy_until: Time,
    /// The simulation's time less its own.
    lag: Duration,
    events: VecDeque<NetEvent>,
    ends: Vec<usize>,
    wakes_at: Time,
}

enum Packet {
    Dial(Host),
    Bytes(Vec<u8>),
    Close,
}

/// One end of a connection. Its number is its `Peer`, and differs from the other end's in the lowest bit.
struct Socket {
    host: Host,
    owner: Option<(Pid, Link)>,
    is_dialer: bool,
    /// The packets on their way here, each with the time at which it comes.
    inbound: VecDeque<(Time, Packet)>,
    /// Nothing comes here any more, and nobody is told.
    drops_packets: bool,
}

enum Due {
    Packets(usize),
    Wake(Pid),
}

pub struct Network {
    pub now: Time,
    pub nodes: Vec<Node>,
    pub monitor: Monitor,
    rng: Rng,
    /// The longest that a packet usually takes.
    latency: Duration,
    ends: Vec<Socket>,
    queue: BTreeMap<(Time, u64), Due>,
    entries: u64,
    /// A host is out of reach, of one other or of all, until some time.
    partitions: Vec<(Host, Option<Host>, Time)>,
}

impl Network {
    pub fn new(mut rng: Rng, monitor: Monitor) -> Self {
        let latency = Duration::from_micros(rng.pick(&[0, 200, 5_000, 30_000]));
        let (nodes, ends, partitions, queue) = Default::default();
        Self { now: Time::ZERO, nodes, monitor, rng, latency, ends, queue, entries: 0, partitions }
    }

    pub fn spawn(&mut self, host: Host) -> Pid {
        self.nodes.push(Node {
            host,
            is_alive: true,
            stop_requested: false,
            frozen_until: Time::ZERO,
            busy_until: Time::ZERO,
            lag: self.now,
            events: VecDeque::new(),
            ends: Vec::new(),
            wakes_at: Time::MAX,
        });
        self.wake(self.nodes.len() - 1, self.now);
        self.nodes.len() - 1
    }

    /// Ends a process. Unless it `exits` in good order, what it sent last may be lost.
    pub fn end(&mut self, pid: Pid, exits: bool) {
        self.nodes[pid].is_alive = false;
        for end in std::mem::take(&mut self.nodes[pid].ends) {
            if !exits {
                self.drop_latest(end ^ 1);
            }
            self.close(end);
        }
    }

    pub fn freeze(&mut self, pid: Pid, duration: Duration) {
        let node = &mut self.nodes[pid];
        node.frozen_until = node.frozen_until.max(self.now) + duration;
        node.lag += duration;
    }

    pub fn partition(&mut self, host: Host, from: Option<Host>, duration: Duration) {
        self.partitions.push((host, from, self.now + duration));
    }

    /// One of a process's connections that is through its handshake, by the end at that process.
    pub fn pick_connection(&mut self, pid: Pid) -> Option<usize> {
        let is_open = |end: &usize| self.ends[*end].owner.as_ref().is_some_and(|(_, link)| link.is_open());
        let open: Vec<_> = self.nodes[pid].ends.iter().copied().filter(is_open).collect();
        (!open.is_empty()).then(|| self.rng.pick(&open))
    }

    /// One end is told that the connection broke. The other learns it when it next sends.
    pub fn reset(&mut self, end: usize) {
        self.drop_latest(end);
        self.post(end, Packet::Close);
    }

    pub fn drop_packets(&mut self, end: usize) {
        self.ends[end].drops_packets = true;
    }

    /// Flips a bit of the next bytes that reach this end, if some are on their way.
    pub fn flip_bit(&mut self, end: usize) {
        if let Some((_, Packet::Bytes(bytes))) = self.ends[end].inbound.front_mut() {
            let at = self.rng.below(bytes.len());
            bytes[at] ^= 1 << self.rng.below(8);
        }
    }

    pub fn next_due_at(&self) -> Option<Time> {
        self.queue.keys().next().map(|(at, _)| *at)
    }

    /// Moves on to the next thing that is due, and names the process that should run now.
    pub fn advance(&mut self) -> Option<Pid> {
        let ((at, _), due) = self.queue.pop_first()?;
        self.now = at;
        let pid = match due {
            Due::Packets(end) => self.deliver(end)?,
            Due::Wake(pid) => self.tick(pid)?,
        };
        (self.nodes[pid].busy_until <= self.now).then_some(pid)
    }

    pub fn next_event(&mut self, pid: Pid) -> Option<NetEvent> {
        let node = &mut self.nodes[pid];
        let event = node.events.pop_front().filter(|_| node.is_alive)?;
        if let NetEvent::Message(peer, message) = &event {
            self.monitor.received(self.now, self.ends[peer.0 ^ 1].host, node.host, *peer, message);
        }
        Some(event)
    }

    fn clock(&self, pid: Pid) -> Time {
        self.now.max(self.nodes[pid].frozen_until) - self.nodes[pid].lag
    }

    fn schedule(&mut self, at: Time, due: Due) {
        self.entries += 1;
        self.queue.insert((at, self.entries), due);
    }

    fn wake(&mut self, pid: Pid, at: Time) {
        if at < self.nodes[pid].wakes_at {
            self.nodes[pid].wakes_at = at;
            self.schedule(at, Due::Wake(pid));
        }
    }

    fn tick(&mut self, pid: Pid) -> Option<Pid> {
        let node = &mut self.nodes[pid];
        if !node.is_alive || node.wakes_at != self.now {
            return None;
        }
        node.wakes_at = Time::MAX;
        let thaws_at = node.frozen_until;
        self.wake(pid, thaws_at.max(self.now + TICK));
        if thaws_at > self.now {
            return None;
        }
        self.nodes[pid].ends.retain(|end| self.ends[*end].owner.is_some());
        for end in self.nodes[pid].ends.clone() {
            self.serve(end, |link, now, _| link.tick(now));
        }
        Some(pid)
    }

    fn post(&mut self, to: usize, packet: Packet) {
        let longest = if self.rng.one_in(200) { Duration::from_millis(300) } else { self.latency };
        let after = self.ends[to].inbound.back().map_or(Time::ZERO, |(at, _)| *at);
        let at = after.max(self.now + self.rng.up_to(longest));
        self.ends[to].inbound.push_back((at, packet));
        self.schedule(at, Due::Packets(to));
    }

    fn drop_latest(&mut self, end: usize) {
        let kept = self.rng.below(self.ends[end].inbound.len() + 1);
        self.ends[end].inbound.truncate(kept);
    }

    /// When packets can next reach this end and be read.
    fn reachable_at(&self, end: usize) -> Time {
        let (here, there) = (self.ends[end].host, self.ends[end ^ 1].host);
        let parts = |(host, from, _): &&(Host, Option<Host>, Time)| {
            [(here, there), (there, here)].iter().any(|(a, b)| a == host && from.is_none_or(|it| it == *b))
        };
        let thaws_at = self.ends[end].owner.as_ref().map(|(pid, _)| self.nodes[*pid].frozen_until);
        self.partitions
            .iter()
            .filter(parts)
            .map(|(.., until)| *until)
            .chain(thaws_at)
            .max()
            .unwrap_or_default()
    }

    fn deliver(&mut self, end: usize) -> Option<Pid> {
        let now = self.now;
        self.ends[end].inbound.front().filter(|(at, _)| *at <= now && !self.ends[end].drops_packets)?;
        let reachable_at = self.reachable_at(end);
        if reachable_at > now {
            self.schedule(reachable_at, Due::Packets(end));
            return None;
        }
        let pid = self.ends[end].owner.as_ref().map(|(pid, _)| *pid);
        match (self.ends[end].inbound.pop_front()?.1, pid) {
            (Packet::Dial(host), _) => match self.nodes.iter().rposition(|it| it.is_alive && it.host == host)
            {
                Some(pid) => self.open(end, pid, Side::Listener),
                None => self.post(end ^ 1, Packet::Close),
            },
            (Packet::Bytes(_), None) => self.post(end ^ 1, Packet::Close),
            (Packet::Bytes(bytes), Some(_)) => {
                self.serve(end, |link, now, events| feed(link, &bytes, now, events))
            }
            (Packet::Close, _) => {
                self.serve(end, |_, _, _| Err(Disconnect::broken("it closed the connection")));
            }
        }
        pid.filter(|pid| !self.nodes[*pid].events.is_empty())
    }

    fn open(&mut self, end: usize, pid: Pid, side: Side) {
        let nonce = (end as u128).to_le_bytes();
        // The net is tiny, and some of its arrays should still get frames of their own.
        let options =
            LinkOptions { shortest_array_bytes: 24, ..LinkOptions::new(Access::default(), TIMEOUT) };
        let link = Link::new(Peer(end), side, options, nonce, self.clock(pid));
        self.ends[end].owner = Some((pid, link));
        self.nodes[pid].ends.push(end);
        if self.nodes[pid].frozen_until <= self.now {
            self.serve(end, |_, _, _| Ok(()));
        }
    }

    /// Lets a link act, and sends what it has to say.
    fn serve(
        &mut self,
        end: usize,
        act: impl FnOnce(&mut Link, Time, &mut VecDeque<NetEvent>) -> Result<(), Disconnect>,
    ) {
        let Some(pid) = self.ends[end].owner.as_ref().map(|(pid, _)| *pid) else { return };
        let now = self.clock(pid);
        let Socket { owner: Some((_, link)), is_dialer, .. } = &mut self.ends[end] else { return };
        let acted = act(link, now, &mut self.nodes[pid].events);
        let (mut bytes, is_known) =
            (link.unsent().collect::<Vec<_>>().concat(), *is_dialer || link.is_open());
        link.sent(bytes.len());
        if bytes.len() > 1 && self.rng.one_in(8) {
            let rest = bytes.split_off(1 + self.rng.below(bytes.len() - 1));
            self.post(end ^ 1, Packet::Bytes(std::mem::replace(&mut bytes, rest)));
        }
        if !bytes.is_empty() {
            self.post(end ^ 1, Packet::Bytes(bytes));
        }
        if let Err(disconnect) = acted {
            self.nodes[pid].events.extend(is_known.then_some(NetEvent::Closed(Peer(end), disconnect)));
            self.close(end);
        }
    }

    fn close(&mut self, end: usize) {
        self.monitor.closed(Peer(end));
        if self.ends[end].owner.take().is_some() {
            self.post(end ^ 1, Packet::Close);
        }
    }
}

fn feed(
    link: &mut Link,
    mut bytes: &[u8],
    now: Time,
    events: &mut VecDeque<NetEvent>,
) -> Result<(), Disconnect> {
    while !bytes.is_empty() {
        let count = std::io::Read::read(&mut bytes, link.space()).unwrap();
        link.received(count, now, events)?;
    }
    Ok(())
}

/// One process's way into the network. A process that has died goes on to its next wait, and sends nothing.
#[derive(Clone)]
pub struct SimulatedTransport {
    pub network: Rc<RefCell<Network>>,
    pub pid: Pid,
}

impl Outbox for SimulatedTransport {
    fn send(&mut self, peer: Peer, message: Message) {
        let network = &mut *self.network.borrow_mut();
        let node = &mut network.nodes[self.pid];
        if node.is_alive {
            if let Message::Step(Step { keys: None, progress: Some(progress), .. }) = &message
                && !progress.ended
            {
                node.busy_until = node.busy_until.max(network.now + IDLE_WAIT);
            }
            network.monitor.sent(node.host, peer, &message);
            network.serve(peer.0, |link, now, _| {
                link.send(&message, now);
                Ok(())
            });
        }
    }

    fn close(&mut self, peer: Peer) {
        self.network.borrow_mut().close(peer.0);
    }

    fn now(&self) -> Time {
        self.network.borrow().clock(self.pid)
    }

    fn dial_server(&mut self, endpoint: &str) -> Option<Peer> {
        Some(self.dial(endpoint))
    }
}

impl Transport for SimulatedTransport {
    fn dial(&mut self, endpoint: &str) -> Peer {
        let network = &mut *self.network.borrow_mut();
        let (end, server) = (network.ends.len(), Host::Server(endpoint.parse().unwrap()));
        for (host, is_dialer) in [(network.nodes[self.pid].host, true), (server, false)] {
            network.ends.push(Socket {
                host,
                owner: None,
                is_dialer,
                inbound: VecDeque::new(),
                drops_packets: false,
            });
        }
        if network.nodes[self.pid].is_alive {
            network.post(end ^ 1, Packet::Dial(server));
            network.open(end, self.pid, Side::Dialer);
        }
        Peer(end)
    }

    fn poll(&mut self, deadline: Time) -> Poll<Option<NetEvent>> {
        let network = &mut *self.network.borrow_mut();
        let event = network.next_event(self.pid);
        let left = deadline.saturating_sub(network.clock(self.pid));
        if event.is_some() || (left.is_zero() && network.nodes[self.pid].is_alive) {
            return Poll::Ready(event);
        }
        network.wake(self.pid, network.now + left);
        Poll::Pending
    }

    fn stop_requested(&self) -> bool {
        self.network.borrow().nodes[self.pid].stop_requested
    }
}
