//! The table of metrics. A new one is a `Definition`, a line here, and its call in `ops/metrics.rs`.

use super::auc::{AUC, Auc};
use super::definition::{PendingRows, Scores};
use super::gauc::{GAUC, Gauc};
use super::ndcg::{NDCG, Ndcg};
use super::ratio::{ACCURACY, CALIBRATION, MEAN, RMSE, Ratio};
use super::recall::{RECALL, Recall};

macro_rules! metrics {
    ($($tag:literal => $kind:ident($counts:ty) = $definition:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum MetricKind { $($kind,)* }

        wire::choice! {
            /// The counts of one metric.
            #[derive(Clone, Debug, PartialEq)]
            pub(super) enum Counts { $($tag => $kind(counts: $counts),)* }
        }

        impl MetricKind {
            /// Whether `a` is strictly better than `b`.
            pub fn better(self, a: f64, b: f64) -> bool {
                match self { $(Self::$kind => ($definition.better)(a, b),)* }
            }
        }

        impl Counts {
            pub fn new(kind: MetricKind) -> Self {
                match kind { $(MetricKind::$kind => Self::$kind(Default::default()),)* }
            }

            pub fn add(&mut self, scores: Scores<'_>, pending: &mut PendingRows) {
                match self { $(Self::$kind(counts) => ($definition.add)(counts, scores, pending),)* }
            }

            /// `other` is of the same kind.
            pub fn merge(&mut self, other: &Self) {
                match (self, other) {
                    $((Self::$kind(mine), Self::$kind(theirs)) => mine.merge(theirs),)*
                    _ => unreachable!("the kinds were compared"),
                }
            }

            pub fn value(&self) -> Result<f64, String> {
                match self { $(Self::$kind(counts) => ($definition.value)(counts),)* }
            }
        }
    };
}

// The tags are on the wire and in checkpoints.
metrics! {
    0 => Auc(Auc) = AUC,
    1 => Gauc(Gauc) = GAUC,
    2 => Accuracy(Ratio) = ACCURACY,
    3 => Rmse(Ratio) = RMSE,
    4 => Calibration(Ratio) = CALIBRATION,
    5 => Ndcg(Ndcg) = NDCG,
    6 => Mean(Ratio) = MEAN,
    9 => Recall(Recall) = RECALL,
}
