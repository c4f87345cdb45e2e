//! The job from a start or a rollback on: its steps, and the barriers between them.

use std::mem::{replace, take};
use std::time::Duration;

use wire::Codec;
use wire::protocol::{BarrierRequest, Blob, CheckpointId, JobProgress, Message, Start, Step};

use super::handover::Handovers;
use super::metrics::JobMetrics;
use super::monitor::ProgressMonitor;
use super::record::{CommittedCheckpoint, JobRecord};
use super::schedule::Scheduler;
use super::steps::StepTracker;
use super::trainers::Trainers;
use crate::cluster::errors::malformed;
use crate::cluster::transport::{Outbox, Peer, Time};
use crate::error::{Error, Result};
use crate::metrics::MetricCounts;

/// A request that every trainer sends, and that is answered when all have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Collective {
    EnterBarrier,
    TestCounts,
    LeaveBarrier,
    Finish,
}

/// The job's record as it will be once a checkpoint is committed.
pub(super) struct PreparedCommit {
    pub record: JobRecord,
    pub checkpoint: CheckpointId,
    pub prepared_at: Time,
    /// When its barrier's tests were over, and its step.
    began_at: Time,
    step: u64,
}

pub(in crate::cluster) struct Generation {
    number: u64,
    /// What every `Start` has that the record lacks.
    pub(super) terms: Start,
    pub(super) lead: usize,
    pub(super) steps: StepTracker,
    pub(super) metrics: JobMetrics,
    scheduler: Scheduler,
    pub(super) monitor: ProgressMonitor,
    /// Whether any trainer has brought rows to the current sync step.
    step_has_rows: bool,
    stop_wanted: bool,
    /// A barrier that was requested for a stop has just ended.
    pub may_stop: bool,
    /// Losing a trainer in a barrier loses work that others rely on, even in async mode.
    pub(super) in_barrier: bool,
    /// When the generation began, until its opening barrier is over.
    pub(super) opening_since: Option<Time>,
    /// Whether the opening counts towards the time of the record's last incident.
    pub(super) follows_incident: bool,
    /// An async job has gone on without a trainer, and no barrier has told the others since.
    has_untold_loss: bool,
    barriers: u64,
    collective: Option<Collective>,
    arrived: Vec<bool>,
    /// A replacement arrives again, and its counts must not be taken twice.
    has_contributed: Vec<bool>,
    pub(super) last_collective_at: Time,
    /// In pipelined mode, what the trainers brought to this barrier: the dense weights, and each one's rows.
    pulled: (Blob, Vec<Blob>),
    test_counts: MetricCounts,
    pub(super) summary: Blob,
    /// Of the checkpoint whose files are being written.
    pub(super) prepared: Option<PreparedCommit>,
    /// Such a commit may have reached the disk all the same.
    pub(super) has_failed_commit: bool,
    /// Present if trainers can be replaced.
    handovers: Option<Handovers>,
}

impl Generation {
    /// A generation opens with a barrier, in which the trainers attach to the servers.
    pub(super) fn new(
        record: &JobRecord,
        trainers: &Trainers,
        terms: Start,
        follows_incident: bool,
        now: Time,
    ) -> Self {
        let present: Vec<_> = trainers.members.states().map(|state| state.is_running).collect();
        let positions = record.commit.as_ref().map_or(&[][..], |commit| &commit.positions);
        let metrics = JobMetrics::new(record.totals(), present.len());
        let pulled = || (record.pulled_dense.clone(), record.pulled_rows.clone());
        Self {
            number: record.generation,
            lead: terms.lead as usize,
            handovers: terms.replaceable.then(|| Handovers::new(present.len(), pulled())),
            terms,
            has_failed_commit: false,
            has_contributed: vec![false; present.len()],
            steps: StepTracker::new(&trainers.job, &present, positions),
            scheduler: Scheduler::new(&trainers.job.schedule, metrics.step(), now),
            metrics,
            monitor: ProgressMonitor::new(present.len()),
            step_has_rows: false,
            stop_wanted: false,
            may_stop: false,
            in_barrier: true,
            opening_since: Some(now),
            follows_incident,
            has_untold_loss: false,
            barriers: 0,
            collective: None,
            arrived: vec![false; present.len()],
            last_collective_at: now,
            pulled: Default::default(),
            test_counts: MetricCounts::default(),
            summary: Blob::new(),
            prepared: None,
        }
    }

