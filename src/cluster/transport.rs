//! What servers and clients know of the network. TCP, the in-process path and the simulator provide it.

use std::task::Poll;
use std::time::Duration;

use wire::protocol::Message;

use crate::error::Error;

/// Time since the process began.
pub(crate) type Time = Duration;

/// One connection. An id is never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Peer(pub usize);

#[derive(Debug)]
pub(crate) enum NetEvent {
    /// The handshake is through.
    Opened(Peer),
    Message(Peer, Box<Message>),
    /// The other end or the network ended the connection. Nothing follows.
    Closed(Peer, Disconnect),
}

#[derive(Clone, Debug)]
pub(crate) enum Disconnect {
    /// Trying again may work. Nothing had come for `silence` before.
    Broken { reason: String, silence: Duration },
    /// The two ends do not belong together.
    Refused(Error),
}

impl Disconnect {
    pub fn broken(reason: impl ToString) -> Self {
        Self::Broken { reason: reason.to_string(), silence: Duration::ZERO }
    }

    /// When the other end was last heard.
    pub fn since(&self, now: Time) -> Time {
        match self {
            Self::Broken { silence, .. } => now.saturating_sub(*silence),
            Self::Refused(_) => now,
        }
    }

    pub fn reason(&self) -> String {
        match self {
            Self::Broken { reason, .. } => reason.clone(),
            Self::Refused(error) => error.to_string(),
        }
    }
}

/// The sending half of a network.
pub(crate) trait Outbox {
    /// Never waits. A message for a closed connection is dropped.
    fn send(&mut self, peer: Peer, message: Message);

    /// Ends a connection after what was sent. Its events that are not yet taken may still come.
    fn close(&mut self, peer: Peer);

    fn now(&self) -> Time;

    /// Whether a receiver gets the very message that was sent, and may keep its buffers.
    fn moves_messages(&self) -> bool {
        false
    }

    /// Begins a server's connection to another, where there are others.
    fn dial_server(&mut self, _endpoint: &str) -> Option<Peer> {
        None
    }

    /// Sends a last message.
    fn send_and_close(&mut self, peer: Peer, message: Message) {
        self.send(peer, message);
        self.close(peer);
    }
}

/// A trainer's network.
pub(crate) trait Transport: Outbox {
    /// Begins a connection, which soon opens or closes.
    fn dial(&mut self, endpoint: &str) -> Peer;

    /// The next event, or nothing at the deadline or when the process is asked to stop.
    /// Only a transport that shares its thread with others is ever `Pending`.
    fn poll(&mut self, deadline: Time) -> Poll<Option<NetEvent>>;

    fn stop_requested(&self) -> bool;
}
