//! The matrix products of a dense layer, whose weights are `inputs × outputs`, row by row.
//!
//! | to get | pack | call |
//! |---|---|---|
//! | `y = act(x w + bias)` | `pack(w)` | `multiply(x, SumStart::Bias(bias), Finish::Apply(act))` |
//! | `dx = dy wᵀ ⊙ act'(x)` | `pack_transposed(w)` | `multiply(dy, SumStart::Zero, Finish::Derive(act, x))` |
//! | `dw = xᵀ dy`, `dbias` | nothing | `TransposedTask::cut([x, dy])`, and `run` each |
//!
//! Each element is one running sum, taken in order. So its bits depend on no tile, block or thread, and
//! not on whether zeros are skipped.

mod blocked;
mod destination;
mod grid;
mod matrix;
mod packed;
mod row_sums;
mod skinny;
#[cfg(test)]
mod tests;
mod tile;
mod transposed;
mod zeros;

use super::lanes::LANES;
use super::{Parallel, Precision};
use destination::Destination;
pub(crate) use destination::{Finish, SumStart};
use grid::Grid;
pub(crate) use matrix::{Matrix, MatrixMut};
pub(crate) use packed::Packed;
use packed::{Layout, run_at};
pub(crate) use row_sums::add_rows;
pub(crate) use transposed::TransposedTask;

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
    let grid = Grid::new(kernel, team.threads(), [rows, columns, depth]);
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

/// `output = leftᵀ × right`.
pub(crate) fn multiply_transposed(
    team: &impl Parallel,
    precision: Precision,
    factors: [Matrix<'_>; 2],
    output: MatrixMut<'_>,
) {
    let terms = [factors];
    team.for_each(
        TransposedTask::cut(super::kernel(), precision, team.threads(), &terms, output, None),
        TransposedTask::run,
    );
}
