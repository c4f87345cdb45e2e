//! A server's share of the weights during one generation, and the steps that trainers take on it.

use std::collections::VecDeque;
use std::time::Duration;

use wire::Codec;
use wire::protocol::{Attach, CheckpointId, JobId, Message, Step};

use crate::batch::{BatchWeights, Gradients, Keys};
use crate::cluster::disk::Disk;
use crate::cluster::transport::{Outbox, Peer};
use crate::cluster::{floats, malformed, vault};
use crate::error::{Error, Result};
use crate::store::{Handles, Partition, Piece, PullMode, PushedGradients, Spec, Store};
use crate::team::Team;

/// Steps that one trainer may have open. Async mode uses two.
const OPEN_STEP_LIMIT: usize = 4;

#[derive(Default)]
struct Seat {
    peer: Option<Peer>,
    /// Steps that await their values: their keys, and whether they want a wants_table_rows.
    asks: VecDeque<(Option<Keys>, bool)>,
    /// Keys whose values went out, and that await their gradients.
    pulled: VecDeque<(Keys, Handles)>,
    /// Gradients, with their number of rows, that are not applied yet.
    push: Option<(u32, Gradients)>,
    /// Applied gradients leave their memory to the next values.
    spare: (BatchWeights, Handles),
}

pub(super) struct Shard {
    pub job: JobId,
    pub generation: u64,
    sync: bool,
    bf16: bool,
    spec: Spec,
    part: Partition,
    store: Store,
    team: Team,
    /// The checkpoint that the store equals, which saves loading it again.
    equals: Option<CheckpointId>,
    seats: Vec<Seat>,
    update_time: Duration,
}

impl Shard {
    /// Begins a generation at its checkpoint, or at the first values.
    pub fn open(
        attach: &Attach,
        part: Partition,
        old: Option<Self>,
        disk: &dyn Disk,
        team: &Team,
    ) -> Result<Self> {
        let spec = Spec::from_bytes(&attach.spec).map_err(malformed)?;
        // The old store goes first, so that two never take memory at once.
        let old = old.filter(|old| old.equals.is_some() && old.equals == attach.checkpoint);
        let store = match (old, attach.checkpoint) {
            (Some(old), _) => old.store,
            (None, Some(checkpoint)) => vault::load(disk, checkpoint, &spec, part)?,
            (None, None) => Store::new(&spec, part)?,
        };
        let &Attach { job, generation, sync, bf16, checkpoint: equals, .. } = attach;
        let seats = (0..attach.trainers).map(|_| Seat::default()).collect();
        Ok(Self {
            job,
            generation,
            sync,
            bf16,
            spec,
            part,
            store,
            team: team.clone(),
            equals,
            seats,
            update_time: Duration::ZERO,
        })
    }

    /// Gives a trainer its seat, which is good for one connection.
    pub fn seat(&mut self, trainer: usize, peer: Peer) -> bool {
        let is_new = self.trainer(peer).is_none();
        let free = self.seats.get_mut(trainer).filter(|seat| is_new && seat.peer.is_none());
        free.map(|seat| seat.peer = Some(peer)).is_some()
    }

    pub fn peers(&self) -> impl Iterator<Item = Peer> {
        self.seats.iter().filter_map(|seat| seat.peer)
    }

    pub fn trainers(&self) -> usize {
        self.seats.len()
    }

    pub fn trainer(&self, peer: Peer) -> Option<usize> {
        self.seats.iter().position(|seat| seat.peer == Some(peer))
    }

    /// Takes a step in. Tells whether an update followed: at once in async mode, or else with the last trainer's step.
    pub fn step(&mut self, trainer: usize, step: Step, net: &dyn Outbox) -> Result<bool> {
        let seat = &mut self.seats[trainer];
        let in_turn = if self.sync { seat.asks.is_empty() } else { seat.asks.len() < OPEN_STEP_LIMIT };
        if !in_turn || seat.pulled.len() > OPEN_STEP_LIMIT || (step.push.is_some() && seat.pulled.is_empty())
        {
            return Err(Error::failure(format!("trainer {trainer} sent a step out of turn")));
        }
        seat.asks.push_back((step.keys, step.wants_table_rows));
        seat.push = step.push.map(|wire::protocol::Push { rows, dense, tables, counts }| {
            let tables = tables.into_iter().map(floats::unpack).collect();
            (rows, Gradients { dense: floats::unpack(dense), tables, counts })
        });
        if self.sync && self.seats.iter().any(|seat| seat.asks.is_empty()) {
            return Ok(false);
        }
        let began = net.now();
        self.apply()?;
        self.update_time = net.now() - began;
        Ok(true)
    }

