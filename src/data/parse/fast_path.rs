//! The fast path for what most tables hold: short ids and small counts in neighbouring cells.
//! Cell lengths and empty cells come at random, so nothing here branches on them.

use std::hint::select_unpredictable;
use std::sync::LazyLock;

use super::cells::SplitRow;
use super::encode::id_key;
use crate::math::{hash, scalar, with_avx2};

const LOGGED_COUNTS: usize = 1 << 16;

/// A look-up is several times faster than the logarithm.
static LOGS: LazyLock<Vec<f32>> =
    LazyLock::new(|| (0..LOGGED_COUNTS).map(|count| scalar::log1p(count as f32)).collect());

/// Up to 64 columns of one input that stand side by side in the table too.
#[derive(Clone)]
pub(super) struct AdjacentCells {
    /// The first one's place among the input's columns, and among the row's cells.
    pub first: usize,
    cell: usize,
    count: usize,
    /// Whether numbers have a mean or a deviation.
    scaled: bool,
}

impl AdjacentCells {
    pub fn over(cells: impl Iterator<Item = usize>, scaled: bool) -> Vec<Self> {
        let mut spans: Vec<Self> = Vec::new();
        for (first, cell) in cells.enumerate() {
            match spans.last_mut() {
                Some(span) if span.cell + span.count == cell && span.count < 64 => span.count += 1,
                _ => spans.push(Self { first, cell, count: 1, scaled }),
            }
        }
        spans
    }

    /// Each cell's start and length.
    #[inline(always)]
    fn extents(&self, row: SplitRow<'_>) -> impl Iterator<Item = (usize, usize)> {
        let bounds = &row.bounds[self.cell..=self.cell + self.count];
        bounds.iter().zip(&bounds[1..]).map(|(before, end)| {
            let start = before.wrapping_add(1);
            (start as usize, (end - start) as usize)
        })
    }

    /// Appends the cells' keys, given each of the input's columns with its space.
    #[inline]
    pub fn keys(&self, row: SplitRow<'_>, columns: &[(usize, u64)], out: &mut Vec<u64>) {
        let start = out.len();
        out.resize(start + self.count, 0);
        let (columns, out) = (&columns[self.first..], &mut out[start..]);
        with_avx2(
            #[inline(always)]
            move || {
                for (((start, length), &(_, space)), out) in self.extents(row).zip(columns).zip(out) {
                    *out = match word(row.text, start) {
                        Some(bytes) if length <= 8 && !may_end_in_point_zero(bytes, length) => {
                            hash::short_key(space, bytes, length)
                        }
                        _ => other_key(space, &row.text[start..start + length]),
                    };
                }
            },
        );
    }

    /// Writes the cells that are empty or small counts among the input's numbers, and returns a mask of the others.
    #[inline]
    pub fn counts(&self, row: SplitRow<'_>, log1p: bool, scales: &[(f32, f32)], out: &mut [f32]) -> u64 {
        let out = &mut out[self.first..];
        let others = match log1p.then(|| LOGS.first_chunk::<LOGGED_COUNTS>()).flatten() {
            Some(logs) => {
                self.convert(row, out, LOGGED_COUNTS as u32, |count| logs[count as usize % LOGGED_COUNTS])
            }
            None => self.convert(row, out, u32::MAX, |count| count as f32),
        };
        if self.scaled {
            for (((_, length), (mean, std)), out) in self.extents(row).zip(&scales[self.first..]).zip(out) {
                *out = f32::from_bits(select_unpredictable(length > 0, ((*out - mean) / std).to_bits(), 0));
            }
        }
        others
    }

    #[inline(always)]
    fn convert(&self, row: SplitRow<'_>, out: &mut [f32], limit: u32, value: impl Fn(u32) -> f32) -> u64 {
        with_avx2(
            #[inline(always)]
            move || {
                let mut others = 0;
                for (index, ((start, length), out)) in self.extents(row).zip(out).enumerate() {
                    let bytes = word(row.text, start).filter(|_| length <= 8);
                    let (count, digits) = bytes.map_or((0, false), |bytes| short_whole(bytes, length));
                    *out = value(count);
                    others |= u64::from(!digits | (count >= limit)) << index;
                }
                others
            },
        )
    }
}

#[inline(always)]
fn word(text: &[u8], start: usize) -> Option<[u8; 8]> {
    text.get(start..start + 8)?.try_into().ok()
}

#[inline(always)]
fn may_end_in_point_zero(bytes: [u8; 8], length: usize) -> bool {
    u64::from_le_bytes(bytes).rotate_right((8 * length as u32).wrapping_sub(16)) as u16
        == u16::from_le_bytes(*b".0")
}

#[inline(never)]
fn other_key(space: u64, id: &[u8]) -> u64 {
    id_key(space, id)
}

/// The value of the first `length` ≤ 8 bytes, and whether they are all digits, without which it means nothing.
#[inline(always)]
pub(super) fn short_whole(bytes: [u8; 8], length: usize) -> (u32, bool) {
    const ONES: u64 = 0x0101_0101_0101_0101;
    // Two shifts, since one by all 64 bits would be a special case.
    let shift = 32 - 4 * length as u32;
    let digits = (u64::from_le_bytes(bytes) ^ (ONES * 0x30)) << shift << shift;
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (
        (fours.wrapping_mul(10_000 << 32 | 1) >> 32) as u32,
        (digits.wrapping_add(ONES * 0x76) | digits) & (ONES * 0x80) == 0,
    )
}
