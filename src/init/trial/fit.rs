//! A rough additive model of the label on some rows of the sample, which each part of the trial adds to.

use crate::data::Column;
use crate::init::label::{LabelColumn, LabelType};
use crate::math::random;

/// The first and second derivative of the log-likelihood by the score, of one row or summed over several.
#[derive(Clone, Copy, Default)]
pub(super) struct Derivatives {
    pub residual: f64,
    pub weight: f64,
}

/// The weight of the prior, which draws the estimate for a few rows towards 0.
const PRIOR_WEIGHT: f64 = 4.0;

impl Derivatives {
    pub fn plus(self, other: Self) -> Self {
        Self { residual: self.residual + other.residual, weight: self.weight + other.weight }
    }

    pub fn minus(self, other: Self) -> Self {
        Self { residual: self.residual - other.residual, weight: self.weight - other.weight }
    }

    /// Newton's step for the score of these rows.
    pub fn step(self) -> f64 {
        self.residual / (self.weight + PRIOR_WEIGHT)
    }

    /// What that step gains, on the scale of chi-squared.
    pub fn gain(self) -> f64 {
        self.residual * self.step()
    }
}

#[derive(Clone)]
pub(super) struct Fit {
    /// For each row of the sample, its place here.
    places: Vec<Option<u32>>,
    /// A quantity's are in standard deviations.
    labels: Vec<f64>,
    /// For two classes the odds, so that no exponential is needed.
    predictions: Vec<f64>,
    are_classes: bool,
    /// Of all the data.
    total_rows: u64,
    pub derivatives: Vec<Derivatives>,
}

impl Fit {
    /// Takes about so many rows, not by a stride, which the labels may have too, and predicts their mean.
    pub fn new(target: &LabelColumn, most_rows: usize, total_rows: u64) -> Self {
        let (are_classes, moments) = (matches!(target.kind, LabelType::Classes { .. }), target.moments);
        let (all, mut labels) = (target.labels.len(), Vec::new());
        let place = |(row, label): (usize, &Option<f64>)| {
            let label = label.filter(|_| random::below(0, row as u64, all as u64) < most_rows as u64)?;
            labels.push(if are_classes { label } else { (label - moments.mean) / moments.std });
            Some(labels.len() as u32 - 1)
        };
        let places = target.labels.iter().enumerate().map(place).collect();
        let first = if are_classes { moments.mean / (1.0 - moments.mean) } else { 0.0 };
        let (predictions, derivatives) =
            (vec![first; labels.len()], vec![Derivatives::default(); labels.len()]);
        let mut fit = Self { places, labels, predictions, are_classes, total_rows, derivatives };
        (0..fit.rows()).for_each(|row| fit.add(row, 0.0));
        fit
    }

    pub fn rows(&self) -> usize {
        self.labels.len()
    }

    /// For how many rows of the data each stands.
    pub fn rows_stood_for(&self) -> f64 {
        self.total_rows as f64 / self.rows() as f64
    }

    pub fn label(&self, row: usize) -> f64 {
        self.labels[row]
    }

    /// For each row, the code of its text in a column, or `absent` if it has none.
    pub fn codes<T: Copy>(&self, column: &Column, absent: T, code: impl Fn(usize) -> T) -> Vec<T> {
        let mut codes = vec![absent; self.rows()];
        for entry in &column.entries {
            if let Some(place) = self.places[entry.row as usize] {
                codes[place as usize] = code(entry.text as usize);
            }
        }
        codes
    }

    /// Adds to a row's score.
    pub fn add(&mut self, row: usize, step: f64) {
        let (prediction, label) = (&mut self.predictions[row], self.labels[row]);
        self.derivatives[row] = if self.are_classes {
            let step = step.clamp(-1.0, 1.0);
            *prediction = (*prediction * (2.0 + step) / (2.0 - step)).clamp(1e-6, 1e6);
            let chance = *prediction / (1.0 + *prediction);
            Derivatives { residual: label - chance, weight: chance * (1.0 - chance) }
        } else {
            *prediction += step;
            Derivatives { residual: label - *prediction, weight: 1.0 }
        };
    }
}
