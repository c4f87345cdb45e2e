//! Metrics as counts. Counts are integers, so they merge to the same figures in any order.

mod auc;
mod bins;
mod counts;
mod figures;
mod gauc;
mod meter;
mod sum;
#[cfg(test)]
mod tests;

pub(crate) use auc::Curves;
pub(crate) use counts::MetricCounts;
pub use figures::Figures;
pub(crate) use meter::Meter;

wire::choice! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) enum MetricKind {
        0 => Auc,
        1 => Gauc,
        2 => Accuracy,
        3 => Rmse,
        4 => Calibration,
    }
}

impl MetricKind {
    /// Whether `a` is strictly better than `b`.
    pub fn better(self, a: f64, b: f64) -> bool {
        match self {
            Self::Auc | Self::Gauc | Self::Accuracy => a > b,
            Self::Rmse => a < b,
            Self::Calibration => (a - 1.0).abs() < (b - 1.0).abs(),
        }
    }
}

/// One metric of a net.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Metric {
    pub name: String,
    pub kind: MetricKind,
    /// For an AUC, how many of the latest steps are also measured on their own. 0 for none.
    pub slide_steps: usize,
}

/// What a metric sees of a batch: one item a row in each slice.
#[derive(Clone, Copy)]
pub(crate) struct Scores<'a> {
    /// For the accuracy of more than two classes, the predicted class.
    pub scores: &'a [f32],
    pub labels: &'a [f32],
    pub weights: Option<&'a [f32]>,
    pub groups: Option<&'a [u64]>,
}

impl Scores<'_> {
    /// Each row's score, label and weight. A negative weight counts as 0.
    fn rows(self) -> impl Iterator<Item = (f32, f32, f32)> {
        let weight = move |row: usize| self.weights.map_or(1.0, |weights| weights[row].max(0.0));
        let pairs = self.scores.iter().zip(self.labels).enumerate();
        pairs.map(move |(row, (&score, &label))| (score, label, weight(row)))
    }
}
