//! Metrics as counts. Counts are integers, so they merge to the same figures in any order.

mod auc;
mod bins;
mod counts;
mod definition;
mod figures;
mod gauc;
mod kinds;
mod meter;
mod ndcg;
mod ratio;
mod recall;
mod score_log;
mod slices;
mod sum;
#[cfg(test)]
mod tests;

pub(crate) use auc::Curves;
pub(crate) use counts::MetricCounts;
pub(crate) use definition::Scores;
pub use figures::Figures;
pub(crate) use figures::digits;
pub(crate) use kinds::MetricKind;
pub(crate) use meter::{Meter, Metric, RowSink};
pub(crate) use slices::SliceMeters;
