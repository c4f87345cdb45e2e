//! One task's part of the weights' gradients, `xᵀ dy`: a block of the batch's rows at a time, one factor is
//! transposed and the other packed.
//!
//! When `dy` is mostly zeros it works out the transpose, `dyᵀ x`, with units that are on equally often side by
//! side, so that their tiles have many terms to skip.

use std::array::from_fn;
use std::cell::RefCell;

use super::blocked::BlockedProduct;
use super::destination::{Destination, Finish, SumStart};
use super::grid::blocks;
use super::matrix::{Addresses, Cells, Matrix, MatrixMut};
use super::packed::{Pack, panels_shape, rows_per_term, run_at};
use super::zeros;
use crate::math::lanes::{LANES, LaneJob, Lanes};
use crate::math::memory::{prefetch_address, prefetch_far};
use crate::math::{AlignedFloats, Kernel, Precision};

/// The most rows and columns of weights, and terms, in a block. So the scratch memory stays within the caches.
const SIDE: usize = 512;
const TERMS: usize = 176;
const SQUARE: usize = 8;

#[derive(Default)]
struct GradientScratch {
    transposed: ScratchMatrix,
    panels: AlignedFloats,
    /// Which row of `transposed` each column of its source goes to.
    ranks: Vec<usize>,
    /// The transpose of the weights' gradients.
    sums: ScratchMatrix,
}

/// Sums that skip zeros must start from zero.
pub(super) fn weight_gradients(
    kernel: Kernel,
    precision: Precision,
    skips_zeros: bool,
    [inputs, gradients]: [Matrix; 2],
    to: Destination,
    bias: Option<Destination>,
) {
    thread_local! {
        static SCRATCH: RefCell<GradientScratch> = RefCell::default();
    }
    for columns in blocks(to.shape()[1], LANES, SIDE) {
        for rows in blocks(to.shape()[0], LANES, SIDE) {
            let (inputs, gradients) = (inputs.columns(rows.clone()), gradients.columns(columns.clone()));
            let bias = bias.filter(|_| rows.start == 0).map(|bias| bias.part(&(0..1), &columns));
            let to = to.part(&rows, &columns);
            SCRATCH.with_borrow_mut(|scratch| {
                run_at(
                    kernel,
                    precision,
                    BlockGradients { inputs, gradients, to, bias, skips_zeros, scratch },
                );
            });
        }
    }
}

struct BlockGradients<'a> {
    inputs: Matrix<'a>,
    gradients: Matrix<'a>,
    to: Destination<'a>,
    bias: Option<Destination<'a>>,
    skips_zeros: bool,
    scratch: &'a mut GradientScratch,
}

impl LaneJob for BlockGradients<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self { inputs, gradients, to: weights, bias, skips_zeros, scratch } = self;
        let (GradientScratch { transposed, panels, ranks, sums }, [depth, height]) =
            (scratch, inputs.shape());
        let (left, right, to) = if skips_zeros {
            zeros::rank_columns::<L>(gradients, ranks);
            let sums = sums.resized([ranks.len(), height]);
            (gradients, inputs, Destination::new(sums, [0, 0], SumStart::Zero, Finish::NONE))
        } else {
            ranks.clear();
            ranks.extend(0..height);
            (inputs, gradients, weights)
        };
        for block in blocks(depth, LANES, TERMS * rows_per_term::<L>()) {
            let [left, right, gradients] = [left, right, gradients].map(|all| all.rows(block.clone()));
            if let Some(bias) = bias {
                add_rows::<L>(gradients, bias.during(&block, depth));
            }
            let copy = transposed.resized([ranks.len(), block.len()]).into_cells();
            L::enter(Transpose::<true> { from: left.addresses(), to: copy, ranks });
            let [count, len] = panels_shape::<L>(right.shape());
            panels.resize(panels.len().max(count * len));
            let panels = &mut panels[..count * len];
            L::enter(Pack { source: right, panels: MatrixMut::new(panels, count, len).into_cells() });
            let (left, panels) = (transposed.matrix(), Matrix::new(panels, count, len));
            L::enter(BlockedProduct { left, panels, to: to.during(&block, depth), skips_zeros });
        }
        if skips_zeros {
            L::enter(Transpose::<false> { from: to.views().0.addresses(), to: weights.views().0, ranks });
        }
    }
}

