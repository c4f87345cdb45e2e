//! One end of a connection: handshake, frames and heartbeats. It has no socket and no clock.

use std::collections::VecDeque;
use std::time::Duration;

use wire::protocol::{Decoder, Message};
use wire::{Checksum, Encoder, Fault};

use super::access::Access;
use super::errors::printable;
use super::limits::{MEMBER_LIMIT, NON_MEMBER_LIMIT};
use super::transport::{Disconnect, NetEvent, Peer, Time};
use crate::error::Error;

/// The largest message before the handshake.
const HANDSHAKE_LIMIT: usize = 1 << 10;
/// A member may have two steps open, and other answers besides.
const MEMBER_BACKLOG_LIMIT: usize = MEMBER_LIMIT.saturating_mul(3);
/// The most answers that a peer outside any job may leave unread and still ask for more.
const NON_MEMBER_BACKLOG_LIMIT: usize = 1 << 20;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_HEARTBEAT: Duration = Duration::from_secs(1);
const SHORTEST_HEARTBEAT: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Dialer,
    Listener,
}

/// What all of a process's links have in common.
#[derive(Clone)]
pub(crate) struct LinkOptions {
    pub access: Access,
    pub timeout: Duration,
    pub checksum: Checksum,
    /// A shorter array of floats is copied into its message, which costs less than a frame of its own.
    pub shortest_array_bytes: usize,
}

impl LinkOptions {
    pub fn new(access: Access, timeout: Duration) -> Self {
        Self { access, timeout, checksum: Checksum::default(), shortest_array_bytes: 16 << 10 }
    }
}

enum Handshake {
    AwaitsHello,
    AwaitsProof { their_nonce: [u8; 16] },
    Open,
}

pub(crate) struct Link {
    peer: Peer,
    side: Side,
    access: Access,
    nonce: [u8; 16],
    handshake: Handshake,
    limit: usize,
    decoder: Decoder,
    encoder: Encoder,
    /// Steps that this end has sent, and has had no values for.
    pub open_steps: usize,
    /// How long the other end may be silent.
    idle_timeout: Duration,
    heartbeat: Duration,
    heard_at: Time,
    sent_at: Time,
}

impl Link {
    pub fn new(peer: Peer, side: Side, options: LinkOptions, nonce: [u8; 16], now: Time) -> Self {
        let LinkOptions { access, timeout, checksum, shortest_array_bytes } = options;
        // Half of the timeout goes to a silent connection, so that half is left to make a new one.
        let idle_timeout = timeout / 2;
        let mut encoder = Encoder::new(shortest_array_bytes, checksum.clone());
        let (has_token, idle_timeout_ms) = (access.has_token(), idle_timeout.as_millis() as u64);
        encoder.push(&Message::Hello { nonce, has_token, idle_timeout_ms });
        Self {
            peer,
            side,
            access,
            nonce,
            handshake: Handshake::AwaitsHello,
            limit: HANDSHAKE_LIMIT,
            decoder: Decoder::new(checksum),
            encoder,
            open_steps: 0,
            idle_timeout,
            heartbeat: LONGEST_HEARTBEAT,
            heard_at: now,
            sent_at: now,
        }
    }

    pub fn set_checksum(&mut self, checksum: &Checksum) {
        (self.encoder.checksum, self.decoder.checksum) = (checksum.clone(), checksum.clone());
    }

    pub fn is_open(&self) -> bool {
        matches!(self.handshake, Handshake::Open)
    }

    pub fn is_member(&self) -> bool {
        self.limit == MEMBER_LIMIT
    }

    /// Whether a message is partly sent or partly received, or is due.
    pub fn is_busy(&self) -> bool {
        self.unsent_bytes() > 0 || self.open_steps > 0 || (self.is_member() && self.decoder.is_midway())
    }

    /// The memory that its buffers have taken.
    pub fn held_bytes(&self) -> usize {
        self.decoder.held_bytes() + self.encoder.held_bytes()
    }

    pub fn send(&mut self, message: &Message, now: Time) {
        // These admit a peer to a job, after which it may send whole steps, and be sent whole records.
        if matches!(message, Message::Start(_) | Message::Ack | Message::GetRecords | Message::Records(_)) {
            self.limit = MEMBER_LIMIT;
        }
        self.open_steps += usize::from(matches!(message, Message::Step(_)));
        self.encoder.push(message);
        self.sent_at = now;
    }

    pub fn unsent(&self) -> impl Iterator<Item = &[u8]> {
        self.encoder.unsent()
    }

    pub fn unsent_bytes(&self) -> usize {
        self.encoder.unsent_bytes()
    }

    pub fn sent(&mut self, count: usize) {
        self.encoder.sent(count);
    }

    /// Where the next bytes from the other end go. Then call `received`.
    pub fn space(&mut self) -> &mut [u8] {
        self.decoder.space()
    }

