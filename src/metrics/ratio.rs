//! The metrics that are one weighted sum over another.

use super::definition::{Definition, Scores, is_rate};
use super::sum::Sum;

pub(super) const ACCURACY: Definition<Ratio> = Definition {
    add: |ratio, scores, _| ratio.add(scores, |score, label| (share_right(score, label), 1.0)),
    value: |ratio| ratio.value("no rows"),
    better: |a, b| a > b,
};

pub(super) const RMSE: Definition<Ratio> = Definition {
    add: |ratio, scores, _| ratio.add(scores, |score, label| ((score - label) * (score - label), 1.0)),
    value: |ratio| ratio.value("no rows").map(f64::sqrt),
    better: |a, b| a < b,
};

pub(super) const CALIBRATION: Definition<Ratio> = Definition {
    add: |ratio, scores, _| ratio.add(scores, |score, label| (score, label)),
    value: |ratio| ratio.value("no positive rows"),
    better: |a, b| (a - 1.0).abs() < (b - 1.0).abs(),
};

pub(super) const MEAN: Definition<Ratio> = Definition {
    add: |ratio, scores, _| ratio.add(scores, |value, _| (value, 1.0)),
    value: |ratio| ratio.value("no rows"),
    better: |a, b| a < b,
};

wire::record! {
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(super) struct Ratio {
        numerator: Sum,
        denominator: Sum,
    }
}

impl Ratio {
    /// Adds each row's two terms, which `terms` makes from its score and label, times its weight.
    fn add(&mut self, scores: Scores<'_>, terms: impl Fn(f32, f32) -> (f32, f32)) {
        for (score, label, weight) in scores.rows().filter(|&(_, _, weight)| weight > 0.0) {
            let (above, below) = terms(score, label);
            self.numerator.add(above * weight);
            self.denominator.add(below * weight);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.numerator.merge(&other.numerator);
        self.denominator.merge(&other.denominator);
    }

    fn value(&self, why_not: &str) -> Result<f64, String> {
        let below = self.denominator.value();
        if below == 0.0 { Err(why_not.into()) } else { Ok(self.numerator.value() / below) }
    }
}

/// How much of a row is of the predicted class.
fn share_right(score: f32, label: f32) -> f32 {
    match class_of(score) {
        class if !is_rate(label) => (class == label).into(),
        0.0 => 1.0 - label,
        _ => label,
    }
}

/// A whole number above 1 is a class already. Anything else is the score of class 1 against class 0.
fn class_of(score: f32) -> f32 {
    if score > 1.0 && score.fract() == 0.0 { score } else { (score > 0.5).into() }
}
