//! Collects a trainer's scores, batch by batch.

use std::collections::VecDeque;
use std::mem;

use wire::Malformed;

use super::auc::Auc;
use super::bins::PackedRow;
use super::counts::MetricCounts;
use super::definition::{PendingRows, Scores};
use super::kinds::{Counts, MetricKind};
use super::score_log::{Entry, LoggedScores, ScoreLog};
use super::sum::Sum;

/// Rows are sorted into bins this many at a time, which spreads the cost of merging the bins.
const AUC_BLOCK_ROWS: usize = 1 << 18;
const GAUC_BLOCK_ROWS: usize = 1 << 19;
/// The most rows that one step adds to a sliding window.
const MAX_STEP_ROWS: usize = 1 << 20;

/// One metric of a net.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Metric {
    pub name: String,
    pub kind: MetricKind,
    /// For an AUC, how many of the latest steps are also measured on their own. 0 for none.
    pub slide_steps: usize,
}

/// Takes what a forward pass has found, with an item for each row of the batch.
pub(crate) trait RowSink {
    /// Takes one weighted loss for each row, and counts the rows.
    fn add_losses(&mut self, losses: &[f32]);

    /// Takes the weights that `sample` gave those rows, so that the loss is a mean over all rows.
    fn add_sample_weights(&mut self, weights: &[f32]);

    /// Adds rows to the metric at `index`.
    fn add(&mut self, index: usize, scores: Scores<'_>);
}

pub(crate) struct Meter {
    examples: u64,
    left_out: Sum,
    loss: Sum,
    metrics: Vec<RunningMetric>,
    log: Option<ScoreLog>,
}

struct RunningMetric {
    metric: Metric,
    counts: Counts,
    pending: PendingRows,
    /// How coarse the AUC's bins last were.
    dropped_bits: u32,
    /// For a sliding AUC: the rows of this step, and of the latest whole steps.
    this_step: Vec<PackedRow>,
    steps: VecDeque<Vec<PackedRow>>,
}

impl Meter {
    pub fn new(metrics: &[Metric]) -> Self {
        Self {
            examples: 0,
            left_out: Sum::default(),
            loss: Sum::default(),
            metrics: metrics.iter().map(RunningMetric::new).collect(),
            log: None,
        }
    }

    /// What it was given since the last call, for `replay`. The first call begins the log.
    pub fn take_log(&mut self) -> Vec<u8> {
        self.log.get_or_insert_default().take_bytes()
    }

    /// Counts what another meter of the same metrics has logged.
    pub fn replay(&mut self, log: &[u8]) -> Result<(), Malformed> {
        for entry in ScoreLog::entries(log)? {
            match entry {
                Entry::Losses { examples, loss } => {
                    self.examples = self.examples.saturating_add(examples);
                    self.loss.merge(&loss);
                }
                Entry::LeftOut { rows } => self.left_out.merge(&rows),
                Entry::Scores { metric, rows } => {
                    let running = self.metrics.get_mut(metric).ok_or(Malformed("it names no metric"))?;
                    let scores = rows.scores(running.metric.kind == MetricKind::Gauc);
                    running.add(scores.ok_or(Malformed("its lists differ in length"))?);
                }
            }
        }
        Ok(())
    }

    fn log(&mut self, entry: impl FnOnce() -> Entry) {
        if let Some(log) = &mut self.log {
            log.add(entry());
        }
    }

    /// Moves the sliding windows on by one step.
    pub fn end_step(&mut self) {
        for running in self.metrics.iter_mut().filter(|running| running.slides()) {
            let is_full = running.steps.len() == running.metric.slide_steps;
            let mut spare = running.steps.pop_front_if(|_| is_full).unwrap_or_default();
            spare.clear();
            running.steps.push_back(mem::replace(&mut running.this_step, spare));
        }
    }

    /// Sorts the rows that wait into bins, and frees their memory.
    pub(super) fn shrink(&mut self) {
        for running in &mut self.metrics {
            running.flush();
            (running.pending, running.this_step) = Default::default();
        }
    }

    /// Everything since the last call.
    pub fn take(&mut self) -> MetricCounts {
        let metrics = self.metrics.iter_mut().map(|running| {
            running.flush();
            (running.metric.name.clone(), mem::replace(&mut running.counts, Counts::new(running.metric.kind)))
        });
        let (examples, loss) = (mem::take(&mut self.examples), mem::take(&mut self.loss));
        MetricCounts { examples, left_out: mem::take(&mut self.left_out), loss, metrics: metrics.collect() }
    }

    /// The sliding metrics alone, over their latest steps.
    pub fn window(&self) -> MetricCounts {
        let metrics = self.metrics.iter().filter(|running| running.slides()).map(|running| {
            let mut auc = Auc::default();
            auc.add(&mut running.steps.iter().flatten().copied().collect(), 0);
            (format!("{}_last_{}", running.metric.name, running.metric.slide_steps), Counts::Auc(auc))
        });
        MetricCounts { metrics: metrics.collect(), ..MetricCounts::default() }
    }
}

impl RowSink for Meter {
    fn add_losses(&mut self, losses: &[f32]) {
        self.examples += losses.len() as u64;
        let mut loss = Sum::default();
        losses.iter().for_each(|&row| loss.add(row));
        self.loss.merge(&loss);
        self.log(|| Entry::Losses { examples: losses.len() as u64, loss });
    }

    fn add_sample_weights(&mut self, weights: &[f32]) {
        if !weights.is_empty() {
            let mut rows = Sum::default();
            weights.iter().for_each(|&weight| rows.add(weight - 1.0));
            self.left_out.merge(&rows);
            self.log(|| Entry::LeftOut { rows });
        }
    }

    fn add(&mut self, index: usize, scores: Scores<'_>) {
        self.metrics[index].add(scores);
        self.log(|| Entry::Scores { metric: index, rows: LoggedScores::new(scores) });
    }
}

impl RunningMetric {
    fn new(metric: &Metric) -> Self {
        Self {
            metric: metric.clone(),
            counts: Counts::new(metric.kind),
            pending: PendingRows::default(),
            dropped_bits: 0,
            this_step: Vec::new(),
            steps: VecDeque::new(),
        }
    }

    fn slides(&self) -> bool {
        self.metric.kind == MetricKind::Auc && self.metric.slide_steps > 0
    }

    fn add(&mut self, scores: Scores<'_>) {
        let start = self.pending.rows.len();
        self.counts.add(scores, &mut self.pending);
        if self.slides() {
            self.this_step.extend_from_slice(&self.pending.rows[start..]);
        }
        let grouped_rows = self.pending.grouped.len() + self.pending.graded.len();
        if self.pending.rows.len() >= AUC_BLOCK_ROWS || grouped_rows >= GAUC_BLOCK_ROWS {
            self.flush();
            // A meter that scores a test never ends a step.
            self.this_step.truncate(MAX_STEP_ROWS);
        }
    }

    fn flush(&mut self) {
        match &mut self.counts {
            Counts::Auc(auc) if !self.pending.rows.is_empty() => {
                auc.add(&mut self.pending.rows, self.dropped_bits);
                self.dropped_bits = auc.dropped_bits;
            }
            Counts::Gauc(gauc) if !self.pending.grouped.is_empty() => gauc.add(&mut self.pending.grouped),
            Counts::Ndcg(ndcg) if !self.pending.graded.is_empty() => ndcg.add(&mut self.pending.graded),
            _ => {}
        }
        self.pending.rows.clear();
        self.pending.grouped.clear();
        self.pending.graded.clear();
    }
}
