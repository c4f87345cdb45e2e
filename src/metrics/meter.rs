//! Collects a trainer's scores, batch by batch.

use std::collections::VecDeque;
use std::mem;

use super::auc::Auc;
use super::bins::Row;
use super::counts::{MetricCounts, Tally};
use super::sum::Sum;
use super::{Metric, MetricKind, Scores};

/// Rows are sorted into bins this many at a time, which spreads the cost of merging the bins.
const AUC_BLOCK_ROWS: usize = 1 << 18;
const GAUC_BLOCK_ROWS: usize = 1 << 19;
/// The most rows that one step adds to a sliding window.
const MAX_STEP_ROWS: usize = 1 << 20;

pub(crate) struct Meter {
    examples: u64,
    loss: Sum,
    gauges: Vec<Gauge>,
}

/// The state of one metric.
struct Gauge {
    metric: Metric,
    tally: Tally,
    /// Rows that are not in `tally` yet.
    rows: Vec<Row>,
    grouped_rows: Vec<(u64, Row)>,
    /// How coarse the AUC's bins last were.
    dropped_bits: u32,
    /// For a sliding AUC: the rows of this step, and of the latest whole steps.
    this_step: Vec<Row>,
    steps: VecDeque<Vec<Row>>,
}

impl Meter {
    pub fn new(metrics: &[Metric]) -> Self {
        Self { examples: 0, loss: Sum::default(), gauges: metrics.iter().map(Gauge::new).collect() }
    }

    /// Takes one weighted loss for each row, and counts the rows.
    pub fn add_losses(&mut self, losses: &[f32]) {
        self.examples += losses.len() as u64;
        losses.iter().for_each(|&loss| self.loss.add(loss));
    }

    /// Adds rows to the metric at `index`.
    pub fn add(&mut self, index: usize, scores: Scores<'_>) {
        self.gauges[index].add(scores);
    }

    /// Moves the sliding windows on by one step.
    pub fn end_step(&mut self) {
        for gauge in self.gauges.iter_mut().filter(|gauge| gauge.slides()) {
            let is_full = gauge.steps.len() == gauge.metric.slide_steps;
            let mut spare = gauge.steps.pop_front_if(|_| is_full).unwrap_or_default();
            spare.clear();
            gauge.steps.push_back(mem::replace(&mut gauge.this_step, spare));
        }
    }

    /// Everything since the last call.
    pub fn take(&mut self) -> MetricCounts {
        let tallies = self.gauges.iter_mut().map(|gauge| {
            gauge.flush();
            (gauge.metric.name.clone(), mem::replace(&mut gauge.tally, Tally::new(gauge.metric.kind)))
        });
        MetricCounts::new(mem::take(&mut self.examples), mem::take(&mut self.loss), tallies.collect())
    }

    /// The sliding metrics alone, over their latest steps.
    pub fn window(&self) -> MetricCounts {
        let tallies = self.gauges.iter().filter(|gauge| gauge.slides()).map(|gauge| {
            let mut auc = Auc::default();
            auc.add(&mut gauge.steps.iter().flatten().copied().collect(), 0);
            (format!("{}_last_{}", gauge.metric.name, gauge.metric.slide_steps), Tally::Auc(auc))
        });
        MetricCounts::new(0, Sum::default(), tallies.collect())
    }
}

impl Gauge {
    fn new(metric: &Metric) -> Self {
        Self {
            metric: metric.clone(),
            tally: Tally::new(metric.kind),
            rows: Vec::new(),
            grouped_rows: Vec::new(),
            dropped_bits: 0,
            this_step: Vec::new(),
            steps: VecDeque::new(),
        }
    }

    fn slides(&self) -> bool {
        self.metric.kind == MetricKind::Auc && self.metric.slide_steps > 0
    }

    fn add(&mut self, scores: Scores<'_>) {
        match &mut self.tally {
            Tally::Auc(_) => {
                let start = self.rows.len();
                self.rows.extend(scores.rows().map(Row::new));
                if self.slides() {
                    self.this_step.extend_from_slice(&self.rows[start..]);
                }
            }
            Tally::Gauc(_) => {
                let groups = scores.groups.unwrap_or_default().iter().copied();
                self.grouped_rows.extend(groups.zip(scores.rows().map(Row::new)));
            }
            Tally::Accuracy(ratio) => {
                ratio.add(scores, |score, label| ((class_of(score) == label).into(), 1.0))
            }
            Tally::Rmse(ratio) => ratio.add(scores, |score, label| ((score - label) * (score - label), 1.0)),
            Tally::Calibration(ratio) => ratio.add(scores, |score, label| (score, label)),
        }
        if self.rows.len() >= AUC_BLOCK_ROWS || self.grouped_rows.len() >= GAUC_BLOCK_ROWS {
            self.flush();
            // A meter that scores a test never ends a step.
            self.this_step.truncate(MAX_STEP_ROWS);
        }
    }

    fn flush(&mut self) {
        match &mut self.tally {
            Tally::Auc(auc) if !self.rows.is_empty() => {
                auc.add(&mut self.rows, self.dropped_bits);
                self.dropped_bits = auc.dropped_bits();
            }
            Tally::Gauc(gauc) if !self.grouped_rows.is_empty() => gauc.add(&mut self.grouped_rows),
            _ => {}
        }
        self.rows.clear();
        self.grouped_rows.clear();
    }
}

/// A whole number above 1 is a class already. Anything else is the score of class 1 against class 0.
fn class_of(score: f32) -> f32 {
    if score > 1.0 && score.fract() == 0.0 { score } else { (score > 0.5).into() }
}
