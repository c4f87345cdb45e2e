//! `eval --importance`: how much the loss rises when one column is shuffled among the rows.

use std::collections::BTreeMap;
use std::mem::take;

use crate::batch::{Bags, Batch};
use crate::data::{ColumnMixer, Schema};
use crate::error::Result;
use crate::math::{hash, random};
use crate::metrics::{RowSink, Scores};

/// Rows are sampled in runs of this many, which keeps a query's rows together.
pub(super) const BATCH_ROWS: usize = 128;
const MOST_ROWS: usize = 100_000;
const FEWEST_ROWS: usize = 2000;
/// Rows times columns, since each row is scored once for each column.
const MOST_SCORES: usize = 4_000_000;
const MOST_BYTES: usize = 256 << 20;
/// Few rows are shuffled several times, to average out the luck of the draw.
const SCORED_ROWS: usize = 20_000;
const MOST_SHUFFLES: usize = 10;

pub(super) struct Importance {
    mixer: ColumnMixer,
    feature_sets: Vec<Vec<String>>,
    /// Those with the lowest random numbers so far.
    sample: BTreeMap<u64, Batch>,
    batches_seen: u64,
    rows: usize,
    bytes: usize,
}

impl Importance {
    pub fn new(schema: &Schema) -> Self {
        let mixer = ColumnMixer::new(schema);
        let feature_sets = mixer.feature_sets();
        for column in
            mixer.weighing_features().filter(|it| !feature_sets.iter().flatten().any(|own| own == *it))
        {
            log::warn!("--importance: column {column:?} also weighs the rows, so it is not shuffled");
        }
        Self { feature_sets, mixer, sample: BTreeMap::new(), batches_seen: 0, rows: 0, bytes: 0 }
    }

    /// Takes the batch for the sample, and may leave another in its place.
    pub fn offer(&mut self, batch: &mut Batch) {
        (self.rows, self.bytes) = (self.rows + batch.rows, self.bytes + bytes(batch));
        self.sample.insert(random::bits(0, self.batches_seen), take(batch));
        self.batches_seen += 1;
        let most_rows = (MOST_SCORES / self.feature_sets.len().max(1)).clamp(FEWEST_ROWS, MOST_ROWS);
        while (self.rows > most_rows || self.bytes > MOST_BYTES) && self.sample.len() > 1 {
            *batch = self.sample.pop_last().unwrap_or_default().1;
            (self.rows, self.bytes) = (self.rows - batch.rows, self.bytes - bytes(batch));
        }
    }

    /// Each column's rise in the mean loss, the largest first. `loss` gives the sum of a batch's losses.
    pub fn measure(&self, mut loss: impl FnMut(&Batch) -> Result<f64>) -> Result<Vec<(String, f64)>> {
        let as_it_is = self.sample.values().map(&mut loss).sum::<Result<f64>>()?;
        let mut donors: Vec<(&Batch, usize)> =
            self.sample.values().flat_map(|batch| (0..batch.rows).map(move |row| (batch, row))).collect();
        let shuffles = (SCORED_ROWS / self.rows).clamp(1, MOST_SHUFFLES);
        let (mut rises, mut mixed) = (vec![0.0; self.feature_sets.len()], Batch::default());
        for shuffle in 0..shuffles as u64 {
            for last in 1..donors.len() {
                donors.swap(
                    last,
                    random::below(hash::combine(1, shuffle), last as u64, last as u64 + 1) as usize,
                );
            }
            for (columns, rise) in self.feature_sets.iter().zip(&mut rises) {
                let (mix, mut left, mut shuffled) = (self.mixer.replacing(columns), &donors[..], 0.0);
                for batch in self.sample.values() {
                    mix(batch, left.split_off(..batch.rows).unwrap_or_default(), &mut mixed);
                    shuffled += loss(&mixed)?;
                }
                *rise += (shuffled - as_it_is) / (shuffles * self.rows) as f64;
            }
        }
        let each = self.feature_sets.iter().zip(rises);
        let mut all: Vec<_> =
            each.flat_map(|(columns, rise)| columns.iter().map(move |it| (it.clone(), rise))).collect();
        all.sort_by(|one, other| other.1.total_cmp(&one.1));
        Ok(all)
    }
}

#[derive(Default)]
pub(super) struct SummedLoss(pub f64);

impl RowSink for SummedLoss {
    fn add_losses(&mut self, losses: &[f32]) {
        self.0 += losses.iter().copied().map(f64::from).sum::<f64>();
    }

    fn add_sample_weights(&mut self, _: &[f32]) {}

    fn add(&mut self, _: usize, _: Scores<'_>) {}
}

/// About what a batch takes, with its keys and lookups.
fn bytes(batch: &Batch) -> usize {
    let ids = |bags: &Bags| 32 * bags.keys.len() + 4 * bags.ends.len();
    batch.ids.iter().map(ids).sum::<usize>()
        + 4 * batch.numbers.iter().map(Vec::len).sum::<usize>()
        + batch.kept.len()
}
