//! First values. Each is a function of the seed, the parameter's name and the weight's place or key.

use super::spec::{Init, TableSpec, TensorSpec};
use crate::math::hash::{combine, space};
use crate::math::random;

impl Init {
    #[inline]
    fn fill(self, draws: impl FnOnce() -> u64, start: usize, weights: &mut [f32]) {
        match self {
            Self::Constant(value) => weights.fill(value),
            Self::Uniform(limit) => {
                let draws = draws();
                for (index, weight) in (start as u64..).zip(weights) {
                    *weight = random::symmetric(draws, index, limit);
                }
            }
        }
    }
}

impl TensorSpec {
    /// The first values of its weights from `start` on.
    pub fn first_values(&self, seed: u64, start: usize, weights: &mut [f32]) {
        self.init.fill(|| combine(seed, space(&self.name)), start, weights);
    }
}

/// The first values of a table's rows.
#[derive(Clone, Copy)]
pub(super) struct RowInitializer {
    init: Init,
    draws: u64,
}

impl RowInitializer {
    pub fn new(table: &TableSpec, seed: u64) -> Self {
        Self { init: table.init, draws: combine(seed, space(&table.name)) }
    }

    pub fn are_zeros(self) -> bool {
        matches!(self.init, Init::Constant(value) if value.to_bits() == 0)
    }

    #[inline]
    pub fn fill(self, key: u64, weights: &mut [f32]) {
        self.init.fill(|| combine(self.draws, key), 0, weights);
    }
}
