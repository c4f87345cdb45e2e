//! The steps of one generation: counts them, merges metrics, bounds staleness, and calls barriers when they are due.

use std::collections::VecDeque;
use std::time::Duration;

use wire::Codec;
use wire::protocol::{
    BarrierRequest, Blob, Interval, JobProgress, MetricUpdate, Report, Schedule, TrainerProgress,
};

use super::record::{Commit, Totals};
use crate::cluster::malformed;
use crate::cluster::transport::Time;
use crate::error::Result;
use crate::metrics::MetricCounts;

/// Automatic checkpoints come this often at most, and take no more than one part in this many of the time.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(60);
const CHECKPOINT_COST_RATIO: u32 = 25;

/// Automatic metric updates begin often and thin out, so that short and long runs both have readable curves.
fn log_interval(seconds: f64) -> Duration {
    Duration::from_secs_f64((seconds / 4.0).clamp(0.1, 1.0).max(seconds / 30.0).min(30.0))
}

/// What an open step waits for.
#[derive(Clone, Copy)]
enum Ask {
    /// Values for the trainer's batch of this number.
    Batch(u64),
    /// Nothing: its input is quiet.
    Idle,
    /// The next barrier: its share of the pass is read.
    Ended,
}

#[derive(Default)]
struct Runner {
    present: bool,
    asks: VecDeque<Ask>,
    /// Batches of this pass that it has asked values for, and sent gradients of.
    pulled: u64,
    pushed: u64,
    without_rows: bool,
    ended: bool,
    called: bool,
    metrics_due: bool,
    report_due: bool,
    window: MetricCounts,
    skipped_rows: u64,
    fraction: Option<f64>,
    position: Blob,
}

impl Runner {
    /// Whether it has no rows to work on, so that nobody need wait for it.
    fn rests(&self) -> bool {
        !self.present || (self.without_rows && self.pulled == self.pushed)
    }

    /// The first batch that it has had no values for.
    fn next_batch(&self) -> u64 {
        self.pulled - self.asks.iter().filter(|ask| matches!(ask, Ask::Batch(_))).count() as u64
    }
}

/// When something recurring last happened.
#[derive(Clone, Copy)]
struct Last {
    step: u64,
    at: Time,
}

impl Last {
    fn take_if_due(&mut self, every: Interval, auto: Duration, now: Self) -> bool {
        let due = now.step > self.step
            && match every {
                Interval::Never => false,
                Interval::Auto => now.at - self.at >= auto,
                Interval::Millis(millis) => now.at - self.at >= Duration::from_millis(millis),
                Interval::Steps(steps) => now.step.checked_div(steps) > self.step.checked_div(steps),
            };
        if due {
            *self = now;
        }
        due
    }
}

pub(in crate::cluster) struct Pace {
    schedule: Schedule,
    runners: Vec<Runner>,
    totals: Totals,
    /// Since when training time has run without being added to the totals.
    clock: Option<Time>,
    /// Whether any trainer has brought rows to the sync step in hand.
    step_has_rows: bool,
    stop_wanted: bool,
    barrier: Option<BarrierRequest>,
    /// In async mode, the batch from which on a trainer hears the call.
    call_from: u64,
    /// The figures of the last whole pass.
    last_pass: Option<Blob>,
    /// The figures of the metric updates in hand, made once for all who are owed them.
    report: Option<Report>,
    logged: Last,
    tested: Last,
    published: Last,
    checkpointed: Last,
    checkpoint_cost: Duration,
}

impl Pace {
    pub(super) fn new(schedule: Schedule, present: &[bool], commit: Option<&Commit>, now: Time) -> Self {
        let position = |trainer| commit.and_then(|it| it.positions.get(trainer)).cloned().unwrap_or_default();
        let runner =
            |(trainer, &present)| Runner { present, position: position(trainer), ..Runner::default() };
        let totals = commit.map(|commit| commit.totals.clone()).unwrap_or_default();
        let last = Last { step: totals.batches.div_ceil(present.len() as u64), at: now };
        // The steps up to a checkpoint may have been waiting for their time, and no further step may come.
        let published =
            if let Interval::Millis(_) = schedule.publish { Last { step: 0, ..last } } else { last };
        Self {
            schedule,
            runners: present.iter().enumerate().map(runner).collect(),
            totals,
            clock: None,
            step_has_rows: false,
            stop_wanted: false,
            barrier: None,
            call_from: 0,
            last_pass: None,
            report: None,
            logged: last,
            tested: last,
            published,
            checkpointed: last,
            checkpoint_cost: Duration::ZERO,
        }
    }

