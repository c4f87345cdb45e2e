//! Finds the terms that a product can skip, as after ReLU. A zero adds nothing to a sum, so that changes no bit.
//!
//! A tile skips a term when all of its rows have a zero there. That is common, since a trained layer's units
//! differ so much: some are on for nearly every row, and many for hardly any.

use super::matrix::Matrix;
use super::tile::{AHEAD, MAX_TERMS};
use crate::math::lanes::{LANES, LaneJob, Lanes};
use crate::math::{Kernel, counts_to_starts};

/// With more of its terms to take than this, a product gains less than listing them costs.
const MOST_PERCENT: usize = 80;
/// The same goes for one with few columns or terms.
const FEWEST: usize = 2 * LANES;
const SAMPLED_STRIPS: usize = 4;
const SAMPLED_ROWS: usize = 64;
const MASK_BITS: usize = u64::BITS as usize;

#[cfg(test)]
thread_local! {
    pub(super) static IS_OFF: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Whether a product of so many columns and terms gains by skipping the zeros of this factor.
pub(super) fn skipping_pays(kernel: Kernel, factor: Matrix, columns: usize, terms: usize) -> bool {
    #[cfg(test)]
    if IS_OFF.get() {
        return false;
    }
    columns.min(terms) >= FEWEST && kernel.run(IsSparse(factor))
}

struct IsSparse<'a>(Matrix<'a>);

impl LaneJob for IsSparse<'_> {
    type Output = bool;

    #[inline(always)]
    fn run<L: Lanes>(self) -> bool {
        let [rows, columns] = self.0.shape();
        let (mut taken, mut terms) = (0, 0);
        for row in (0..rows).step_by(rows.div_ceil(SAMPLED_STRIPS).max(L::TILE_ROWS)) {
            let strip = self.0.rows(row..rows.min(row + L::TILE_ROWS));
            for first in (0..columns).step_by(MASK_BITS) {
                taken += mask::<L>(strip, first).count_ones() as usize;
            }
            terms += columns;
        }
        100 * taken < MOST_PERCENT * terms
    }
}

/// A bit for each of up to 64 columns, from `first` on, in which some row is not zero.
#[inline(always)]
fn mask<L: Lanes>(strip: Matrix, first: usize) -> u64 {
    let (mut mask, [rows, columns]) = (0, strip.shape());
    for column in (first..columns.min(first + MASK_BITS)).step_by(LANES) {
        let mut any = L::zero();
        for row in 0..rows {
            // SAFETY: the row and the column lie within an input.
            any = any.or(unsafe { L::read_up_to(strip.at(row, column), columns - column) });
        }
        mask |= u64::from(any.nonzero_bits()) << (column - first);
    }
    mask
}

/// A `Strip`'s list: the columns in which some row is not zero. The next tile's panels lie `next` lines on.
#[inline(always)]
pub(super) fn list_terms<'a, L: Lanes>(
    strip: Matrix,
    next: usize,
    list: &'a mut [u32; MAX_TERMS + AHEAD],
) -> &'a [u32] {
    let mut len = 0;
    for first in (0..strip.shape()[1]).step_by(MASK_BITS) {
        let mut mask = mask::<L>(strip, first);
        while mask != 0 {
            list[len] = first as u32 + mask.trailing_zeros();
            len += 1;
            mask &= mask - 1;
        }
    }
    for index in 0..AHEAD {
        list[len + index] = list[index].wrapping_add(next as u32);
    }
    &list[..len + AHEAD]
}

/// Fills `ranks` with each column's place among all, by how often it is not zero in the first rows.
#[inline(always)]
pub(super) fn rank_columns<L: Lanes>(matrix: Matrix, ranks: &mut Vec<usize>) {
    let [rows, columns] = matrix.shape();
    ranks.clear();
    for column in (0..columns).step_by(LANES) {
        let mut counts = L::zero();
        for row in 0..rows.min(SAMPLED_ROWS) {
            // SAFETY: the row and the column lie within an input.
            let values = unsafe { L::read_up_to(matrix.at(row, column), columns - column) };
            counts = counts.add(L::zero().if_less(values.abs(), L::splat(1.0), L::zero()));
        }
        ranks.extend(counts.to_array().map(|count| count as usize));
    }
    ranks.truncate(columns);
    let mut next = [0; SAMPLED_ROWS + 1];
    ranks.iter().for_each(|&count| next[count] += 1);
    counts_to_starts(&mut next);
    for rank in ranks {
        let next = &mut next[*rank];
        *rank = std::mem::replace(next, *next + 1) as usize;
    }
}