    /// Adds the gradients in hand in trainer order, and divides by the rows that they really cover.
    fn apply(&mut self) -> Result<()> {
        let pushing = || self.seats.iter().filter_map(|seat| seat.push.as_ref().zip(seat.pulled.front()));
        let rows: u64 = pushing().map(|((rows, _), _)| u64::from(*rows)).sum();
        if rows > 0 {
            let pushes: Vec<_> = pushing()
                .map(|((_, gradients), (keys, handles))| PushedGradients { keys, handles, gradients })
                .collect();
            let step = self.store.step() + 1;
            self.equals = None;
            self.store
                .apply(&self.team, &pushes, rows)
                .map_err(|error| error.at(format_args!("step {step}")))?;
        }
        for seat in &mut self.seats {
            if let Some((_, Gradients { dense, tables, .. })) = seat.push.take() {
                seat.spare = (BatchWeights { dense, tables }, seat.pulled.pop_front().unwrap_or_default().1);
            }
        }
        Ok(())
    }

    pub fn is_asked(&self, trainer: usize) -> bool {
        !self.seats[trainer].asks.is_empty()
    }

    /// Sends the values for a trainer's oldest open step.
    pub fn answer(
        &mut self,
        trainer: usize,
        job_progress: Option<wire::protocol::JobProgress>,
        stopping: bool,
        net: &mut dyn Outbox,
    ) -> Result<()> {
        let began = net.now();
        let seat = &mut self.seats[trainer];
        let (Some(peer), Some((keys, wants_table_rows))) = (seat.peer, seat.asks.pop_front()) else {
            return Ok(());
        };
        let mut values = BatchWeights::default();
        if let Some(keys) = keys {
            let mut handles;
            (values, handles) = std::mem::take(&mut seat.spare);
            self.store.pull(&self.team, &keys, PullMode::Train, &mut values, &mut handles)?;
            seat.pulled.push_back((keys, handles));
        }
        let table_rows = if wants_table_rows { self.store.sizes().rows } else { Vec::new() };
        let work_seconds = (self.update_time + (net.now() - began)).as_secs_f64();
        let values = wire::protocol::Values {
            table_rows,
            work_seconds,
            stopping,
            job_progress,
            ..self.pack(values, self.bf16)
        };
        net.send(peer, Message::Values(values));
        Ok(())
    }

    fn pack(&self, values: BatchWeights, bf16: bool) -> wire::protocol::Values {
        wire::protocol::Values {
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
                self.store.pull(&self.team, &keys, PullMode::Score, &mut values, &mut Handles::default())?;
                values.dense.truncate(if with_dense { usize::MAX } else { 0 });
                // Always f32, so that a test scores what the model file will hold.
                let table_rows = self.store.sizes().rows;
                return Ok(Some(Message::Values(wire::protocol::Values {
                    table_rows,
                    ..self.pack(values, false)
                })));
            }
            Message::Save { checkpoint } => {
                let saved = vault::save(disk, checkpoint, &self.store);
                self.equals = saved.is_ok().then_some(checkpoint);
                return Ok(Some(Message::Saved { failure: saved.err().map(|error| error.to_string()) }));
            }
            Message::Read { parameter, from, with_state } => {
                let (piece, next) = self.store.read(parameter as usize, from, with_state)?;
                return Ok(Some(Message::Piece { piece: piece.to_bytes(), next }));
            }
            Message::Write { piece } => {
                self.equals = None;
                self.store.write(&Piece::from_bytes(&piece).map_err(malformed)?)?;
            }
            Message::Restore { checkpoint } if self.equals == Some(checkpoint) => {}
            Message::Restore { checkpoint } => {
                self.store = Store::new(&Spec::default(), self.part)?;
                self.equals = None;
                self.store = vault::load(disk, checkpoint, &self.spec, self.part)?;
            }
            Message::Prune { committed, best } => vault::prune(disk, self.job, committed, best),
            Message::Discard { checkpoint } => vault::discard(disk, checkpoint),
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
