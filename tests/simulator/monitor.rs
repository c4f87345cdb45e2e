//! Watches every message, and checks what must hold while the job runs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use wire::Codec;
use wire::protocol::{BarrierRequest, CheckpointId, JobProgress, Message, Step};

use super::network::Host;
use crate::cluster::{Peer, Time};

/// What outlasts a run of the job, since the next run may resume from its checkpoint.
#[derive(Default)]
pub struct RowHistory {
    /// The trainer that read each training row, by the row's key.
    pub readers: BTreeMap<u64, Host>,
    /// The trainers that server 0 reported as absent, with rows left, at the end of some pass.
    pub unread: BTreeSet<Host>,
    /// How often a trainer was lost with gradients that had yet to reach some server.
    pub lost_in_flight: usize,
}

/// One trainer's batches in this pass and generation, as server 0 has seen them.
#[derive(Default)]
struct Batches {
    /// For each step that has had no answer, whether it asks for a batch's values.
    open_steps: VecDeque<bool>,
    answered: u64,
    finished: u64,
    is_out_of_rows: bool,
    /// The barriers that it was told of and has not entered. In pipelined mode there may be two.
    barriers: VecDeque<BarrierRequest>,
}

impl Batches {
    fn is_in_flight(&self) -> bool {
        self.finished < self.answered || self.open_steps.contains(&true)
    }
}

#[derive(Default)]
pub struct Monitor {
    /// Prints what happens.
    pub is_verbose: bool,
    /// The place among the tables of the one that has a key for each training row.
    pub uses_table: usize,
    /// The tags of the messages that have come since the simulation last looked.
    pub tags: Vec<u8>,
    /// The trainer that wrote the model, once server 0 has said that the job is done.
    pub lead: Option<usize>,
    pub rows: RowHistory,
    pub rollbacks: u64,
    pub background_commits: u64,
    pub replacements: u64,
    pub generations: u64,
    /// Files that servers fetched as a generation began, or copied.
    pub fetches: u64,
    /// How many generations had begun when server 0 last got a step. All servers hold their files by then.
    pub stepping_generations: u64,
    /// The rows that server 0 last said were trained on, in this generation.
    pub examples: u64,
    /// The most batches by which a trainer was ahead of the slowest as it got a batch's values. That leaves out
    /// values that come with the call to a barrier, whose batch begins only after it.
    pub largest_lead: u64,
    /// The same as it had finished a batch, any batch.
    pub largest_finished_lead: u64,
    generation: u64,
    /// The last one whose `Start` has reached a trainer. Of a later one, only server 0's disk knows.
    heard_generation: u64,
    /// The last checkpoint that a trainer was told is safe.
    promised: Option<CheckpointId>,
    /// The last one that a lead has reported as saved, which must outlive server 0's disk too.
    saved: Option<CheckpointId>,
    /// The last commit that a replacement was told of. It prunes for that one, and reports nothing.
    handed_over: Option<CheckpointId>,
    /// Since the last generation began.
    pub has_lost_record: bool,
    batches: BTreeMap<Peer, Batches>,
    /// By a trainer's end of a connection: that trainer, and its gradients that have not arrived.
    pushes: BTreeMap<Peer, (Host, u64)>,
    /// The trainers in `lost_in_flight` that have not joined since. Each has several connections, and counts once.
    lost: BTreeSet<Host>,
    barrier_is_called: bool,
}

impl Monitor {
    pub fn new(uses_table: usize) -> Self {
        Self { uses_table, ..Self::default() }
    }

