//! One task's part of a product, in blocks that fit the caches: a block of panels stays in the second
//! level while strips of the left factor, each in the first, pass over it.

use std::mem::MaybeUninit;

use super::destination::Destination;
use super::grid::blocks;
use super::matrix::Matrix;
use super::packed::{panels_shape, rows_per_term};
use super::tile::{AHEAD, MAX_TERMS, NextRows, ROUND, STRIP_STRIDE, Strip, multiply_strip};
use super::zeros;
use crate::math::Activation;
use crate::math::lanes::{LANES, LaneJob, Lanes};

/// Room for a strip. No tile has more than 8 rows.
#[repr(align(64))]
struct StripBuffer(MaybeUninit<[f32; 8 * STRIP_STRIDE]>);

/// `to = start + left × panels`.
#[derive(Clone, Copy)]
pub(super) struct BlockedProduct<'a> {
    pub left: Matrix<'a>,
    pub panels: Matrix<'a>,
    pub to: Destination<'a>,
    pub skips_zeros: bool,
}

impl LaneJob for BlockedProduct<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let (Self { left, panels, skips_zeros, .. }, per_term) = (self, rows_per_term::<L>());
        let ([height, depth], [_, width]) = (left.shape(), self.to.shape());
        assert_eq!((self.to.shape(), panels.shape()), ([height, width], panels_shape::<L>([depth, width])));
        let (mut buffer, mut list) = (StripBuffer(MaybeUninit::uninit()), [0; MAX_TERMS + AHEAD]);
        // Terms that are skipped take no room in the cache.
        let cached_floats = L::CACHED_FLOATS * if skips_zeros { 2 } else { 1 };
        let next_tile = L::TILE_VECTORS * depth.div_ceil(per_term);
        for block in blocks(depth, per_term, MAX_TERMS * per_term) {
            let (to, terms) = (self.to.during(&block, depth), block.len().div_ceil(per_term));
            for columns in blocks(width, LANES, cached_floats / terms.max(LANES)) {
                let panels = panels.rows(columns.start / LANES..columns.end.div_ceil(LANES));
                let panels = panels.columns(block.start / per_term * LANES..panels.shape()[1]);
                for row in (0..height).step_by(L::TILE_ROWS) {
                    let rows = row..height.min(row + L::TILE_ROWS);
                    // SAFETY: these are at most a tile's rows, and a block's terms.
                    let factors = unsafe { copy_rows::<L>(left.part(&rows, &block), &mut buffer) };
                    let listed = if skips_zeros {
                        Some(zeros::list_terms::<L>(factors, next_tile, &mut list))
                    } else {
                        None
                    };
                    if listed.is_some_and(|listed| listed.len() == AHEAD) && to.is_resumed && !to.is_last {
                        continue;
                    }
                    let rounds = listed.map_or(terms, |listed| listed.len() - AHEAD) / ROUND;
                    let next = rows.end..height.min(rows.end + L::TILE_ROWS);
                    let (output, _, activated) = to.part(&next, &columns).views();
                    let activated = activated.map_or(output.addresses(), Matrix::addresses);
                    let next = NextRows {
                        matrices: [left.part(&next, &block).addresses(), output.addresses(), activated],
                        round_stride: block.len().max(columns.len()).div_ceil(rounds.max(1)).min(LANES),
                    };
                    let (strip, to) =
                        (Strip { first: factors.at(0, 0), terms, listed }, to.part(&rows, &columns));
                    // SAFETY: the strip has these rows and the panels these columns, both for the block's
                    // terms. The padding after those is zero, and so never listed.
                    unsafe { multiply_strip::<L>(strip, panels, to, next) };
                    if matches!(to.activation, Activation::Tanh | Activation::Sigmoid) {
                        to.finish::<L>();
                    }
                }
            }
        }
    }
}

/// Copies rows as the factors of a tile, in whole vectors.
///
/// # Safety
/// There are at most 8 rows, of at most `MAX_TERMS` terms.
#[inline(always)]
unsafe fn copy_rows<'a, L: Lanes>(source: Matrix, buffer: &'a mut StripBuffer) -> Matrix<'a> {
    let (run, [rows, columns]) = (LANES * rows_per_term::<L>(), source.shape());
    let buffer = buffer.0.as_mut_ptr().cast::<f32>();
    for column in (0..columns).step_by(run) {
        let (left, first) = (columns - column, buffer.wrapping_add(column / rows_per_term::<L>()));
        for row in 0..rows {
            // SAFETY: the caller's promise, and `left` floats remain in the row.
            unsafe {
                let mut factors = L::read_up_to(source.at(row, column), left);
                if L::PAIRED {
                    let next = L::read_up_to(source.at(row, column + LANES), left.saturating_sub(LANES));
                    factors = factors.pair_along(next);
                }
                factors.write(first.add(row * STRIP_STRIDE));
            }
        }
    }
    // SAFETY: these floats were written above, and the buffer stays borrowed.
    unsafe { Matrix::from_raw(buffer, [rows, columns.div_ceil(run) * LANES], STRIP_STRIDE) }
}
