//! The innermost loop: a few rows by a few vectors of output, summed in registers.

use super::Target;
use super::packed::Panels;
use crate::math::lanes::{Job, LANES, Lanes};
use crate::math::{Activation, prefetch_address, vector};

/// How many lines ahead the panels are fetched from the second-level cache.
const AHEAD: usize = 8;

/// A few rows of the left factor.
#[derive(Clone, Copy)]
pub(super) struct Strip {
    pub first: *const f32,
    pub row_stride: usize,
    pub step_stride: usize,
    pub steps: usize,
}

/// Memory that the next strip will read: `runs` runs of `lines` cache lines each.
#[derive(Clone, Copy)]
pub(super) struct Upcoming {
    pub first: *const f32,
    pub stride: usize,
    pub runs: usize,
    pub lines: usize,
}

impl Upcoming {
    pub const NONE: Self = Self { first: std::ptr::null(), stride: 0, runs: 0, lines: 0 };
}

/// `target = start + strip × panels`, for as many rows as a tile has at most. Of the activations it
/// takes care of ReLU alone. The strip and the panels must cover the target's rows and columns.
#[inline(always)]
pub(super) fn sweep<L: Lanes>(strip: Strip, panels: Panels, target: Target, mut upcoming: Upcoming) {
    let (rows, columns) = (target.output.rows, target.output.columns);
    let mut row = 0;
    while row < rows {
        let strip = Strip { first: strip.first.wrapping_add(row * strip.row_stride), ..strip };
        let height = if rows - row == L::TILE_ROWS { L::TILE_ROWS } else { 1 << (rows - row).ilog2() };
        let sweep =
            Sweep { strip, panels, target: target.part(&(row..row + height), &(0..columns)), upcoming };
        match height {
            8 if L::TILE_ROWS == 8 => L::enter(Rows::<8>(&sweep)),
            6 if L::TILE_ROWS == 6 => L::enter(Rows::<6>(&sweep)),
            5 if L::TILE_ROWS == 5 => L::enter(Rows::<5>(&sweep)),
            4 if L::TILE_ROWS >= 4 => L::enter(Rows::<4>(&sweep)),
            2 => L::enter(Rows::<2>(&sweep)),
            _ => L::enter(Rows::<1>(&sweep)),
        }
        (row, upcoming) = (row + height, Upcoming::NONE);
    }
}

struct Sweep {
    strip: Strip,
    panels: Panels,
    target: Target,
    upcoming: Upcoming,
}

struct Rows<'a, const ROWS: usize>(&'a Sweep);

impl<const ROWS: usize> Job for Rows<'_, ROWS> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let (sweep, upcoming) = (self.0, self.0.upcoming);
        let vectors = sweep.target.output.columns.div_ceil(LANES);
        // A lone row needs several sums under way to hide their latency, and has the registers for them.
        let widest = if ROWS == 1 { 3 } else { L::TILE_VECTORS };
        let runs_per_tile = upcoming.runs.div_ceil(vectors.div_ceil(widest).max(1));
        let (mut vector, mut run) = (0, 0);
        while vector < vectors {
            for _ in 0..runs_per_tile.min(upcoming.runs - run) {
                for line in 0..upcoming.lines {
                    prefetch_address(
                        upcoming.first.wrapping_add(run * upcoming.stride + line * LANES).cast(),
                    );
                }
                run += 1;
            }
            // SAFETY: the tile starts within the target, and every vector but its last is whole.
            vector += unsafe {
                match vectors - vector {
                    3 | 5.. if widest == 3 => tile::<L, ROWS, 3>(sweep, vector),
                    2.. if widest == 3 => tile::<L, ROWS, 2>(sweep, vector),
                    _ => tile::<L, ROWS, 1>(sweep, vector),
                }
            };
        }
    }
}

/// Repeats a statement for each index below a constant of at most 8. The sums stay in registers only
/// if every index is a constant, and the compiler cannot be relied on to unroll so large a loop.
macro_rules! unrolled {
    ($index:ident < $count:ident => $body:expr) => {
        unrolled!($index, $count, $body, 0 1 2 3 4 5 6 7)
    };
    ($index:ident, $count:ident, $body:expr, $($value:literal)*) => {{
        $(if const { $value < $count } {
            let $index: usize = $value;
            $body;
        })*
    }};
}

/// Returns how many vectors it covered.
///
/// # Safety
/// The target has `ROWS` rows, and reaches into the last of `VECTORS` vectors from `first` on.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "one index serves the sums and the addresses")]
unsafe fn tile<L: Lanes, const ROWS: usize, const VECTORS: usize>(sweep: &Sweep, first: usize) -> usize {
    let (strip, target, column) = (sweep.strip, &sweep.target, first * LANES);
    let mut counts = [LANES; VECTORS];
    counts[VECTORS - 1] = target.output.columns - column - (VECTORS - 1) * LANES;
    let mut sums = [[L::zero(); VECTORS]; ROWS];
    // SAFETY: by the caller's promise and `counts`, every access lies within the target's views.
    // The strip and the panels hold `steps` steps for them.
    unsafe {
        if let Some(start) = target.start {
            unrolled!(row < ROWS => for vector in 0..VECTORS {
                sums[row][vector] = L::read_up_to(start.at(row, column + vector * LANES), counts[vector]);
            });
        }
        // The next tile's lines, which it may start by reading.
        for row in 0..ROWS {
            for vector in VECTORS..2 * VECTORS {
                prefetch_address(target.output.at(row, column + vector * LANES + LANES - 1).cast());
                if let Some(activated) = target.activated {
                    prefetch_address(activated.at(row, column + vector * LANES + LANES - 1).cast());
                }
            }
        }

        let (mut left, mut right) = (strip.first, sweep.panels.skip(first));
        for _ in 0..strip.steps {
            let mut factors = [L::zero(); VECTORS];
            for vector in 0..VECTORS {
                factors[vector] = L::read(right.at(vector, 0));
                prefetch_address(right.at(vector, AHEAD).cast());
            }
            unrolled!(row < ROWS => {
                let scalar = L::splat(*left.wrapping_add(row.wrapping_mul(strip.row_stride)));
                for vector in 0..VECTORS {
                    sums[row][vector] = scalar.multiply_factors(factors[vector], sums[row][vector]);
                }
            });
            left = left.wrapping_add(strip.step_stride);
            right.first = right.first.wrapping_add(1);
        }

        match (target.activation, target.activated) {
            (Activation::Relu, None) => unrolled!(row < ROWS => for vector in 0..VECTORS {
                sums[row][vector] = vector::relu(sums[row][vector]);
            }),
            (Activation::Relu, Some(activated)) => unrolled!(row < ROWS => for vector in 0..VECTORS {
                let output = L::read_up_to(activated.at(row, column + vector * LANES), counts[vector]);
                sums[row][vector] = vector::derive_relu(output, sums[row][vector]);
            }),
            _ => {}
        }
        let output = target.output;
        unrolled!(row < ROWS => for vector in 0..VECTORS {
            sums[row][vector].write_up_to(output.at(row, column + vector * LANES), counts[vector]);
        });
    }
    VECTORS
}