    /// Call it as a step comes, even if the step must wait for its turn.
    pub fn keep_for_replacement(&mut self, trainer: usize, step: &mut Step) {
        self.handovers.iter_mut().for_each(|handovers| handovers.keep_step(trainer, step));
    }

    /// Whether the generation could go on with another process as this trainer.
    pub(super) fn may_replace(&self, trainer: usize) -> bool {
        let Some(handovers) = self.handovers.as_ref().filter(|it| it.has_begun()) else { return false };
        // A new lead gives up what the last one began. It can save the best model again only within its barrier.
        let is_repeated = |id: CheckpointId| id.barrier == self.barriers && handovers.repeats_barrier();
        let loses_best = self.prepared.as_ref().is_some_and(|prepared| {
            let best = prepared.record.commit.as_ref().and_then(|commit| commit.best);
            best == Some(prepared.checkpoint) && !is_repeated(prepared.checkpoint)
        });
        trainer != self.lead || !(loses_best || self.has_failed_commit)
    }

    /// No collective request completes until the trainer's replacement has made it too.
    pub(super) fn await_replacement(&mut self, trainer: usize) {
        self.arrived[trainer] = false;
    }

    /// The `Start` of a trainer's replacement.
    pub(super) fn hand_over(&mut self, trainer: usize, record: &JobRecord) -> Option<Start> {
        let (handovers, abandoned) =
            (self.handovers.as_mut()?, self.prepared.as_ref().map(|it| it.checkpoint));
        self.monitor.heard_from(trainer);
        Some(Start {
            handover: Some(handovers.hand_over(trainer, abandoned)),
            pulled_dense: handovers.pulled.0.clone(),
            pulled_rows: handovers.pulled.1.get(trainer).cloned().unwrap_or_default(),
            ..record.starts(self.terms.clone())(trainer)
        })
    }

    /// Counts a step that has come, and takes its progress out of it.
    pub fn count_step(&mut self, trainer: usize, step: &mut Step) -> Result<()> {
        let (rows, mut progress) =
            (step.push.as_ref().map(|it| it.rows), step.progress.take().unwrap_or_default());
        let update = progress.metrics.take();
        self.stop_wanted |= progress.stopping;
        self.steps.open(trainer, rows.is_some(), step.keys.is_some(), progress);
        self.metrics.totals.examples += u64::from(rows.unwrap_or(0));
        match self.steps.staleness {
            Some(_) => self.metrics.totals.batches += u64::from(rows.is_some()),
            None => self.step_has_rows |= rows.is_some(),
        }
        self.metrics.trainers[trainer].report_due |= update.is_some();
        update.map_or(Ok(()), |update| self.metrics.merge(trainer, &update))
    }

    /// Before an update, works out what is due.
    pub fn schedule(&mut self, server_is_stopping: bool, now: Time) {
        if take(&mut self.step_has_rows) {
            self.metrics.totals.batches += self.arrived.len() as u64;
        }
        if !self.steps.takes_request() || self.metrics.clock.is_none() {
            return;
        }
        // A barrier begins once the gradients on their way are applied, so it is that step which counts.
        let step = self.metrics.step() + u64::from(self.steps.has_update_in_flight());
        let stopping =
            (server_is_stopping || self.stop_wanted) && !self.steps.barrier.is_some_and(|it| it.stopping);
        // A metric update travels with the next step.
        if self.scheduler.metrics_due(step + 1, self.metrics.seconds(now), now) {
            self.metrics.trainers.iter_mut().for_each(|trainer| trainer.update_due = true);
        }
        let barrier = self.scheduler.barrier_due(step, now, self.steps.is_pass_over(), stopping);
        if barrier != BarrierRequest::default() {
            self.steps.request(barrier);
        }
    }