    pub(super) fn step(&self) -> u64 {
        self.totals.batches.div_ceil(self.runners.len() as u64)
    }

    pub(super) fn examples(&self) -> u64 {
        self.totals.examples
    }

    fn seconds(&self, now: Time) -> f64 {
        self.totals.seconds + self.clock.map_or(0.0, |since| (now - since).as_secs_f64())
    }

    /// Counts a step that has come: the rows of its gradients, and whether it asks for values.
    pub fn count_step(
        &mut self,
        trainer: usize,
        rows: Option<u32>,
        has_keys: bool,
        progress: TrainerProgress,
    ) -> Result<()> {
        let slowest = self.slowest(|_| true);
        let runner = &mut self.runners[trainer];
        if runner.rests() && has_keys {
            // After a rest it runs level with the others, rather than make them wait until it has caught up.
            runner.pushed = runner.pushed.max(slowest.unwrap_or(0));
            runner.pulled = runner.pushed;
        }
        runner.asks.push_back(match (has_keys, progress.ended) {
            (true, _) => Ask::Batch(runner.pulled),
            (false, false) => Ask::Idle,
            (false, true) => Ask::Ended,
        });
        runner.pulled += u64::from(has_keys);
        runner.pushed += u64::from(rows.is_some());
        (runner.without_rows, runner.ended, runner.fraction) = (!has_keys, progress.ended, progress.fraction);
        if let Some(position) = progress.position {
            runner.position = position;
        }
        runner.report_due |= progress.metrics.is_some();
        self.stop_wanted |= progress.stopping;
        self.totals.examples += u64::from(rows.unwrap_or(0));
        match self.schedule.staleness {
            Some(_) => self.totals.batches += u64::from(rows.is_some()),
            None => self.step_has_rows |= rows.is_some(),
        }
        progress.metrics.map_or(Ok(()), |metrics| self.merge(trainer, &metrics))
    }

    fn merge(&mut self, trainer: usize, metrics: &MetricUpdate) -> Result<()> {
        let runner = &mut self.runners[trainer];
        runner.window = MetricCounts::from_bytes(&metrics.window).map_err(malformed)?;
        runner.skipped_rows = metrics.skipped_rows;
        self.report = None;
        self.totals.counts.merge(&MetricCounts::from_bytes(&metrics.counts).map_err(malformed)?)
    }

    /// The batches that the slowest working trainer has finished. Only async mode asks.
    fn slowest(&self, counts: fn(&Runner) -> bool) -> Option<u64> {
        self.schedule.staleness?;
        self.runners
            .iter()
            .filter(|runner| !runner.rests() && counts(runner))
            .map(|runner| runner.pushed)
            .min()
    }

    /// After an update, works out what is due.
    pub fn decide(&mut self, stopping: bool, at: Time) {
        if std::mem::take(&mut self.step_has_rows) {
            self.totals.batches += self.runners.len() as u64;
        }
        if self.barrier.is_some() || self.clock.is_none() {
            return;
        }
        let (now, Schedule { log, test, checkpoint, publish, .. }) =
            (Last { step: self.step(), at }, self.schedule.clone());
        let log_interval = log_interval(self.seconds(at));
        // A metric update travels with the next step.
        if self.logged.take_if_due(log, log_interval, Last { step: now.step + 1, at }) {
            self.runners.iter_mut().for_each(|runner| runner.metrics_due = true);
        }
        let interval = CHECKPOINT_INTERVAL.max(self.checkpoint_cost * CHECKPOINT_COST_RATIO);
        let stopping = stopping || self.stop_wanted;
        let barrier = BarrierRequest {
            pass_over: self.runners.iter().all(|runner| !runner.present || (runner.ended && runner.rests())),
            test: self.tested.take_if_due(test, interval, now),
            publish: self.published.take_if_due(publish, interval, now),
            checkpoint: self.checkpointed.take_if_due(checkpoint, interval, now) || stopping,
            stopping,
        };
        if barrier != BarrierRequest::default() {
            self.summon(barrier);
        }
    }

    /// A called trainer gets the values of two more batches, staleness or not. So the slow ones are called
    /// only when they are near enough for that, or else each barrier would let the fast ones gain on them.
    fn summon(&mut self, barrier: BarrierRequest) {
        self.barrier = Some(barrier);
        if let Some(staleness) = self.schedule.staleness {
            let foremost = self.runners.iter().filter(|it| !it.rests()).map(Runner::next_batch).max();
            self.call_from = (foremost.unwrap_or(0) + 1).saturating_sub(staleness.max(1));
        }
    }

