//! The innermost loop: a few rows by a few vectors of output, summed in registers.

use std::sync::atomic::{Ordering, compiler_fence};

use super::destination::Destination;
use super::matrix::{Addresses, Matrix};
use crate::math::lanes::{LANES, LaneJob, Lanes};
use crate::math::memory::{prefetch_address, prefetch_far};
use crate::math::{Activation, vector};

/// The terms in one round of the loop.
pub(super) const ROUND: usize = 4;
/// How many lines ahead the panels are fetched from the second-level cache.
pub(super) const AHEAD: usize = 8;

/// The most terms in a strip.
pub(super) const MAX_TERMS: usize = 512;
/// One line more than a row needs, so that the rows fall into different sets of the cache.
pub(super) const STRIP_STRIDE: usize = MAX_TERMS + LANES;

/// A copy of a few rows of the left factor. Since their stride is a constant, one register leads to all.
#[derive(Clone, Copy)]
pub(super) struct Strip<'a> {
    pub first: *const f32,
    pub terms: usize,
    /// The terms to take, unless that is all of them, and then `AHEAD` more that are only fetched.
    pub listed: Option<&'a [u32]>,
}

/// The rows that the next strip will use, of up to three matrices. Tile `i` fetches row `i` of each, a bit every round.
#[derive(Clone, Copy)]
pub(super) struct NextRows<'a> {
    pub matrices: [Addresses<'a>; 3],
    pub round_stride: usize,
}

/// One tile's share of `NextRows`.
struct RowPrefetch {
    addresses: [*mut f32; 3],
    stride: usize,
}

impl RowPrefetch {
    #[inline(always)]
    fn round(&mut self) {
        for address in &mut self.addresses {
            prefetch_far(address.cast());
            *address = address.wrapping_add(self.stride);
        }
    }
}

/// `target = start + strip × panels`, for as many rows as a tile has at most. Of the activations it
/// takes care of ReLU alone.
///
/// # Safety
/// The strip has the target's rows and the panels its columns, both for every term that is taken.
#[inline(always)]
pub(super) unsafe fn multiply_strip<L: Lanes>(
    strip: Strip,
    panels: Matrix,
    target: Destination,
    next: NextRows,
) {
    let [rows, columns] = target.shape();
    if rows == L::TILE_ROWS {
        let product = StripProduct { strip, panels, target, next };
        return match L::TILE_ROWS {
            8 => product.rows::<L, 8>(),
            6 => product.rows::<L, 6>(),
            5 => product.rows::<L, 5>(),
            2 => product.rows::<L, 2>(),
            _ => unreachable!("no kernel has such a tile"),
        };
    }
    let mut row = 0;
    while row < rows {
        let strip = Strip { first: strip.first.wrapping_add(row * STRIP_STRIDE), ..strip };
        let height = 1 << (rows - row).ilog2();
        let product =
            StripProduct { strip, panels, target: target.part(&(row..row + height), &(0..columns)), next };
        match height {
            4 if L::TILE_ROWS > 4 => product.rows::<L, 4>(),
            2 => product.rows::<L, 2>(),
            _ => product.rows::<L, 1>(),
        }
        row += height;
    }
}

/// Made only by `multiply_strip`, so its caller's promise holds for the fields.
struct StripProduct<'a> {
    strip: Strip<'a>,
    panels: Matrix<'a>,
    target: Destination<'a>,
    next: NextRows<'a>,
}

impl StripProduct<'_> {
    /// Covers a target of `ROWS` rows with the widest tiles that fit, and avoids ending on a narrow one.
    #[inline(always)]
    fn rows<L: Lanes, const ROWS: usize>(&self) {
        let [_, columns] = self.target.shape();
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
            L::enter(Tiles::<ROWS, VECTORS, WHOLE> { product: self, first, count });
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
    product: &'a StripProduct<'a>,
    first: usize,
    count: usize,
}

impl<const ROWS: usize, const VECTORS: usize, const WHOLE: bool> LaneJob for Tiles<'_, ROWS, VECTORS, WHOLE> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let StripProduct { strip, panels, target, next } = self.product;
        let width = if WHOLE { LANES } else { target.shape()[1] % LANES };
        assert!(
            ROWS == target.shape()[0]
                && (self.first + self.count * VECTORS - 1) * LANES + width <= target.shape()[1]
        );
        for index in 0..self.count {
            let first = self.first + index * VECTORS;
            let (column, row) = (first * LANES, first / VECTORS);
            let fetch = match row < next.matrices[0].shape()[0] {
                true => RowPrefetch {
                    addresses: next.matrices.map(|matrix| matrix.at(row, 0)),
                    stride: next.round_stride,
                },
                false => RowPrefetch { addresses: [strip.first.cast_mut(); 3], stride: 0 },
            };
            let panels = panels.rows(first..first + VECTORS);
            let mut tile = Tile([[L::zero(); VECTORS]; ROWS]);
            // SAFETY: the tile lies within the target, which the strip and the panels cover.
            unsafe {
                tile.start(target, column, width);
                match strip.listed {
                    Some(terms) => tile.sum_listed(strip.first, panels, terms, fetch),
                    None => tile.sum(strip.first, panels, strip.terms, fetch),
                }
                tile.finish(target, column, width);
            }
        }
    }
}