    /// The open steps that may be answered now: their trainers, and what goes with their values.
    pub fn release_steps(&mut self, now: Time) -> Vec<(usize, JobProgress)> {
        let (mut released, mut has_notified) = (Vec::new(), true);
        // A trainer that is told of a barrier no longer holds back those before it.
        while take(&mut has_notified) {
            for trainer in 0..self.arrived.len() {
                while let Some(barrier) = self.steps.release(trainer) {
                    has_notified |= barrier.is_some();
                    released.push((trainer, self.metrics.progress(trainer, barrier, now)));
                }
            }
        }
        released
    }

    /// For the checkpoint of this barrier, from its name, the best one's and the trainers' common state.
    pub(super) fn prepare_commit(
        &mut self,
        current: &JobRecord,
        trainers: &Trainers,
        (checkpoint, best, shared): (CheckpointId, Option<CheckpointId>, Blob),
        now: Time,
    ) -> PreparedCommit {
        let positions = self.steps.trainers.iter().map(|it| it.position.clone()).collect();
        let ((pulled_dense, pulled_rows), totals) = (self.pulled.clone(), self.metrics.totals.clone());
        let saved_on = &self.terms.endpoints;
        let record = JobRecord {
            commit: Some(CommittedCheckpoint { checkpoint, best, shared, positions, totals }),
            data_versions: trainers.data_versions(&current.data_versions),
            pulled_dense,
            pulled_rows,
            saved_on: saved_on.clone(),
            best_saved_on: if best == Some(checkpoint) { saved_on } else { &current.best_saved_on }.clone(),
            ..current.clone()
        };
        PreparedCommit {
            record,
            checkpoint,
            prepared_at: now,
            began_at: self.last_collective_at,
            step: self.metrics.step(),
        }
    }

    pub(super) fn checkpoint_ended(&mut self, commit: &PreparedCommit, now: Time) {
        self.scheduler.checkpoint_took(commit.step, now - commit.began_at, now);
    }

    /// Goes on without a trainer.
    pub(super) fn remove(&mut self, trainer: usize) {
        (self.steps.trainers[trainer].is_present, self.has_untold_loss) = (false, true);
        self.metrics.trainers[trainer].window = MetricCounts::default();
    }

    /// Whether the trainers are testing as if a lost one read its split. The last test follows the last barrier.
    pub(super) fn test_lacks_rows(&self) -> bool {
        self.has_untold_loss && self.collective == Some(Collective::TestCounts)
    }

    /// Takes in what a running trainer has sent, other than a step.
    pub(super) fn receive(
        &mut self,
        trainer: usize,
        peer: Peer,
        message: Message,
        net: &mut dyn Outbox,
    ) -> Result<()> {
        let Some(handovers) = &mut self.handovers else { return self.arrive(trainer, message) };
        match message {
            Message::KeepState { state } => handovers.keep_state(trainer, state),
            Message::MergeCounts { counts } => {
                handovers.drop_scores(trainer);
                self.metrics.merge_counts(&counts)?;
            }
            request => match handovers.earlier_answer(trainer) {
                Some(answer) => net.send(peer, answer),
                None => return self.arrive(trainer, request),
            },
        }
        Ok(())
    }

