//! The optimizers. Each weight of a tensor is updated alone, so its bits never depend on how a tensor is sliced.

mod per_row;
mod rules;
mod schedule;
#[cfg(test)]
mod tests;

use std::ptr::NonNull;

use super::{copy_row, prefetch_row};
pub(crate) use rules::{Optimizer, Rule, Update};
pub(crate) use schedule::{Decay, Schedule};

/// The table rows that one sparse update touches. No row that matters may come twice.
///
/// # Safety
/// Every row that it has given may be read and written for as long as it stays borrowed.
pub(crate) unsafe trait TouchedRows {
    /// The row that takes gradient number `index`: `dim` weights, then `dim` floats for each slot of state.
    fn row(&mut self, index: usize) -> NonNull<[f32]>;
}

/// Short rows are gathered into blocks of this many weights, so that every lane is busy.
const BLOCK: usize = 320;
/// Rows from this length on are updated where they lie.
const LONG_ROW: usize = 64;
/// The most rows in a block. The next block is fetched meanwhile, and both fit the first-level cache.
const BLOCK_ROWS: usize = 64;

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
            return each.fold(true, |finite, (index, gradients)| {
                // SAFETY: `TouchedRows` promises the row, and no other is borrowed.
                self.row(unsafe { rows.row(index).as_mut() }, gradients) & finite
            });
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
        let (mut block, mut finite) = ([[0.0; BLOCK]; 3], true);
        let (total, rows_per_block) = (gradients.len() / dim, (BLOCK / dim).min(BLOCK_ROWS));
        let mut fetch = |first: usize, found: &mut [NonNull<[f32]>]| {
            for (index, row) in (first..total).zip(&mut found[..rows_per_block]) {
                *row = rows.row(index);
                // SAFETY: `TouchedRows` promises the row, and no other is borrowed.
                prefetch_row(unsafe { &row.as_ref()[..PARTS * dim] });
            }
        };
        let mut found = [[NonNull::from(&mut [][..]); BLOCK_ROWS]; 2];
        let [mut current, mut next] = found.each_mut();
        fetch(0, next);
        for (number, gradients) in gradients.chunks(rows_per_block * dim).enumerate() {
            (current, next) = (next, current);
            fetch((number + 1) * rows_per_block, next);
            let (len, current) = (gradients.len(), &mut current[..gradients.len() / dim]);
            for (index, row) in current.iter().enumerate() {
                // SAFETY: as above.
                let row = unsafe { &row.as_ref()[..PARTS * dim] };
                for (part, gathered) in block[..PARTS].iter_mut().enumerate() {
                    copy_row(&row[part * dim..][..dim], &mut gathered[index * dim..][..dim]);
                }
            }
            let [weights, first, second] = &mut block;
            finite &= self.dense(&mut weights[..len], [&mut first[..len], &mut second[..len]], gradients);
            for (index, row) in current.iter_mut().enumerate() {
                // SAFETY: as above.
                let row = unsafe { &mut row.as_mut()[..PARTS * dim] };
                for (part, gathered) in block[..PARTS].iter().enumerate() {
                    copy_row(&gathered[index * dim..][..dim], &mut row[part * dim..][..dim]);
                }
            }
        }
        finite
    }
}