/// Its methods need a strip and panels as `multiply_strip` does, and a target with
/// `ROWS` rows, and `VECTORS` vectors of `width` floats from `column` on.
struct Tile<L, const ROWS: usize, const VECTORS: usize>([[L; VECTORS]; ROWS]);

impl<L: Lanes, const ROWS: usize, const VECTORS: usize> Tile<L, ROWS, VECTORS> {
    #[inline(always)]
    unsafe fn start(&mut self, target: &Destination, column: usize, width: usize) {
        if let (_, Some(start), _) = target.views() {
            unrolled!(row < ROWS => for vector in 0..VECTORS {
                // SAFETY: the start has the target's shape.
                self.0[row][vector] = unsafe { L::read_up_to(start.at(row, column + vector * LANES), width) };
            });
        }
    }

    #[inline(always)]
    unsafe fn sum(&mut self, strip: *const f32, panels: Matrix, terms: usize, mut fetch: RowPrefetch) {
        // Tiles at the lower edge are rare, and not worth the code.
        let mut done = 0;
        if const { ROWS == L::TILE_ROWS && L::UNROLLS } {
            for _ in 0..terms / ROUND {
                fetch.round();
                // SAFETY: the term is below `terms`.
                unrolled!(term < ROUND => unsafe { self.add_term(strip, panels, usize::wrapping_add(done, term), usize::wrapping_add(done + AHEAD, term)) });
                done += ROUND;
            }
        }
        for term in done..terms {
            // SAFETY: the term is below `terms`.
            unsafe { self.add_term(strip, panels, term, term + AHEAD) };
        }
    }

    #[inline(always)]
    unsafe fn sum_listed(
        &mut self,
        strip: *const f32,
        panels: Matrix,
        listed: &[u32],
        mut fetch: RowPrefetch,
    ) {
        let mut rest = listed;
        if const { ROWS == L::TILE_ROWS && L::UNROLLS } {
            while rest.len() >= ROUND + AHEAD {
                fetch.round();
                // SAFETY: only the strip's terms are listed.
                unrolled!(index < ROUND => unsafe { self.add_term(strip, panels, rest[index] as usize, rest[index + AHEAD] as usize) });
                rest = &rest[ROUND..];
            }
        }
        for (&term, &later) in rest.iter().zip(&rest[AHEAD..]) {
            // SAFETY: only the strip's terms are listed.
            unsafe { self.add_term(strip, panels, term as usize, later as usize) };
        }
    }

    #[inline(always)]
    unsafe fn add_term(&mut self, strip: *const f32, panels: Matrix, term: usize, later: usize) {
        let mut factors = [L::zero(); VECTORS];
        unrolled!(vector < VECTORS => {
            // SAFETY: the panels hold this term for each vector.
            factors[vector] = unsafe { L::read(panels.at(vector, term.wrapping_mul(LANES))) };
            prefetch_address(panels.at(vector, later.wrapping_mul(LANES)).cast());
        });
        // Left to itself, the compiler may fetch all scalars first, and then runs out of registers.
        compiler_fence(Ordering::SeqCst);
        unrolled!(row < ROWS => {
            // SAFETY: the strip holds this term for each row.
            let scalar = L::splat(unsafe { strip.add(term).add(row * STRIP_STRIDE).read() });
            unrolled!(vector < VECTORS => self.0[row][vector] = scalar.multiply_factors(factors[vector], self.0[row][vector]));
        });
        compiler_fence(Ordering::SeqCst);
    }

    #[inline(always)]
    unsafe fn finish(mut self, target: &Destination, column: usize, width: usize) {
        if target.is_last {
            unrolled!(row < ROWS => for sums in &mut self.0[row] {
                *sums = vector::without_negative_zero(*sums);
            });
        }
        let (output, _, activated) = target.views();
        match (target.activation, activated) {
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
        unrolled!(row < ROWS => for vector in 0..VECTORS {
            // SAFETY: the tile lies within the output, which is this task's.
            unsafe { self.0[row][vector].write_up_to(output.at(row, column + vector * LANES), width) };
        });
    }
}
