//! How far each trainer is in its pass, and whose steps may be answered: the bound on staleness.

use std::collections::VecDeque;

use wire::protocol::{BarrierRequest, Blob, Join, TrainerProgress};

/// What an unanswered step waits for.
#[derive(Clone, Copy)]
enum OpenStep {
    /// Values for the trainer's batch of this number.
    Batch(u64),
    /// Nothing: its input is quiet.
    Idle,
    /// The next barrier: its split is read.
    Ended,
}

#[derive(Default)]
pub(super) struct TrainerSteps {
    pub is_present: bool,
    open: VecDeque<OpenStep>,
    /// Batches of this pass that it has asked values for, and sent gradients of.
    pulled: u64,
    pub pushed: u64,
    without_rows: bool,
    ended: bool,
    /// It has been told of the requested barrier.
    is_notified: bool,
    fraction: Option<f64>,
    pub position: Blob,
}

impl TrainerSteps {
    /// Whether it has no rows to work on, so that nobody need wait for it.
    fn is_idle(&self) -> bool {
        !self.is_present || (self.without_rows && self.pulled == self.pushed)
    }

    /// The first batch that it has had no values for.
    fn next_batch(&self) -> u64 {
        self.pulled - self.open.iter().filter(|step| matches!(step, OpenStep::Batch(_))).count() as u64
    }

    pub fn is_waiting(&self) -> bool {
        !self.open.is_empty()
    }
}

#[derive(Default)]
pub(super) struct StepTracker {
    pub trainers: Vec<TrainerSteps>,
    /// Present only in async mode.
    pub staleness: Option<u64>,
    is_pipelined: bool,
    /// The barrier that the trainers are heading for, or are in.
    pub barrier: Option<BarrierRequest>,
    /// In pipelined mode one more step is answered on the way to a barrier, and another may be due after it. That
    /// one cannot wait, or a checkpoint by the clock would move a test, and so change which model is the best.
    next_barrier: Option<BarrierRequest>,
    /// In async mode, the batch from which on a trainer is told of it.
    notify_from: u64,
}

impl StepTracker {
    pub fn new(job: &Join, present: &[bool], positions: &[Blob]) -> Self {
        let trainer = |(id, &is_present): (usize, &bool)| {
            let position = positions.get(id).cloned().unwrap_or_default();
            TrainerSteps { is_present, position, ..TrainerSteps::default() }
        };
        let trainers = present.iter().enumerate().map(trainer).collect();
        Self { trainers, staleness: job.schedule.staleness, is_pipelined: job.pipelined, ..Self::default() }
    }

    pub fn open(&mut self, trainer: usize, has_push: bool, has_keys: bool, progress: TrainerProgress) {
        let slowest = self.slowest(|_| true);
        let own = &mut self.trainers[trainer];
        if own.is_idle() && has_keys {
            // It goes on level with the others, rather than make them wait until it has caught up.
            own.pushed = own.pushed.max(slowest.unwrap_or(0));
            own.pulled = own.pushed;
        }
        own.open.push_back(match (has_keys, progress.ended) {
            (true, _) => OpenStep::Batch(own.pulled),
            (false, false) => OpenStep::Idle,
            (false, true) => OpenStep::Ended,
        });
        own.pulled += u64::from(has_keys);
        own.pushed += u64::from(has_push);
        (own.without_rows, own.ended, own.fraction) = (!has_keys, progress.ended, progress.fraction);
        progress.position.into_iter().for_each(|position| own.position = position);
    }

    /// The batches that the slowest working trainer has finished. Only async mode asks.
    fn slowest(&self, counts: fn(&TrainerSteps) -> bool) -> Option<u64> {
        self.staleness?;
        self.trainers.iter().filter(|it| !it.is_idle() && counts(it)).map(|it| it.pushed).min()
    }

    /// Whether, in pipelined mode, a batch has had its values and not yet sent its gradients.
    pub fn has_update_in_flight(&self) -> bool {
        self.is_pipelined && self.trainers.iter().any(|it| it.next_batch() > it.pushed)
    }

    /// Whether a barrier that is requested now would find every batch of the pass trained.
    pub fn is_pass_over(&self) -> bool {
        let is_done =
            |it: &TrainerSteps| it.ended && if self.is_pipelined { it.without_rows } else { it.is_idle() };
        self.trainers.iter().all(|it| !it.is_present || is_done(it))
    }

    pub fn takes_request(&self) -> bool {
        self.barrier.is_none_or(|barrier| self.is_pipelined && !barrier.pass_over)
    }

    /// A notified trainer gets the values of two more batches, staleness or not. So the slow ones are notified
    /// only when they are near enough for that, or else each barrier would let the fast ones gain on them.
    pub fn request(&mut self, barrier: BarrierRequest) {
        match self.barrier {
            None => self.barrier = Some(barrier),
            Some(_) => self.next_barrier = Some(barrier),
        }
        if let Some(staleness) = self.staleness {
            let foremost =
                self.trainers.iter().filter(|it| !it.is_idle()).map(TrainerSteps::next_batch).max();
            self.notify_from = (foremost.unwrap_or(0) + 1).saturating_sub(staleness.max(1));
        }
    }

    /// Closes a trainer's oldest open step, unless it must wait, which is only ever so in async mode.
    /// Gives the barrier to tell it of, if any.
    pub fn release(&mut self, trainer: usize) -> Option<Option<BarrierRequest>> {
        let own = &self.trainers[trainer];
        let step = *own.open.front().filter(|_| own.is_present)?;
        let mut barrier = if own.is_notified { self.next_barrier } else { self.barrier };
        if let (Some(staleness), false) = (self.staleness, own.is_notified) {
            let limit = self.slowest(|it| !it.is_notified).map(|slowest| slowest.saturating_add(staleness));
            match step {
                OpenStep::Batch(number) if Some(number) > limit => return None,
                OpenStep::Batch(number) if number < self.notify_from => barrier = None,
                OpenStep::Ended if barrier.is_none() => return None,
                _ => {}
            }
        }
        self.trainers[trainer].open.pop_front();
        self.trainers[trainer].is_notified |= barrier.is_some();
        Some(barrier)
    }

    /// Absent trainers that had rows left in this pass, with the part that they had read.
    pub fn unread(&self) -> Vec<(u32, Option<f64>)> {
        let has_unread = |it: &TrainerSteps| !(it.is_present || (it.ended && it.pulled == it.pushed));
        (0..).zip(&self.trainers).filter(|(_, it)| has_unread(it)).map(|(id, it)| (id, it.fraction)).collect()
    }

    pub fn start_pass(&mut self) {
        for trainer in &mut self.trainers {
            *trainer = TrainerSteps { is_present: trainer.is_present, ..TrainerSteps::default() };
        }
    }

    pub fn leave_barrier(&mut self) -> Option<BarrierRequest> {
        self.trainers.iter_mut().for_each(|trainer| trainer.is_notified = self.next_barrier.is_some());
        std::mem::replace(&mut self.barrier, self.next_barrier.take())
    }
}
