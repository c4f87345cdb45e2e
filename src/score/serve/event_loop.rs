//! Accepts clients, and gives them their turns.
//!
//! Each round takes what all clients have sent, scores it as one batch, and answers in order.
//! Nothing waits for a batch to fill: batches grow by themselves when rows come faster than they are scored.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};

use super::connection::{Protocol, ServedClient};
use super::http::Status;
use super::reload::Reloader;
use super::requests::RequestHandler;
use crate::os;

/// Stays under the usual limit of 1,024 open files. Tokens from here on are the listeners'.
const MAX_CONNECTIONS: usize = 1000;
/// For the bodies of all requests that are still arriving.
const MAX_ARRIVING_BYTES: usize = 512 << 20;
/// How often deadlines and the stop signal are looked at.
const TICK: Duration = Duration::from_millis(100);
/// How long slow clients may hold up the exit.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const WARN_EVERY: Duration = Duration::from_secs(60);

pub(super) struct EventLoop {
    handler: RequestHandler,
    poll: Poll,
    listeners: Vec<(Protocol, TcpListener)>,
    /// Indexed by token.
    connections: Vec<Option<ServedClient>>,
    /// The connections that may have work, each at most once, in the order of their turns.
    queue: VecDeque<usize>,
    is_queued: Vec<bool>,
    /// When the log last said that a client could not be accepted.
    accept_warning: Option<Instant>,
}

impl EventLoop {
    pub fn new(handler: RequestHandler, bound: Vec<(Protocol, std::net::TcpListener)>) -> io::Result<Self> {
        let (poll, mut listeners) = (Poll::new()?, Vec::new());
        for (token, (protocol, listener)) in (MAX_CONNECTIONS..).zip(bound) {
            os::set_listen_backlog(&listener, MAX_CONNECTIONS)?;
            listener.set_nonblocking(true)?;
            let mut listener = TcpListener::from_std(listener);
            poll.registry().register(&mut listener, Token(token), Interest::READABLE)?;
            let subject = if protocol == Protocol::Http { "HTTP is " } else { "" };
            log::info!("{subject}listening on {}", listener.local_addr()?);
            listeners.push((protocol, listener));
        }
        Ok(Self {
            handler,
            poll,
            listeners,
            connections: (0..MAX_CONNECTIONS).map(|_| None).collect(),
            queue: VecDeque::new(),
            is_queued: vec![false; MAX_CONNECTIONS],
            accept_warning: None,
        })
    }

    pub fn run(mut self, reloader: Option<Reloader>) -> io::Result<()> {
        let mut events = Events::with_capacity(MAX_CONNECTIONS);
        let mut last_tick = Instant::now();
        let mut stopped = None;
        loop {
            self.wait(&mut events)?;
            if let Some(reloader) = &reloader {
                reloader.update(&mut self.handler.pool, &mut self.handler.statistics);
            }
            self.round();
            if last_tick.elapsed() < TICK {
                continue;
            }
            last_tick = Instant::now();
            self.tick();
            if os::stop_requested() {
                let since = *stopped.get_or_insert_with(|| self.stop());
                if since.elapsed() > DRAIN_TIMEOUT || self.handler.connections == 0 {
                    let statistics = &self.handler.statistics;
                    let lines = statistics.line_rows + statistics.line_errors;
                    match statistics.requests() {
                        0 => log::info!("stopped after {lines} lines"),
                        requests => log::info!("stopped after {lines} lines and {requests} requests"),
                    }
                    return Ok(());
                }
            }
        }
    }

