//! One task's part of the weights' gradients, `xᵀ dy`: a block of the batch's rows at a time, one factor is
//! transposed and the other packed.
//!
//! When `dy` is mostly zeros it works out the transpose, `dyᵀ x`, with units that are on equally often side by
//! side, so that their tiles have many terms to skip.

use std::array::from_fn;
use std::cell::RefCell;
use std::ops::Range;

use super::blocked::BlockedProduct;
use super::destination::{Destination, Finish, SumStart};
use super::grid::{Grid, blocks};
use super::matrix::{Addresses, Cells, Matrix, MatrixMut};
use super::packed::{Pack, SKINNY, panels_shape, rows_per_term, run_at, usable};
use super::row_sums::AddRows;
use super::skinny::SkinnyGradients;
use super::zeros;
use crate::math::lanes::{LANES, LaneJob, Lanes};
use crate::math::memory::prefetch_far;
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

/// A rectangle of the sum of `inputsᵀ × gradients` over some pairs of factors, which any thread may work out.
pub(crate) struct TransposedTask<'a> {
    kernel: Kernel,
    precision: Precision,
    /// Only the first pair can skip zeros, since those sums must start from zero.
    skips_zeros: bool,
    pairs: &'a [[Matrix<'a>; 2]],
    rows: Range<usize>,
    columns: Range<usize>,
    output: MatrixMut<'a>,
    bias: Option<&'a mut [f32]>,
}

impl<'a> TransposedTask<'a> {
    /// At most `tasks` tasks that together overwrite `output`. There must be a pair.
    /// `bias` gets the sum of the rows of all `gradients`, which is cheap while they are in the cache.
    pub(crate) fn cut(
        kernel: Kernel,
        precision: Precision,
        tasks: usize,
        pairs: &'a [[Matrix<'a>; 2]],
        output: MatrixMut<'a>,
        mut bias: Option<&'a mut [f32]>,
    ) -> Vec<Self> {
        let ([rows, columns], [_, gradients]) = (output.shape(), pairs[0]);
        let (depth, precision) = (gradients.shape()[0], usable(kernel, precision, rows, columns));
        let skips_zeros = columns >= LANES && zeros::skipping_pays(kernel, gradients, rows, depth);
        // Skipping zeros works out the transpose, whose tiles lie the other way.
        let grid = match skips_zeros {
            true => Grid::of_tasks(kernel, tasks, [columns, rows, depth]).transposed(),
            false => Grid::of_tasks(kernel, tasks, [rows, columns, depth]),
        };
        let task = |(rows, columns, output): (Range<usize>, Range<usize>, _)| {
            let bias =
                bias.as_mut().filter(|_| rows.start == 0).and_then(|it| it.split_off_mut(..columns.len()));
            Self { kernel, precision, skips_zeros, pairs, rows, columns, output, bias }
        };
        grid.cut(output).into_iter().map(task).collect()
    }

    /// How many multiplications it takes.
    pub(crate) fn work(&self) -> usize {
        self.rows.len()
            * self.columns.len().max(LANES)
            * self.pairs.iter().map(|[it, _]| it.shape()[0]).sum::<usize>()
    }

    pub(crate) fn run(self) {
        thread_local! {
            static SCRATCH: RefCell<GradientScratch> = RefCell::default();
        }
        let Self { kernel, precision, mut skips_zeros, .. } = self;
        let mut whole = Destination::new(self.output, [0, 0], SumStart::Zero, Finish::NONE);
        let mut bias = self.bias;
        bias.iter_mut().for_each(|bias| bias.fill(0.0));
        for [inputs, gradients] in self.pairs {
            let is_skinny = gradients.shape()[1] <= SKINNY;
            let (inputs, gradients) =
                (inputs.columns(self.rows.clone()), gradients.columns(self.columns.clone()));
            for columns in blocks(self.columns.len(), LANES, SIDE) {
                for rows in blocks(self.rows.len(), LANES, SIDE) {
                    let to = whole.part(&rows, &columns);
                    let bias =
                        bias.as_mut().filter(|_| rows.start == 0).map(|bias| &mut bias[columns.clone()]);
                    let (inputs, gradients) = (inputs.columns(rows), gradients.columns(columns.clone()));
                    SCRATCH.with_borrow_mut(|scratch| match is_skinny {
                        true => {
                            kernel.run(SkinnyGradients { inputs, gradients, to });
                            bias.into_iter().for_each(|bias| kernel.run(AddRows(gradients, bias)));
                        }
                        false => run_at(
                            kernel,
                            precision,
                            BlockGradients { inputs, gradients, to, bias, skips_zeros, scratch },
                        ),
                    });
                }
            }
            (whole, skips_zeros) = (whole.added_to(), false);
        }
    }
}

struct BlockGradients<'a> {
    inputs: Matrix<'a>,
    gradients: Matrix<'a>,
    to: Destination<'a>,
    bias: Option<&'a mut [f32]>,
    skips_zeros: bool,
    scratch: &'a mut GradientScratch,
}

impl LaneJob for BlockGradients<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self { inputs, gradients, to: weights, mut bias, skips_zeros, scratch } = self;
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
            let [left, right] = [left, right].map(|all| all.rows(block.clone()));
            if let Some(bias) = &mut bias {
                L::enter(AddRows(gradients.rows(block.clone()), bias));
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
