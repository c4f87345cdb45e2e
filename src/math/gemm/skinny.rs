//! Products with very few columns. The lanes run along the layer's inputs instead.

use super::destination::Destination;
use super::grid::blocks;
use super::matrix::Matrix;
use super::packed::SKINNY;
use crate::math::Activation;
use crate::math::lanes::{LANES, LaneJob, Lanes};
use crate::math::vector::DotProduct;

/// Each element is a dot product, to which its start is added last.
pub(super) struct SkinnyProduct<'a> {
    pub left: Matrix<'a>,
    /// The right factor, transposed.
    pub columns: Matrix<'a>,
    pub to: Destination<'a>,
}

impl LaneJob for SkinnyProduct<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self { left, columns, to } = self;
        let ((output, start, _), [height, width]) = (to.views(), to.shape());
        for row in 0..height {
            for column in 0..width {
                let product = DotProduct(left.row(row), columns.row(column)).run::<L>();
                // SAFETY: the row and the column lie within the output, and the start has its shape.
                unsafe {
                    *output.at(row, column) = product + start.map_or(0.0, |start| *start.at(row, column))
                };
            }
        }
        if to.activation != Activation::None {
            to.finish::<L>();
        }
    }
}

/// Sums in the same order as the blocked product.
pub(super) struct SkinnyGradients<'a> {
    pub inputs: Matrix<'a>,
    pub gradients: Matrix<'a>,
    pub to: Destination<'a>,
}

/// Sums for this many vectors of inputs lie on the stack while the batch goes by, a few rows at a time.
const VECTORS: usize = 32;
const ROWS: usize = 24;

impl LaneJob for SkinnyGradients<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self { inputs, gradients, to } = self;
        let [height, width] = to.shape();
        if height <= LANES {
            sum_weights::<L, 1>(inputs, gradients, to);
        } else {
            for range in blocks(height, LANES, VECTORS * LANES) {
                sum_weights::<L, VECTORS>(
                    inputs.columns(range.clone()),
                    gradients,
                    to.part(&range, &(0..width)),
                );
            }
        }
    }
}

/// For at most `WIDTH` vectors of inputs.
#[inline(always)]
fn sum_weights<L: Lanes, const WIDTH: usize>(inputs: Matrix, gradients: Matrix, to: Destination) {
    let ((output, start, _), [height, width], [depth, _]) = (to.views(), to.shape(), inputs.shape());
    assert_eq!([inputs.shape(), gradients.shape()], [[depth, height], [depth, width]]);
    let mut all_sums = [[[0.0; LANES]; WIDTH]; SKINNY];
    let all_sums = &mut all_sums[..width];
    let vectors = height.div_ceil(LANES);
    // SAFETY: the shapes were checked above, and the start has that of the output.
    unsafe {
        if let Some(start) = start {
            for (column, sums) in all_sums.iter_mut().enumerate() {
                for (input, sum) in sums.as_flattened_mut()[..height].iter_mut().enumerate() {
                    *sum = *start.at(input, column);
                }
            }
        }
        for first in (0..depth).step_by(ROWS) {
            for (column, sums) in all_sums.iter_mut().enumerate() {
                for (vector, sums) in sums[..vectors].iter_mut().enumerate() {
                    let mut running = L::load(sums);
                    for row in first..depth.min(first + ROWS) {
                        let values = L::read_up_to(inputs.at(row, vector * LANES), height - vector * LANES);
                        running = values.fma(L::splat(*gradients.at(row, column)), running);
                    }
                    running.store(sums);
                }
            }
        }
        for (column, sums) in all_sums.iter().enumerate() {
            for (input, &sum) in sums.as_flattened()[..height].iter().enumerate() {
                *output.at(input, column) = sum;
            }
        }
    }
}
