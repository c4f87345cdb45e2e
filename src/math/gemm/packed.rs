//! The right factor of a product, laid out in the order in which the tiles read it.

use std::array::from_fn;

use super::grid::share;
use super::matrix::{Matrix, Raw};
use super::{SKINNY, run_at, usable};
use crate::math::lanes::{Job, LANES, Lanes};
use crate::math::{Kernel, Precision, Spread, kernel, prefetch_address};

/// Packing fewer floats than this is not worth another thread.
const TASK_FLOATS: usize = 12_000;

/// One vector, on a cache line of its own.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(super) struct Line([f32; LANES]);

#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// For a skinny matrix: column after column.
    Columns,
    /// For each 16 columns a panel, which has a line for each row, or in bf16 for each two. Zeros pad both.
    Panels(Precision),
}

/// A `depth × columns` matrix, ready for `multiply`. Packing again reuses its memory.
pub(crate) struct Packed {
    pub(super) kernel: Kernel,
    pub(super) layout: Layout,
    pub(super) depth: usize,
    pub(super) columns: usize,
    lines: Vec<Line>,
    pub(super) skinny: Vec<f32>,
}

impl Default for Packed {
    fn default() -> Self {
        Self::on(kernel())
    }
}

impl Packed {
    pub(super) fn on(kernel: Kernel) -> Self {
        Self { kernel, layout: Layout::Columns, depth: 0, columns: 0, lines: Vec::new(), skinny: Vec::new() }
    }

    pub(crate) fn pack(&mut self, team: &impl Spread, precision: Precision, matrix: Matrix<'_>) {
        self.fill(team, precision, matrix.raw(), false);
    }

    pub(crate) fn pack_transposed(&mut self, team: &impl Spread, precision: Precision, matrix: Matrix<'_>) {
        self.fill(team, precision, matrix.raw(), true);
    }

    /// Only to be read.
    pub(super) fn panels(&self, precision: Precision) -> Panels {
        Panels { first: self.lines.as_ptr().cast_mut(), steps: steps(self.depth, precision) }
    }

    fn fill(&mut self, team: &impl Spread, precision: Precision, source: Raw, transposed: bool) {
        let (depth, columns) =
            if transposed { (source.columns, source.rows) } else { (source.rows, source.columns) };
        (self.depth, self.columns) = (depth, columns);
        if columns <= SKINNY {
            self.layout = Layout::Columns;
            self.skinny.clear();
            for column in 0..columns {
                let place = |row| if transposed { source.at(column, row) } else { source.at(row, column) };
                // SAFETY: the place lies within the borrowed source.
                self.skinny.extend((0..depth).map(|row| unsafe { *place(row) }));
            }
            return;
        }
        let (kernel, precision) = (self.kernel, usable(self.kernel, precision, depth, columns));
        let steps = steps(depth, precision);
        self.layout = Layout::Panels(precision);
        self.lines.resize(columns.div_ceil(LANES) * steps, Line::default());
        let panels = Panels { first: self.lines.as_mut_ptr(), steps };
        let tasks =
            (depth * columns / TASK_FLOATS).min(2 * team.threads() - 1).clamp(1, columns.div_ceil(LANES));
        team.spread(tasks, &|index| {
            let range = share(columns, LANES, tasks, index);
            let panels = panels.skip(range.start / LANES);
            if transposed {
                run_at(kernel, precision, PackTransposed { source: source.part(range, 0..depth), panels });
            } else {
                run_at(kernel, precision, Pack { source: source.part(0..depth, range), panels });
            }
        });
    }
}

fn steps(depth: usize, precision: Precision) -> usize {
    if precision == Precision::Bf16 { depth.div_ceil(2) } else { depth }
}

/// Panels of `steps` lines each, end to end. Like `Raw`, it lives only within a call that borrows them.
#[derive(Clone, Copy)]
pub(super) struct Panels {
    pub first: *mut Line,
    pub steps: usize,
}

// SAFETY: tasks write to disjoint panels.
unsafe impl Sync for Panels {}

impl Panels {
    #[inline(always)]
    pub fn skip(self, panels: usize) -> Self {
        Self { first: self.at(panels, 0).cast(), ..self }
    }

    #[inline(always)]
    pub fn at(self, panel: usize, step: usize) -> *mut f32 {
        self.first.wrapping_add(panel.wrapping_mul(self.steps).wrapping_add(step)).cast()
    }
}

/// How many rows of the right factor one step of a tile takes.
pub(super) const fn rows_per_step<L: Lanes>() -> usize {
    if L::PAIRED { 2 } else { 1 }
}

/// The factors of one step, for up to 16 columns from `column` on.
///
/// # Safety
/// The step's first row and the column lie within the source.
#[inline(always)]
unsafe fn read_step<L: Lanes>(source: Raw, step: usize, column: usize) -> L {
    let (row, count) = (step * rows_per_step::<L>(), source.columns - column);
    // SAFETY: the caller's promise, and the second row is checked.
    unsafe {
        let first = L::read_up_to(source.at(row, column), count);
        match L::PAIRED {
            false => first,
            true if row + 1 < source.rows => {
                first.pair_across(L::read_up_to(source.at(row + 1, column), count))
            }
            true => first.pair_across(L::zero()),
        }
    }
}

/// Fills panels that have room for the source.
pub(super) struct Pack {
    pub source: Raw,
    pub panels: Panels,
}

impl Job for Pack {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self { source, panels } = self;
        let steps = source.rows.div_ceil(rows_per_step::<L>());
        // A few rows at a time, so that both the reads and the writes come in runs.
        for first in (0..steps).step_by(8) {
            for panel in 0..source.columns.div_ceil(LANES) {
                for step in first..steps.min(first + 8) {
                    prefetch_address(
                        source.at((step + 8) * rows_per_step::<L>(), panel * LANES + LANES - 1).cast(),
                    );
                    // SAFETY: the step and the panel lie within the source, and so within the panels.
                    unsafe { read_step::<L>(source, step, panel * LANES).write(panels.at(panel, step)) };
                }
            }
        }
    }
}

struct PackTransposed {
    source: Raw,
    panels: Panels,
}

impl Job for PackTransposed {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self { source, panels } = self;
        for panel in 0..source.rows.div_ceil(LANES) {
            let rows = panel * LANES..source.rows.min((panel + 1) * LANES);
            for first in (0..source.columns).step_by(8) {
                let piece = source.part(rows.clone(), first..source.columns.min(first + 8));
                let mut turned = [[0.0; LANES]; 8];
                // SAFETY: the reads stay within the piece, and the writes within `turned` and the piece's steps.
                unsafe {
                    if (piece.rows, piece.columns) == (LANES, 8) {
                        let lines = turned.as_mut_ptr().cast::<f32>();
                        for top in [0, 8] {
                            let from = from_fn(|row| piece.at(top + row, 0));
                            L::transpose_square(from, from_fn(|line| lines.wrapping_add(line * LANES + top)));
                        }
                    } else {
                        for row in 0..piece.rows {
                            turned
                                .iter_mut()
                                .zip(piece.row(row))
                                .for_each(|(line, &value)| line[row] = value);
                        }
                    }
                    for line in (0..piece.columns).step_by(rows_per_step::<L>()) {
                        let even = L::load(&turned[line]);
                        let factors =
                            if L::PAIRED { even.pair_across(L::load(&turned[line + 1])) } else { even };
                        factors.write(panels.at(panel, (first + line) / rows_per_step::<L>()));
                    }
                }
            }
        }
    }
}
