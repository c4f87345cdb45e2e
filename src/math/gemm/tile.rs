//! The innermost loop: a few rows by a few vectors of output, summed in registers.

use std::hint::black_box;

use super::Target;
use super::packed::Panels;
use crate::math::lanes::{Job, LANES, Lanes};
use crate::math::{Activation, prefetch_address, vector};

/// The steps in one round of the loop.
pub(super) const ROUND: usize = 4;
/// How many lines ahead the panels are fetched from the second-level cache.
const AHEAD: usize = 8;

/// A few rows of the left factor. If `TURNED`, they lie side by side, in a line for each step.
/// Otherwise each row's steps follow one another.
#[derive(Clone, Copy)]
pub(super) struct Strip<const TURNED: bool> {
    pub first: *const f32,
    pub row_stride: usize,
    pub steps: usize,
}

impl<const TURNED: bool> Strip<TURNED> {
    #[inline(always)]
    fn row(self, row: usize) -> *const f32 {
        self.first.wrapping_add(if TURNED { row } else { row * self.row_stride })
    }
}

/// Memory that a later strip will read. Each of the first `tiles` tiles fetches a bit of it every round.
#[derive(Clone, Copy)]
pub(super) struct Upcoming {
    pub first: *const f32,
    pub tiles: usize,
    pub tile_stride: usize,
    pub round_stride: usize,
}

impl Upcoming {
    pub const NONE: Self = Self { first: std::ptr::null(), tiles: 0, tile_stride: 0, round_stride: 0 };
}

/// `target = start + strip × panels`, for as many rows as a tile has at most. Of the activations it
/// takes care of ReLU alone. The strip and the panels must cover the target's rows and columns.
#[inline(always)]
pub(super) fn sweep<L: Lanes, const TURNED: bool>(
    strip: Strip<TURNED>,
    panels: Panels,
    target: Target,
    upcoming: Upcoming,
) {
    let (rows, columns) = (target.output.rows, target.output.columns);
    if rows == L::TILE_ROWS {
        let sweep = Sweep { strip, panels, target, upcoming };
        return match L::TILE_ROWS {
            8 => sweep.rows::<L, 8>(),
            6 => sweep.rows::<L, 6>(),
            5 => sweep.rows::<L, 5>(),
            2 => sweep.rows::<L, 2>(),
            _ => unreachable!("no kernel has such a tile"),
        };
    }
    let mut row = 0;
    while row < rows {
        let strip = Strip::<TURNED> { first: strip.row(row), ..strip };
        let height = 1 << (rows - row).ilog2();
        let sweep =
            Sweep { strip, panels, target: target.part(&(row..row + height), &(0..columns)), upcoming };
        match height {
            4 if L::TILE_ROWS > 4 => sweep.rows::<L, 4>(),
            2 => sweep.rows::<L, 2>(),
            _ => sweep.rows::<L, 1>(),
        }
        row += height;
    }
}

struct Sweep<const TURNED: bool> {
    strip: Strip<TURNED>,
    panels: Panels,
    target: Target,
    upcoming: Upcoming,
}

impl<const TURNED: bool> Sweep<TURNED> {
    /// Covers a target of `ROWS` rows with the widest tiles that fit, and avoids ending on a narrow one.
    #[inline(always)]
    fn rows<L: Lanes, const ROWS: usize>(&self) {
        let columns = self.target.output.columns;
        let whole = columns / LANES;
        let mut done = 0;
        // A lone row needs several sums under way to hide their latency, and has the registers for them.
        if const { L::TILE_VECTORS == 3 || ROWS == 1 } {
            let pairs = if whole < 2 { 0 } else { [0, 2, 1][whole % 3] };
            done = self.tiles::<L, ROWS, 3, true>(done, (whole - 2 * pairs) / 3);
            done = self.tiles::<L, ROWS, 2, true>(done, pairs);
        }
        self.tiles::<L, ROWS, 1, true>(done, whole - done);
        self.tiles::<L, ROWS, 1, false>(whole, usize::from(!columns.is_multiple_of(LANES)));
    }

    /// Returns the vector after the last tile.
    #[inline(always)]
    fn tiles<L: Lanes, const ROWS: usize, const VECTORS: usize, const WHOLE: bool>(
        &self,
        first: usize,
        count: usize,
    ) -> usize {
        if count > 0 {
            L::enter(Tiles::<TURNED, ROWS, VECTORS, WHOLE> { sweep: self, first, count });
        }
        first + count * VECTORS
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
pub(super) use unrolled;

/// `count` tiles side by side, from vector `first` on. Unless `WHOLE`, it is the target's last few columns.
struct Tiles<'a, const TURNED: bool, const ROWS: usize, const VECTORS: usize, const WHOLE: bool> {
    sweep: &'a Sweep<TURNED>,
    first: usize,
    count: usize,
}

impl<const TURNED: bool, const ROWS: usize, const VECTORS: usize, const WHOLE: bool> Job
    for Tiles<'_, TURNED, ROWS, VECTORS, WHOLE>
{
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Sweep { strip, panels, target, upcoming } = self.sweep;
        let width = if WHOLE { LANES } else { target.output.columns % LANES };
        let mut rows = [strip.first; ROWS];
        unrolled!(row < ROWS => rows[row] = strip.row(row));
        if !TURNED {
            // Knowing the stride, the compiler would add it up again for each row of each step.
            rows = black_box(rows);
        }
        for index in 0..self.count {
            let first = self.first + index * VECTORS;
            let (column, turn) = (first * LANES, first / VECTORS);
            let fetch = match turn < upcoming.tiles {
                true => (upcoming.first.wrapping_add(turn * upcoming.tile_stride), upcoming.round_stride),
                false => (strip.first, 0),
            };
            let mut tile = Tile([[L::zero(); VECTORS]; ROWS]);
            // SAFETY: `Sweep::rows` keeps the tile within the target, which the strip and the panels cover.
            unsafe {
                tile.start(target, column, width);
                tile.sum::<TURNED>(rows, panels.skip(first), strip.steps, fetch);
                tile.finish(target, column, width);
            }
        }
    }
}

