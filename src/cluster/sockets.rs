//! The mio loop: moves bytes between non-blocking sockets and their links.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::time::Duration;

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Registry, Token};
use wire::Checksum;
use wire::protocol::Message;

use super::clock::Clock;
use super::link::{Link, LinkOptions, Side};
use super::transport::{Disconnect, NetEvent, Peer, Time};
use crate::os;

/// Connections that have not passed the handshake, and all of them. Past either, the oldest outside the job goes.
const UNAUTHENTICATED_LIMIT: usize = 512;
const CONNECTION_LIMIT: usize = 8192;
/// The memory of all connections that no job has admitted. Past it, the one that holds most goes.
const NON_MEMBER_MEMORY_LIMIT: usize = 128 << 20;
/// What one connection may deliver before the others, and the owner of the events, have their turn.
const READS_AT_ONCE: usize = 16;
const SLICES_AT_ONCE: usize = 64;
/// A socket that is closed with unread bytes resets, and may destroy its own last message. So it drains first.
const LINGER: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(10);
const LISTENER: Token = Token(0);

struct Connection {
    socket: TcpStream,
    link: Link,
    address: SocketAddr,
    dialed: bool,
    connecting: bool,
    token: Token,
    interest: Interest,
    /// Once closed by this end: when to stop draining it.
    lingers_until: Option<Time>,
}

pub(super) struct Sockets {
    poll: Poll,
    ready: Events,
    listener: Option<TcpListener>,
    options: LinkOptions,
    clock: Clock,
    connections: BTreeMap<Peer, Connection>,
    last_peer: usize,
    /// Connections that have more to read. mio tells of bytes only once.
    unfinished: Vec<Peer>,
    tick_at: Time,
    accept_failed: bool,
    warned_at: Option<Time>,
    pub events: VecDeque<NetEvent>,
}

impl Sockets {
    pub fn new(
        listener: Option<std::net::TcpListener>,
        options: LinkOptions,
        clock: Clock,
    ) -> io::Result<Self> {
        let poll = Poll::new()?;
        let register = |listener: std::net::TcpListener| {
            listener.set_nonblocking(true)?;
            let mut listener = TcpListener::from_std(listener);
            poll.registry().register(&mut listener, LISTENER, Interest::READABLE).map(|()| listener)
        };
        Ok(Self {
            listener: listener.map(register).transpose()?,
            poll,
            ready: Events::with_capacity(256),
            options,
            clock,
            connections: BTreeMap::new(),
            last_peer: 0,
            unfinished: Vec::new(),
            tick_at: Time::ZERO,
            accept_failed: false,
            warned_at: None,
            events: VecDeque::new(),
        })
    }

    pub fn set_checksum(&mut self, checksum: Checksum) {
        self.connections.values_mut().for_each(|connection| connection.link.set_checksum(&checksum));
        self.options.checksum = checksum;
    }

    pub fn is_busy(&self) -> bool {
        self.connections.values().any(|connection| connection.link.is_busy())
    }

    pub fn is_empty(&self) -> bool {
        self.connections.is_empty()
    }

    pub fn local_address(&self, peer: Peer) -> Option<SocketAddr> {
        self.connections.get(&peer)?.socket.local_addr().ok()
    }

    pub fn dial(&mut self, address: io::Result<SocketAddr>) -> Peer {
        let peer = self.new_peer();
        let added = address.and_then(|at| self.add(peer, TcpStream::connect(at)?, at, Side::Dialer));
        if let Err(error) = added {
            self.events.push_back(NetEvent::Closed(peer, Disconnect::broken(error)));
        }
        peer
    }

    /// Tells whether some of the message still waits for room in the socket.
    pub fn send(&mut self, peer: Peer, message: &Message) -> bool {
        let Some(connection) = self.connections.get_mut(&peer).filter(|it| it.lingers_until.is_none()) else {
            return false;
        };
        connection.link.send(message, self.clock.now());
        // After an error, reading comes first: the peer's last message may say why it left.
        if connection.write(self.poll.registry()).is_err() {
            self.unfinished.push(peer);
        }
        connection.link.unsent_bytes() > 0
    }

    /// Whether a second step is on its way, so that values will come while the trainer computes.
    pub fn is_prefetching(&self, peer: Peer) -> bool {
        self.connections.get(&peer).is_some_and(|connection| connection.link.open_steps > 1)
    }