    /// The answer to a trainer's oldest open step, unless it must wait.
    pub fn job_progress(&mut self, trainer: usize, now: Time) -> Option<JobProgress> {
        let runner = &self.runners[trainer];
        let ask = *runner.asks.front().filter(|_| runner.present)?;
        let mut barrier = self.barrier.filter(|_| !runner.called);
        if let (Some(staleness), false) = (self.schedule.staleness, runner.called) {
            match ask {
                Ask::Batch(number) if number > self.slowest(|it| !it.called)?.saturating_add(staleness) => {
                    return None;
                }
                Ask::Batch(number) if number < self.call_from => barrier = None,
                Ask::Ended if barrier.is_none() => return None,
                _ => {}
            }
        }
        let (step, examples, seconds) = (self.step(), self.totals.examples, self.seconds(now));
        let report = runner.report_due.then(|| self.report.take().unwrap_or_else(|| self.report(now)));
        self.report = report.clone().or(self.report.take());
        let runner = &mut self.runners[trainer];
        runner.asks.pop_front();
        (runner.called, runner.report_due) = (runner.called || barrier.is_some(), false);
        Some(JobProgress {
            step,
            examples,
            seconds,
            metrics_due: std::mem::take(&mut runner.metrics_due),
            report,
            barrier,
        })
    }

    pub(super) fn report(&self, now: Time) -> Report {
        let mut window = MetricCounts::default();
        for runner in self.runners.iter().filter(|runner| runner.present) {
            // Trainers share one net, so their windows fit.
            let _ = window.merge(&runner.window);
        }
        let absent =
            (0..).zip(&self.runners).filter(|(_, it)| !(it.present || (it.ended && it.pulled == it.pushed)));
        Report {
            step: self.step(),
            examples: self.totals.examples,
            seconds: self.seconds(now),
            skipped_rows: self.runners.iter().map(|runner| runner.skipped_rows).fold(0, u64::saturating_add),
            figures: self.totals.counts.figures().to_bytes(),
            window: window.figures().to_bytes(),
            unread: absent.map(|(trainer, runner)| (trainer, runner.fraction)).collect(),
        }
    }

    /// For onlookers: until a new pass has figures, the last one's stand.
    pub(super) fn latest_report(&self, now: Time) -> Report {
        let report = self.report(now);
        let last_pass = self.last_pass.clone().filter(|_| self.totals.counts.figures().examples() == 0);
        Report { figures: last_pass.unwrap_or(report.figures), ..report }
    }

    pub(super) fn pause(&mut self, trainer: usize, metrics: &MetricUpdate, position: Blob) -> Result<()> {
        self.runners[trainer].position = position;
        self.merge(trainer, metrics)
    }

    /// Every trainer has paused.
    pub(super) fn begin_barrier(&mut self, now: Time) -> Report {
        let (report, barrier) = (self.report(now), self.barrier.unwrap_or_default());
        self.totals.seconds = report.seconds;
        self.clock = (!barrier.pass_over && !barrier.test && !barrier.publish).then_some(now);
        if barrier.pass_over {
            (self.totals.counts, self.last_pass) = (MetricCounts::default(), Some(report.figures.clone()));
            for runner in &mut self.runners {
                let Runner { present, window, .. } = std::mem::take(runner);
                *runner = Runner { present, window, ..Runner::default() };
            }
        }
        report
    }

    /// Tells whether some process meant to stop after this barrier.
    pub(super) fn end_barrier(&mut self, now: Time) -> bool {
        self.clock.get_or_insert(now);
        self.stop_wanted = false;
        self.runners.iter_mut().for_each(|runner| runner.called = false);
        self.barrier.take().is_some_and(|barrier| barrier.stopping)
    }

    /// Calls for a checkpoint that no process stops after.
    pub(super) fn want_checkpoint(&mut self) {
        if self.barrier.is_none() {
            self.summon(BarrierRequest { checkpoint: true, ..BarrierRequest::default() });
        }
    }

    /// Each trainer's position, and the totals, for a checkpoint that took this long.
    pub(super) fn cut(&mut self, cost: Duration, now: Time) -> (Vec<Blob>, Totals) {
        (self.checkpoint_cost, self.checkpointed.at) = (cost, now);
        (self.runners.iter().map(|runner| runner.position.clone()).collect(), self.totals.clone())
    }

    pub(super) fn leave(&mut self, trainer: usize) {
        self.runners[trainer].present = false;
    }

    pub(super) fn is_held(&self, trainer: usize) -> bool {
        !self.runners[trainer].asks.is_empty()
    }

    pub(super) fn batches(&self, trainer: usize) -> u64 {
        self.runners[trainer].pushed
    }
}
