//! The network over TCP.
//!
//! Its owner runs the mio loop whenever it waits, so a step passes between no threads. While the owner
//! computes or writes to disk, a background thread runs the same loop: heartbeats and transfers go on.

use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::Poll;
use std::thread::{self, Thread};
use std::time::Duration;

use wire::Checksum;
use wire::protocol::Message;

use super::access::Access;
use super::clock::Clock;
use super::link::LinkOptions;
use super::sockets::Sockets;
use super::transport::{NetEvent, Outbox, Peer, Time, Transport};
use crate::error::{Error, Result};
use crate::os;

/// Waking a sleeping thread costs more than a whole small step, so a wait begins awake.
const SPIN: Duration = Duration::from_micros(100);
/// Where waits are usually longer than this, that only takes time from other processes.
const LONGEST_WAIT_TO_SPIN_FOR: Duration = Duration::from_micros(500);
const LONGEST_SLEEP: Duration = Duration::from_millis(25);
const BUSY_SLEEP: Duration = Duration::from_millis(1);
/// The background thread stops reading at this many events, so that a flood waits in the kernel and not in memory.
const EVENT_LIMIT: usize = 1 << 14;

pub(crate) struct Tcp {
    sockets: Arc<Mutex<Sockets>>,
    background: Thread,
    /// Whether values arrive while the owner computes, as in async and pipelined mode.
    prefetches: Arc<AtomicBool>,
    clock: Clock,
    /// A moving average of the recent waits.
    usual_wait: Duration,
    /// Dials so far to each endpoint. A name's addresses are tried in turn.
    dials: BTreeMap<String, usize>,
    pub endpoint_map: EndpointMap,
}

/// Each server's first endpoint, by which it stays known, and the one that it has now.
#[derive(Clone, Default)]
pub(crate) struct EndpointMap(Arc<Mutex<Vec<(String, String)>>>);

impl EndpointMap {
    pub fn new(endpoints: &[String]) -> Self {
        Self(Arc::new(Mutex::new(endpoints.iter().map(|it| (it.clone(), it.clone())).collect())))
    }

    /// Server 0 never moves: its endpoint is how the others are found.
    pub fn update(&self, endpoints: &[String]) {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.iter_mut().zip(endpoints).skip(1).for_each(|((_, current), new)| current.clone_from(new));
    }

    fn current(&self, endpoint: &str) -> String {
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.iter().find(|(first, _)| first == endpoint).map_or(endpoint, |(_, current)| current).into()
    }
}

impl Tcp {
    pub fn new(listener: Option<TcpListener>, access: &Access, timeout: Duration) -> Result<Self> {
        let failed = |error| Error::failure(format!("cannot set up the network: {error}"));
        let clock = Clock::start();
        let sockets = Sockets::new(listener, LinkOptions::new(access.clone(), timeout), clock.clone())
            .map_err(failed)?;
        let sockets = Arc::new(Mutex::new(sockets));
        let prefetches = Arc::<AtomicBool>::default();
        let handles = (Arc::downgrade(&sockets), clock.clone(), prefetches.clone());
        let background = thread::Builder::new()
            .name("network".into())
            .spawn(move || poll_in_background(&handles.0, &handles.1, &handles.2))
            .map_err(failed)?;
        Ok(Self {
            sockets,
            background: background.thread().clone(),
            prefetches,
            clock,
            usual_wait: Duration::ZERO,
            dials: BTreeMap::new(),
            endpoint_map: EndpointMap::default(),
        })
    }