    pub fn close(&mut self, peer: Peer) {
        let Some(connection) = self.connections.get_mut(&peer) else { return };
        connection.lingers_until.get_or_insert(self.clock.now() + LINGER);
        if connection.connecting || connection.write(self.poll.registry()).is_err() {
            self.connections.remove(&peer);
        }
    }

    pub fn close_all(&mut self) {
        self.listener = None;
        self.connections.retain(|_, connection| connection.link.is_open());
        for peer in self.connections.keys().copied().collect::<Vec<_>>() {
            self.close(peer);
        }
    }

    /// Waits for the sockets, at most this long, and serves those that are ready.
    pub fn poll(&mut self, wait: Duration) {
        let mut peers = std::mem::take(&mut self.unfinished);
        // A signal interrupts the wait, which is what the caller needs to notice it.
        let _ = self.poll.poll(&mut self.ready, Some(if peers.is_empty() { wait } else { Duration::ZERO }));
        peers.extend(self.ready.iter().map(|event| Peer(event.token().0)));
        for peer in peers {
            if peer.0 == LISTENER.0 { self.accept() } else { self.serve(peer) }
        }
        let now = self.clock.now();
        if now >= self.tick_at {
            self.tick_at = now + TICK;
            self.tick(now);
        }
    }

    fn tick(&mut self, now: Time) {
        self.connections.retain(|_, connection| connection.lingers_until.is_none_or(|at| now < at));
        let due =
            self.connections.iter().filter(|(_, it)| it.lingers_until.is_none() && it.link.deadline() <= now);
        for peer in due.map(|(peer, _)| *peer).collect::<Vec<_>>() {
            // If it was this process that stood still, the peer's heartbeats are waiting in the socket.
            self.serve(peer);
            let Some(connection) = self.connections.get_mut(&peer) else { continue };
            if let Err(why) = connection
                .link
                .tick(now)
                .and_then(|()| connection.write(self.poll.registry()).map_err(Disconnect::broken))
            {
                self.disconnect(peer, why);
            }
        }
        while let Some(peer) = self.peer_past_the_memory_limit() {
            self.disconnect(peer, Disconnect::broken("too much was sent at once"));
        }
        if self.accept_failed {
            self.accept();
        }
    }

    fn peer_past_the_memory_limit(&self) -> Option<Peer> {
        let non_members = self.connections.iter().filter(|(_, it)| !it.dialed && !it.link.is_member());
        let held = non_members.map(|(peer, it)| (it.link.held_bytes(), *peer));
        let is_past = held.clone().map(|(bytes, _)| bytes).sum::<usize>() > NON_MEMBER_MEMORY_LIMIT;
        held.max().filter(|_| is_past).map(|(_, peer)| peer)
    }

