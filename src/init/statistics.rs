//! The few statistics that the guesses rest on.

use crate::data::{Column, Number};
use crate::math::scalar;

#[derive(Clone, Copy)]
pub(super) struct Moments {
    pub mean: f64,
    pub std: f64,
}

impl Moments {
    pub fn of(values: impl Iterator<Item = f64>) -> Self {
        let (mut count, mut mean, mut squares) = (0.0, 0.0, 0.0);
        for value in values {
            count += 1.0;
            let offset = value - mean;
            mean += offset / count;
            squares += offset * (value - mean);
        }
        Self { mean, std: (squares / f64::max(count, 1.0)).sqrt() }
    }
}

/// As `transform=log1p` does it.
pub(super) fn signed_log1p(value: f64) -> f64 {
    scalar::log1p(value.abs()).copysign(value)
}

/// The rows that have one value in a column.
#[derive(Clone, Copy, Default)]
pub(super) struct ValueGroup {
    pub value: f64,
    pub rows: f64,
    /// The sum of their labels, less the mean label for each.
    pub residual: f64,
}

impl ValueGroup {
    pub fn join(groups: &[Self]) -> Self {
        groups.iter().fold(Self::default(), |all, it| Self {
            rows: all.rows + it.rows,
            residual: all.residual + it.residual,
            ..*it
        })
    }

    /// How much of the labels' squared error goes when these rows get a mean of their own.
    fn gain(&self) -> f64 {
        self.residual * self.residual / self.rows
    }
}

pub(super) fn gain(groups: &[ValueGroup]) -> f64 {
    groups.iter().map(ValueGroup::gain).sum()
}

/// Whether the groups' mean labels lie further apart than chance puts them: three deviations of chi-squared.
pub(super) fn groups_differ(groups: &[ValueGroup], label_variance: f64) -> bool {
    let freedom = groups.len().saturating_sub(1) as f64;
    gain(groups) / label_variance > freedom + 3.0 * (2.0 * freedom).sqrt()
}

/// How much of the labels' squared error goes with a straight line through the groups' values.
pub(super) fn linear_gain(groups: &[ValueGroup]) -> f64 {
    let sum = |of: &dyn Fn(&ValueGroup) -> f64| groups.iter().map(of).sum::<f64>();
    let mean = sum(&|it| it.rows * it.value) / sum(&|it| it.rows);
    let covariance = sum(&|it| (it.value - mean) * it.residual);
    covariance * covariance / sum(&|it| it.rows * (it.value - mean) * (it.value - mean))
}

/// The rows of each of a column's texts, with its number or else NaN.
pub(super) fn groups(
    column: &Column,
    numbers: &[Number],
    labels: &[Option<f64>],
    mean: f64,
) -> Vec<ValueGroup> {
    let empty =
        |number: &Number| ValueGroup { value: number.value().unwrap_or(f64::NAN), ..ValueGroup::default() };
    let mut groups: Vec<ValueGroup> = numbers.iter().map(empty).collect();
    for entry in &column.entries {
        let group = &mut groups[entry.text as usize];
        group.rows += 1.0;
        group.residual += labels[entry.row as usize].unwrap_or(mean) - mean;
    }
    groups
}

/// One group for each number, rising. Texts such as `1` and `1.0` are one number.
pub(super) fn distinct_values(mut groups: Vec<ValueGroup>) -> Vec<ValueGroup> {
    groups.retain(|group| !group.value.is_nan());
    groups.sort_by(|one, other| one.value.total_cmp(&other.value));
    groups.chunk_by(|one, next| one.value == next.value).map(ValueGroup::join).collect()
}

/// The mean square of the groups' true offsets from the mean label, as a share of the label's variance.
/// Chance is taken out, and a group counts for more the more rows it has, up to 20.
pub(super) fn effect(groups: impl Iterator<Item = ValueGroup>, label_variance: f64) -> f64 {
    let (mut sum, mut weights) = (0.0, 0.0);
    for group in groups.filter(|group| group.rows > 1.0) {
        let weight = group.rows.min(20.0) * (group.rows.min(20.0) - 1.0);
        sum += weight * (group.gain() / label_variance - 1.0) / group.rows;
        weights += weight;
    }
    // Also when there is no group, or no variance.
    (sum / weights).max(0.0)
}

/// Cuts rising groups into at most `count` bins of about equal rows. A value that fills a bin has its own.
pub(super) fn bins(mut groups: &[ValueGroup], count: usize) -> Vec<&[ValueGroup]> {
    let mut bins = Vec::new();
    let mut left = ValueGroup::join(groups).rows;
    while !groups.is_empty() {
        let bins_left = count - bins.len();
        let (share, mut rows) = (left / bins_left as f64, 0.0);
        let fits = |group: &&ValueGroup| {
            let is_first = rows == 0.0;
            rows += group.rows;
            is_first || bins_left == 1 || (groups.len() > bins_left && rows - group.rows / 2.0 <= share)
        };
        let bin;
        (bin, groups) = groups.split_at(groups.iter().take_while(fits).count());
        left -= ValueGroup::join(bin).rows;
        bins.push(bin);
    }
    bins
}

/// Cuts counts into bins that widen with their size, by the square of the logarithm. The smallest stand alone.
pub(super) fn widening_bins(groups: &[ValueGroup]) -> Vec<&[ValueGroup]> {
    let place = |group: &ValueGroup| {
        let log = scalar::ln(group.value.abs().max(1.0));
        (if group.value.abs() > 2.0 { 2.0 + (log * log).floor() } else { group.value }).copysign(group.value)
    };
    groups.chunk_by(|one, next| place(one) == place(next)).collect()
}

/// What the labels show of a column of whole numbers.
pub(super) struct VarianceTest {
    /// Neighbouring values differ in their labels by more than chance, as ids do.
    pub neighbours_differ: bool,
    /// Distant values differ more than neighbours do, as with a quantity.
    pub has_trend: bool,
}

/// A nested analysis of variance: values within bins, and bins among each other.
pub(super) fn variance_test(groups: &[ValueGroup], label_variance: f64) -> VarianceTest {
    const SIGMAS: f64 = 4.0;
    let between = |count| {
        let bins: Vec<ValueGroup> = bins(groups, count).into_iter().map(ValueGroup::join).collect();
        (gain(&bins) / label_variance, bins.len() as f64)
    };
    let ((fine, fine_bins), (coarse, coarse_bins)) = (between(32), between(6));
    let (within, freedom) =
        (gain(groups) / label_variance - fine, (groups.len() as f64 - fine_bins).max(1.0));
    let overall = ValueGroup::join(groups).gain() / label_variance;
    VarianceTest {
        neighbours_differ: within > freedom + SIGMAS * (2.0 * freedom).sqrt(),
        has_trend: (coarse - overall) / (coarse_bins - 1.0).max(1.0) > 5.0 * (within / freedom).max(1.0),
    }
}

/// Whether how often a value occurs says little of how often the next one does. A measurement's histogram is smooth.
pub(super) fn is_jagged(groups: &[ValueGroup]) -> bool {
    let step =
        |pair: &[ValueGroup]| (pair[0].rows - pair[1].rows).abs() / (pair[0].rows + pair[1].rows).sqrt();
    let jumps = groups.windows(2).filter(|pair| step(pair) > 3.0).count();
    let peopled = groups.windows(2).filter(|pair| pair[0].rows + pair[1].rows > 9.0).count();
    jumps >= 3 && 3 * jumps > peopled
}
