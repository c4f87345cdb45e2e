//! What the rendezvous and the coordinator share: each id belongs to one live process at a time.
//!
//! A newcomer that wants a taken id may succeed a holder that died unnoticed. So it waits while the holder is probed.

use std::collections::BTreeSet;
use std::time::Duration;

use wire::protocol::Message;

use super::transport::{Outbox, Peer};

/// How long a holder has to answer, unless half of `--timeout` is less.
pub(super) const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

/// One id: the connection of its holder, and what outlasts that connection.
pub(super) struct Slot<S> {
    pub peer: Option<Peer>,
    pub state: S,
}

pub(super) struct Members<S, Request> {
    pub slots: Vec<Slot<S>>,
    pub newcomers: Vec<(Peer, Request)>,
    /// Holders that have yet to answer a probe.
    pub probed: BTreeSet<Peer>,
}

impl<S, Request> Members<S, Request> {
    pub fn new(states: impl IntoIterator<Item = S>) -> Self {
        let slots = states.into_iter().map(|state| Slot { peer: None, state }).collect();
        Self { slots, newcomers: Vec::new(), probed: BTreeSet::new() }
    }

    pub fn id_of(&self, peer: Peer) -> Option<usize> {
        self.slots.iter().position(|slot| slot.peer == Some(peer))
    }

    pub fn states(&self) -> impl Iterator<Item = &S> {
        self.slots.iter().map(|slot| &slot.state)
    }

    pub fn connected(&self) -> impl Iterator<Item = (Peer, &S)> {
        self.slots.iter().filter_map(|slot| Some((slot.peer?, &slot.state)))
    }

    pub fn probe(&mut self, id: usize, net: &mut dyn Outbox) {
        if let Some(holder) = self.slots[id].peer.filter(|holder| self.probed.insert(*holder)) {
            net.send(holder, Message::Probe);
        }
    }

    /// Forgets a connection, and gives the id that it held.
    pub fn disconnect(&mut self, peer: Peer) -> Option<usize> {
        self.probed.remove(&peer);
        self.newcomers.retain(|(newcomer, _)| *newcomer != peer);
        self.id_of(peer).inspect(|&id| self.slots[id].peer = None)
    }
}
