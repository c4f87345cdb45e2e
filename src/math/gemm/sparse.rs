//! Products whose left factor is mostly zeros, as ReLU leaves its outputs and their gradients.
//!
//! A zero adds nothing to a running sum, so leaving it out changes no bit. Each row has its own zeros, so a tile
//! is one row of many vectors, and reads its panels from the first-level cache.

use std::cell::RefCell;

use super::blocked::blocks;
use super::matrix::{MatrixMut, Raw};
use super::packed::{Line, Pack, Panels};
use super::tile::unrolled;
use super::{Finish, Start, Target, Transposed};
use crate::math::lanes::{Job, LANES, Lanes};
use crate::math::{Activation, Kernel, prefetch_address, vector};

/// The steps of a block: one for each bit of a mask.
const STEPS: usize = 64;
/// The rows that sweep a block of panels before the next block is fetched.
const ROWS: usize = 256;
/// How many rows ahead the left factor and the sums are fetched.
const AHEAD: usize = 2;
/// Narrower tiles wait on their own sums, and shallower products on memory.
const FEWEST_COLUMNS: usize = 4 * LANES;
const FEWEST_STEPS: usize = 2 * LANES;
const SAMPLED_ROWS: usize = 16;

#[cfg(test)]
thread_local! {
    pub(super) static IS_OFF: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Whether a product of so many columns and steps gains by skipping the zeros of this factor.
pub(super) fn pays(kernel: Kernel, factor: Raw, columns: usize, steps: usize) -> bool {
    #[cfg(test)]
    if IS_OFF.get() {
        return false;
    }
    columns >= FEWEST_COLUMNS && steps >= FEWEST_STEPS && kernel.run(IsSparse(factor))
}

struct IsSparse(Raw);

impl Job for IsSparse {
    type Output = bool;

    #[inline(always)]
    fn run<L: Lanes>(self) -> bool {
        let (mut nonzeros, mut floats) = (0, 0);
        for row in (0..self.0.rows).step_by(self.0.rows.div_ceil(SAMPLED_ROWS).max(1)) {
            // SAFETY: the row lies within an input.
            for run in unsafe { self.0.row(row) }.chunks(STEPS) {
                nonzeros += mask::<L>(run).count_ones() as usize;
                floats += run.len();
            }
        }
        100 * nonzeros < L::SPARSE_PERCENT * floats
    }
}

/// A bit for each of up to 64 floats that is not zero.
#[inline(always)]
fn mask<L: Lanes>(floats: &[f32]) -> u64 {
    let mut mask = 0;
    for (index, vector) in floats.chunks(LANES).enumerate() {
        mask |= u64::from(L::load(vector).nonzero_bits()) << (index * LANES);
    }
    mask
}

/// `target = start + left × panels`. The panels have a step for each column of `left`.
pub(super) struct Multiply {
    pub left: Raw,
    pub panels: Panels,
    pub target: Target,
}

impl Job for Multiply {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let (depth, columns) = (self.left.columns, self.target.output.columns);
        let mut masks = [0; ROWS];
        for rows in blocks(self.left.rows, 1, ROWS) {
            for block in blocks(depth, LANES, STEPS) {
                let (left, masks) = (self.left.part(rows.clone(), block.clone()), &mut masks[..rows.len()]);
                for (row, bits) in masks.iter_mut().enumerate() {
                    for line in 0..STEPS / LANES {
                        prefetch_address(left.at(row + 4 * AHEAD, line * LANES).cast());
                    }
                    // SAFETY: the row lies within an input.
                    *bits = mask::<L>(unsafe { left.row(row) });
                }
                for group in blocks(columns, LANES, L::SPARSE_VECTORS * LANES) {
                    let panels = Panels {
                        first: self.panels.at(group.start / LANES, block.start).cast(),
                        ..self.panels
                    };
                    let sweep = Sweep {
                        left,
                        masks,
                        panels,
                        target: self.target.during(&block, depth).part(&rows, &group),
                    };
                    match group.len().div_ceil(LANES) {
                        7 if L::SPARSE_VECTORS >= 7 => L::enter(Tiles::<7>(sweep)),
                        6 if L::SPARSE_VECTORS >= 6 => L::enter(Tiles::<6>(sweep)),
                        5 if L::SPARSE_VECTORS >= 5 => L::enter(Tiles::<5>(sweep)),
                        4 => L::enter(Tiles::<4>(sweep)),
                        3 => L::enter(Tiles::<3>(sweep)),
                        2 => L::enter(Tiles::<2>(sweep)),
                        _ => L::enter(Tiles::<1>(sweep)),
                    }
                }
            }
            if matches!(self.target.activation, Activation::Tanh | Activation::Sigmoid) {
                self.target.part(&rows, &(0..columns)).finish::<L>();
            }
        }
    }
}