    fn sockets(&self) -> MutexGuard<'_, Sockets> {
        self.sockets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The next event, or nothing at the deadline or after a short while.
    pub fn next(&mut self, deadline: Time) -> Option<NetEvent> {
        let mut sockets = self.sockets();
        if let Some(event) = sockets.events.pop_front() {
            return Some(event);
        }
        let began = self.now();
        let deadline = deadline.min(began + LONGEST_SLEEP);
        let spins_until =
            began + if self.usual_wait < LONGEST_WAIT_TO_SPIN_FOR { SPIN } else { Duration::ZERO };
        let mut now = began;
        while sockets.events.is_empty() {
            sockets.poll(if now < spins_until { Duration::ZERO } else { deadline.saturating_sub(now) });
            now = self.now();
            if now >= deadline {
                break;
            }
            if now < spins_until && sockets.events.is_empty() {
                // The peer may be waiting for this very core.
                thread::yield_now();
            }
        }
        let event = sockets.events.pop_front();
        drop(sockets);
        self.usual_wait = (7 * self.usual_wait + (now - began)) / 8;
        event
    }

    pub(super) fn set_checksum(&mut self, checksum: Checksum) {
        self.sockets().set_checksum(checksum);
    }

    /// Makes these the next events.
    pub fn put_back(&mut self, events: Vec<NetEvent>) {
        let mut sockets = self.sockets();
        events.into_iter().rev().for_each(|event| sockets.events.push_front(event));
    }

    /// The address of this end of a connection.
    pub fn local_address(&self, peer: Peer) -> Option<SocketAddr> {
        self.sockets().local_address(peer)
    }

    fn resolve(&mut self, endpoint: &str) -> io::Result<SocketAddr> {
        let addresses: Vec<_> = self.endpoint_map.current(endpoint).to_socket_addrs()?.collect();
        let dials = self.dials.entry(endpoint.into()).or_default();
        *dials += 1;
        addresses.get((*dials - 1) % addresses.len().max(1)).copied().ok_or(io::ErrorKind::NotFound.into())
    }
}

fn poll_in_background(sockets: &Weak<Mutex<Sockets>>, clock: &Clock, prefetches: &AtomicBool) {
    while let Some(sockets) = sockets.upgrade() {
        // Reading the clock keeps it going.
        clock.now();
        // While the owner runs the loop, it may leave at any moment with a step still on its way.
        let busy = sockets.try_lock().map_or(prefetches.load(Ordering::Relaxed), |mut sockets| {
            if sockets.events.len() < EVENT_LIMIT {
                sockets.poll(Duration::ZERO);
            }
            sockets.is_busy()
        });
        drop(sockets);
        thread::park_timeout(if busy { BUSY_SLEEP } else { LONGEST_SLEEP });
    }
}

impl Outbox for Tcp {
    fn send(&mut self, peer: Peer, message: Message) {
        let mut sockets = self.sockets();
        let (is_partly_sent, is_prefetching) = (sockets.send(peer, &message), sockets.is_prefetching(peer));
        drop(sockets);
        self.prefetches.fetch_or(is_prefetching, Ordering::Relaxed);
        if is_partly_sent || is_prefetching {
            self.background.unpark();
        }
    }

    fn close(&mut self, peer: Peer) {
        self.sockets().close(peer);
    }

    fn now(&self) -> Time {
        self.clock.now()
    }

    fn dial_server(&mut self, endpoint: &str) -> Option<Peer> {
        Some(self.dial(endpoint))
    }
}

impl Transport for Tcp {
    fn dial(&mut self, endpoint: &str) -> Peer {
        // Looked up anew each time, since a restarted host may have moved. The background thread covers a slow lookup.
        let address = self.resolve(endpoint);
        self.sockets().dial(address)
    }

    fn poll(&mut self, deadline: Time) -> Poll<Option<NetEvent>> {
        Poll::Ready(self.next(deadline))
    }

    fn stop_requested(&self) -> bool {
        os::stop_requested()
    }
}

impl Drop for Tcp {
    /// Lets the last messages reach their readers.
    fn drop(&mut self) {
        let mut sockets = self.sockets();
        sockets.close_all();
        while !sockets.is_empty() {
            sockets.poll(LONGEST_SLEEP);
        }
    }
}
