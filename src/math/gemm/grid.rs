//! Cutting a product's output into tasks. The cut changes speed, never results.

use std::ops::Range;

use super::matrix::MatrixMut;
use crate::math::Kernel;
use crate::math::lanes::{LANES, LaneJob, Lanes};

/// Fewer multiplications than this, a few microseconds' worth, are not worth handing to another thread.
const TASK_WORK: usize = 200_000;
/// Getting a task's factors ready costs about as much as this many more rows and columns would.
const OVERHEAD: usize = 24;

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
    /// For a product that has the threads to itself.
    pub fn new(kernel: Kernel, threads: usize, shape: [usize; 3]) -> Self {
        // A thread that comes late holds up the rest by part of a task, so each gets two.
        Self::of_tasks(kernel, if threads == 1 { 1 } else { 2 * threads }, shape)
    }

    /// At most this many tasks, as large and square as they can be, since those fetch the least.
    pub fn of_tasks(kernel: Kernel, tasks: usize, [rows, columns, depth]: [usize; 3]) -> Self {
        // A thin product is bound by memory, as if it were wider and deeper.
        let tasks = tasks.min((rows * columns.max(LANES)).saturating_mul(depth.max(LANES)) / TASK_WORK);
        if tasks < 2 || rows == 0 || columns == 0 {
            return Self { units: [1, 1], parts: [1, 1] };
        }
        let units = [kernel.best_sizes().tile_rows, LANES];
        let (strips, vectors) = (rows.div_ceil(units[0]), columns.div_ceil(LANES));
        let cuts = (1..=vectors.min(tasks)).map(|across| [(tasks / across).min(strips), across]);
        let task_time = |&[down, across]: &[usize; 2]| {
            (strips.div_ceil(down) * units[0] + OVERHEAD) * (vectors.div_ceil(across) * LANES + OVERHEAD)
        };
        Self { units, parts: cuts.min_by_key(task_time).unwrap_or([1, 1]) }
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

/// The sizes that a kernel works best with.
pub(crate) struct BestSizes {
    /// A number of rows should be a multiple of it.
    pub tile_rows: usize,
    /// See `Lanes::CHUNK_FLOATS`.
    pub chunk_floats: usize,
}

impl Kernel {
    pub(crate) fn best_sizes(self) -> BestSizes {
        self.run(AskSizes)
    }
}

struct AskSizes;

impl LaneJob for AskSizes {
    type Output = BestSizes;

    #[inline(always)]
    fn run<L: Lanes>(self) -> BestSizes {
        BestSizes { tile_rows: L::TILE_ROWS, chunk_floats: L::CHUNK_FLOATS }
    }
}