/// One block of steps, for a target of a few vectors. `masks` has the nonzeros of each row of `left`.
struct Sweep<'a> {
    left: Raw,
    masks: &'a [u64],
    panels: Panels,
    target: Target,
}

struct Tiles<'a, const VECTORS: usize>(Sweep<'a>);

impl<const VECTORS: usize> Job for Tiles<'_, VECTORS> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Sweep { left, masks, panels, target } = self.0;
        let mut widths = [LANES; VECTORS];
        widths[VECTORS - 1] = target.output.columns - (VECTORS - 1) * LANES;
        let mut firsts = [panels.at(0, 0); VECTORS];
        unrolled!(vector < VECTORS => firsts[vector] = panels.at(vector, 0));
        // Knowing the stride, the compiler would add it up again for each vector of each step.
        let firsts = std::hint::black_box(firsts);
        let activated = target.activated.filter(|_| target.activation == Activation::Relu);
        for (row, &(mut mask)) in masks.iter().enumerate() {
            for line in 0..STEPS / LANES {
                prefetch_address(left.at(row + AHEAD, line * LANES).cast());
            }
            unrolled!(vector < VECTORS => prefetch_address(target.output.at(row + AHEAD, vector * LANES).cast()));
            if let Some(activated) = activated {
                unrolled!(vector < VECTORS => prefetch_address(activated.at(row + AHEAD, vector * LANES).cast()));
            }
            let (mut sums, scalars) = ([L::zero(); VECTORS], left.at(row, 0));
            // SAFETY: a mask has bits only for the steps of its row, which the panels hold for each vector.
            // The target's views have this row and these widths, and its output is this task's.
            unsafe {
                if let Some(start) = target.start {
                    unrolled!(vector < VECTORS => sums[vector] = L::read_up_to(start.at(row, vector * LANES), widths[vector]));
                }
                while mask != 0 {
                    let step = mask.trailing_zeros() as usize;
                    mask &= mask - 1;
                    let scalar = L::splat(*scalars.add(step));
                    unrolled!(vector < VECTORS => sums[vector] = scalar.fma(L::read(firsts[vector].add(step * LANES)), sums[vector]));
                }
                if target.is_last {
                    unrolled!(vector < VECTORS => {
                        let sum = vector::without_negative_zero(sums[vector]);
                        sums[vector] = match activated {
                            Some(outputs) => vector::derive_relu(L::read_up_to(outputs.at(row, vector * LANES), widths[vector]), sum),
                            None if target.activation == Activation::Relu => vector::relu(sum),
                            None => sum,
                        };
                    });
                }
                unrolled!(vector < VECTORS => sums[vector].write_up_to(target.output.at(row, vector * LANES), widths[vector]));
            }
        }
    }
}

#[derive(Default)]
struct Scratch {
    panels: Vec<Line>,
    /// A block of the gradients, with a row for each of their columns.
    turned: Vec<Line>,
    /// The transpose of the weights' gradients.
    sums: Vec<Line>,
}