    pub fn received(
        &mut self,
        count: usize,
        now: Time,
        events: &mut VecDeque<NetEvent>,
    ) -> Result<(), Disconnect> {
        self.decoder.filled(count);
        if self.is_open() {
            self.heard_at = now;
        }
        if self.unsent_bytes()
            > if self.is_member() { MEMBER_BACKLOG_LIMIT } else { NON_MEMBER_BACKLOG_LIMIT }
        {
            return Err(Disconnect::broken("it does not read its answers"));
        }
        while let Some(message) = self.decoder.next(self.limit).map_err(disconnect)? {
            self.open_steps =
                self.open_steps.saturating_sub(usize::from(matches!(message, Message::Values(_))));
            match (&self.handshake, message) {
                (Handshake::Open, Message::Heartbeat) => {}
                // Answered here, because a trainer that computes is alive too.
                (Handshake::Open, Message::Probe) if self.side == Side::Dialer => {
                    self.send(&Message::Alive, now)
                }
                (Handshake::Open, message) => {
                    events.push_back(NetEvent::Message(self.peer, Box::new(message)))
                }
                (_, message) => {
                    self.shake_hands(message, now)?;
                    events.extend(self.is_open().then_some(NetEvent::Opened(self.peer)));
                }
            }
        }
        if !self.is_member() {
            self.decoder.shrink();
        }
        Ok(())
    }

    /// The dialer proves the token first, so an outsider gets nothing to guess the token against.
    fn shake_hands(&mut self, message: Message, now: Time) -> Result<(), Disconnect> {
        let refused = |reason: &str| Disconnect::Refused(Error::input(reason));
        match (&self.handshake, message) {
            (Handshake::AwaitsHello, Message::Hello { nonce, has_token, idle_timeout_ms }) => {
                if has_token != self.access.has_token() {
                    let (has, lacks) =
                        if has_token { ("it", "this process") } else { ("this process", "it") };
                    return Err(refused(&format!(
                        "{has} has a token and {lacks} has none; give both the same --token-file or SCULLER_TOKEN"
                    )));
                }
                self.heartbeat =
                    Duration::from_millis(idle_timeout_ms / 4).clamp(SHORTEST_HEARTBEAT, LONGEST_HEARTBEAT);
                self.handshake = Handshake::AwaitsProof { their_nonce: nonce };
                if self.side == Side::Dialer {
                    self.prove(&nonce, now);
                }
            }
            (&Handshake::AwaitsProof { their_nonce }, Message::Proof { mac }) => {
                let other = if self.side == Side::Dialer { Side::Listener } else { Side::Dialer };
                if !self.access.checks(&challenge(other, &their_nonce, &self.nonce), &mac) {
                    let reason =
                        "the token is wrong; give every process the same --token-file or SCULLER_TOKEN";
                    self.send(&Message::Refused { reason: reason.into() }, now);
                    return Err(refused(reason));
                }
                if self.side == Side::Listener {
                    self.prove(&their_nonce, now);
                }
                self.limit = if self.side == Side::Dialer { MEMBER_LIMIT } else { NON_MEMBER_LIMIT };
                (self.handshake, self.heard_at) = (Handshake::Open, now);
            }
            (_, Message::Refused { reason }) => return Err(refused(&printable(&reason))),
            _ => return Err(Disconnect::broken("it skipped the handshake")),
        }
        Ok(())
    }

    fn prove(&mut self, their_nonce: &[u8; 16], now: Time) {
        let mac = self.access.proof(&challenge(self.side, &self.nonce, their_nonce));
        self.send(&Message::Proof { mac }, now);
    }

    /// Sends a heartbeat when one is due, and fails when the other end has been silent for too long.
    pub fn tick(&mut self, now: Time) -> Result<(), Disconnect> {
        if now >= self.expires_at() {
            let silence = now - self.heard_at;
            return Err(Disconnect::Broken { reason: "it fell silent".into(), silence });
        }
        if self.is_open() && now >= self.sent_at + self.heartbeat {
            self.sent_at = now;
            if self.unsent_bytes() == 0 {
                self.send(&Message::Heartbeat, now);
            }
        }
        Ok(())
    }

    /// When `tick` next has something to do.
    pub fn deadline(&self) -> Time {
        self.expires_at().min(if self.is_open() { self.sent_at + self.heartbeat } else { Time::MAX })
    }

    fn expires_at(&self) -> Time {
        self.heard_at
            + if self.is_open() { self.idle_timeout } else { self.idle_timeout.min(HANDSHAKE_TIMEOUT) }
    }
}

fn challenge(prover: Side, provers_nonce: &[u8; 16], other_nonce: &[u8; 16]) -> Vec<u8> {
    [&[u8::from(prover == Side::Listener)][..], provers_nonce, other_nonce].concat()
}

fn disconnect(fault: Fault) -> Disconnect {
    match fault {
        Fault::NotSculler | Fault::Version(_) => Disconnect::Refused(Error::input(fault.to_string())),
        Fault::TooLarge { .. } | Fault::Checksum | Fault::Malformed(_) => Disconnect::broken(fault),
    }
}
