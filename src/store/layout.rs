//! How a row's weights and optimizer state lie in its cells, which are words of 32 bits.

use crate::math::hash::combine;
use crate::math::{copy_row, f16};

/// The type of a table's weights. Its optimizer's state is always f32, since sums of squares need that range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Storage {
    #[default]
    F32,
    F16,
}

/// The weights come first, and halves lie two to a cell, the first in its low bits.
#[derive(Clone, Copy)]
pub(super) struct RowLayout {
    pub dim: usize,
    pub storage: Storage,
    pub state_len: usize,
}

impl RowLayout {
    pub fn of_f32(dim: usize, state_len: usize) -> Self {
        Self { dim, storage: Storage::F32, state_len }
    }

    #[inline(always)]
    pub fn weight_cells(self) -> usize {
        match self.storage {
            Storage::F32 => self.dim,
            Storage::F16 => self.dim.div_ceil(2),
        }
    }

    #[inline(always)]
    pub fn cells(self) -> usize {
        self.weight_cells() + self.state_len
    }

    #[inline(always)]
    pub fn read_weights(self, cells: &[f32], weights: &mut [f32]) {
        match self.storage {
            Storage::F32 => copy_row(&cells[..self.dim], weights),
            Storage::F16 => f16::unpack(cells, weights),
        }
    }

    /// Rounds them to nearest.
    #[inline(always)]
    pub fn write_weights(self, weights: &[f32], cells: &mut [f32]) {
        match self.storage {
            Storage::F32 => copy_row(weights, &mut cells[..self.dim]),
            Storage::F16 => f16::pack(weights, cells, |_, weight| f16::from_f32(weight)),
        }
    }

    /// Rounds them at random, so that an update too small for a half still counts on average.
    /// The draws depend only on the key, the step and the place in the row.
    #[inline(always)]
    pub fn write_updated_weights(self, weights: &[f32], cells: &mut [f32], key: u64, step: u64) {
        match self.storage {
            Storage::F32 => copy_row(weights, &mut cells[..self.dim]),
            Storage::F16 => {
                let seed = combine(step, key) as u32;
                f16::pack(weights, cells, |index, weight| {
                    f16::from_f32_stochastic(weight, draw(seed, index))
                });
            }
        }
    }

    /// Whether finite weights can be stored.
    #[inline(always)]
    pub fn can_hold(self, weights: &[f32]) -> bool {
        self.storage == Storage::F32 || weights.iter().fold(true, |all, it| all & (it.abs() <= f16::MAX))
    }
}

/// A hash in 32 bits, which unlike one in 64 vectorizes. Only its top bits are used.
#[inline(always)]
fn draw(seed: u32, index: u32) -> u32 {
    let bits = seed.wrapping_add(index.wrapping_mul(0x9E37_79B9));
    (bits ^ bits >> 16).wrapping_mul(0x85EB_CA6B)
}