/// For gradients that are mostly zeros, and sums that start from zero. It works out the transpose, `dyᵀ x`.
pub(super) fn weight_gradients(kernel: Kernel, share: Transposed) {
    thread_local! {
        static SCRATCH: RefCell<Scratch> = RefCell::default();
    }
    // The scratch memory of a large layer stays small, and within the caches.
    const MOST: usize = 512;
    let Transposed { inputs, gradients, weights, bias } = share;
    for columns in blocks(gradients.columns, LANES, MOST) {
        for rows in blocks(inputs.columns, LANES, MOST) {
            let share = Transposed {
                inputs: inputs.part(0..inputs.rows, rows.clone()),
                gradients: gradients.part(0..inputs.rows, columns.clone()),
                weights: weights.part(&rows, &columns),
                bias: bias.filter(|_| rows.start == 0).map(|bias| bias.part(&(0..1), &columns)),
            };
            SCRATCH.with_borrow_mut(|scratch| kernel.run(WeightGradients { share, scratch }));
        }
    }
}

struct WeightGradients<'a> {
    share: Transposed,
    scratch: &'a mut Scratch,
}

/// A matrix in these lines, each of whose rows starts on one.
#[inline(always)]
fn aligned(lines: &mut Vec<Line>, rows: usize, columns: usize) -> MatrixMut<'_> {
    let stride = columns.next_multiple_of(LANES);
    lines.resize(lines.len().max(rows * stride / LANES), Line::default());
    // SAFETY: a line is 16 floats and nothing else, and there are enough of them.
    let floats = unsafe { std::slice::from_raw_parts_mut(lines.as_mut_ptr().cast(), rows * stride) };
    MatrixMut::new(floats, rows, stride).columns(0..columns)
}

impl Job for WeightGradients<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Transposed { inputs, gradients, weights, bias } = self.share;
        let (Scratch { panels, turned, sums }, depth) = (self.scratch, inputs.rows);
        let sums = Target::new(aligned(sums, gradients.columns, inputs.columns), Start::Zero, Finish::NONE);
        for block in blocks(depth, LANES, STEPS) {
            let gradients = gradients.part(block.clone(), 0..gradients.columns);
            if let Some(bias) = bias {
                add_rows::<L>(gradients, bias.during(&block, depth));
            }
            let left = aligned(turned, gradients.columns, block.len()).raw();
            transpose::<L>(gradients, left);
            let first = aligned(panels, block.len(), inputs.columns).raw().at(0, 0).cast();
            let panels = Panels { first, steps: block.len() };
            L::enter(Pack { source: inputs.part(block.clone(), 0..inputs.columns), panels });
            L::enter(Multiply { left, panels, target: sums.during(&block, depth) });
        }
        transpose::<L>(sums.output, weights.output);
    }
}

/// Adds the rows, in order, to a target of one row.
#[inline(always)]
fn add_rows<L: Lanes>(rows: Raw, target: Target) {
    for row in 0..rows.rows {
        let start = if row == 0 { target.start } else { Some(target.output) };
        for column in (0..rows.columns).step_by(LANES) {
            let width = rows.columns - column;
            prefetch_address(rows.at(row + 2 * AHEAD, column).cast());
            // SAFETY: all views have these columns, and the output is this task's.
            unsafe {
                let sum = if let Some(start) = start {
                    L::read_up_to(start.at(0, column), width)
                } else {
                    L::zero()
                };
                sum.add(L::read_up_to(rows.at(row, column), width))
                    .write_up_to(target.output.at(0, column), width);
            }
        }
    }
}

/// `to` is this task's, and has a row for each column of `from`.
#[inline(always)]
fn transpose<L: Lanes>(from: Raw, to: Raw) {
    assert_eq!((from.rows, from.columns), (to.columns, to.rows));
    for left in (0..from.columns).step_by(8) {
        for top in (0..from.rows).step_by(8) {
            // SAFETY: each place lies within both views.
            unsafe {
                if top + 8 <= from.rows && left + 8 <= from.columns {
                    L::transpose_square(from.at(top, left), from.stride, to.at(left, top), to.stride);
                    continue;
                }
                for row in top..from.rows.min(top + 8) {
                    for column in left..from.columns.min(left + 8) {
                        *to.at(column, row) = *from.at(row, column);
                    }
                }
            }
        }
    }
}
