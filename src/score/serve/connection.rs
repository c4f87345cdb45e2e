//! One client from its first byte to its close: whose turn it is, and how long each may take.

use std::time::{Duration, Instant};

use mio::event::Event;
use mio::net::TcpStream;
use mio::{Registry, Token};

use super::http::{HttpEvent, RequestParser, Response, Status};
use super::line_protocol::{LineSplitter, TOKEN_NEEDED, error_line};
use super::socket::Socket;
use crate::error::Result;

/// Nothing more is read from a client while this much waits for it.
const MAX_UNSENT_BYTES: usize = 1 << 20;
const TOKEN_TIMEOUT: Duration = Duration::from_secs(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// From the first byte of an HTTP request to its last.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Longer than the minute for which load balancers often keep a connection, so that they are the ones to close.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
/// In a server that is stopping, a busy HTTP client gets this long for a last request, whose reply says so.
const LAST_KEEP_ALIVE: Duration = Duration::from_secs(1);
/// Closing a socket that holds unread input resets it, and the client may lose the last replies.
const LINGER: Duration = Duration::from_secs(1);
/// When all connections are in use, one that has been silent this long gives way to a new one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Lines,
    Http,
}

impl Protocol {
    /// The last that a client is told. The line protocol has no status.
    pub fn refusal(self, status: Status, message: &str) -> Vec<u8> {
        match self {
            Self::Lines => error_line(message),
            Self::Http => Response::error(status, message).into_bytes(None),
        }
    }
}

enum Framing {
    Lines(LineSplitter),
    Http(RequestParser),
}