/// Its methods need a target with `ROWS` rows, and `VECTORS` vectors of `width` floats from `column` on.
struct Tile<L, const ROWS: usize, const VECTORS: usize>([[L; VECTORS]; ROWS]);

impl<L: Lanes, const ROWS: usize, const VECTORS: usize> Tile<L, ROWS, VECTORS> {
    #[inline(always)]
    unsafe fn start(&mut self, target: &Target, column: usize, width: usize) {
        if let Some(start) = target.start {
            unrolled!(row < ROWS => for vector in 0..VECTORS {
                // SAFETY: the start has the target's shape.
                self.0[row][vector] = unsafe { L::read_up_to(start.at(row, column + vector * LANES), width) };
            });
        }
        // The next tile's lines. After a strip's last tile comes the first of the strip below.
        let next = column + VECTORS * LANES;
        let (top, left) = if next < target.output.columns { (0, next + LANES - 1) } else { (ROWS, 0) };
        for matrix in [Some(target.output), target.activated].iter().flatten() {
            unrolled!(row < ROWS => for vector in 0..VECTORS {
                prefetch_address(matrix.at(top + row, left + vector * LANES).cast());
            });
        }
    }

    #[inline(always)]
    unsafe fn sum<const TURNED: bool>(
        &mut self,
        rows: [*const f32; ROWS],
        panels: Panels,
        steps: usize,
        (mut fetch, fetch_stride): (*const f32, usize),
    ) {
        // Tiles at the lower edge are rare, and not worth the code.
        let mut done = 0;
        if const { ROWS == L::TILE_ROWS && L::UNROLLS } {
            for _ in 0..steps / ROUND {
                prefetch_address(fetch.cast());
                fetch = fetch.wrapping_add(fetch_stride);
                // SAFETY: the step is below `steps`.
                unrolled!(step < ROUND => unsafe { self.step::<TURNED>(&rows, panels, usize::wrapping_add(done, step)) });
                done += ROUND;
            }
        }
        for step in done..steps {
            // SAFETY: the step is below `steps`.
            unsafe { self.step::<TURNED>(&rows, panels, step) };
        }
    }

    #[inline(always)]
    unsafe fn step<const TURNED: bool>(&mut self, rows: &[*const f32; ROWS], panels: Panels, step: usize) {
        let mut factors = [L::zero(); VECTORS];
        unrolled!(vector < VECTORS => {
            // SAFETY: the panels hold this step for each vector.
            factors[vector] = unsafe { L::read(panels.at(vector, step)) };
            prefetch_address(panels.at(vector, step.wrapping_add(AHEAD)).cast());
        });
        unrolled!(row < ROWS => {
            // SAFETY: the strip holds this step for each row.
            let scalar = L::splat(unsafe { rows[row].wrapping_add(step.wrapping_mul(if TURNED { LANES } else { 1 })).read() });
            unrolled!(vector < VECTORS => self.0[row][vector] = scalar.multiply_factors(factors[vector], self.0[row][vector]));
        });
    }

    #[inline(always)]
    unsafe fn finish(mut self, target: &Target, column: usize, width: usize) {
        if target.is_last {
            unrolled!(row < ROWS => for sums in &mut self.0[row] {
                *sums = vector::without_negative_zero(*sums);
            });
        }
        match (target.activation, target.activated) {
            (Activation::Relu, None) => unrolled!(row < ROWS => for sums in &mut self.0[row] {
                *sums = vector::relu(*sums);
            }),
            (Activation::Relu, Some(activated)) => unrolled!(row < ROWS => for vector in 0..VECTORS {
                // SAFETY: the activated outputs have the target's shape.
                let outputs = unsafe { L::read_up_to(activated.at(row, column + vector * LANES), width) };
                self.0[row][vector] = vector::derive_relu(outputs, self.0[row][vector]);
            }),
            _ => {}
        }
        let output = target.output;
        unrolled!(row < ROWS => for vector in 0..VECTORS {
            // SAFETY: the tile lies within the output, which is this task's.
            unsafe { self.0[row][vector].write_up_to(output.at(row, column + vector * LANES), width) };
        });
    }
}
