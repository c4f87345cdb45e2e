//! Counts that can be sent, stored and merged.

use super::auc::{Auc, Curves};
use super::figures::{Figure, Figures};
use super::gauc::Gauc;
use super::sum::Sum;
use super::{MetricKind, Scores};
use crate::error::{Error, Result};

wire::record! {
    /// The counts behind the loss and every metric, for some set of rows.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(crate) struct MetricCounts {
        examples: u64,
        loss: Sum,
        tallies: Vec<(String, Tally)>,
    }

    /// One sum over another.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(super) struct Ratio {
        above: Sum,
        below: Sum,
    }
}

wire::choice! {
    #[derive(Clone, Debug, PartialEq)]
    pub(super) enum Tally {
        0 => Auc(auc: Auc),
        1 => Gauc(gauc: Gauc),
        2 => Accuracy(ratio: Ratio),
        3 => Rmse(ratio: Ratio),
        4 => Calibration(ratio: Ratio),
    }
}

impl MetricCounts {
    pub(super) fn new(examples: u64, loss: Sum, tallies: Vec<(String, Tally)>) -> Self {
        Self { examples, loss, tallies }
    }

    /// Adds the rows of `other`. Any order or grouping of merges gives the same sheet.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if self.tallies.is_empty() {
            self.tallies.clone_from(&other.tallies);
        } else if !other.tallies.is_empty() {
            if !self.metrics().eq(other.metrics()) {
                return Err(Error::failure(
                    "metrics of two different nets met; give every trainer the same net",
                ));
            }
            for ((_, mine), (_, theirs)) in self.tallies.iter_mut().zip(&other.tallies) {
                mine.merge(theirs);
            }
        }
        self.examples = self.examples.saturating_add(other.examples);
        self.loss.merge(&other.loss);
        Ok(())
    }

    pub fn figures(&self) -> Figures {
        let loss = (self.examples > 0).then(|| self.loss.value() / self.examples as f64);
        Figures::new(
            self.examples,
            loss,
            self.tallies.iter().map(|(name, tally)| tally.figure(name)).collect(),
        )
    }

    /// The curves of the first AUC, if it is defined.
    pub fn curves(&self) -> Option<Curves> {
        let mut tallies = self.tallies.iter();
        tallies.find_map(|(_, tally)| if let Tally::Auc(auc) = tally { Some(auc) } else { None })?.curves()
    }

    fn metrics(&self) -> impl Iterator<Item = (&str, MetricKind)> {
        self.tallies.iter().map(|(name, tally)| (name.as_str(), tally.kind()))
    }
}

impl Tally {
    pub fn new(kind: MetricKind) -> Self {
        match kind {
            MetricKind::Auc => Self::Auc(Auc::default()),
            MetricKind::Gauc => Self::Gauc(Gauc::default()),
            MetricKind::Accuracy => Self::Accuracy(Ratio::default()),
            MetricKind::Rmse => Self::Rmse(Ratio::default()),
            MetricKind::Calibration => Self::Calibration(Ratio::default()),
        }
    }

    fn kind(&self) -> MetricKind {
        match self {
            Self::Auc(_) => MetricKind::Auc,
            Self::Gauc(_) => MetricKind::Gauc,
            Self::Accuracy(_) => MetricKind::Accuracy,
            Self::Rmse(_) => MetricKind::Rmse,
            Self::Calibration(_) => MetricKind::Calibration,
        }
    }

    /// `other` is of the same kind.
    fn merge(&mut self, other: &Self) {
        match (self, other) {
            (Self::Auc(mine), Self::Auc(theirs)) => mine.merge(theirs),
            (Self::Gauc(mine), Self::Gauc(theirs)) => mine.merge(theirs),
            (Self::Accuracy(mine), Self::Accuracy(theirs))
            | (Self::Rmse(mine), Self::Rmse(theirs))
            | (Self::Calibration(mine), Self::Calibration(theirs)) => {
                mine.above.merge(&theirs.above);
                mine.below.merge(&theirs.below);
            }
            _ => unreachable!("the kinds were compared"),
        }
    }

    fn figure(&self, name: &str) -> Figure {
        let value = match self {
            Self::Auc(auc) => auc.value(),
            Self::Gauc(gauc) => gauc.value(),
            Self::Accuracy(ratio) => ratio.value("no rows"),
            Self::Rmse(ratio) => ratio.value("no rows").map(f64::sqrt),
            Self::Calibration(ratio) => ratio.value("no positive rows"),
        };
        let sampled = if let Self::Gauc(gauc) = self { gauc.note() } else { None };
        Figure { name: name.into(), value: value.clone().ok(), note: value.err().or(sampled) }
    }
}

impl Ratio {
    /// Adds each row's two terms, which `terms` makes from its score and label, times its weight.
    pub fn add(&mut self, scores: Scores<'_>, terms: impl Fn(f32, f32) -> (f32, f32)) {
        for (score, label, weight) in scores.rows().filter(|&(_, _, weight)| weight > 0.0) {
            let (above, below) = terms(score, label);
            self.above.add(above * weight);
            self.below.add(below * weight);
        }
    }

    fn value(&self, why_not: &str) -> Result<f64, String> {
        let below = self.below.value();
        if below == 0.0 { Err(why_not.into()) } else { Ok(self.above.value() / below) }
    }
}
