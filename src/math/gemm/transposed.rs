//! One task's share of the weights' gradients, `xᵀ dy`: a block of the batch's rows at a time, one factor is
//! turned and the other packed.
//!
//! When `dy` is mostly zeros it works out the transpose, `dyᵀ x`, with units that are on equally often side by
//! side, so that their tiles have many steps to skip.

use std::array::from_fn;
use std::cell::RefCell;

use super::blocked::{Multiply, blocks};
use super::matrix::{MatrixMut, Raw};
use super::packed::{Line, Pack, Panels, rows_per_step};
use super::{Finish, Start, Target, Transposed, run_at, sparse};
use crate::math::lanes::{Job, LANES, Lanes};
use crate::math::{Kernel, Precision, prefetch_address, prefetch_far};

/// The most rows and columns of weights, and steps, in a block. So the scratch memory stays within the caches.
const SIDE: usize = 512;
const STEPS: usize = 176;
const SQUARE: usize = 8;

#[derive(Default)]
struct Scratch {
    turned: Vec<Line>,
    panels: Vec<Line>,
    /// Which row of `turned` each column of its source goes to.
    ranks: Vec<usize>,
    /// The transpose of the weights' gradients.
    sums: Vec<Line>,
}

/// Sums that skip zeros must start from zero.
pub(super) fn weight_gradients(kernel: Kernel, precision: Precision, skips_zeros: bool, whole: Transposed) {
    thread_local! {
        static SCRATCH: RefCell<Scratch> = RefCell::default();
    }
    for columns in blocks(whole.gradients.columns, LANES, SIDE) {
        for rows in blocks(whole.inputs.columns, LANES, SIDE) {
            let share = whole.part(&rows, &columns);
            SCRATCH.with_borrow_mut(|scratch| {
                run_at(kernel, precision, WeightGradients { share, skips_zeros, scratch });
            });
        }
    }
}

struct WeightGradients<'a> {
    share: Transposed,
    skips_zeros: bool,
    scratch: &'a mut Scratch,
}

impl Job for WeightGradients<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self { share: Transposed { inputs, gradients, weights, bias }, skips_zeros, scratch } = self;
        let (Scratch { turned, panels, ranks, sums }, depth) = (scratch, inputs.rows);
        let (left, right, target) = if skips_zeros {
            sparse::rank_columns::<L>(gradients, ranks);
            let sums = aligned(sums, gradients.columns, inputs.columns);
            (gradients, inputs, Target::new(sums, Start::Zero, Finish::NONE))
        } else {
            ranks.clear();
            ranks.extend(0..inputs.columns);
            (inputs, gradients, weights)
        };
        for block in blocks(depth, LANES, STEPS * rows_per_step::<L>()) {
            let [left, right, gradients] = [left, right, gradients].map(|all| all.rows(block.clone()));
            if let Some(bias) = bias {
                add_rows::<L>(gradients, bias.during(&block, depth));
            }
            let turned = aligned(turned, left.columns, block.len()).raw();
            L::enter(Turn::<true> { plain: left, turned, ranks });
            let steps = block.len().div_ceil(rows_per_step::<L>());
            let panels = Panels { first: aligned(panels, steps, right.columns).raw().at(0, 0).cast(), steps };
            L::enter(Pack { source: right, panels });
            L::enter(Multiply { left: turned, panels, target: target.during(&block, depth), skips_zeros });
        }
        if skips_zeros {
            L::enter(Turn::<false> { plain: weights.output, turned: target.output, ranks });
        }
    }
}

/// A matrix in these lines. Its rows are an odd number of lines apart, and so spread over the sets of a cache.
#[inline(always)]
fn aligned(lines: &mut Vec<Line>, rows: usize, columns: usize) -> MatrixMut<'_> {
    let stride = columns.div_ceil(LANES) | 1;
    lines.resize(lines.len().max(rows * stride), Line::default());
    // SAFETY: a line is 16 floats and nothing else, and there are enough of them.
    let floats = unsafe { std::slice::from_raw_parts_mut(lines.as_mut_ptr().cast(), rows * stride * LANES) };
    MatrixMut::new(floats, rows, stride * LANES).columns(0..columns)
}

/// Adds the rows, in order, to a target of one row.
#[inline(always)]
fn add_rows<L: Lanes>(rows: Raw, target: Target) {
    for run in blocks(rows.rows, 1, SQUARE) {
        let start = if run.start == 0 { target.start } else { Some(target.output) };
        for column in (0..rows.columns).step_by(LANES) {
            let width = rows.columns - column;
            // SAFETY: all views have these columns, and the output is this task's.
            unsafe {
                let mut sum = L::zero();
                if let Some(start) = start {
                    sum = L::read_up_to(start.at(0, column), width);
                }
                for row in run.clone() {
                    prefetch_address(rows.at(row + SQUARE, column).cast());
                    sum = sum.add(L::read_up_to(rows.at(row, column), width));
                }
                sum.write_up_to(target.output.at(0, column), width);
            }
        }
    }
}

/// Copies each column of `plain` to the row of `turned` that its rank names, or back. The copy is this task's.
struct Turn<'a, const THERE: bool> {
    plain: Raw,
    turned: Raw,
    ranks: &'a [usize],
}

impl<const THERE: bool> Job for Turn<'_, THERE> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self { plain, turned, ranks } = self;
        assert_eq!((plain.rows, plain.columns, ranks.len()), (turned.columns, turned.rows, turned.rows));
        let (whole_rows, whole_ranks) = (plain.rows - plain.rows % SQUARE, ranks.as_chunks::<SQUARE>().0);
        // The side that is written is gone through in runs of lines, which the processor fetches by itself.
        for band in blocks(whole_rows, LANES, if THERE { STEPS } else { LANES }) {
            for (left, ranks) in (0..).step_by(SQUARE).zip(whole_ranks) {
                let rows = ranks.map(|rank| turned.at(rank, 0));
                for top in band.clone().step_by(SQUARE) {
                    let (here, there) =
                        (from_fn(|row| plain.at(top + row, left)), rows.map(|row| row.wrapping_add(top)));
                    if !THERE {
                        let later = &here[left % LANES / 2..][..SQUARE / 2];
                        later
                            .iter()
                            .for_each(|row| prefetch_far(row.wrapping_add(LANES * plain.stride).cast()));
                    }
                    let (from, to) = if THERE { (here, there) } else { (there, here) };
                    // SAFETY: the squares lie within the views, since every rank is a row of `turned`.
                    unsafe { L::transpose_square(from, to) };
                }
            }
        }
        for (column, &rank) in ranks.iter().enumerate() {
            let first = if column < whole_ranks.len() * SQUARE { whole_rows } else { 0 };
            for row in first..plain.rows {
                let (here, there) = (plain.at(row, column), turned.at(rank, row));
                // SAFETY: both places lie within their views.
                unsafe { if THERE { *there = *here } else { *here = *there } }
            }
        }
    }
}
