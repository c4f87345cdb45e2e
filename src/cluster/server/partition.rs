//! A server's partition of the weights during one generation, and the steps that trainers take on it.

use std::collections::VecDeque;
use std::time::Duration;

use wire::Codec;
use wire::protocol::{Attach, CheckpointId, JobProgress, Message, Push, Step, Values};

use super::peers::Peers;
use crate::batch::{BatchWeights, Gradients, Keys};
use crate::cluster::disk::Disk;
use crate::cluster::errors::malformed;
use crate::cluster::transport::{Outbox, Peer};
use crate::cluster::{checkpoint_store, floats};
use crate::error::{Error, Result};
use crate::store::{Handles, Partition, Piece, Pull, PullMode, PushedGradients, Spec, Store};
use crate::team::Team;

/// Steps that one trainer may have open. Async mode uses two.
const OPEN_STEP_LIMIT: usize = 4;

#[derive(Default)]
struct TrainerSlot {
    peer: Option<Peer>,
    /// Steps that await their values: their keys, and whether they want the numbers of rows.
    open_steps: VecDeque<(Option<Keys>, bool)>,
    /// Keys whose values went out, and that await their gradients.
    pulled: VecDeque<(Keys, Handles)>,
    /// Gradients, with their number of rows, that are not applied yet.
    push: Option<(u32, Gradients)>,
    /// Applied gradients leave their memory to the next values.
    spare: (BatchWeights, Handles),
    /// The values for the open step, which in sync mode the update has already pulled.
    next: (BatchWeights, Handles),
}

pub(super) struct PartitionState {
    /// The first `Attach` of this generation.
    pub terms: Attach,
    /// Whether any trainer has sent a step for this job.
    pub has_stepped: bool,
    spec: Spec,
    part: Partition,
    store: Store,
    team: Team,
    /// The checkpoint that the store equals, which saves loading it again.
    saved_as: Option<CheckpointId>,
    slots: Vec<TrainerSlot>,
    update_time: Duration,
}

impl PartitionState {
    /// Begins a generation at its checkpoint, or at the first values.
    pub fn open(
        attach: &Attach,
        spec: Spec,
        part: Partition,
        old: Option<Self>,
        disk: &dyn Disk,
        team: &Team,
    ) -> Result<Self> {
        let has_stepped = old.as_ref().is_some_and(|old| old.has_stepped);
        // The old store goes first, so that two never take memory at once.
        let old = old.filter(|old| old.saved_as.is_some() && old.saved_as == attach.checkpoint);
        let store = match (old, attach.checkpoint) {
            (Some(old), _) => old.store,
            (None, Some(checkpoint)) => checkpoint_store::load(disk, checkpoint, &spec, part)?,
            (None, None) => Store::new(&spec, part)?,
        };
        let (terms, saved_as) = (attach.clone(), attach.checkpoint);
        let slots = (0..attach.trainers).map(|_| TrainerSlot::default()).collect();
        let (team, update_time) = (team.clone(), Duration::ZERO);
        Ok(Self { terms, has_stepped, spec, part, store, team, saved_as, slots, update_time })
    }

    /// Whether an `Attach` describes this job alike, and within one generation also the same checkpoints.
    pub fn agrees_with(&self, attach: &Attach) -> bool {
        let job = |it: &Attach| (it.job, it.trainers, it.sync, it.bf16);
        let checkpoints = |it: &Attach| (it.checkpoint, it.best);
        (job(attach), &attach.spec) == (job(&self.terms), &self.terms.spec)
            && (attach.generation != self.terms.generation || checkpoints(attach) == checkpoints(&self.terms))
    }

    pub fn peer(&self, trainer: usize) -> Option<Peer> {
        self.slots.get(trainer)?.peer
    }

    /// Attaches a trainer, which it may do once in a generation.
    pub fn attach(&mut self, attach: &Attach, peer: Peer) -> bool {
        let is_new = attach.generation == self.terms.generation && self.trainer(peer).is_none();
        let free = self.slots.get_mut(attach.trainer as usize).filter(|slot| is_new && slot.peer.is_none());
        free.map(|slot| slot.peer = Some(peer)).is_some()
    }

    pub fn peers(&self) -> impl Iterator<Item = Peer> {
        self.slots.iter().filter_map(|slot| slot.peer)
    }

    pub fn is_in_use(&self, peers: &Peers) -> bool {
        self.peers().any(|peer| peers.is_open(peer))
    }

    pub fn trainers(&self) -> usize {
        self.slots.len()
    }

    pub fn trainer(&self, peer: Peer) -> Option<usize> {
        self.slots.iter().position(|slot| slot.peer == Some(peer))
    }

    /// Takes a step in. Tells whether an update followed: at once in async mode, or else with the last trainer's step.
    pub fn step(&mut self, trainer: usize, step: Step, net: &dyn Outbox) -> Result<bool> {
        self.has_stepped = true;
        let slot = &mut self.slots[trainer];
        let in_turn = if self.terms.sync {
            slot.open_steps.is_empty()
        } else {
            slot.open_steps.len() < OPEN_STEP_LIMIT
        };
        if !in_turn || slot.pulled.len() > OPEN_STEP_LIMIT || (step.push.is_some() && slot.pulled.is_empty())
        {
            return Err(Error::failure(format!("trainer {trainer} sent a step out of turn")));
        }
        slot.open_steps.push_back((step.keys, step.wants_table_rows));
        slot.push = step.push.map(|Push { rows, dense, tables, counts }| {
            let tables = tables.into_iter().map(floats::unpack).collect();
            (rows, Gradients { dense: floats::unpack(dense), tables, counts })
        });
        if self.terms.sync && self.slots.iter().any(|slot| slot.open_steps.is_empty()) {
            return Ok(false);
        }
        let began = net.now();
        self.apply()?;
        self.update_time = net.now() - began;
        Ok(true)
    }

