//! The innermost loop: a few rows by a few vectors of output, summed in registers.

use std::sync::atomic::{Ordering, compiler_fence};

use super::Target;
use super::matrix::Raw;
use super::packed::Panels;
use crate::math::lanes::{Job, LANES, Lanes};
use crate::math::{Activation, prefetch_address, prefetch_far, vector};

/// The steps in one round of the loop.
pub(super) const ROUND: usize = 4;
/// How many lines ahead the panels are fetched from the second-level cache.
pub(super) const AHEAD: usize = 8;

/// The most steps in a strip.
pub(super) const STEPS: usize = 512;
/// One line more than a row needs, so that the rows fall into different sets of the cache.
pub(super) const STRIP_STRIDE: usize = STEPS + LANES;

/// A copy of a few rows of the left factor. Since their stride is a constant, one register leads to all.
#[derive(Clone, Copy)]
pub(super) struct Strip<'a> {
    pub first: *const f32,
    pub steps: usize,
    /// The steps to take, unless that is all of them, and then `AHEAD` more that are only fetched.
    pub listed: Option<&'a [u32]>,
}

/// The rows that the next strip will use, of up to three matrices. Tile `i` fetches row `i` of each, a bit every round.
#[derive(Clone, Copy)]
pub(super) struct Upcoming {
    pub matrices: [Raw; 3],
    pub round_stride: usize,
}

/// One tile's share of `Upcoming`.
struct Fetch {
    places: [*mut f32; 3],
    stride: usize,
}

impl Fetch {
    #[inline(always)]
    fn round(&mut self) {
        for place in &mut self.places {
            prefetch_far(place.cast());
            *place = place.wrapping_add(self.stride);
        }
    }
}

/// `target = start + strip × panels`, for as many rows as a tile has at most. Of the activations it
/// takes care of ReLU alone. The strip and the panels must cover the target's rows and columns.
#[inline(always)]
pub(super) fn sweep<L: Lanes>(strip: Strip<'_>, panels: Panels, target: Target, upcoming: Upcoming) {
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
        let strip = Strip { first: strip.first.wrapping_add(row * STRIP_STRIDE), ..strip };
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

struct Sweep<'a> {
    strip: Strip<'a>,
    panels: Panels,
    target: Target,
    upcoming: Upcoming,
}

impl Sweep<'_> {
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
            L::enter(Tiles::<ROWS, VECTORS, WHOLE> { sweep: self, first, count });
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

/// `count` tiles side by side, from vector `first` on. Unless `WHOLE`, it is the target's last few columns.
struct Tiles<'a, const ROWS: usize, const VECTORS: usize, const WHOLE: bool> {
    sweep: &'a Sweep<'a>,
    first: usize,
    count: usize,
}

impl<const ROWS: usize, const VECTORS: usize, const WHOLE: bool> Job for Tiles<'_, ROWS, VECTORS, WHOLE> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Sweep { strip, panels, target, upcoming } = self.sweep;
        let width = if WHOLE { LANES } else { target.output.columns % LANES };
        for index in 0..self.count {
            let first = self.first + index * VECTORS;
            let (column, turn) = (first * LANES, first / VECTORS);
            let fetch = match turn < upcoming.matrices[0].rows {
                true => Fetch {
                    places: upcoming.matrices.map(|matrix| matrix.at(turn, 0)),
                    stride: upcoming.round_stride,
                },
                false => Fetch { places: [strip.first.cast_mut(); 3], stride: 0 },
            };
            let mut tile = Tile([[L::zero(); VECTORS]; ROWS]);
            // SAFETY: `Sweep::rows` keeps the tile within the target, which the strip and the panels cover.
            unsafe {
                tile.start(target, column, width);
                match strip.listed {
                    Some(steps) => tile.sum_listed(strip.first, panels.skip(first), steps, fetch),
                    None => tile.sum(strip.first, panels.skip(first), strip.steps, fetch),
                }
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
    }

    #[inline(always)]
    unsafe fn sum(&mut self, strip: *const f32, panels: Panels, steps: usize, mut fetch: Fetch) {
        // Tiles at the lower edge are rare, and not worth the code.
        let mut done = 0;
        if const { ROWS == L::TILE_ROWS && L::UNROLLS } {
            for _ in 0..steps / ROUND {
                fetch.round();
                // SAFETY: the step is below `steps`.
                unrolled!(step < ROUND => unsafe { self.step(strip, panels, usize::wrapping_add(done, step), usize::wrapping_add(done + AHEAD, step)) });
                done += ROUND;
            }
        }
        for step in done..steps {
            // SAFETY: the step is below `steps`.
            unsafe { self.step(strip, panels, step, step + AHEAD) };
        }
    }

    #[inline(always)]
    unsafe fn sum_listed(&mut self, strip: *const f32, panels: Panels, listed: &[u32], mut fetch: Fetch) {
        let mut rest = listed;
        if const { ROWS == L::TILE_ROWS && L::UNROLLS } {
            while rest.len() >= ROUND + AHEAD {
                fetch.round();
                // SAFETY: only the strip's steps are listed.
                unrolled!(turn < ROUND => unsafe { self.step(strip, panels, rest[turn] as usize, rest[turn + AHEAD] as usize) });
                rest = &rest[ROUND..];
            }
        }
        for (&step, &later) in rest.iter().zip(&rest[AHEAD..]) {
            // SAFETY: only the strip's steps are listed.
            unsafe { self.step(strip, panels, step as usize, later as usize) };
        }
    }

    #[inline(always)]
    unsafe fn step(&mut self, strip: *const f32, panels: Panels, step: usize, later: usize) {
        let mut factors = [L::zero(); VECTORS];
        unrolled!(vector < VECTORS => {
            // SAFETY: the panels hold this step for each vector.
            factors[vector] = unsafe { L::read(panels.at(vector, step)) };
            prefetch_address(panels.at(vector, later).cast());
        });
        // Left to itself, the compiler may fetch all scalars first, and then runs out of registers.
        compiler_fence(Ordering::SeqCst);
        unrolled!(row < ROWS => {
            // SAFETY: the strip holds this step for each row.
            let scalar = L::splat(unsafe { strip.add(step).add(row * STRIP_STRIDE).read() });
            unrolled!(vector < VECTORS => self.0[row][vector] = scalar.multiply_factors(factors[vector], self.0[row][vector]));
        });
        compiler_fence(Ordering::SeqCst);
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
