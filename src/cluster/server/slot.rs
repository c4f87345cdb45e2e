//! What a server holds for one trainer: its open steps, its gradients, and the buffers of its values.

use std::collections::VecDeque;
use std::mem::take;

use wire::protocol::{Floats, Message, Push, Step, Values};

use crate::batch::{BatchWeights, Keys};
use crate::cluster::floats::{self, Packer};
use crate::cluster::transport::{Outbox, Peer};
use crate::store::{Handles, Partition, Pull, PushedGradients, Spec};

/// Steps that one trainer may have open. Async mode uses two.
const OPEN_STEP_LIMIT: usize = 4;

#[derive(Default)]
pub(super) struct TrainerSlot {
    pub peer: Option<Peer>,
    /// Steps that await their values: their keys, and whether they want the numbers of rows.
    pub open_steps: VecDeque<(Option<Keys>, bool)>,
    /// A pipelined trainer's next step, which waits here until its open one is answered.
    pub queued: Option<Step>,
    /// Keys whose values went out, and that await their gradients.
    pub pulled: VecDeque<(Keys, Handles)>,
    /// Gradients in f32 that are not applied yet. They stay in the buffers that they arrived in.
    push: Option<Push>,
    /// Of the process that holds it, which is 0 for the first in a generation.
    pub turn: u64,
    /// Steps in this generation, and the last answers to them.
    received: u64,
    answered: u64,
    replies: VecDeque<Values>,
    packer: Packer,
    spare_weights: BatchWeights,
    spare_handles: Handles,
}

/// The values for one open step, as they are pulled.
pub(super) struct Reply {
    pub keys: Option<Keys>,
    pub wants_table_rows: bool,
    weights: BatchWeights,
    handles: Handles,
}

impl Reply {
    pub fn pull(&mut self) -> Option<Pull<'_>> {
        let Self { keys, weights, handles, .. } = self;
        Some(Pull { keys: keys.as_ref()?, weights, handles, with_dense: true })
    }
}

impl TrainerSlot {
    /// Counts a step that has come, and keeps only the answers to the last `kept_steps`, which include it.
    pub fn count_step(&mut self, kept_steps: u32) {
        self.received += 1;
        let kept = (self.answered + u64::from(kept_steps)).saturating_sub(self.received);
        self.replies.drain(..self.replies.len().saturating_sub(kept as usize));
    }

    pub fn answer(&mut self, values: Values, is_kept: bool, net: &mut dyn Outbox) {
        self.answered += 1;
        self.replies.extend(is_kept.then(|| values.clone()));
        if let Some(peer) = self.peer {
            net.send(peer, Message::Values(values));
        }
    }

    /// Shuts out the process that held it, and tells the new one how far that one had come.
    pub fn hand_over(&mut self, peer: Peer, turn: u64, net: &mut dyn Outbox) {
        self.peer.replace(peer).into_iter().for_each(|old| net.close(old));
        self.turn = turn;
        let Self { received, answered, .. } = *self;
        net.send(peer, Message::Ack);
        net.send(peer, Message::Replies { received, answered, kept: self.replies.len() as u32 });
        self.replies.iter().for_each(|values| net.send(peer, Message::Values(values.clone())));
    }

    /// Takes a step in, unless it is out of turn.
    pub fn open_step(&mut self, step: Step, is_sync: bool) -> bool {
        let has_room = self.open_steps.len() < if is_sync { 1 } else { OPEN_STEP_LIMIT };
        if !has_room || self.pulled.len() > OPEN_STEP_LIMIT || (step.push.is_some() && self.pulled.is_empty())
        {
            return false;
        }
        self.open_steps.push_back((step.keys, step.wants_table_rows));
        self.push = step.push;
        for floats in self.push.iter_mut().flat_map(|push| push.tables.iter_mut().chain([&mut push.dense])) {
            self.packer.widen(floats);
        }
        true
    }

    /// Its waiting gradients, and the rows that they cover.
    pub fn gradients(&self) -> Option<(PushedGradients<'_>, u32)> {
        let (Push { rows, dense, tables, counts }, (keys, handles)) =
            self.push.as_ref().zip(self.pulled.front())?;
        let (dense, tables) = (floats::f32s(dense), tables.iter().map(floats::f32s).collect());
        Some((PushedGradients { keys, handles, dense, tables, counts }, *rows))
    }

    pub fn drop_gradients(&mut self) {
        if self.push.take().is_some() {
            self.spare_handles = self.pulled.pop_front().unwrap_or_default().1;
        }
    }

    /// Closes its oldest open step, and finds memory for the values.
    pub fn begin_reply(&mut self, spec: &Spec, part: Partition) -> Reply {
        let (keys, wants_table_rows) = self.open_steps.pop_front().unwrap_or_default();
        let (mut weights, handles) = (take(&mut self.spare_weights), take(&mut self.spare_handles));
        self.packer.refill(&mut weights.dense, part.dense(spec.dense_len()).len());
        for ((rows, keys), table) in weights.tables.iter_mut().zip(keys.iter().flatten()).zip(&spec.tables) {
            self.packer.refill(rows, keys.len() * table.dim);
        }
        Reply { keys, wants_table_rows, weights, handles }
    }

    /// The dense weights and the rows to send, if the step had keys. `dense` is another reply's, to be shared.
    pub fn end_reply(
        &mut self,
        reply: Reply,
        dense: Option<Floats>,
        bf16: bool,
    ) -> Option<(Floats, Vec<Floats>)> {
        self.spare_weights = reply.weights;
        self.pulled.push_back((reply.keys?, reply.handles));
        let pack = |values| self.packer.pack(values, bf16);
        let dense = dense.unwrap_or_else(|| pack(&mut self.spare_weights.dense));
        Some((dense, self.spare_weights.tables.iter_mut().map(pack).collect()))
    }
}
