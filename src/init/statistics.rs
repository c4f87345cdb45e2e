//! The few statistics that the guesses rest on.

use crate::math::scalar;

#[derive(Clone, Copy)]
pub(super) struct Spread {
    pub mean: f64,
    pub std: f64,
}

impl Spread {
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

/// Four significant digits, which is all that a scale or a rate needs.
pub(super) fn short(number: f64) -> String {
    with_digits(number, 4)
}

pub(super) fn with_digits(number: f64, digits: usize) -> String {
    exact(format!("{number:.*e}", digits - 1).parse().unwrap_or(number))
}

pub(super) fn exact(number: f64) -> String {
    if number == 0.0 || (1e-4..1e15).contains(&number.abs()) {
        (number + 0.0).to_string()
    } else {
        format!("{number:e}")
    }
}

/// The rows that have one value in a column.
#[derive(Clone, Copy, Default)]
pub(super) struct Group {
    pub value: f64,
    pub rows: f64,
    /// The sum of their labels, less the mean label for each.
    pub excess: f64,
}

impl Group {
    pub fn join(groups: &[Self]) -> Self {
        groups.iter().fold(Self::default(), |all, it| Self {
            rows: all.rows + it.rows,
            excess: all.excess + it.excess,
            ..*it
        })
    }

    /// How much of the labels' squared error goes when these rows get a mean of their own.
    fn gain(&self) -> f64 {
        self.excess * self.excess / self.rows
    }
}

pub(super) fn gain(groups: &[Group]) -> f64 {
    groups.iter().map(Group::gain).sum()
}

/// The mean square of the groups' true offsets from the mean label, as a share of the label's variance.
/// Chance is taken out, and a group counts for more the more rows it has, up to 20.
pub(super) fn effect(groups: impl Iterator<Item = Group>, label_variance: f64) -> f64 {
    let (mut sum, mut weights) = (0.0, 0.0);
    for group in groups.filter(|group| group.rows > 1.0) {
        let weight = group.rows.min(20.0) * (group.rows.min(20.0) - 1.0);
        sum += weight * (group.gain() / label_variance - 1.0) / group.rows;
        weights += weight;
    }
    // Also when there is no group, or no variance.
    (sum / weights).max(0.0)
}

/// Cuts rising groups into at most `count` runs of about equal rows. A value that fills a run has its own.
pub(super) fn runs(mut groups: &[Group], count: usize) -> Vec<&[Group]> {
    let mut runs = Vec::new();
    let mut left = Group::join(groups).rows;
    while !groups.is_empty() {
        let runs_left = count - runs.len();
        let (share, mut rows) = (left / runs_left as f64, 0.0);
        let fits = |group: &&Group| {
            let is_first = rows == 0.0;
            rows += group.rows;
            is_first || runs_left == 1 || (groups.len() > runs_left && rows - group.rows / 2.0 <= share)
        };
        let run;
        (run, groups) = groups.split_at(groups.iter().take_while(fits).count());
        left -= Group::join(run).rows;
        runs.push(run);
    }
    runs
}

/// Cuts counts into runs that widen with their size, by the square of the logarithm. The smallest stand alone.
pub(super) fn widening_runs(groups: &[Group]) -> Vec<&[Group]> {
    let place = |group: &Group| {
        let log = scalar::ln(group.value.abs().max(1.0));
        (if group.value.abs() > 2.0 { 2.0 + (log * log).floor() } else { group.value }).copysign(group.value)
    };
    groups.chunk_by(|one, next| place(one) == place(next)).collect()
}

/// What the labels show of a column of whole numbers.
pub(super) struct Evidence {
    /// Neighbouring values differ in their labels by more than chance, as ids do.
    pub is_individual: bool,
    /// Distant values differ more than neighbours do, as with a quantity.
    pub is_ordered: bool,
}

/// A nested analysis of variance: values within runs, and runs among each other.
pub(super) fn evidence(groups: &[Group], label_variance: f64) -> Evidence {
    const SIGMAS: f64 = 4.0;
    let between = |count| {
        let runs: Vec<Group> = runs(groups, count).into_iter().map(Group::join).collect();
        (gain(&runs) / label_variance, runs.len() as f64)
    };
    let ((fine, fine_runs), (coarse, coarse_runs)) = (between(32), between(6));
    let (within, freedom) =
        (gain(groups) / label_variance - fine, (groups.len() as f64 - fine_runs).max(1.0));
    let overall = Group::join(groups).gain() / label_variance;
    Evidence {
        is_individual: within > freedom + SIGMAS * (2.0 * freedom).sqrt(),
        is_ordered: (coarse - overall) / (coarse_runs - 1.0).max(1.0) > 5.0 * (within / freedom).max(1.0),
    }
}

/// Whether how often a value occurs says little of how often the next one does. A measurement's histogram is smooth.
pub(super) fn is_jagged(groups: &[Group]) -> bool {
    let step = |pair: &[Group]| (pair[0].rows - pair[1].rows).abs() / (pair[0].rows + pair[1].rows).sqrt();
    let jumps = groups.windows(2).filter(|pair| step(pair) > 3.0).count();
    let peopled = groups.windows(2).filter(|pair| pair[0].rows + pair[1].rows > 9.0).count();
    jumps >= 3 && 3 * jumps > peopled
}
