//! A meter for each slice of the rows.

use super::counts::MetricCounts;
use super::definition::Scores;
use super::kinds::MetricKind;
use super::meter::{Meter, Metric, RowSink};

/// So many rows may wait in all meters together to be sorted into bins.
const MOST_PENDING_ROWS: usize = 1 << 20;

pub(crate) struct SliceMeters {
    metrics: Vec<Metric>,
    meters: Vec<Meter>,
    /// The slice and the number of each row of the batch, in that order.
    rows: Vec<(usize, usize)>,
    pending_rows: usize,
}

impl SliceMeters {
    pub fn new(metrics: Vec<Metric>) -> Self {
        Self { metrics, meters: Vec::new(), rows: Vec::new(), pending_rows: 0 }
    }

    /// Takes the slice of each row of the next batch. Slices are numbered from 0.
    pub fn assign(&mut self, slices: impl Iterator<Item = usize>) {
        self.rows.clear();
        self.rows.extend(slices.zip(0..));
        self.rows.sort_unstable();
        let count = self.rows.last().map_or(0, |last| last.0 + 1).max(self.meters.len());
        self.meters.resize_with(count, || Meter::new(&self.metrics));
        self.pending_rows += self.rows.len();
        if self.pending_rows > MOST_PENDING_ROWS {
            self.pending_rows = 0;
            self.meters.iter_mut().for_each(Meter::shrink);
        }
    }

    pub fn take(&mut self, slice: usize) -> Option<MetricCounts> {
        self.meters.get_mut(slice).map(Meter::take)
    }

    fn for_each(&mut self, mut visit: impl FnMut(&mut Meter, &[(usize, usize)])) {
        self.rows
            .chunk_by(|one, next| one.0 == next.0)
            .for_each(|rows| visit(&mut self.meters[rows[0].0], rows));
    }
}

fn pick<T: Copy>(items: &[T], rows: &[(usize, usize)]) -> Vec<T> {
    rows.iter().filter_map(|&(_, row)| items.get(row).copied()).collect()
}

impl RowSink for SliceMeters {
    fn add_losses(&mut self, losses: &[f32]) {
        self.for_each(|meter, rows| meter.add_losses(&pick(losses, rows)));
    }

    fn add_sample_weights(&mut self, weights: &[f32]) {
        self.for_each(|meter, rows| meter.add_sample_weights(&pick(weights, rows)));
    }

    fn add(&mut self, index: usize, all: Scores<'_>) {
        // Among one slice's items, a recall would measure another task.
        if self.metrics[index].kind == MetricKind::Recall {
            return;
        }
        self.for_each(|meter, rows| {
            let (scores, labels) = (&pick(all.scores, rows), &pick(all.labels, rows));
            let (weights, groups) =
                (all.weights.map(|it| pick(it, rows)), all.groups.map(|it| pick(it, rows)));
            meter.add(
                index,
                Scores { scores, labels, weights: weights.as_deref(), groups: groups.as_deref(), ..all },
            );
        });
    }
}
