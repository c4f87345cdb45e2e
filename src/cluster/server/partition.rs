//! A server's partition of the weights during one generation, and the steps that trainers take on it.

use wire::Codec;
use wire::protocol::{Attach, CheckpointId, Floats, JobProgress, Message, Step, Values};

use super::peers::Peers;
use super::saving::Saving;
use super::slot::{Reply, TrainerSlot};
use crate::batch::BatchWeights;
use crate::cluster::disk::Disk;
use crate::cluster::errors::malformed;
use crate::cluster::transport::{Outbox, Peer};
use crate::cluster::{checkpoint_store, placement};
use crate::error::{Error, Result};
use crate::store::{Handles, Partition, Piece, Pull, PullMode, Spec, SpillOptions, Store};
use crate::team::Team;

/// Twice the steps that a pipelined trainer has open.
const KEPT_STEP_LIMIT: u32 = 4;

/// How a server keeps its weights.
#[derive(Clone)]
pub(crate) struct StorageOptions {
    pub spill: Option<SpillOptions>,
    /// A smaller partition is saved within its barrier, which takes about as long as a sync of the disk.
    pub background_from_bytes: u64,
}

impl Default for StorageOptions {
    fn default() -> Self {
        Self { spill: None, background_from_bytes: 16 << 20 }
    }
}

pub(super) struct PartitionState {
    /// The first `Attach` of this generation.
    pub terms: Attach,
    /// Whether any trainer has sent a step for this job.
    pub has_stepped: bool,
    pub saving: Saving,
    spec: Spec,
    part: Partition,
    storage: StorageOptions,
    store: Store,
    team: Team,
    /// The checkpoint that the store equals, which saves loading it again.
    saved_as: Option<CheckpointId>,
    slots: Vec<TrainerSlot>,
    /// Other folders on this host may hold checkpoints from before this generation.
    has_pruned_beside: bool,
}

