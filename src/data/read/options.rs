//! How one pass is read.

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ReadOptions {
    pub batch_size: usize,
    /// Rows shuffled together, rounded up to whole batches. With 0 or 1, rows keep their order.
    pub shuffle_buffer: usize,
    pub seed: u64,
    pub pass: u64,
    /// Whether `sample(...)` applies, and a batch waits for a quiet stream to fill it.
    pub training: bool,
    pub holdout: Holdout,
    /// Whether to fill the next shuffle buffer only once this one is drained, which halves the memory.
    pub saves_memory: bool,
    /// A batch to be scored ends early once its parsed rows take this much, if that is under the usual limit.
    pub scoring_bytes: Option<u64>,
}

/// What to do with this fraction of the rows, which the seed and each row's place in its file choose.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Holdout {
    #[default]
    None,
    Skip(f64),
    Only(f64),
}

impl ReadOptions {
    /// Whether every batch but the last must be full.
    pub(super) fn keeps_batches_whole(&self) -> bool {
        self.training || self.shuffle_buffer > 1
    }

    /// The seed of the random numbers for one purpose and these numbers.
    pub(super) fn seed_for<const N: usize>(&self, purpose: &str, numbers: [u64; N]) -> u64 {
        use crate::math::hash::{combine, space};
        numbers.into_iter().fold(combine(self.seed, space(purpose)), combine)
    }
}
