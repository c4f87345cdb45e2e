//! The whole job's totals and metrics, merged from each trainer's counts.

use wire::Codec;
use wire::protocol::{BarrierRequest, Blob, JobProgress, MetricUpdate, Report};

use super::record::JobTotals;
use crate::cluster::errors::malformed;
use crate::cluster::transport::Time;
use crate::error::Result;
use crate::metrics::MetricCounts;

#[derive(Clone, Default)]
pub(super) struct TrainerMetrics {
    pub window: MetricCounts,
    skipped_rows: u64,
    /// Its next reply asks for a metric update, or answers one with a report.
    pub update_due: bool,
    pub report_due: bool,
}

#[derive(Default)]
pub(super) struct JobMetrics {
    pub totals: JobTotals,
    pub trainers: Vec<TrainerMetrics>,
    /// Since when training time has run without being added to the totals.
    pub clock: Option<Time>,
    /// The figures of the last whole pass.
    last_pass: Option<Blob>,
    /// The report on the metric updates so far, made once for all who are owed it.
    cached: Option<Report>,
}

impl JobMetrics {
    pub fn new(totals: JobTotals, trainers: usize) -> Self {
        Self { totals, trainers: vec![TrainerMetrics::default(); trainers], ..Self::default() }
    }

    pub fn step(&self) -> u64 {
        self.totals.batches.div_ceil(self.trainers.len() as u64)
    }

    pub fn seconds(&self, now: Time) -> f64 {
        self.totals.seconds + self.clock.map_or(0.0, |since| (now - since).as_secs_f64())
    }

    pub fn merge(&mut self, trainer: usize, update: &MetricUpdate) -> Result<()> {
        self.trainers[trainer].window = MetricCounts::from_bytes(&update.window).map_err(malformed)?;
        self.trainers[trainer].skipped_rows = update.skipped_rows;
        self.merge_counts(&update.counts)
    }

    pub fn merge_counts(&mut self, counts: &[u8]) -> Result<()> {
        self.cached = None;
        self.totals.counts.merge(&MetricCounts::from_bytes(counts).map_err(malformed)?)
    }

    /// What goes to a trainer with a step's values.
    pub fn progress(&mut self, trainer: usize, barrier: Option<BarrierRequest>, now: Time) -> JobProgress {
        let report = std::mem::take(&mut self.trainers[trainer].report_due).then(|| {
            let report = self.cached.take().unwrap_or_else(|| self.report(now));
            self.cached.insert(report).clone()
        });
        let metrics_due = std::mem::take(&mut self.trainers[trainer].update_due);
        let (step, examples, seconds) = (self.step(), self.totals.examples, self.seconds(now));
        JobProgress { step, examples, seconds, metrics_due, report, barrier }
    }

    fn report(&self, now: Time) -> Report {
        let mut window = MetricCounts::default();
        // Trainers share one net, so their windows fit.
        self.trainers.iter().for_each(|trainer| _ = window.merge(&trainer.window));
        Report {
            step: self.step(),
            examples: self.totals.examples,
            seconds: self.seconds(now),
            skipped_rows: self.trainers.iter().map(|it| it.skipped_rows).fold(0, u64::saturating_add),
            figures: self.totals.counts.figures().to_bytes(),
            window: window.figures().to_bytes(),
            unread: Vec::new(),
        }
    }

    /// For `status`: until a new pass has figures, the last one's stand.
    pub fn latest_report(&self, now: Time) -> Report {
        let report = self.report(now);
        let last_pass = self.last_pass.clone().filter(|_| self.totals.counts.figures().examples() == 0);
        Report { figures: last_pass.unwrap_or(report.figures), ..report }
    }

    /// Reports at the start of a barrier. A barrier's time counts as training only if it is for a checkpoint.
    pub fn enter_barrier(&mut self, barrier: BarrierRequest, now: Time) -> Report {
        let report = self.report(now);
        self.totals.seconds = report.seconds;
        self.clock = (!barrier.pass_over && !barrier.test && !barrier.publish).then_some(now);
        if barrier.pass_over {
            (self.totals.counts, self.last_pass) = (MetricCounts::default(), Some(report.figures.clone()));
            for trainer in &mut self.trainers {
                (trainer.skipped_rows, trainer.update_due, trainer.report_due) = (0, false, false);
            }
        }
        report
    }
}
