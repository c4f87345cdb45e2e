//! Cutting a product's output into tasks. The cut changes speed, never results.

use std::ops::Range;

use crate::math::lanes::{Job, LANES, Lanes};
use crate::math::{Kernel, Spread};

/// Fewer multiplications than this, a few microseconds' worth, are not worth handing to another thread.
const TASK_WORK: usize = 200_000;

/// Getting a task's factors ready costs about as much as this many more rows and columns would.
#[derive(Clone, Copy)]
pub(super) struct Margin(usize, usize);

impl Margin {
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

#[derive(Clone, Copy)]
pub(super) struct Grid {
    rows: usize,
    columns: usize,
    tile_rows: usize,
    row_parts: usize,
    column_parts: usize,
}

impl Grid {
    #[inline]
    pub fn new(kernel: Kernel, threads: usize, [rows, columns, depth]: [usize; 3], margin: Margin) -> Self {
        let whole = Self { rows, columns, tile_rows: 1, row_parts: 1, column_parts: 1 };
        // A thin product is bound by memory, as if it were wider and deeper.
        let most_tasks = (rows * columns.max(LANES)).saturating_mul(depth.max(LANES)) / TASK_WORK;
        if threads == 1 || most_tasks < 2 || rows == 0 || columns == 0 {
            return whole;
        }
        Self { tile_rows: kernel.run(TileRows), ..whole }.quickest(threads, most_tasks, margin)
    }

    /// Large square tasks fetch the least, but a thread that comes late holds up the rest by part of a task.
    fn quickest(self, threads: usize, most_tasks: usize, margin: Margin) -> Self {
        let (strips, vectors) = (self.rows.div_ceil(self.tile_rows), self.columns.div_ceil(LANES));
        let cuts = [1, 2, 4, 8].into_iter().flat_map(|rounds| {
            let tasks = (threads * rounds).min(most_tasks);
            (1..=vectors.min(tasks).min(32)).map(move |across| ((tasks / across).min(strips), across))
        });
        let time = |&(down, across): &(usize, usize)| {
            let (rows, columns) = (strips.div_ceil(down) * self.tile_rows, vectors.div_ceil(across) * LANES);
            (6 * (down * across).div_ceil(threads) + 1) * (rows + margin.0) * (columns + margin.1)
        };
        let (row_parts, column_parts) = cuts.min_by_key(time).unwrap_or((1, 1));
        Self { row_parts, column_parts, ..self }
    }

    /// Calls `task` with disjoint rectangles that cover the output. Only an empty output has an empty one.
    #[inline]
    pub fn spread(self, team: &impl Spread, task: impl Fn(Range<usize>, Range<usize>) + Sync) {
        // Down the columns first, so that a thread's next task finds the right factor in its cache.
        team.spread(self.row_parts * self.column_parts, &|index| {
            task(
                share(self.rows, self.tile_rows, self.row_parts, index % self.row_parts),
                share(self.columns, LANES, self.column_parts, index / self.row_parts),
            );
        });
    }
}

struct TileRows;

impl Job for TileRows {
    type Output = usize;

    #[inline(always)]
    fn run<L: Lanes>(self) -> usize {
        L::TILE_ROWS
    }
}
