//! The right factor of a product, laid out in the order in which the tiles read it.

use std::array::from_fn;
use std::ops::Range;

use super::grid::share;
use super::matrix::{Cells, Matrix, MatrixMut};
use crate::math::lanes::{LANES, LaneJob, Lanes};
use crate::math::memory::prefetch_address;
use crate::math::{AlignedFloats, Kernel, Parallel, Precision, kernel};

/// Products with at most this many columns would leave most lanes idle, and take paths of their own.
pub(super) const SKINNY: usize = 4;
/// Packing fewer floats than this is not worth another thread.
const TASK_FLOATS: usize = 12_000;

#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// For a skinny matrix: column after column.
    Columns,
    /// For each 16 columns a panel, which has a vector for each term: a row, or in bf16 two. Zeros pad both.
    Panels(Precision),
}

/// A `depth × columns` matrix, ready for `multiply`. Packing again reuses its memory.
pub(crate) struct Packed {
    pub(super) kernel: Kernel,
    pub(super) layout: Layout,
    pub(super) shape: [usize; 2],
    floats: AlignedFloats,
}

impl Default for Packed {
    fn default() -> Self {
        Self::on(kernel())
    }
}

impl Packed {
    pub(super) fn on(kernel: Kernel) -> Self {
        Self { kernel, layout: Layout::Columns, shape: [0, 0], floats: AlignedFloats::default() }
    }

    pub(crate) fn pack(&mut self, team: &impl Parallel, precision: Precision, matrix: Matrix<'_>) {
        team.for_each(self.tasks(2 * team.threads() - 1, precision, matrix, false), PackTask::run);
    }

    pub(crate) fn pack_transposed(&mut self, team: &impl Parallel, precision: Precision, matrix: Matrix<'_>) {
        team.for_each(self.tasks(2 * team.threads() - 1, precision, matrix, true), PackTask::run);
    }

    /// A row for each column or panel.
    pub(super) fn lines(&self) -> Matrix<'_> {
        let [count, len] = self.lines_shape();
        Matrix::new(&self.floats, count, len)
    }

    fn lines_shape(&self) -> [usize; 2] {
        let [depth, columns] = self.shape;
        match self.layout {
            Layout::Columns => [columns, depth],
            Layout::Panels(Precision::F32) => [columns.div_ceil(LANES), depth * LANES],
            Layout::Panels(Precision::Bf16) => [columns.div_ceil(LANES), depth.div_ceil(2) * LANES],
        }
    }

    /// At most `tasks` tasks that together pack `source`, or its transpose. A skinny one is packed at once.
    pub(crate) fn tasks<'a>(
        &'a mut self,
        tasks: usize,
        precision: Precision,
        source: Matrix<'a>,
        transposed: bool,
    ) -> Vec<PackTask<'a>> {
        self.shape = source.shape();
        self.shape.rotate_left(transposed.into());
        let (kernel, [depth, columns]) = (self.kernel, self.shape);
        let precision = usable(kernel, precision, depth, columns);
        self.layout = if columns <= SKINNY { Layout::Columns } else { Layout::Panels(precision) };
        let [count, len] = self.lines_shape();
        self.floats.resize(count * len);
        if columns <= SKINNY {
            for (column, line) in self.floats.chunks_mut(depth.max(1)).enumerate() {
                for (row, float) in line.iter_mut().enumerate() {
                    *float = if transposed { source.row(column)[row] } else { source.row(row)[column] };
                }
            }
            return Vec::new();
        }
        let mut rest = MatrixMut::new(&mut self.floats, count, len);
        let tasks = (depth * columns / TASK_FLOATS).min(tasks).clamp(1, count);
        let ranges = (0..tasks).map(|index| share(columns, LANES, tasks, index));
        let task = |range: Range<usize>| {
            let panels = rest.split_off_rows(range.len().div_ceil(LANES));
            let source = if transposed { source.rows(range) } else { source.columns(range) };
            PackTask { kernel, precision, transposed, source, panels }
        };
        ranges.map(task).collect()
    }
}

/// Fills some panels, on any thread.
pub(crate) struct PackTask<'a> {
    kernel: Kernel,
    precision: Precision,
    transposed: bool,
    source: Matrix<'a>,
    panels: MatrixMut<'a>,
}

impl PackTask<'_> {
    pub(crate) fn run(self) {
        let (source, panels) = (self.source, self.panels.into_cells());
        match self.transposed {
            true => run_at(self.kernel, self.precision, PackTransposed { source, panels }),
            false => run_at(self.kernel, self.precision, Pack { source, panels }),
        }
    }
}

