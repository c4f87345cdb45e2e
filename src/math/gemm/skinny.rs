//! Products with very few columns. The lanes run along the layer's inputs instead.

use super::matrix::Raw;
use super::packed::Packed;
use super::{SKINNY, Target, Transposed};
use crate::math::Activation;
use crate::math::lanes::{Job, LANES, Lanes};
use crate::math::vector::Dot;

/// Each element is a dot product, to which its start is added last.
pub(super) struct Multiply<'a> {
    pub left: Raw,
    pub right: &'a Packed,
    pub target: Target,
}

impl Job for Multiply<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self { left, right, target } = self;
        for row in 0..left.rows {
            for column in 0..target.output.columns {
                let weights = &right.skinny[column * left.columns..][..left.columns];
                // SAFETY: the row and the column lie within the views, and the output is this task's.
                unsafe {
                    let start = target.start.map_or(0.0, |start| *start.at(row, column));
                    *target.output.at(row, column) = Dot(left.row(row), weights).run::<L>() + start;
                }
            }
        }
        if target.activation != Activation::None {
            target.finish::<L>();
        }
    }
}

/// Sums in the same order as the blocked product.
pub(super) struct WeightGradients(pub Transposed);

/// Sums for this many vectors of inputs lie on the stack while the batch streams by, a few rows at a time.
const VECTORS: usize = 32;
const ROWS: usize = 24;

impl Job for WeightGradients {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Transposed { inputs, gradients, weights, bias } = self.0;
        if inputs.columns <= LANES {
            sum_weights::<L, 1>(inputs, gradients, weights);
        } else {
            for first in (0..inputs.columns).step_by(VECTORS * LANES) {
                let range = first..inputs.columns.min(first + VECTORS * LANES);
                let weights = weights.part(&range, &(0..gradients.columns));
                sum_weights::<L, VECTORS>(inputs.part(0..inputs.rows, range), gradients, weights);
            }
        }
        let Some(bias) = bias else { return };
        for column in 0..gradients.columns {
            // SAFETY: the column lies within the views, and the bias is this task's.
            unsafe {
                let start = bias.start.map_or(0.0, |start| *start.at(0, column));
                *bias.output.at(0, column) =
                    (0..gradients.rows).fold(start, |sum, row| sum + *gradients.at(row, column));
            }
        }
    }
}

/// For at most `WIDTH` vectors of inputs.
#[inline(always)]
fn sum_weights<L: Lanes, const WIDTH: usize>(inputs: Raw, gradients: Raw, weights: Target) {
    let mut all_sums = [[[0.0; LANES]; WIDTH]; SKINNY];
    let all_sums = &mut all_sums[..gradients.columns];
    let vectors = inputs.columns.div_ceil(LANES);
    // SAFETY: the weights have a row for each column of the inputs, and a column for each of the gradients.
    // Both factors have the same rows. The output is this task's.
    unsafe {
        if let Some(start) = weights.start {
            for (column, sums) in all_sums.iter_mut().enumerate() {
                for (input, sum) in sums.as_flattened_mut()[..inputs.columns].iter_mut().enumerate() {
                    *sum = *start.at(input, column);
                }
            }
        }
        for first in (0..inputs.rows).step_by(ROWS) {
            for (column, sums) in all_sums.iter_mut().enumerate() {
                for (vector, sums) in sums[..vectors].iter_mut().enumerate() {
                    let mut running = L::load(sums);
                    for row in first..inputs.rows.min(first + ROWS) {
                        let values =
                            L::read_up_to(inputs.at(row, vector * LANES), inputs.columns - vector * LANES);
                        running = values.fma(L::splat(*gradients.at(row, column)), running);
                    }
                    running.store(sums);
                }
            }
        }
        for (column, sums) in all_sums.iter().enumerate() {
            for (input, &sum) in sums.as_flattened()[..inputs.columns].iter().enumerate() {
                *weights.output.at(input, column) = sum;
            }
        }
    }
}
