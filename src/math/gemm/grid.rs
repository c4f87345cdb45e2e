//! Cutting a product's output into tasks. The cut changes speed, never results.

use std::ops::Range;

use super::matrix::MatrixMut;
use crate::math::Kernel;
use crate::math::lanes::{LANES, LaneJob, Lanes};

/// Fewer multiplications than this, a few microseconds' worth, are not worth handing to another thread.
const TASK_WORK: usize = 200_000;

/// Getting a task's factors ready costs about as much as this many more rows and columns would.
#[derive(Clone, Copy)]
pub(super) struct Overhead(usize, usize);

impl Overhead {
    pub const FETCHING: Self = Self(3, 24);
    pub const PACKING: Self = Self(40, 40);
}

/// Range number `index` of `parts` nearly equal ones that cover `0..len` and start at multiples of `unit`.
#[inline(always)]
pub(super) fn share(len: usize, unit: usize, parts: usize, index: usize) -> Range<usize> {
    if parts == 1 {
        return 0..len;
    }
    let units = len.div_ceil(unit);
    (units * index / parts * unit).min(len)..(units * (index + 1) / parts * unit).min(len)
}

/// Nearly equal ranges of at most `most` that cover `0..len`, and one empty range for a `len` of zero.
#[inline(always)]
pub(super) fn blocks(len: usize, unit: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let parts = if len <= most { 1 } else { len.div_ceil(unit).div_ceil(most / unit) };
    (0..parts).map(move |index| share(len, unit, parts, index))
}

/// Each field has an item for the rows, and one for the columns.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    units: [usize; 2],
    parts: [usize; 2],
}

impl Grid {
    pub fn new(
        kernel: Kernel,
        threads: usize,
        [rows, columns, depth]: [usize; 3],
        overhead: Overhead,
    ) -> Self {
        // A thin product is bound by memory, as if it were wider and deeper.
        let most_tasks = (rows * columns.max(LANES)).saturating_mul(depth.max(LANES)) / TASK_WORK;
        if threads == 1 || most_tasks < 2 || rows == 0 || columns == 0 {
            return Self { units: [1, 1], parts: [1, 1] };
        }
        let tile_rows = kernel.run(TileRows);
        let (strips, vectors) = (rows.div_ceil(tile_rows), columns.div_ceil(LANES));
        let cuts = [1, 2, 4, 8].into_iter().flat_map(|rounds| {
            let tasks = (threads * rounds).min(most_tasks);
            (1..=vectors.min(tasks).min(32)).map(move |across| [(tasks / across).min(strips), across])
        });
        // Large square tasks fetch the least, but a thread that comes late holds up the rest by part of a task.
        let time = |&[down, across]: &[usize; 2]| {
            let (rows, columns) = (strips.div_ceil(down) * tile_rows, vectors.div_ceil(across) * LANES);
            (6 * (down * across).div_ceil(threads) + 1) * (rows + overhead.0) * (columns + overhead.1)
        };
        Self { units: [tile_rows, LANES], parts: cuts.min_by_key(time).unwrap_or([1, 1]) }
    }

    pub fn transposed(self) -> Self {
        Self { units: [self.units[1], self.units[0]], parts: [self.parts[1], self.parts[0]] }
    }

    /// Each task's rows, columns and floats. Only an empty output has an empty task.
    pub fn cut(self, mut output: MatrixMut<'_>) -> Vec<(Range<usize>, Range<usize>, MatrixMut<'_>)> {
        let (shape, mut tasks) = (output.shape(), Vec::new());
        let ranges = |side: usize| {
            (0..self.parts[side]).map(move |at| share(shape[side], self.units[side], self.parts[side], at))
        };
        // Down the columns first, so that a thread's next task finds the right factor in its cache.
        for columns in ranges(1) {
            let mut band = output.split_off_columns(columns.len());
            tasks.extend(
                ranges(0).map(|rows| (rows.clone(), columns.clone(), band.split_off_rows(rows.len()))),
            );
        }
        tasks
    }
}

struct TileRows;

impl LaneJob for TileRows {
    type Output = usize;

    #[inline(always)]
    fn run<L: Lanes>(self) -> usize {
        L::TILE_ROWS
    }
}
