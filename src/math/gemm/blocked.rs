//! One task's share of a product, in blocks that fit the caches: a block of panels stays in the second
//! level while strips of the left factor, each in the first, sweep across it.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::grid::share;
use super::matrix::Raw;
use super::packed::{Line, Pack, Packed, Panels, read_step, rows_per_step};
use super::tile::{ROUND, Strip, Upcoming, sweep};
use super::{Target, Transposed, run_at};
use crate::math::lanes::{Job, LANES, Lanes};
use crate::math::vector::{Apply, Derive};
use crate::math::{Activation, Kernel, Precision};

/// The most steps in a block: of `Multiply`, and of `WeightGradients`, which also packs its strips.
const STEPS: usize = 512;
const TRANSPOSED_STEPS: usize = 168;
/// No tile has more rows.
const STRIP_ROWS: usize = 8;
const PAIR_OF_ONES: f32 = f32::from_bits(0x3F80_3F80);

/// Nearly equal ranges of at most `most` that cover `0..len`, and one empty range for a `len` of zero.
#[inline(always)]
pub(super) fn blocks(len: usize, unit: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let parts = if len <= most { 1 } else { len.div_ceil(unit).div_ceil(most / unit) };
    (0..parts).map(move |index| share(len, unit, parts, index))
}

#[inline(always)]
fn column_blocks<L: Lanes>(columns: usize, steps: usize) -> impl Iterator<Item = Range<usize>> {
    blocks(columns, LANES, L::CACHED_FLOATS / steps.max(LANES))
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

pub(super) struct Multiply<'a> {
    pub left: Raw,
    pub right: &'a Packed,
    pub first_column: usize,
    pub target: Target,
}

impl Job for Multiply<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let (depth, per_step) = (self.left.columns, rows_per_step::<L>());
        let panels = Panels { first: self.right.lines.as_ptr().cast_mut(), steps: depth.div_ceil(per_step) };
        let mut pairs = MaybeUninit::<[Line; STRIP_ROWS * PAIRS_STRIDE / LANES]>::uninit();
        for block in blocks(depth, per_step, STEPS * per_step) {
            let (target, steps) = (self.target.during(&block, depth), block.len().div_ceil(per_step));
            for columns in column_blocks::<L>(target.output.columns, steps) {
                let first = panels.at((self.first_column + columns.start) / LANES, block.start / per_step);
                let panels = Panels { first: first.cast(), ..panels };
                for row in (0..self.left.rows).step_by(L::TILE_ROWS) {
                    let rows = row..self.left.rows.min(row + L::TILE_ROWS);
                    let left = self.left.part(rows.clone(), block.clone());
                    let strip = match L::PAIRED {
                        // SAFETY: the buffer has room for a tile's rows of a block's steps.
                        true => unsafe { pair_rows::<L>(left, pairs.as_mut_ptr().cast()) },
                        false => Strip { first: left.at(0, 0), row_stride: left.stride, steps },
                    };
                    let upcoming = Upcoming {
                        first: left.at(L::TILE_ROWS, 0),
                        tiles: L::TILE_ROWS.min(self.left.rows - rows.end),
                        tile_stride: left.stride,
                        round_stride: ROUND * per_step,
                    };
                    let target = target.part(&rows, &columns);
                    sweep::<L, false>(strip, panels, target, upcoming);
                    if matches!(target.activation, Activation::Tanh | Activation::Sigmoid) {
                        target.finish::<L>();
                    }
                }
            }
        }
    }
}

/// One line more than a row needs, so that the rows fall into different sets of the cache.
const PAIRS_STRIDE: usize = STEPS + LANES;

/// Rounds rows to bf16.
///
/// # Safety
/// The buffer holds `PAIRS_STRIDE` floats for each row, and the rows are at most `2 * STEPS` long.
#[inline(always)]
unsafe fn pair_rows<L: Lanes>(rows: Raw, buffer: *mut f32) -> Strip<false> {
    for row in 0..rows.rows {
        // SAFETY: the caller's promise.
        unsafe {
            for (index, floats) in rows.row(row).chunks(2 * LANES).enumerate() {
                let next = if floats.len() > LANES { L::load(&floats[LANES..]) } else { L::zero() };
                L::load(floats).pair_along(next).write(buffer.add(row * PAIRS_STRIDE + index * LANES));
            }
        }
    }
    Strip { first: buffer, row_stride: PAIRS_STRIDE, steps: rows.columns.div_ceil(2) }
}

pub(super) fn weight_gradients(kernel: Kernel, precision: Precision, share: Transposed) {
    thread_local! {
        static LINES: RefCell<Vec<Line>> = const { RefCell::new(Vec::new()) };
    }
    LINES.with_borrow_mut(|lines| run_at(kernel, precision, WeightGradients { share, lines }));
}

struct WeightGradients<'a> {
    share: Transposed,
    /// Room for a block of packed gradients.
    lines: &'a mut Vec<Line>,
}

impl Job for WeightGradients<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Transposed { inputs, gradients, weights, bias } = self.share;
        let (depth, per_step) = (inputs.rows, rows_per_step::<L>());
        let ones = const { &[if L::PAIRED { PAIR_OF_ONES } else { 1.0 }; TRANSPOSED_STEPS] };
        let mut buffer = MaybeUninit::<[Line; TRANSPOSED_STEPS]>::uninit();
        let buffer = buffer.as_mut_ptr().cast::<f32>();
        // As many strips as one vector holds are packed at once.
        let group = LANES / L::TILE_ROWS * L::TILE_ROWS;
        for columns in column_blocks::<L>(gradients.columns, depth.div_ceil(per_step).min(TRANSPOSED_STEPS)) {
            for block in blocks(depth, per_step, TRANSPOSED_STEPS * per_step) {
                let steps = block.len().div_ceil(per_step);
                let needed = columns.len().div_ceil(LANES) * steps;
                self.lines.resize(needed.max(self.lines.len()), Line::default());
                let panels = Panels { first: self.lines.as_mut_ptr(), steps };
                L::enter(Pack { source: gradients.part(block.clone(), columns.clone()), panels });
                if let Some(bias) = bias {
                    // A bias is the weight of an input that is always one.
                    let ones = Strip { first: ones.as_ptr(), row_stride: 0, steps };
                    sweep::<L, false>(
                        ones,
                        panels,
                        bias.during(&block, depth).part(&(0..1), &columns),
                        Upcoming::NONE,
                    );
                }
                let (inputs, weights) =
                    (inputs.part(block.clone(), 0..inputs.columns), weights.during(&block, depth));
                for row in (0..inputs.columns).step_by(L::TILE_ROWS) {
                    if row % group == 0 {
                        for step in 0..steps {
                            // SAFETY: the step and the column lie within the inputs, and the buffer has a line a step.
                            unsafe { read_step::<L>(inputs, step, row).write(buffer.add(step * LANES)) };
                        }
                    }
                    // The last strip of a group fetches the next group's line of each row.
                    let upcoming = Upcoming {
                        first: inputs.at(0, row + L::TILE_ROWS + LANES - 1),
                        tiles: if (row + L::TILE_ROWS).is_multiple_of(group) { ROUND * per_step } else { 0 },
                        tile_stride: inputs.stride,
                        round_stride: ROUND * per_step * inputs.stride,
                    };
                    let strip = Strip { first: buffer.wrapping_add(row % group), row_stride: 1, steps };
                    let rows = row..inputs.columns.min(row + L::TILE_ROWS);
                    sweep::<L, true>(strip, panels, weights.part(&rows, &columns), upcoming);
                }
            }
        }
    }
}