/// A layer with a skinny side gains nothing from bf16, and is often the one that gives the score.
pub(super) fn usable(kernel: Kernel, wanted: Precision, inputs: usize, outputs: usize) -> Precision {
    if inputs.min(outputs) > SKINNY && wanted == Precision::Bf16 && kernel.has_bf16() {
        wanted
    } else {
        Precision::F32
    }
}

pub(super) fn run_at<J: LaneJob>(kernel: Kernel, precision: Precision, job: J) -> J::Output {
    match precision {
        Precision::F32 => kernel.run(job),
        Precision::Bf16 => kernel.run_paired(job),
    }
}

/// How many rows of the right factor make one term of a tile's sums.
#[inline(always)]
pub(super) const fn rows_per_term<L: Lanes>() -> usize {
    if L::PAIRED { 2 } else { 1 }
}

/// The shape of the panels that hold a right factor of this shape.
#[inline(always)]
pub(super) fn panels_shape<L: Lanes>([depth, columns]: [usize; 2]) -> [usize; 2] {
    [columns.div_ceil(LANES), depth.div_ceil(rows_per_term::<L>()) * LANES]
}

/// The factors of one term, for up to 16 columns from `column` on.
///
/// # Safety
/// The term's first row and the column lie within the source.
#[inline(always)]
unsafe fn read_term<L: Lanes>(source: Matrix, term: usize, column: usize) -> L {
    let ([rows, columns], row) = (source.shape(), term * rows_per_term::<L>());
    let count = columns - column;
    // SAFETY: the caller's promise, and the second row is checked.
    unsafe {
        let first = L::read_up_to(source.at(row, column), count);
        match L::PAIRED {
            false => first,
            true if row + 1 < rows => first.pair_across(L::read_up_to(source.at(row + 1, column), count)),
            true => first.pair_across(L::zero()),
        }
    }
}

pub(super) struct Pack<'a> {
    pub source: Matrix<'a>,
    pub panels: Cells<'a>,
}

impl LaneJob for Pack<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self { source, panels } = self;
        assert_eq!(panels.shape(), panels_shape::<L>(source.shape()));
        let terms = panels.shape()[1] / LANES;
        // A few rows at a time, so that both the reads and the writes come in runs.
        for first in (0..terms).step_by(8) {
            for panel in 0..panels.shape()[0] {
                for term in first..terms.min(first + 8) {
                    prefetch_address(
                        source.at((term + 8) * rows_per_term::<L>(), panel * LANES + LANES - 1).cast(),
                    );
                    // SAFETY: the term and the panel lie within the source, and so within the panels.
                    unsafe {
                        read_term::<L>(source, term, panel * LANES).write(panels.at(panel, term * LANES))
                    };
                }
            }
        }
    }
}

struct PackTransposed<'a> {
    source: Matrix<'a>,
    panels: Cells<'a>,
}

impl LaneJob for PackTransposed<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let (Self { source, panels }, [columns, depth]) = (&self, self.source.shape());
        assert_eq!(panels.shape(), panels_shape::<L>([depth, columns]));
        for panel in 0..columns.div_ceil(LANES) {
            let rows = panel * LANES..columns.min((panel + 1) * LANES);
            for first in (0..depth).step_by(8) {
                let piece = source.part(&rows, &(first..depth.min(first + 8)));
                let mut square = [[0.0; LANES]; 8];
                // SAFETY: the reads stay within the piece, and the writes within `square` and the piece's terms.
                unsafe {
                    if piece.shape() == [LANES, 8] {
                        let lines = square.as_mut_ptr().cast::<f32>();
                        for top in [0, 8] {
                            let from = from_fn(|row| piece.at(top + row, 0));
                            L::transpose_square(from, from_fn(|line| lines.wrapping_add(line * LANES + top)));
                        }
                    } else {
                        for row in 0..rows.len() {
                            square
                                .iter_mut()
                                .zip(piece.row(row))
                                .for_each(|(line, &value)| line[row] = value);
                        }
                    }
                    for line in (0..piece.shape()[1]).step_by(rows_per_term::<L>()) {
                        let even = L::load(&square[line]);
                        let factors =
                            if L::PAIRED { even.pair_across(L::load(&square[line + 1])) } else { even };
                        factors.write(panels.at(panel, (first + line) / rows_per_term::<L>() * LANES));
                    }
                }
            }
        }
    }
}
