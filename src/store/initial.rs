//! First values. Each is a function of the seed, the parameter's name and the weight's place or key.

use super::layout::{RowLayout, Storage};
use super::spec::{Init, TableSpec, TensorSpec};
use crate::math::hash::{combine, space};
use crate::math::{f16, random};

impl Init {
    #[inline(always)]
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
    layout: RowLayout,
}

impl RowInitializer {
    pub fn new(table: &TableSpec, seed: u64) -> Self {
        Self { init: table.init, draws: combine(seed, space(&table.name)), layout: table.layout() }
    }

    pub fn are_zeros(self) -> bool {
        matches!(self.init, Init::Constant(value) if value.to_bits() == 0)
    }

    /// The weights as the table would store them.
    #[inline(always)]
    pub fn fill(self, key: u64, weights: &mut [f32]) {
        self.init.fill(|| combine(self.draws, key), 0, weights);
        if self.layout.storage == Storage::F16 {
            weights.iter_mut().for_each(|weight| *weight = f16::to_f32(f16::from_f32(*weight)));
        }
    }

    #[inline(always)]
    pub fn fill_cells(self, key: u64, cells: &mut [f32], scratch: &mut Vec<f32>) {
        let draws = || combine(self.draws, key);
        if self.layout.storage == Storage::F32 {
            return self.init.fill(draws, 0, &mut cells[..self.layout.dim]);
        }
        scratch.resize(self.layout.dim, 0.0);
        self.init.fill(draws, 0, scratch);
        self.layout.write_weights(scratch, cells);
    }
}
