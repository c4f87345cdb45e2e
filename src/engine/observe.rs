//! Hands a forward pass's losses and scores to the meter, and finds where a bad number came from.

use super::layers::{Engine, MetricScratch, last_column, read, row_weights};
use crate::batch::{Bags, Batch};
use crate::error::{Error, Result};
use crate::metrics::{Meter, MetricKind, Scores};
use crate::ops::{ValueSource, index_of_largest};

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

    fn add_losses(&self, batch: &Batch, meter: &mut Meter, scratch: &mut MetricScratch) -> Result<()> {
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
        meter.add_sample_weights(&batch.sample_weights);
        Ok(())
    }

    fn add_scores(&self, batch: &Batch, meter: &mut Meter, scratch: &mut MetricScratch) -> Result<()> {
        for (index, metric) in self.metrics.iter().enumerate() {
            let mut scores = read(metric.score, batch, &self.values);
            self.require_finite(scores, batch)?;
            if metric.width > 1 {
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
            let labels = read(metric.label, batch, &self.values);
            let weights = row_weights(metric.weight, batch, &self.values, &mut scratch.weights);
            let groups = metric.group.map(|input| first_ids(&batch.ids[input], &mut scratch.groups));
            meter.add(index, Scores { scores, labels, weights, groups });
        }
        Ok(())
    }

    fn check_weights(&self, batch: &Batch) -> Result<()> {
        let weights =
            self.losses.iter().map(|loss| loss.weight).chain(self.metrics.iter().map(|metric| metric.weight));
        for source in weights.flatten() {
            let weights = read(source, batch, &self.values);
            self.require_finite(weights, batch)?;
            if let Some(weight) = weights.iter().find(|&&weight| weight < 0.0) {
                let name = match source {
                    ValueSource::Numbers(input) => &self.inputs[input],
                    ValueSource::Layer(layer) => &self.layers[layer].name,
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
