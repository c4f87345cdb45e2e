//! Listens to every message, and holds the job to what it promises while it runs.

use std::collections::BTreeMap;

use wire::Codec;
use wire::protocol::{CheckpointId, Message};

use super::network::Host;
use crate::cluster::{Peer, Time};

#[derive(Default)]
pub struct Witness {
    /// Prints what happens.
    pub narrates: bool,
    /// The tags of the messages that have come since the world last looked.
    pub tags: Vec<u8>,
    /// The trainer that wrote the model, once server 0 has said that the job is done.
    pub lead: Option<usize>,
    /// Some pass ended without a trainer.
    pub rows_went_unread: bool,
    pub rollbacks: u64,
    /// The most batches by which a trainer was ahead of another.
    pub largest_lead: u64,
    generation: u64,
    /// The last checkpoint that a trainer was told is safe.
    promised: Option<CheckpointId>,
    /// For each trainer at server 0, its finished batches of this pass and generation, and whether it has rows left.
    batches: BTreeMap<Peer, (u64, bool)>,
    pass_is_over: bool,
}

impl Witness {
    pub fn sent(&mut self, from: Host, peer: Peer, message: &Message) {
        match message {
            Message::Start(start) if self.lead.is_none() => {
                assert!(
                    start.generation >= self.generation,
                    "generation {} follows generation {}",
                    start.generation,
                    self.generation
                );
                assert!(start.checkpoint >= self.promised, "the checkpoint {:?} is forgotten", self.promised);
                if std::mem::replace(&mut self.generation, start.generation) < start.generation {
                    self.rollbacks += u64::from(start.checkpoint.is_some());
                    self.pass_is_over = false;
                    self.batches.clear();
                }
                self.batches.insert(peer, (0, true));
            }
            Message::Prune { committed, .. } => self.promised = self.promised.max(Some(*committed)),
            Message::Values(values) if from == Host::Server(0) => {
                self.pass_is_over |= values
                    .job_progress
                    .iter()
                    .flat_map(|job_progress| job_progress.barrier)
                    .any(|barrier| barrier.pass_over);
            }
            Message::BarrierEntered { report, .. } if self.pass_is_over => {
                self.rows_went_unread |= !report.unread.is_empty();
                self.batches.insert(peer, (0, true));
            }
            Message::Ack if from == Host::Server(0) => self.pass_is_over = false,
            Message::Done { lead, .. } => self.lead = Some(*lead as usize),
            _ => {}
        }
    }

    pub fn received(&mut self, now: Time, from: Host, to: Host, peer: Peer, message: &Message) {
        if self.narrates {
            eprintln!("{now:>12.6?} {from:?} > {to:?}: {:.150}", format!("{message:?}"));
        }
        self.tags.push(message.to_bytes()[0]);
        if let (Message::Step(step), Some(own)) = (message, self.batches.get_mut(&peer)) {
            *own = (own.0 + u64::from(step.push.is_some()), step.keys.is_some());
            let own = own.0;
            let slowest =
                self.batches.values().filter(|(_, has_rows)| *has_rows).map(|(done, _)| *done).min();
            self.largest_lead = self.largest_lead.max(own.saturating_sub(slowest.unwrap_or(own)));
        }
    }

    /// A trainer that server 0 has lost holds nobody back.
    pub fn closed(&mut self, peer: Peer) {
        self.batches.remove(&peer);
    }

    pub fn forget_the_job(&mut self) {
        *self = Self { narrates: self.narrates, rows_went_unread: self.rows_went_unread, ..Self::default() };
    }
}