    fn accept(&mut self) {
        self.accept_failed = false;
        while let Some(accepted) = self.listener.as_ref().map(TcpListener::accept) {
            match accepted {
                Ok((socket, address)) => {
                    let crowded = self.connections.len() >= UNAUTHENTICATED_LIMIT
                        && (self.connections.len() >= CONNECTION_LIMIT
                            || self.connections.values().filter(|it| !it.link.is_open()).count()
                                >= UNAUTHENTICATED_LIMIT);
                    if !crowded || self.drop_oldest_non_member() {
                        let peer = self.new_peer();
                        let _ = self.add(peer, socket, address, Side::Listener);
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                // Most likely the process is out of file handles.
                Err(_) if self.drop_oldest_non_member() => {}
                Err(_) => return self.accept_failed = true,
            }
        }
    }

    fn drop_oldest_non_member(&mut self) -> bool {
        let oldest = |is: fn(&Link) -> bool| {
            self.connections.iter().find(|(_, it)| !it.dialed && !is(&it.link)).map(|(peer, _)| *peer)
        };
        let Some(peer) = oldest(Link::is_open).or_else(|| oldest(Link::is_member)) else { return false };
        self.disconnect(peer, Disconnect::broken("there are too many connections"));
        true
    }

    fn new_peer(&mut self) -> Peer {
        self.last_peer += 1;
        Peer(self.last_peer)
    }

    fn add(&mut self, peer: Peer, mut socket: TcpStream, address: SocketAddr, side: Side) -> io::Result<()> {
        // A socket becomes writable when it has connected.
        let (token, interest) = (Token(peer.0), Interest::READABLE | Interest::WRITABLE);
        self.poll.registry().register(&mut socket, token, interest)?;
        let link = Link::new(peer, side, self.options.clone(), os::random_bytes()?, self.clock.now());
        let dialed = side == Side::Dialer;
        self.connections.insert(
            peer,
            Connection {
                socket,
                link,
                address,
                dialed,
                connecting: true,
                token,
                interest,
                lingers_until: None,
            },
        );
        Ok(())
    }

    fn serve(&mut self, peer: Peer) {
        let Some(connection) = self.connections.get_mut(&peer) else { return };
        match connection.serve(self.poll.registry(), self.clock.now(), &mut self.events) {
            Ok(true) => {}
            Ok(false) => self.unfinished.push(peer),
            Err(why) => self.disconnect(peer, why),
        }
    }

    fn disconnect(&mut self, peer: Peer, why: Disconnect) {
        let Some(mut connection) = self.connections.remove(&peer) else { return };
        if connection.lingers_until.is_some() {
            return;
        }
        let (now, known) = (self.clock.now(), connection.dialed || connection.link.is_open());
        if let Disconnect::Refused(error) = &why {
            // The other end learns why from this end's `Hello`. A flood of connections must not fill the log.
            let _ = connection.write(self.poll.registry());
            if !known && self.warned_at.is_none_or(|at| now > at + LINGER) {
                self.warned_at = Some(now);
                log::warn!("refused {}: {error}", connection.address);
            }
        }
        self.events.extend(known.then_some(NetEvent::Closed(peer, why)));
    }
}

impl Connection {
    /// Reads and writes what it can. Tells whether it has read all there is.
    fn serve(
        &mut self,
        registry: &Registry,
        now: Time,
        events: &mut VecDeque<NetEvent>,
    ) -> Result<bool, Disconnect> {
        if self.connecting && !self.finish_connecting().map_err(Disconnect::broken)? {
            return Ok(true);
        }
        let mut drained = false;
        for _ in 0..READS_AT_ONCE {
            match self.socket.read(self.link.space()) {
                Ok(0) => return Err(Disconnect::broken("it closed the connection")),
                Ok(_) if self.lingers_until.is_some() => {}
                Ok(count) => self.link.received(count, now, events)?,
                Err(error) if error.kind() == ErrorKind::WouldBlock => drained = true,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(Disconnect::broken(error)),
            }
            if drained {
                break;
            }
        }
        match self.write(registry) {
            Err(error) if drained => Err(Disconnect::broken(error)),
            _ => Ok(drained),
        }
    }

    fn finish_connecting(&mut self) -> io::Result<bool> {
        if let Some(error) = self.socket.take_error()? {
            return Err(error);
        }
        match self.socket.peer_addr() {
            // Dialing a free local port again and again ends, one day, in a socket that is connected to itself.
            Ok(address) if self.socket.local_addr()? == address => Err(ErrorKind::ConnectionRefused.into()),
            Ok(_) => {
                self.connecting = false;
                self.socket.set_nodelay(true).map(|()| true)
            }
            Err(error) if error.kind() == ErrorKind::NotConnected => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Writes what the socket takes, and watches it for room only while more waits. On Windows, mio renews every
    /// interest after each read that would block, so an idle socket's interest in writing would spin the loop.
    fn write(&mut self, registry: &Registry) -> io::Result<()> {
        while !self.connecting && self.link.unsent_bytes() > 0 {
            let slices: Vec<_> = self.link.unsent().take(SLICES_AT_ONCE).map(IoSlice::new).collect();
            match self.socket.write_vectored(&slices) {
                Ok(count) => self.link.sent(count),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        let waits = self.connecting || self.link.unsent_bytes() > 0;
        let interest = if waits { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
        if std::mem::replace(&mut self.interest, interest) != interest {
            registry.reregister(&mut self.socket, self.token, interest)?;
        }
        if !waits && self.lingers_until.is_some() {
            let _ = self.socket.shutdown(Shutdown::Write);
        }
        Ok(())
    }
}