    fn wait(&mut self, events: &mut Events) -> io::Result<()> {
        match self.poll.poll(events, Some(if self.queue.is_empty() { TICK } else { Duration::ZERO })) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            outcome => outcome?,
        }
        for event in events.iter() {
            let Token(id) = event.token();
            if id >= MAX_CONNECTIONS {
                self.accept(id - MAX_CONNECTIONS);
            } else if let Some(connection) = &mut self.connections[id] {
                connection.note(event);
                self.enqueue(id);
            }
        }
        Ok(())
    }

    fn enqueue(&mut self, id: usize) {
        if !std::mem::replace(&mut self.is_queued[id], true) {
            self.queue.push_back(id);
        }
    }

    /// After an error, the next tick tries again.
    fn accept(&mut self, listener: usize) {
        while let Some((protocol, listener)) = self.listeners.get(listener) {
            match listener.accept() {
                Ok((stream, _)) => {
                    if let Err(error) = self.register(stream, *protocol) {
                        log::debug!("lost a new client: {error}");
                    }
                }
                Err(error) => match error.kind() {
                    ErrorKind::WouldBlock => return,
                    ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset => {}
                    _ => return self.cannot_accept(&error),
                },
            }
        }
    }

    /// The cause is nearly always a lack of file descriptors.
    fn cannot_accept(&mut self, error: &io::Error) {
        if self.accept_warning.is_none_or(|when| when.elapsed() > WARN_EVERY) {
            self.accept_warning = Some(Instant::now());
            log::warn!(
                "cannot accept a client beside the {} that are connected: {error}. \
                 New clients wait; raise the limit on open files (ulimit -n) above {MAX_CONNECTIONS}",
                self.handler.connections
            );
        }
        self.make_room();
    }

    fn register(&mut self, mut stream: TcpStream, protocol: Protocol) -> io::Result<()> {
        let Some(id) = self.connections.iter().position(Option::is_none).or_else(|| self.make_room()) else {
            // Input that is left unread would reset the connection, and the refusal with it.
            let _ = stream.read(&mut [0; 1 << 16]);
            self.count_refusal(protocol, Status::TOO_MANY_REQUESTS);
            let message = format!("all {MAX_CONNECTIONS} connections are in use");
            return stream.write_all(&protocol.refusal(Status::TOO_MANY_REQUESTS, &message));
        };
        stream.set_nodelay(true)?;
        self.poll.registry().register(&mut stream, Token(id), Interest::READABLE)?;
        self.connections[id] = Some(ServedClient::new(stream, protocol, !self.handler.needs_token()));
        self.handler.connections += 1;
        self.enqueue(id);
        Ok(())
    }

    fn count_refusal(&mut self, protocol: Protocol, status: Status) {
        match protocol {
            Protocol::Lines => self.handler.statistics.line_errors += 1,
            Protocol::Http => self.handler.statistics.add_response(status),
        }
    }

    fn close(&mut self, id: usize) {
        self.connections[id] = None;
        self.handler.connections -= 1;
    }

    /// Ends a connection, so that clients without a token and vanished hosts lock nobody out.
    fn make_room(&mut self) -> Option<usize> {
        let rank = |id: usize| Some((self.connections[id].as_ref()?.eviction_rank()?, id));
        let (_, id) = (0..MAX_CONNECTIONS).filter_map(rank).max()?;
        self.close(id);
        Some(id)
    }

    fn round(&mut self) {
        let share = self.handler.pool.batch_rows.div_ceil(self.queue.len().max(1));
        let mut turns = 0;
        while let (Some(&id), false) = (self.queue.get(turns), self.handler.is_full()) {
            if let Some(connection) = &mut self.connections[id] {
                self.handler.take(id, connection, share);
            }
            turns += 1;
        }
        self.handler.answer(|id, reply| self.connections[id].iter_mut().for_each(|it| it.reply(reply)));
        (0..turns).for_each(|_| self.end_turn());
    }

    fn end_turn(&mut self) {
        let Some(id) = self.queue.pop_front() else { return };
        self.is_queued[id] = false;
        let Some(connection) = &mut self.connections[id] else { return };
        connection.flush(self.poll.registry(), Token(id));
        if connection.is_closed() {
            self.close(id);
        } else if connection.has_work() {
            self.enqueue(id);
        }
    }

    fn tick(&mut self) {
        (0..self.listeners.len()).for_each(|listener| self.accept(listener));
        self.handler.pool.collect_checks(&mut self.handler.statistics);
        let mut arriving_bytes = 0;
        for id in 0..MAX_CONNECTIONS {
            let Some(connection) = &mut self.connections[id] else { continue };
            let (was_arriving, bytes) = (connection.is_arriving(), connection.body_bytes());
            if connection.expire(self.handler.is_stopping) {
                if was_arriving {
                    self.count_refusal(Protocol::Http, Status::TIMEOUT);
                }
            } else if arriving_bytes + bytes > MAX_ARRIVING_BYTES {
                let message = format!("the bodies on their way pass the limit of {MAX_ARRIVING_BYTES} bytes");
                connection.refuse(Status::TOO_MANY_REQUESTS, &message);
                self.count_refusal(Protocol::Http, Status::TOO_MANY_REQUESTS);
            } else {
                arriving_bytes += bytes;
                continue;
            }
            self.enqueue(id);
        }
    }

    /// Takes no new clients or lines, and returns the time. An HTTP client is told with its next response.
    fn stop(&mut self) -> Instant {
        self.listeners.clear();
        self.handler.is_stopping = true;
        for id in 0..MAX_CONNECTIONS {
            if let Some(connection) =
                self.connections[id].as_mut().filter(|it| it.protocol() == Protocol::Lines)
            {
                connection.finish();
                self.enqueue(id);
            }
        }
        Instant::now()
    }
}
