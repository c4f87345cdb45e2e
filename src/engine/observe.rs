//! Hands a forward pass's losses and scores to the meter, and finds where a bad number came from.

use super::plan::NetPlan;
use crate::batch::{Bags, Batch};
use crate::error::{Error, Result};
use crate::metrics::{MetricKind, RowSink, Scores};
use crate::ops::{ValueSource, index_of_largest};
use crate::team::name_task;

#[derive(Default)]
pub(super) struct MetricScratch {
    weights: Vec<f32>,
    scores: Vec<f32>,
    groups: Vec<u64>,
}

/// A batch after its forward pass.
pub(super) struct Observer<'a> {
    pub plan: &'a NetPlan,
    pub batch: &'a Batch,
    /// For each layer.
    pub values: &'a [&'a mut [f32]],
    pub is_training: bool,
}

impl<'a> Observer<'a> {
    /// An error keeps a value that is not finite out of the weights.
    pub fn observe(&self, meter: &mut dyn RowSink, scratch: &mut MetricScratch) -> Result<()> {
        name_task("metrics");
        if self.batch.rows == 0 {
            return Ok(());
        }
        self.check_weights()?;
        self.add_losses(meter, scratch)?;
        self.add_scores(meter, scratch)
    }

    fn read(&self, source: ValueSource) -> &'a [f32] {
        match source {
            ValueSource::Numbers(input) => &self.batch.numbers[input],
            ValueSource::Layer(layer) => self.values[layer],
        }
    }

    /// Each row's `weight=` times its weight from `sample`, or 0 if it lacks a label. None if that is 1 for every row.
    fn row_weights<'b>(
        &'b self,
        weight: Option<ValueSource>,
        label_flags: &[usize],
        product: &'b mut Vec<f32>,
    ) -> Option<&'b [f32]> {
        let sampled = Some(&self.batch.sample_weights[..]).filter(|weights| !weights.is_empty());
        let flags = label_flags.iter().map(|&input| &self.batch.numbers[input][..]);
        let mut factors =
            weight.map(|weight| self.read(weight)).into_iter().chain(sampled).chain(flags).peekable();
        let first = factors.next()?;
        if factors.peek().is_none() {
            return Some(first);
        }
        product.clear();
        product.extend(first);
        for factors in factors {
            product.iter_mut().zip(factors).for_each(|(product, factor)| *product *= factor);
        }
        Some(product)
    }

    fn add_losses(&self, meter: &mut dyn RowSink, scratch: &mut MetricScratch) -> Result<()> {
        let totals = &mut scratch.scores;
        totals.clear();
        totals.resize(self.batch.rows, 0.0);
        for loss in &self.plan.losses {
            let label_flags = &self.plan.layers[loss.layer].plan.label_flags;
            let weights = self.row_weights(loss.weight, label_flags, &mut scratch.weights);
            for (row, (total, value)) in totals.iter_mut().zip(&*self.values[loss.layer]).enumerate() {
                *total += weights.map_or(loss.factor, |weights| loss.factor * weights[row]) * value;
            }
        }
        self.require_finite(totals)?;
        meter.add_losses(totals);
        meter.add_sample_weights(&self.batch.sample_weights);
        Ok(())
    }

    fn add_scores(&self, meter: &mut dyn RowSink, scratch: &mut MetricScratch) -> Result<()> {
        for (index, metric) in self.plan.metrics.iter().enumerate() {
            // A recall compares rows of different batches, which training scores with different weights.
            let takes_vectors = metric.kind == MetricKind::Recall;
            if takes_vectors && self.is_training {
                continue;
            }
            let mut scores = self.read(metric.score);
            self.require_finite(scores)?;
            if metric.width > 1 && !takes_vectors {
                if metric.kind == MetricKind::Accuracy {
                    scratch.scores.clear();
                    scratch
                        .scores
                        .extend(scores.chunks_exact(metric.width).map(|row| index_of_largest(row) as f32));
                } else {
                    last_column(scores, metric.width, &mut scratch.scores);
                }
                scores = &scratch.scores;
            }
            let labels = self.read(metric.label);
            let weights = self.row_weights(metric.weight, &metric.label_flags, &mut scratch.weights);
            let groups = metric.group.map(|input| first_ids(&self.batch.ids[input], &mut scratch.groups));
            meter.add(index, Scores { scores, labels, weights, groups, k: metric.k });
        }
        Ok(())
    }

    fn check_weights(&self) -> Result<()> {
        let weights = self
            .plan
            .losses
            .iter()
            .map(|loss| loss.weight)
            .chain(self.plan.metrics.iter().map(|metric| metric.weight));
        for source in weights.flatten() {
            let weights = self.read(source);
            self.require_finite(weights)?;
            if let Some(weight) = weights.iter().find(|&&weight| weight < 0.0) {
                let name = match source {
                    ValueSource::Numbers(input) => &self.plan.inputs[input],
                    ValueSource::Layer(layer) => &self.plan.layers[layer].name,
                };
                return Err(Error::input(format!(
                    "`{name}` gives a row the weight {weight}; weight= must be 0 or more"
                )));
            }
        }
        Ok(())
    }

    fn require_finite(&self, values: &[f32]) -> Result<()> {
        if is_finite(values) {
            return Ok(());
        }
        let inputs = self.plan.inputs.iter().zip(self.batch.numbers.iter().map(|numbers| &numbers[..]));
        let layers = self
            .plan
            .layers
            .iter()
            .map(|layer| &layer.name)
            .zip(self.values.iter().map(|values| &values[..]));
        let first = inputs
            .chain(layers)
            .find_map(|(name, values)| Some((name, values.iter().find(|value| !value.is_finite())?)));
        let cause = match first {
            Some((name, value)) => format!("`{name}` is not finite: it holds {value}"),
            None => "the weighted loss is not finite".into(),
        };
        Err(Error::input(format!(
            "{cause}. Scale large inputs with transform=log1p or mean= and std=, lower lr=, or set clip="
        )))
    }
}

/// Without an early exit, so that it vectorises.
fn is_finite(values: &[f32]) -> bool {
    values.iter().fold(true, |finite, value| finite & value.is_finite())
}

/// Each bag's first id. Empty bags form one group.
fn first_ids<'a>(bags: &'a Bags, firsts: &'a mut Vec<u64>) -> &'a [u64] {
    if bags.ends.is_empty() {
        return &bags.keys;
    }
    firsts.clear();
    firsts.extend(bags.ends.iter().scan(0, |start, &end| {
        let bag = &bags.keys[std::mem::replace(start, end) as usize..end as usize];
        Some(bag.first().copied().unwrap_or(0))
    }));
    firsts
}

pub(super) fn last_column(matrix: &[f32], width: usize, column: &mut Vec<f32>) {
    column.clear();
    column.extend(matrix.chunks_exact(width).map(|row| row[width - 1]));
}