    pub fn sent(&mut self, from: Host, peer: Peer, message: &Message) {
        if let Message::Step(step) = message {
            self.pushes.entry(peer).or_insert((from, 0)).1 += u64::from(step.push.is_some());
        }
        match message {
            // Its batches are not followed, since it leaves out what its predecessor has sent.
            Message::Start(start) if start.handover.is_some() => {
                (self.replacements, self.handed_over) = (self.replacements + 1, start.checkpoint)
            }
            Message::Attach(_) => _ = self.lost.remove(&from),
            Message::Fetch { .. } => self.fetches += 1,
            Message::Start(start) if self.lead.is_none() => {
                if std::mem::take(&mut self.has_lost_record) {
                    (self.promised, self.generation) = (self.saved, self.heard_generation);
                }
                let (old, new) = (self.generation, start.generation);
                assert!(new >= old, "generation {new} follows generation {old}");
                assert!(start.checkpoint >= self.promised, "the checkpoint {:?} is forgotten", self.promised);
                if new > old {
                    self.generations += 1;
                    self.rollbacks += u64::from(start.checkpoint.is_some());
                    (self.generation, self.examples) = (new, 0);
                    self.barrier_is_called = false;
                    self.batches.clear();
                }
                self.batches.insert(peer, Batches::default());
            }
            Message::Step(Step { keys: Some(keys), .. }) => {
                self.rows.readers.extend(keys[self.uses_table].iter().map(|&key| (key, from)));
            }
            Message::Prune { committed, .. } => self.promise(*committed),
            Message::EndSave { checkpoint, is_committed: true, .. } => {
                self.background_commits += u64::from(self.promised < Some(*checkpoint));
                self.promise(*checkpoint);
            }
            Message::Values(values) => values.job_progress.iter().for_each(|it| self.answered(peer, it)),
            Message::BarrierEntered { report, .. } => {
                self.barrier_is_called = false;
                let barrier = self.batches.get_mut(&peer).and_then(|own| own.barriers.pop_front());
                if barrier.is_some_and(|barrier| barrier.pass_over) {
                    self.rows.unread.extend(report.unread.iter().map(|(id, _)| Host::Trainer(*id as usize)));
                    self.batches.insert(peer, Batches::default());
                }
            }

            Message::Done { lead, .. } => self.lead = Some(*lead as usize),
            _ => {}
        }
    }

    fn promise(&mut self, checkpoint: CheckpointId) {
        self.promised = self.promised.max(Some(checkpoint));
        self.saved = self.saved.max(Some(checkpoint).filter(|&id| Some(id) != self.handed_over));
    }

    /// Server 0 answers a trainer's oldest open step.
    fn answered(&mut self, peer: Peer, progress: &JobProgress) {
        self.examples = progress.examples;
        self.barrier_is_called |= progress.barrier.is_some();

        let slowest = self.slowest();
        let Some(own) = self.batches.get_mut(&peer) else { return };
        own.barriers.extend(progress.barrier);
        if own.open_steps.pop_front() == Some(true) {
            let lead = own.answered - slowest.expect("this trainer has a batch in flight");
            own.answered += 1;
            if !self.barrier_is_called {
                self.largest_lead = self.largest_lead.max(lead);
            }
        }
    }

    /// The fewest finished batches of any trainer that has more to do.
    fn slowest(&self) -> Option<u64> {
        let working = self.batches.values().filter(|it| !it.is_out_of_rows || it.is_in_flight());
        working.map(|it| it.finished).min()
    }

    pub fn received(&mut self, now: Time, from: Host, to: Host, peer: Peer, message: &Message) {
        if self.is_verbose {
            eprintln!("{now:>12.6?} {from:?} > {to:?}: {:.150}", format!("{message:?}"));
        }
        if let Message::Start(start) = message {
            self.heard_generation = self.heard_generation.max(start.generation);
        }
        self.tags.push(message.to_bytes()[0]);
        if let (Message::Step(step), Some(pushes)) = (message, self.pushes.get_mut(&Peer(peer.0 ^ 1))) {
            pushes.1 = pushes.1.saturating_sub(u64::from(step.push.is_some()));
        }
        if let (Message::Step(step), Some(own)) = (message, self.batches.get_mut(&peer)) {
            self.stepping_generations = self.generations;
            own.open_steps.push_back(step.keys.is_some());
            own.finished += u64::from(step.push.is_some());
            own.is_out_of_rows = step.keys.is_none();
            let lead = own.finished.saturating_sub(self.slowest().unwrap_or(u64::MAX));
            self.largest_finished_lead = self.largest_finished_lead.max(lead);
        }
    }

    /// A trainer that server 0 has lost holds nobody back.
    pub fn closed(&mut self, peer: Peer) {
        let is_awaited = self.batches.remove(&peer).is_some_and(|it| it.is_in_flight());
        let pushes = self.pushes.get(&peer).or(self.pushes.get(&Peer(peer.0 ^ 1)));
        if let Some(&(trainer, underway)) = pushes {
            self.rows.lost_in_flight +=
                usize::from((is_awaited || underway > 0) && self.lost.insert(trainer));
        }
    }

    pub fn forget_the_run(&mut self) {
        let rows = std::mem::take(&mut self.rows);
        *self = Self { is_verbose: self.is_verbose, rows, ..Self::new(self.uses_table) };
    }
}