    /// Adds the waiting gradients in trainer order, and divides by the rows that they really cover.
    fn apply(&mut self) -> Result<()> {
        let (mut pushes, mut pulls, mut rows) = (Vec::new(), Vec::new(), 0);
        for TrainerSlot { open_steps, pulled, push, next, .. } in &mut self.slots {
            if let Some(((count, gradients), (keys, handles))) = push.as_ref().zip(pulled.front()) {
                pushes.push(PushedGradients::new(keys, handles, gradients));
                rows += u64::from(*count);
            }
            if self.terms.sync
                && let Some((Some(keys), _)) = open_steps.front()
            {
                pulls.push(Pull { keys, weights: &mut next.0, handles: &mut next.1, with_dense: true });
            }
        }
        let step = self.store.step() + 1;
        self.saved_as = self.saved_as.filter(|_| rows == 0);
        let applied = self.store.apply(&self.team, &pushes, rows, &mut pulls);
        applied.map_err(|error| error.at(format_args!("step {step}")))?;
        for slot in &mut self.slots {
            if let Some((_, Gradients { dense, tables, .. })) = slot.push.take() {
                slot.spare = (BatchWeights { dense, tables }, slot.pulled.pop_front().unwrap_or_default().1);
            }
        }
        Ok(())
    }

    pub fn has_open_step(&self, trainer: usize) -> bool {
        !self.slots[trainer].open_steps.is_empty()
    }

    /// Sends the values for a trainer's oldest open step.
    pub fn answer(
        &mut self,
        trainer: usize,
        job_progress: Option<JobProgress>,
        stopping: bool,
        net: &mut dyn Outbox,
    ) -> Result<()> {
        let began = net.now();
        let slot = &mut self.slots[trainer];
        let (Some(peer), Some((keys, wants_table_rows))) = (slot.peer, slot.open_steps.pop_front()) else {
            return Ok(());
        };
        let mut values = BatchWeights::default();
        if let Some(keys) = keys {
            let mut handles;
            (values, handles) = std::mem::replace(&mut slot.next, std::mem::take(&mut slot.spare));
            if !self.terms.sync {
                let mut pull =
                    Pull { keys: &keys, weights: &mut values, handles: &mut handles, with_dense: true };
                self.store.pull(&self.team, &mut pull, PullMode::Train)?;
            }
            slot.pulled.push_back((keys, handles));
        }
        let table_rows = if wants_table_rows { self.store.sizes().rows } else { Vec::new() };
        let work_seconds = (self.update_time + (net.now() - began)).as_secs_f64();
        let values = self.pack(values, self.terms.bf16);
        net.send(
            peer,
            Message::Values(Values { table_rows, work_seconds, stopping, job_progress, ..values }),
        );
        Ok(())
    }

    fn pack(&self, values: BatchWeights, bf16: bool) -> Values {
        Values {
            updates: self.store.step(),
            dense: floats::pack(values.dense, bf16),
            tables: values.tables.into_iter().map(|rows| floats::pack(rows, bf16)).collect(),
            table_rows: Vec::new(),
            work_seconds: 0.0,
            stopping: false,
            job_progress: None,
        }
    }

    /// Serves a request that has an answer at once. Gives nothing for any other message.
    pub fn serve(&mut self, request: Message, disk: &mut dyn Disk) -> Result<Option<Message>> {
        match request {
            Message::Pull { keys, with_dense } => {
                let mut values = BatchWeights::default();
                let mut pull =
                    Pull { keys: &keys, weights: &mut values, handles: &mut Handles::default(), with_dense };
                self.store.pull(&self.team, &mut pull, PullMode::Score)?;
                // Always f32, so that a test scores what the model file will hold.
                let table_rows = self.store.sizes().rows;
                return Ok(Some(Message::Values(Values { table_rows, ..self.pack(values, false) })));
            }
            Message::Save { checkpoint } => {
                let saved = checkpoint_store::save(disk, checkpoint, &self.store);
                self.saved_as = saved.is_ok().then_some(checkpoint);
                return Ok(Some(Message::Saved { failure: saved.err().map(|error| error.to_string()) }));
            }
            Message::Read { parameter, from, with_state } => {
                let (piece, next) = self.store.read(parameter as usize, from, with_state)?;
                return Ok(Some(Message::Piece { piece: piece.to_bytes(), next }));
            }
            Message::Write { piece } => {
                self.saved_as = None;
                self.store.write(&Piece::from_bytes(&piece).map_err(malformed)?)?;
            }
            Message::Restore { checkpoint } if self.saved_as == Some(checkpoint) => {}
            Message::Restore { checkpoint } => {
                self.store = Store::new(&Spec::default(), self.part)?;
                self.saved_as = None;
                self.store = checkpoint_store::load(disk, checkpoint, &self.spec, self.part)?;
            }
            Message::Prune { committed, best, .. } => {
                checkpoint_store::prune(disk, self.terms.job, committed, best)
            }
            Message::Discard { checkpoint, .. } => checkpoint_store::discard(disk, checkpoint),
            _ => return Ok(None),
        }
        Ok(Some(Message::Ack))
    }

    /// Each table's rows here, and the bytes that the store takes.
    pub fn sizes(&self) -> (Vec<(String, u64)>, u64) {
        let sizes = self.store.sizes();
        (self.spec.tables.iter().map(|table| table.name.clone()).zip(sizes.rows).collect(), sizes.bytes)
    }
}
