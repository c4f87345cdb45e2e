//! Hands a forward pass's losses and scores to the meter, and finds where a bad number came from.

use super::{Engine, last_column, read};
use crate::batch::{Bags, Batch};
use crate::error::{Error, Result};
use crate::metrics::{Meter, MetricKind, Scores};
use crate::ops::{Buffer, Source, place_of_largest};

/// One term of `minimize`.
pub(super) struct Loss {
    pub layer: usize,
    pub factor: f32,
    pub weight: Option<Source>,
}

/// What one metric reads.
pub(super) struct Reading {
    pub kind: MetricKind,
    pub score: Source,
    pub width: usize,
    pub label: Source,
    pub weight: Option<Source>,
    /// An index among the id inputs.
    pub group: Option<usize>,
}

#[derive(Default)]
pub(super) struct Scratch {
    pub weights: Vec<f32>,
    scores: Vec<f32>,
    groups: Vec<u64>,
}

impl Engine {
    /// Adds the last forward pass to `meter`, which was made from the graph's metrics.
    /// Call it before the gradients are sent: an error keeps a value that is not finite out of the weights.
    pub fn observe(&mut self, batch: &Batch, meter: &mut Meter) -> Result<()> {
        if batch.rows == 0 {
            return Ok(());
        }
        self.check_weights(batch)?;
        let mut scratch = std::mem::take(&mut self.scratch);
        let result = self
            .add_losses(batch, meter, &mut scratch)
            .and_then(|()| self.add_scores(batch, meter, &mut scratch));
        self.scratch = scratch;
        result
    }

    fn add_losses(&self, batch: &Batch, meter: &mut Meter, scratch: &mut Scratch) -> Result<()> {
        let totals = &mut scratch.scores;
        totals.clear();
        totals.resize(batch.rows, 0.0);
        for loss in &self.losses {
            let weights = row_weights(loss.weight, batch, &self.values, &mut scratch.weights);
            for (row, (total, value)) in totals.iter_mut().zip(&*self.values[loss.layer]).enumerate() {
                *total += weights.map_or(loss.factor, |weights| loss.factor * weights[row]) * value;
            }
        }
        self.require_finite(totals, batch)?;
        meter.add_losses(totals);
        Ok(())
    }

    fn add_scores(&self, batch: &Batch, meter: &mut Meter, scratch: &mut Scratch) -> Result<()> {
        for (index, reading) in self.readings.iter().enumerate() {
            let mut scores = read(reading.score, batch, &self.values);
            self.require_finite(scores, batch)?;
            if reading.width > 1 {
                if reading.kind == MetricKind::Accuracy {
                    scratch.scores.clear();
                    scratch
                        .scores
                        .extend(scores.chunks_exact(reading.width).map(|row| place_of_largest(row) as f32));
                } else {
                    last_column(scores, reading.width, &mut scratch.scores);
                }
                scores = &scratch.scores;
            }
            let labels = read(reading.label, batch, &self.values);
            let weights = row_weights(reading.weight, batch, &self.values, &mut scratch.weights);
            let groups = reading.group.map(|input| first_ids(&batch.ids[input], &mut scratch.groups));
            meter.add(index, Scores { scores, labels, weights, groups });
        }
        Ok(())
    }

    fn check_weights(&self, batch: &Batch) -> Result<()> {
        let weights = self
            .losses
            .iter()
            .map(|loss| loss.weight)
            .chain(self.readings.iter().map(|reading| reading.weight));
        for source in weights.flatten() {
            let weights = read(source, batch, &self.values);
            self.require_finite(weights, batch)?;
            if let Some(weight) = weights.iter().find(|&&weight| weight < 0.0) {
                let name = match source {
                    Source::Numbers(input) => &self.inputs[input],
                    Source::Layer(layer) => &self.layers[layer].name,
                };
                return Err(Error::input(format!(
                    "`{name}` gives a row the weight {weight}; weight= must be 0 or more"
                )));
            }
        }
        Ok(())
    }

    fn require_finite(&self, values: &[f32], batch: &Batch) -> Result<()> {
        if is_finite(values) {
            return Ok(());
        }
        let inputs = self.inputs.iter().zip(batch.numbers.iter().map(|numbers| &numbers[..]));
        let layers =
            self.layers.iter().map(|layer| &layer.name).zip(self.values.iter().map(|values| &values[..]));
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

/// Each row's `weight=` times its weight from `sample`. None if that is 1 for every row.
pub(super) fn row_weights<'a>(
    weight: Option<Source>,
    batch: &'a Batch,
    values: &'a [Buffer],
    product: &'a mut Vec<f32>,
) -> Option<&'a [f32]> {
    let sampled = Some(&batch.sample_weights[..]).filter(|weights| !weights.is_empty());
    match (weight.map(|weight| read(weight, batch, values)), sampled) {
        (Some(own), Some(sampled)) => {
            product.clear();
            product.extend(own.iter().zip(sampled).map(|(own, sampled)| own * sampled));
            Some(product)
        }
        (own, sampled) => own.or(sampled),
    }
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
