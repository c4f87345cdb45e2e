//! The checkpoint files that other servers are fetching from this one.

use std::collections::BTreeMap;
use std::io::Read;

use wire::protocol::Message;

use crate::cluster::transport::{Outbox, Peer};

/// Reading one holds up a step for a fraction of a millisecond.
const CHUNK_BYTES: u64 = if cfg!(test) { 1500 } else { 256 << 10 };

#[derive(Default)]
pub(super) struct Sending(BTreeMap<Peer, Box<dyn Read>>);

impl Sending {
    pub fn begin(&mut self, peer: Peer, file: Option<Box<dyn Read>>, net: &mut dyn Outbox) {
        let Some(file) = file else { return refuse(peer, "it has no such file".into(), net) };
        self.0.insert(peer, file);
        net.send(peer, Message::Ack);
    }

    pub fn send_more(&mut self, peer: Peer, net: &mut dyn Outbox) {
        let Some(file) = self.0.get_mut(&peer) else { return net.close(peer) };
        let mut bytes = Vec::with_capacity(CHUNK_BYTES as usize);
        match file.take(CHUNK_BYTES).read_to_end(&mut bytes) {
            Ok(_) => net.send(peer, Message::Chunk { bytes }),
            Err(error) => refuse(peer, error.to_string(), net),
        }
    }

    pub fn retain(&mut self, is_open: impl Fn(Peer) -> bool) {
        self.0.retain(|peer, _| is_open(*peer));
    }
}

fn refuse(peer: Peer, reason: String, net: &mut dyn Outbox) {
    net.send_and_close(peer, Message::Refused { reason });
}