/// Its rows are an odd number of cache lines apart, and so spread over the sets of a cache.
#[derive(Default)]
struct ScratchMatrix {
    floats: AlignedFloats,
    shape: [usize; 3],
}

impl ScratchMatrix {
    fn resized(&mut self, [rows, columns]: [usize; 2]) -> MatrixMut<'_> {
        let stride = (columns.div_ceil(LANES) | 1) * LANES;
        self.shape = [rows, columns, stride];
        self.floats.resize(self.floats.len().max(rows * stride));
        MatrixMut::new(&mut self.floats[..rows * stride], rows, stride).columns(0..columns)
    }

    fn matrix(&self) -> Matrix<'_> {
        let [rows, columns, stride] = self.shape;
        Matrix::new(&self.floats[..rows * stride], rows, stride).columns(0..columns)
    }
}

/// Adds the rows, in order, to a destination of one row.
#[inline(always)]
pub(super) fn add_rows<L: Lanes>(rows: Matrix, to: Destination) {
    let ((output, start, _), [depth, columns]) = (to.views(), rows.shape());
    assert_eq!(to.shape(), [1, columns]);
    for run in blocks(depth, 1, if columns <= LANES { depth } else { SQUARE }) {
        let start = if run.start == 0 { start } else { Some(output.addresses()) };
        for column in (0..columns).step_by(LANES) {
            let width = columns - column;
            // SAFETY: all views have these columns.
            unsafe {
                let mut sum = L::zero();
                if let Some(start) = start {
                    sum = L::read_up_to(start.at(0, column), width);
                }
                for row in run.clone() {
                    prefetch_address(rows.at(row + SQUARE, column).cast());
                    sum = sum.add(L::read_up_to(rows.at(row, column), width));
                }
                sum.write_up_to(output.at(0, column), width);
            }
        }
    }
}

/// Copies each column of a plain matrix to the row of a transposed one that its rank names, or back.
struct Transpose<'a, const THERE: bool> {
    from: Addresses<'a>,
    to: Cells<'a>,
    ranks: &'a [usize],
}

impl<const THERE: bool> LaneJob for Transpose<'_, THERE> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let (from, to, ranks) = (self.from, self.to.addresses(), self.ranks);
        let (plain, transposed) = if THERE { (from, to) } else { (to, from) };
        let [height, width] = plain.shape();
        assert!(
            transposed.shape() == [width, height]
                && ranks.len() == width
                && ranks.iter().all(|&it| it < width)
        );
        let (whole_rows, whole_ranks) = (height - height % SQUARE, ranks.as_chunks::<SQUARE>().0);
        // The side that is written is gone through in runs of lines, which the processor fetches by itself.
        for band in blocks(whole_rows, LANES, if THERE { TERMS } else { LANES }) {
            for (left, ranks) in (0..).step_by(SQUARE).zip(whole_ranks) {
                let rows = ranks.map(|rank| transposed.at(rank, 0));
                for top in band.clone().step_by(SQUARE) {
                    let (here, there) =
                        (from_fn(|row| plain.at(top + row, left)), rows.map(|row| row.wrapping_add(top)));
                    if !THERE {
                        let later = top + LANES + left % LANES / 2;
                        (later..later + SQUARE / 2).for_each(|row| prefetch_far(plain.at(row, left).cast()));
                    }
                    let (from, to) = if THERE { (here, there) } else { (there, here) };
                    // SAFETY: the squares lie within the views, since every rank is a row of `transposed`.
                    unsafe { L::transpose_square(from, to) };
                }
            }
        }
        for (column, &rank) in ranks.iter().enumerate() {
            let first = if column < whole_ranks.len() * SQUARE { whole_rows } else { 0 };
            for row in first..height {
                let (here, there) = (plain.at(row, column), transposed.at(rank, row));
                // SAFETY: both places lie within their views.
                unsafe { if THERE { *there = *here } else { *here = *there } }
            }
        }
    }
}