pub(super) enum Incoming<'a> {
    Line(Result<&'a [u8]>),
    Http(HttpEvent),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ConnectionPhase {
    Open,
    /// No more is read, but the whole lines that have been are still answered.
    Finishing,
    /// Our side is shut; what still arrives is thrown away.
    Lingering,
    Closed,
}

pub(super) struct ServedClient {
    socket: Socket,
    framing: Framing,
    phase: ConnectionPhase,
    /// It has given the token, or needs none.
    pub is_trusted: bool,
    /// When the connection or its lingering began, or when replies last came to wait or were last read.
    since: Instant,
    /// When an HTTP request that is still arriving first had to be waited for.
    awaited_since: Option<Instant>,
    needs_input: bool,
}

impl ServedClient {
    pub fn new(stream: TcpStream, protocol: Protocol, is_trusted: bool) -> Self {
        Self {
            socket: Socket::new(stream),
            framing: match protocol {
                Protocol::Lines => Framing::Lines(LineSplitter::default()),
                Protocol::Http => Framing::Http(RequestParser::default()),
            },
            phase: ConnectionPhase::Open,
            is_trusted,
            since: Instant::now(),
            awaited_since: None,
            needs_input: true,
        }
    }

    pub fn protocol(&self) -> Protocol {
        if matches!(self.framing, Framing::Http(_)) { Protocol::Http } else { Protocol::Lines }
    }

    pub fn note(&mut self, event: &Event) {
        self.socket.note(event);
    }

    pub fn has_unread(&self) -> bool {
        !self.socket.unread().is_empty()
    }

    /// Whether a part of an HTTP request has come.
    pub fn is_arriving(&self) -> bool {
        self.awaited_since.is_some()
    }

    /// How much of an unfinished request's body it holds.
    pub fn body_bytes(&self) -> usize {
        if let Framing::Http(parser) = &self.framing { parser.body_bytes() } else { 0 }
    }

    /// Says why, and closes. No other reply may be outstanding.
    pub fn refuse(&mut self, status: Status, message: &str) {
        self.reply(&self.protocol().refusal(status, message));
        self.ignore_the_rest();
    }

    /// Closes once what has been taken is answered.
    pub fn ignore_the_rest(&mut self) {
        self.socket.drop_unread();
        if let Framing::Http(parser) = &mut self.framing {
            *parser = RequestParser::default();
        }
        (self.needs_input, self.awaited_since) = (true, None);
        self.finish();
    }

    /// Stops reading, and closes once the lines that have been read are answered.
    pub fn finish(&mut self) {
        if self.phase == ConnectionPhase::Open {
            self.phase = ConnectionPhase::Finishing;
        }
    }

    pub fn is_closed(&self) -> bool {
        self.phase == ConnectionPhase::Closed || self.socket.is_broken
    }

    /// `None` unless it may give way to a new client. Those without a token go first, then the oldest.
    pub fn eviction_rank(&self) -> Option<(bool, Duration)> {
        let (is_unwanted, waited) =
            (!self.is_trusted || self.phase == ConnectionPhase::Lingering, self.since.elapsed());
        let is_idle = waited > IDLE_TIMEOUT && !self.has_work() && !self.is_arriving();
        (is_unwanted || is_idle).then_some((is_unwanted, waited))
    }

    /// Whether `next` may get further without a new event from the socket.
    pub fn has_work(&self) -> bool {
        let may_go_on = match self.phase {
            ConnectionPhase::Open => !self.needs_input || self.socket.may_read,
            ConnectionPhase::Finishing => !self.needs_input,
            ConnectionPhase::Lingering => self.socket.may_read,
            ConnectionPhase::Closed => false,
        };
        may_go_on && !self.socket.is_broken && self.socket.unsent_bytes() < MAX_UNSENT_BYTES
    }

    /// What the client has sent next, if that is here. Call it only while `has_work`.
    pub fn next(&mut self) -> Option<Incoming<'_>> {
        if self.needs_input {
            self.socket.read();
        }
        let is_ended = self.socket.is_ended;
        if self.phase == ConnectionPhase::Lingering {
            self.socket.drop_unread();
            self.phase = if is_ended { ConnectionPhase::Closed } else { self.phase };
            return None;
        }
        let incoming = match &mut self.framing {
            Framing::Lines(splitter) => splitter.next(&mut self.socket).map(Incoming::Line),
            Framing::Http(parser) => {
                let (used, event) = parser.next(self.socket.unread());
                self.socket.take(used);
                if parser.is_between_requests() && (event.is_some() || self.socket.unread().is_empty()) {
                    self.awaited_since = None;
                } else if event.is_none() {
                    self.awaited_since.get_or_insert_with(Instant::now);
                }
                event.map(Incoming::Http)
            }
        };
        self.needs_input = incoming.is_none();
        if is_ended && self.needs_input {
            (self.phase, self.awaited_since) = (ConnectionPhase::Finishing, None);
        }
        incoming
    }

    pub fn reply(&mut self, bytes: &[u8]) {
        if self.socket.unsent_bytes() == 0 {
            self.since = Instant::now();
        }
        self.socket.queue(bytes);
    }

    /// Sends what the socket takes. Call it only when all that was taken has had its reply.
    pub fn flush(&mut self, registry: &Registry, token: Token) {
        if self.socket.flush(registry, token) {
            self.since = Instant::now();
        }
        if self.phase == ConnectionPhase::Finishing && self.needs_input && self.socket.unsent_bytes() == 0 {
            self.socket.shut_output();
            (self.phase, self.since) = (ConnectionPhase::Lingering, Instant::now());
        }
    }

    /// Ends a connection that has waited too long, and says whether it did.
    pub fn expire(&mut self, is_stopping: bool) -> bool {
        let (waited, is_writing) = (self.since.elapsed(), self.socket.unsent_bytes() > 0);
        let keep_alive = if is_stopping { LAST_KEEP_ALIVE } else { KEEP_ALIVE };
        match (self.phase, self.protocol(), self.awaited_since) {
            (ConnectionPhase::Lingering, ..) if waited > LINGER => self.phase = ConnectionPhase::Closed,
            _ if is_writing && waited > WRITE_TIMEOUT => {
                let client = self.socket.peer();
                log::warn!("dropped {client}, which has not read its replies for {WRITE_TIMEOUT:?}");
                self.phase = ConnectionPhase::Closed;
            }
            _ if is_writing => return false,
            (ConnectionPhase::Open, Protocol::Lines, _) if !self.is_trusted && waited > TOKEN_TIMEOUT => {
                self.refuse(Status::UNAUTHORIZED, TOKEN_NEEDED);
            }
            (ConnectionPhase::Open, _, Some(since)) if since.elapsed() > REQUEST_TIMEOUT => {
                let message = format!("the request did not arrive within the limit of {REQUEST_TIMEOUT:?}");
                self.refuse(Status::TIMEOUT, &message);
            }
            (ConnectionPhase::Open, Protocol::Http, None) if waited > keep_alive && !self.has_work() => {
                self.finish();
            }
            _ => return false,
        }
        true
    }
}
