//! The matrix products of a dense layer, whose weights are `inputs × outputs`, row by row.
//!
//! | to get | pack | call |
//! |---|---|---|
//! | `y = act(x w + bias)` | `pack(w)` | `multiply(x, SumStart::Bias(bias), Finish::Apply(act))` |
//! | `dx = dy wᵀ ⊙ act'(x)` | `pack_transposed(w)` | `multiply(dy, SumStart::Zero, Finish::Derive(act, x))` |
//! | `dw = xᵀ dy`, `dbias` | nothing | `weight_gradients(x, dy)` |
//!
//! Each element is one running sum, taken in order. So its bits depend on no tile, block or thread, and
//! not on whether zeros are skipped.

mod blocked;
mod destination;
mod grid;
mod matrix;
mod packed;
mod skinny;
#[cfg(test)]
mod tests;
mod tile;
mod transposed;
mod zeros;

use super::lanes::LANES;
use super::{Kernel, Parallel, Precision};
use destination::Destination;
pub(crate) use destination::{Finish, SumStart};
use grid::{Grid, Overhead};
pub(crate) use matrix::{Matrix, MatrixMut};
pub(crate) use packed::Packed;
use packed::{Layout, SKINNY, run_at, usable};

/// `output = finish(start + left × right)`.
pub(crate) fn multiply(
    team: &impl Parallel,
    left: Matrix<'_>,
    right: &Packed,
    start: SumStart<'_>,
    finish: Finish<'_>,
    output: MatrixMut<'_>,
) {
    let (kernel, [rows, depth], [_, columns]) = (right.kernel, left.shape(), output.shape());
    assert_eq!(([rows, columns], [depth, columns]), (output.shape(), right.shape));
    let skips_zeros = zeros::skipping_pays(kernel, left, columns, depth);
    let grid = Grid::new(kernel, team.threads(), [rows, columns, depth], Overhead::FETCHING);
    team.for_each(grid.cut(output), |(rows, columns, output)| {
        let to = Destination::new(output, [rows.start, columns.start], start, finish);
        let left = left.rows(rows);
        match right.layout {
            Layout::Columns => kernel.run(skinny::SkinnyProduct { left, columns: right.lines(), to }),
            Layout::Panels(precision) => {
                let panels = right.lines().rows(columns.start / LANES..columns.end.div_ceil(LANES));
                run_at(kernel, precision, blocked::BlockedProduct { left, panels, to, skips_zeros });
            }
        }
    });
}

/// `weights = inputsᵀ × gradients`, and `bias` = the sum of the rows of `gradients`.
/// With `accumulate`, both are added to what they hold, as for a layer that is used twice.
pub(crate) fn weight_gradients(
    team: &impl Parallel,
    precision: Precision,
    inputs: Matrix<'_>,
    gradients: Matrix<'_>,
    accumulate: bool,
    weights: MatrixMut<'_>,
    bias: Option<&mut [f32]>,
) {
    let start = if accumulate { SumStart::Output } else { SumStart::Zero };
    weight_gradients_on(super::kernel(), team, precision, [inputs, gradients], start, weights, bias);
}

fn weight_gradients_on(
    kernel: Kernel,
    team: &impl Parallel,
    precision: Precision,
    [inputs, gradients]: [Matrix<'_>; 2],
    start: SumStart<'_>,
    weights: MatrixMut<'_>,
    mut bias: Option<&mut [f32]>,
) {
    let ([depth, rows], [_, columns]) = (inputs.shape(), gradients.shape());
    assert_eq!(([rows, columns], [depth, columns]), (weights.shape(), gradients.shape()));
    let precision = usable(kernel, precision, rows, columns);
    let skips_zeros = columns >= LANES
        && matches!(start, SumStart::Zero)
        && zeros::skipping_pays(kernel, gradients, rows, depth);
    let grid = |shape| Grid::new(kernel, team.threads(), shape, Overhead::PACKING);
    // Skipping zeros works out the transpose, whose tiles lie the other way.
    let grid =
        if skips_zeros { grid([columns, rows, depth]).transposed() } else { grid([rows, columns, depth]) };
    let tasks = grid.cut(weights).into_iter().map(|(rows, columns, weights)| {
        let bias = bias.as_mut().filter(|_| rows.start == 0).and_then(|it| it.split_off_mut(..columns.len()));
        (inputs.columns(rows), gradients.columns(columns), weights, bias)
    });
    team.for_each(tasks.collect(), |(inputs, gradients, weights, bias)| {
        let destination = |output| Destination::new(output, [0, 0], start, Finish::NONE);
        let to = destination(weights);
        let bias = bias.map(|bias| destination(MatrixMut::new(bias, 1, to.shape()[1])));
        if columns <= SKINNY {
            kernel.run(skinny::SkinnyGradients { inputs, gradients, to, bias });
        } else {
            transposed::weight_gradients(kernel, precision, skips_zeros, [inputs, gradients], to, bias);
        }
    });
}