impl PartitionState {
    /// Begins a generation at its checkpoint, or at the first values.
    pub fn open(
        attach: &Attach,
        spec: Spec,
        part: Partition,
        storage: &StorageOptions,
        old: Option<Self>,
        disk: &dyn Disk,
        team: &Team,
    ) -> Result<Self> {
        let has_stepped = old.as_ref().is_some_and(|old| old.has_stepped);
        // The old store goes first, so that two never take memory at once.
        let old = old.filter(|old| old.saved_as.is_some() && old.saved_as == attach.checkpoint);
        let store = match (old, attach.checkpoint) {
            (Some(old), _) => old.store,
            (None, Some(checkpoint)) => {
                let saved = (checkpoint, placement::servers_at(attach, checkpoint, part));
                checkpoint_store::load(disk, saved, &spec, part, storage.spill.as_ref())?
            }
            (None, None) => Store::new(&spec, part, storage.spill.as_ref())?,
        };
        let (terms, saved_as) = (attach.clone(), attach.checkpoint);
        let slots = (0..attach.trainers).map(|_| TrainerSlot::default()).collect();
        let (saving, storage) = (Saving::default(), storage.clone());
        Ok(Self {
            terms,
            has_stepped,
            saving,
            spec,
            part,
            storage,
            store,
            team: team.clone(),
            saved_as,
            slots,
            has_pruned_beside: false,
        })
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

    /// Attaches a trainer's replacement, unless its generation is over or it has been replaced in its turn.
    pub fn hand_over(&mut self, attach: &Attach, peer: Peer, net: &mut dyn Outbox) -> bool {
        let is_current = (attach.job, attach.generation) == (self.terms.job, self.terms.generation);
        let slot =
            self.slots.get_mut(attach.trainer as usize).filter(|slot| is_current && slot.turn < attach.turn);
        slot.map(|slot| slot.hand_over(peer, attach.turn, net)).is_some()
    }

    /// Whether the job could reach a barrier as it is.
    pub fn may_checkpoint(&self, peers: &Peers) -> bool {
        let lacks_one = self.terms.kept_steps > 0 && self.peers().any(|peer| !peers.is_open(peer));
        self.is_in_use(peers) && !lacks_one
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

    /// Gives a step back, unless it must wait for the one before. So no update depends on when steps arrive.
    pub fn queue_if_early(&mut self, trainer: usize, step: Step) -> Option<Step> {
        let slot = &mut self.slots[trainer];
        slot.count_step(self.terms.kept_steps.min(KEPT_STEP_LIMIT));
        if !self.terms.sync || slot.open_steps.is_empty() || slot.queued.is_some() {
            return Some(step);
        }
        slot.queued = Some(step);
        None
    }

    /// A step that need wait no longer, and its trainer.
    pub fn dequeue(&mut self) -> Option<(usize, Step)> {
        let mut answered = self.slots.iter_mut().enumerate().filter(|(_, slot)| slot.open_steps.is_empty());
        answered.find_map(|(trainer, slot)| Some((trainer, slot.queued.take()?)))
    }

    /// Takes a step in. Tells whether an update is due: at once in async mode, or else with the last trainer's step.
    pub fn open_step(&mut self, trainer: usize, step: Step) -> Result<bool> {
        self.has_stepped = true;
        if !self.slots[trainer].open_step(step, self.terms.sync) {
            return Err(Error::failure(format!("trainer {trainer} sent a step out of turn")));
        }
        Ok(!self.terms.sync || self.slots.iter().all(|slot| !slot.open_steps.is_empty()))
    }

    pub fn open_steps(&self, trainer: usize) -> usize {
        self.slots[trainer].open_steps.len()
    }

    /// Applies the waiting gradients, and then answers the oldest open step of each of these trainers.
    pub fn update_and_answer(
        &mut self,
        released: Vec<(usize, Option<JobProgress>)>,
        stopping: bool,
        net: &mut dyn Outbox,
    ) -> Result<()> {
        // Over a network, all trainers' messages share the first one's dense weights, and their checksums.
        let (began, shares_dense) = (net.now(), !net.moves_messages());
        let begin = |(trainer, _): &(usize, _)| self.slots[*trainer].begin_reply(&self.spec, self.part);
        let mut replies: Vec<_> = released.iter().map(begin).collect();
        self.update(&mut replies, shares_dense)?;
        let is_in_flight = self.terms.sync && self.slots.iter().any(|slot| !slot.pulled.is_empty());
        let updates = self.store.step() + u64::from(is_in_flight);
        let (work_seconds, mut shared) = ((net.now() - began).as_secs_f64(), None);
        for ((trainer, job_progress), reply) in released.into_iter().zip(replies) {
            let table_rows = if reply.wants_table_rows { self.store.sizes().rows } else { Vec::new() };
            let mut values =
                Values { updates, table_rows, work_seconds, stopping, job_progress, ..Values::default() };
            let slot = &mut self.slots[trainer];
            if let Some((dense, tables)) = slot.end_reply(reply, shared.clone(), self.terms.bf16) {
                shared = shares_dense.then(|| dense.clone());
                (values.dense, values.tables) = (dense, tables);
            }
            slot.answer(values, self.terms.kept_steps > 0, net);
        }
        Ok(())
    }

    /// Adds the waiting gradients in trainer order, divides by the rows that they cover, and pulls for the replies.
    fn update(&mut self, replies: &mut [Reply], shares_dense: bool) -> Result<()> {
        let (pushes, rows): (Vec<_>, Vec<_>) = self.slots.iter().filter_map(TrainerSlot::gradients).unzip();
        let rows: u64 = rows.into_iter().map(u64::from).sum();
        let mut pulls: Vec<_> = replies.iter_mut().filter_map(Reply::pull).collect();
        pulls.iter_mut().skip(1).for_each(|pull| pull.with_dense = !shares_dense);
        self.saved_as = self.saved_as.filter(|_| rows == 0);
        let step = self.store.step() + 1;
        let applied = self.store.apply(&self.team, &pushes, rows, &mut pulls);
        applied.map_err(|error| error.at(format_args!("step {step}")))?;
        self.slots.iter_mut().for_each(TrainerSlot::drop_gradients);
        Ok(())
    }

    /// Ends a checkpoint that was written in the background.
    pub fn end_save(
        &mut self,
        checkpoint: CheckpointId,
        is_committed: bool,
        best: Option<CheckpointId>,
        disk: &dyn Disk,
    ) {
        self.saving.give_up(Some(checkpoint));
        let prune = is_committed.then(|| self.pruning(checkpoint, best));
        let tidy = move |disk: &mut dyn Disk| {
            match prune {
                Some(prune) => prune(disk),
                None => checkpoint_store::discard(disk, checkpoint),
            }
            Ok(())
        };
        self.saving.tidy(checkpoint, disk, Box::new(tidy));
    }

    fn pruning(
        &mut self,
        committed: CheckpointId,
        best: Option<CheckpointId>,
    ) -> impl FnOnce(&mut dyn Disk) + use<> {
        let (job, is_new) = (self.terms.job, Some(committed) > self.terms.checkpoint);
        let is_first = is_new && !std::mem::replace(&mut self.has_pruned_beside, true);
        move |disk| {
            checkpoint_store::prune(disk, job, committed, best);
            if is_first {
                checkpoint_store::prune_beside(disk, job, committed, best);
            }
        }
    }

    /// Serves a request that has an answer at once. Gives nothing for any other message.
    pub fn serve(&mut self, peer: Peer, request: Message, disk: &mut dyn Disk) -> Result<Option<Message>> {
        match request {
            Message::Pull { keys, with_dense } => {
                let mut values = BatchWeights::default();
                let mut pull =
                    Pull { keys: &keys, weights: &mut values, handles: &mut Handles::default(), with_dense };
                self.store.pull(&self.team, &mut pull, PullMode::Score)?;
                // Always f32, so that a test scores what the model file will hold.
                let pack = |values: Vec<f32>| Floats::F32(values.into());
                let (dense, tables) = (pack(values.dense), values.tables.into_iter().map(pack).collect());
                let (updates, table_rows) = (self.store.step(), self.store.sizes().rows);
                return Ok(Some(Message::Values(Values {
                    updates,
                    dense,
                    tables,
                    table_rows,
                    ..Values::default()
                })));
            }
            Message::Save { checkpoint, in_background: true }
                if self.store.saved_bytes() >= self.storage.background_from_bytes =>
            {
                self.saving.begin(self.part.index, checkpoint, &self.store, peer, disk);
            }
            Message::Save { checkpoint, .. } => {
                self.saving.make_way(checkpoint);
                let saved = checkpoint_store::save(disk, self.part.index, checkpoint, self.store.snapshot());
                self.saved_as = saved.is_ok().then_some(checkpoint);
                return Ok(Some(Message::Saved { failure: saved.err().map(|error| error.to_string()) }));
            }
            Message::Read { parameter, from, with_state } => {
                let (piece, next) = self.store.read(parameter as usize, from, with_state)?;
                return Ok(Some(Message::Piece { piece: piece.to_bytes(), next }));
            }
            Message::ReadChanges { parameter, from } => {
                let (piece, next) = self.store.read_changes(parameter as usize, from)?;
                return Ok(Some(Message::Piece { piece: piece.to_bytes(), next }));
            }
            Message::GetTableStatus => return Ok(Some(Message::TableStatus(self.store.table_status()))),
            Message::MarkPublished { mark } if !mark.is_empty() => self.store.mark_published(mark),
            Message::Write { piece } => {
                self.saved_as = None;
                self.store.write(&Piece::from_bytes(&piece).map_err(malformed)?)?;
            }
            Message::Restore { checkpoint } if self.saved_as == Some(checkpoint) => {}
            Message::Restore { checkpoint } => {
                self.saving.give_up(None);
                self.store = Store::new(&Spec::default(), self.part, None)?;
                self.saved_as = None;
                self.store = checkpoint_store::load(
                    disk,
                    (checkpoint, placement::servers_at(&self.terms, checkpoint, self.part)),
                    &self.spec,
                    self.part,
                    self.storage.spill.as_ref(),
                )?;
            }
            Message::Prune { committed, best, .. } => {
                self.saving.finish_tidying();
                self.pruning(committed, best)(disk)
            }
            Message::Discard { checkpoint, .. } => {
                self.saving.give_up(Some(checkpoint));
                checkpoint_store::discard(disk, checkpoint)
            }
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
