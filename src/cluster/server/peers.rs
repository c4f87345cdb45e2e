//! A server's open connections. What comes from one that it has closed is stale, and is ignored.

use std::collections::BTreeSet;

use wire::protocol::Message;

use crate::cluster::transport::{Outbox, Peer, Time};

#[derive(Default)]
pub(super) struct Peers {
    pub open: BTreeSet<Peer>,
    /// Those that have sent `ExpectServer`.
    pub trainers: BTreeSet<Peer>,
    /// When a trainer that is now gone was last heard.
    pub trainer_seen_at: Time,
}

impl Peers {
    pub fn is_open(&self, peer: Peer) -> bool {
        self.open.contains(&peer)
    }

    pub fn remove(&mut self, peer: Peer, seen_at: Time) {
        self.open.remove(&peer);
        if self.trainers.remove(&peer) {
            self.trainer_seen_at = self.trainer_seen_at.max(seen_at);
        }
    }
}

/// The network, keeping `peers` up to date with what is closed through it.
pub(super) struct TrackedOutbox<'a> {
    pub peers: &'a mut Peers,
    pub outbox: &'a mut dyn Outbox,
}

impl Outbox for TrackedOutbox<'_> {
    fn send(&mut self, peer: Peer, message: Message) {
        self.outbox.send(peer, message);
    }

    fn close(&mut self, peer: Peer) {
        self.peers.remove(peer, self.now());
        self.outbox.close(peer);
    }

    fn now(&self) -> Time {
        self.outbox.now()
    }

    fn moves_messages(&self) -> bool {
        self.outbox.moves_messages()
    }

    fn dial_server(&mut self, endpoint: &str) -> Option<Peer> {
        self.outbox.dial_server(endpoint)
    }
}
