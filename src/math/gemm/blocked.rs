//! One task's share of a product, in blocks that fit the caches: a block of panels stays in the second
//! level while strips of the left factor, each in the first, sweep across it.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::grid::share;
use super::matrix::Raw;
use super::packed::{Line, Panels, rows_per_step};
use super::tile::{AHEAD, ROUND, STEPS, STRIP_STRIDE, Strip, Upcoming, sweep};
use super::{Target, sparse};
use crate::math::Activation;
use crate::math::lanes::{Job, LANES, Lanes};
use crate::math::vector::{Apply, Derive};

/// No tile has more rows.
const STRIP_ROWS: usize = 8;

/// Nearly equal ranges of at most `most` that cover `0..len`, and one empty range for a `len` of zero.
#[inline(always)]
pub(super) fn blocks(len: usize, unit: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let parts = if len <= most { 1 } else { len.div_ceil(unit).div_ceil(most / unit) };
    (0..parts).map(move |index| share(len, unit, parts, index))
}

impl Target {
    /// What one block of the depth does: only the first starts the sums, and only the last finishes them.
    #[inline(always)]
    pub(super) fn during(self, block: &Range<usize>, depth: usize) -> Self {
        Self {
            start: if block.start == 0 { self.start } else { Some(self.output) },
            activation: if block.end == depth { self.activation } else { Activation::None },
            is_last: self.is_last && block.end == depth,
            ..self
        }
    }

    /// Applies or derives the activation in a pass of its own.
    #[inline(always)]
    pub(super) fn finish<L: Lanes>(self) {
        let (output, activated) = match (self.output.joined(), self.activated.map(Raw::joined)) {
            (Some(output), activated @ (None | Some(Some(_)))) => (output, activated.flatten()),
            _ => (self.output, self.activated),
        };
        for row in 0..output.rows {
            // SAFETY: the output is this task's, and the other view is of an input with the same shape.
            unsafe {
                match activated {
                    None => L::enter(Apply(self.activation, output.row_mut(row))),
                    Some(activated) => {
                        L::enter(Derive(self.activation, activated.row(row), output.row_mut(row)))
                    }
                }
            }
        }
    }
}

/// `target = start + left × panels`. The panels have the steps of a row of `left`.
pub(super) struct Multiply {
    pub left: Raw,
    pub panels: Panels,
    pub target: Target,
    pub skips_zeros: bool,
}

impl Job for Multiply {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let (depth, per_step) = (self.left.columns, rows_per_step::<L>());
        let mut buffer = MaybeUninit::<[Line; STRIP_ROWS * STRIP_STRIDE / LANES]>::uninit();
        let mut list = [0; STEPS + AHEAD];
        // Steps that are skipped take no room in the cache.
        let cached_floats = L::CACHED_FLOATS * if self.skips_zeros { 2 } else { 1 };
        for block in blocks(depth, per_step, STEPS * per_step) {
            let (target, steps) = (self.target.during(&block, depth), block.len().div_ceil(per_step));
            for columns in blocks(target.output.columns, LANES, cached_floats / steps.max(LANES)) {
                let first = self.panels.at(columns.start / LANES, block.start / per_step);
                let panels = Panels { first: first.cast(), ..self.panels };
                for row in (0..self.left.rows).step_by(L::TILE_ROWS) {
                    let rows = row..self.left.rows.min(row + L::TILE_ROWS);
                    let left = self.left.part(rows.clone(), block.clone());
                    // SAFETY: the buffer has room for a tile's rows of a block's steps.
                    let factors = unsafe { copy_rows::<L>(left, buffer.as_mut_ptr().cast()) };
                    let listed = match self.skips_zeros {
                        true => {
                            Some(sparse::list_steps::<L>(factors, L::TILE_VECTORS * panels.steps, &mut list))
                        }
                        false => None,
                    };
                    let rounds = listed.map_or(steps, |listed| listed.len() - AHEAD) / ROUND;
                    let next = rows.end..self.left.rows.min(rows.end + L::TILE_ROWS);
                    let Target { output, activated, .. } = target.part(&next, &columns);
                    let upcoming = Upcoming {
                        matrices: [self.left.part(next, block.clone()), output, activated.unwrap_or(output)],
                        round_stride: block.len().max(columns.len()).div_ceil(rounds.max(1)).min(LANES),
                    };
                    let target = target.part(&rows, &columns);
                    sweep::<L>(Strip { first: factors.at(0, 0), steps, listed }, panels, target, upcoming);
                    if matches!(target.activation, Activation::Tanh | Activation::Sigmoid) {
                        target.finish::<L>();
                    }
                }
            }
        }
    }
}

/// Copies rows as the factors of a tile, in whole vectors.
///
/// # Safety
/// The buffer holds `STRIP_STRIDE` floats for each row, and the rows have at most `STEPS` steps.
#[inline(always)]
unsafe fn copy_rows<L: Lanes>(rows: Raw, buffer: *mut f32) -> Raw {
    let run = LANES * rows_per_step::<L>();
    for column in (0..rows.columns).step_by(run) {
        let (left, first) = (rows.columns - column, buffer.wrapping_add(column / rows_per_step::<L>()));
        for row in 0..rows.rows {
            // SAFETY: the caller's promise, and `left` floats remain in the row.
            unsafe {
                let mut factors = L::read_up_to(rows.at(row, column), left);
                if L::PAIRED {
                    let next = L::read_up_to(rows.at(row, column + LANES), left.saturating_sub(LANES));
                    factors = factors.pair_along(next);
                }
                factors.write(first.add(row * STRIP_STRIDE));
            }
        }
    }
    let whole = Raw::new(buffer, rows.rows * STRIP_STRIDE, rows.rows, STRIP_STRIDE);
    whole.part(0..rows.rows, 0..rows.columns.div_ceil(run) * LANES)
}
