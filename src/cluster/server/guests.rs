//! A server's open connections. What comes from one that it has closed is stale, and is ignored.

use std::collections::BTreeMap;

use wire::protocol::Message;

use crate::cluster::transport::{Disconnect, Outbox, Peer, Time};

pub(super) struct Guests {
    /// For each, whether it has greeted as a trainer.
    open: BTreeMap<Peer, bool>,
    trainer_seen_at: Time,
}

impl Guests {
    pub fn new(now: Time) -> Self {
        Self { open: BTreeMap::new(), trainer_seen_at: now }
    }

    pub fn doors<'a>(&'a mut self, net: &'a mut dyn Outbox) -> Doors<'a> {
        Doors { guests: self, net }
    }
}

/// The network, keeping track of who is connected.
pub(super) struct Doors<'a> {
    guests: &'a mut Guests,
    net: &'a mut dyn Outbox,
}

impl Doors<'_> {
    pub fn open(&mut self, peer: Peer) {
        self.guests.open.insert(peer, false);
    }

    pub fn greet(&mut self, peer: Peer) {
        self.guests.open.insert(peer, true);
    }

    pub fn is_open(&self, peer: Peer) -> bool {
        self.guests.open.contains_key(&peer)
    }

    pub fn is_greeted(&self, peer: Peer) -> bool {
        self.guests.open.get(&peer) == Some(&true)
    }

    pub fn lose(&mut self, peer: Peer, loss: &Disconnect) {
        self.forget(peer, loss.since(self.now()));
    }

    fn forget(&mut self, peer: Peer, seen_at: Time) {
        if self.guests.open.remove(&peer) == Some(true) {
            self.guests.trainer_seen_at = self.guests.trainer_seen_at.max(seen_at);
        }
    }

    pub fn dismiss_greeted(&mut self, message: &Message) {
        let greeted = self.guests.open.iter().filter(|(_, greeted)| **greeted).map(|(peer, _)| *peer);
        for peer in greeted.collect::<Vec<_>>() {
            self.dismiss(peer, message.clone());
        }
    }

    /// Since when no trainer has been connected.
    pub fn alone_since(&self) -> Option<Time> {
        (!self.guests.open.values().any(|greeted| *greeted)).then_some(self.guests.trainer_seen_at)
    }
}

impl Outbox for Doors<'_> {
    fn send(&mut self, peer: Peer, message: Message) {
        self.net.send(peer, message);
    }

    fn close(&mut self, peer: Peer) {
        self.forget(peer, self.now());
        self.net.close(peer);
    }

    fn now(&self) -> Time {
        self.net.now()
    }
}
