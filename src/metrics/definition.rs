//! What a metric must define, and what it is given.

use super::bins::PackedRow;

/// A metric whose counts are a `C`, which has `merge`, `Default` and `Codec`.
pub(super) struct Definition<C> {
    /// Counts some rows, or leaves them pending.
    pub add: fn(&mut C, Scores<'_>, &mut PendingRows),
    /// The value, or why there is none.
    pub value: fn(&C) -> Result<f64, String>,
    /// Whether the first value is strictly better than the second.
    pub better: fn(f64, f64) -> bool,
}

/// Rows that wait to be sorted into bins, since that is cheaper for many at a time.
#[derive(Default)]
pub(super) struct PendingRows {
    pub rows: Vec<PackedRow>,
    pub grouped: Vec<(u64, PackedRow)>,
    pub graded: Vec<GradedRow>,
}

pub(super) struct GradedRow {
    pub group: u64,
    pub score: f32,
    pub gain: f32,
    pub weight: f32,
}

/// What a metric sees of a batch: one item a row in each slice.
#[derive(Clone, Copy)]
pub(crate) struct Scores<'a> {
    /// For the accuracy of more than two classes, the predicted class.
    pub scores: &'a [f32],
    pub labels: &'a [f32],
    pub weights: Option<&'a [f32]>,
    pub groups: Option<&'a [u64]>,
    /// How many of the best count.
    pub k: usize,
}

impl Scores<'_> {
    /// Each row's score, label and weight. The engine has refused negative weights.
    pub(super) fn rows(self) -> impl Iterator<Item = (f32, f32, f32)> {
        let weight = move |row: usize| self.weights.map_or(1.0, |weights| weights[row]);
        let pairs = self.scores.iter().zip(self.labels).enumerate();
        pairs.map(move |(row, (&score, &label))| (score, label, weight(row)))
    }

    /// Gives `add` the rows with labels of 0 or 1, each with its number. A row whose label is a rate becomes
    /// a positive and a negative row, which share its weight.
    pub(super) fn each_binary(self, mut add: impl FnMut(usize, PackedRow)) {
        for (row, (score, label, weight)) in self.rows().enumerate() {
            if is_rate(label) {
                add(row, PackedRow::new((score, 1.0, weight * label)));
                add(row, PackedRow::new((score, 0.0, weight * (1.0 - label))));
            } else {
                add(row, PackedRow::new((score, label, weight)));
            }
        }
    }
}

/// Whether a label is a share of positives, rather than a class.
pub(super) fn is_rate(label: f32) -> bool {
    // No short cut, which would branch on the class.
    (label > 0.0) & (label < 1.0)
}