    /// Takes in one trainer's part of a collective request.
    fn arrive(&mut self, trainer: usize, message: Message) -> Result<()> {
        let has_contributed = replace(&mut self.has_contributed[trainer], true);
        let collective = match message {
            Message::EnterBarrier { .. } if has_contributed => Collective::EnterBarrier,
            Message::TestCounts { .. } if has_contributed => Collective::TestCounts,
            Message::EnterBarrier { metrics, position, pulled_dense, pulled_rows } => {
                if !pulled_rows.is_empty() {
                    self.pulled.1.resize(self.arrived.len(), Blob::new());
                    (self.pulled.0, self.pulled.1[trainer]) = (pulled_dense, pulled_rows);
                }
                self.steps.trainers[trainer].position = position;
                self.metrics.merge(trainer, &metrics)?;
                self.handovers.iter_mut().for_each(|handovers| handovers.drop_scores(trainer));
                Collective::EnterBarrier
            }
            Message::TestCounts { counts } => {
                self.test_counts.merge(&MetricCounts::from_bytes(&counts).map_err(malformed)?)?;
                Collective::TestCounts
            }
            Message::Finish { summary } if trainer == self.lead => {
                self.summary = summary;
                Collective::Finish
            }
            Message::Finish { .. } => Collective::Finish,
            _ => Collective::LeaveBarrier,
        };
        let is_repeated = replace(&mut self.arrived[trainer], true);
        if is_repeated || *self.collective.get_or_insert(collective) != collective {
            return Err(Error::failure(format!("trainer {trainer} is out of step with the others")));
        }
        self.in_barrier |= collective != Collective::EnterBarrier;
        Ok(())
    }

    /// Completes the collective request, if all trainers that the job waits for have sent it. `Finish` is not answered here.
    pub(super) fn complete(&mut self, trainers: &Trainers, net: &mut dyn Outbox) -> Option<Collective> {
        let mut awaited = self.steps.trainers.iter().zip(&self.arrived).filter(|(it, _)| it.is_present);
        let collective = self.collective.take_if(|_| awaited.all(|(_, has_arrived)| *has_arrived))?;
        let now = net.now();
        self.arrived.fill(false);
        self.has_contributed.fill(false);
        (self.last_collective_at, self.in_barrier) = (now, collective != Collective::LeaveBarrier);
        let answer = match collective {
            Collective::EnterBarrier => {
                (self.lead, self.barriers) = (trainers.running().next()?.0, self.barriers + 1);
                self.has_untold_loss = false;
                let barrier = self.steps.barrier.unwrap_or_default();
                let mut report = self.metrics.enter_barrier(barrier, now);
                report.unread = self.steps.unread();
                if barrier.pass_over {
                    self.steps.start_pass();
                }
                let checkpoint = CheckpointId { generation: self.number, barrier: self.barriers };
                let absent = (0..).zip(&self.steps.trainers).filter(|(_, it)| !it.is_present).map(|it| it.0);
                let (lead, absent) = (self.lead as u32, absent.collect());
                Message::BarrierEntered { lead, checkpoint, report, absent }
            }
            Collective::TestCounts => {
                let counts = take(&mut self.test_counts);
                let (figures, curves) = (counts.figures().to_bytes(), counts.curves().to_bytes());
                Message::TestFigures { figures, curves }
            }
            Collective::LeaveBarrier => {
                self.metrics.clock.get_or_insert(now);
                self.may_stop = self.steps.leave_barrier().is_some_and(|barrier| barrier.stopping);
                (self.stop_wanted, self.opening_since, self.pulled) = Default::default();
                Message::Ack
            }
            Collective::Finish => return Some(collective),
        };
        self.handovers.iter_mut().for_each(|handovers| handovers.keep_answer(&answer));
        trainers.tell_running(&answer, net);
        Some(collective)
    }

    pub(super) fn tick(
        &mut self,
        trainers: &Trainers,
        elapsed: Duration,
        timeout: Duration,
        now: Time,
    ) -> Result<()> {
        self.monitor.count(self.metrics.step(), self.metrics.totals.examples, now);
        if let Some(error) = self.handovers.as_ref().and_then(|_| trainers.overdue(timeout, now)) {
            return Err(error);
        }
        let is_waiting = |id: usize| self.steps.trainers[id].is_waiting() || self.arrived[id];
        let waits: Vec<_> = trainers.running().map(|(id, _)| (id, is_waiting(id))).collect();
        self.monitor.sample(&waits, elapsed, timeout)
    }
}
