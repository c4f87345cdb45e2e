//! The optimizers. Each weight is updated alone, so its bits never depend on how a tensor is sliced.

mod rules;
#[cfg(test)]
mod tests;

use super::{copy_row, prefetch_row};
pub(crate) use rules::{Optimizer, Rule, Update};

/// The table rows that one sparse update touches. No row may come twice.
pub(crate) trait TouchedRows {
    /// The row that takes gradient number `index`: `dim` weights, then `dim` floats for each slot of state.
    /// It is asked for more than once, so it should be quick to find.
    fn row(&mut self, index: usize) -> &mut [f32];
}

/// Short rows are gathered into blocks of this many weights, so that every lane is busy.
const BLOCK: usize = 320;
/// Rows from this length on are updated where they lie.
const LONG_ROW: usize = 64;
/// How many rows ahead of its gathering a row is fetched.
const AHEAD: usize = 16;

impl Update {
    /// `state` holds one slice a slot, each as long as `weights`. Those past `slots()` are ignored.
    #[must_use]
    pub(crate) fn dense(&self, weights: &mut [f32], state: [&mut [f32]; 2], gradients: &[f32]) -> bool {
        super::kernel().run(rules::UpdateWeights { update: self, weights, state, gradients })
    }

    /// Like `dense`, for `weights` that are followed by their state, one slot after the other.
    #[must_use]
    pub(crate) fn row(&self, row: &mut [f32], gradients: &[f32]) -> bool {
        let (weights, state) = row.split_at_mut(gradients.len());
        let (first, second) = state.split_at_mut(gradients.len().min(state.len()));
        self.dense(weights, [first, second], gradients)
    }

    /// Updates one row for each `dim` floats of `gradients`.
    #[must_use]
    pub(crate) fn sparse(&self, dim: usize, rows: &mut impl TouchedRows, gradients: &[f32]) -> bool {
        if dim >= LONG_ROW {
            let each = gradients.chunks_exact(dim).enumerate();
            return each
                .fold(true, |finite, (index, gradients)| self.row(rows.row(index), gradients) & finite);
        }
        match self.optimizer.slots() {
            0 => self.short_rows::<1>(dim, rows, gradients),
            1 => self.short_rows::<2>(dim, rows, gradients),
            _ => self.short_rows::<3>(dim, rows, gradients),
        }
    }

    fn short_rows<const PARTS: usize>(
        &self,
        dim: usize,
        rows: &mut impl TouchedRows,
        gradients: &[f32],
    ) -> bool {
        match dim {
            0 => true,
            1 => self.gathered::<PARTS>(1, rows, gradients),
            _ => self.gathered::<PARTS>(dim, rows, gradients),
        }
    }

    /// `PARTS` counts the weights and each slot.
    #[inline(always)]
    fn gathered<const PARTS: usize>(
        &self,
        dim: usize,
        rows: &mut impl TouchedRows,
        gradients: &[f32],
    ) -> bool {
        let mut block = [[0.0; BLOCK]; 3];
        let (mut finite, rows_per_block) = (true, BLOCK / dim);
        let total = gradients.len() / dim;
        for (number, gradients) in gradients.chunks(rows_per_block * dim).enumerate() {
            let (first_row, len) = (number * rows_per_block, gradients.len());
            for index in 0..len / dim {
                if first_row + index + AHEAD < total {
                    prefetch_row(rows.row(first_row + index + AHEAD));
                }
                let row = &rows.row(first_row + index)[..PARTS * dim];
                for (part, gathered) in block[..PARTS].iter_mut().enumerate() {
                    copy_row(&row[part * dim..][..dim], &mut gathered[index * dim..][..dim]);
                }
            }
            let [weights, first, second] = &mut block;
            finite &= self.dense(&mut weights[..len], [&mut first[..len], &mut second[..len]], gradients);
            for index in 0..len / dim {
                let row = &mut rows.row(first_row + index)[..PARTS * dim];
                for (part, gathered) in block[..PARTS].iter().enumerate() {
                    copy_row(&gathered[index * dim..][..dim], &mut row[part * dim..][..dim]);
                }
            }
        }
        finite
    }
}
