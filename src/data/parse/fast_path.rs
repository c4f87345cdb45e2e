//! The fast path for what most tables hold: short ids and small counts in neighbouring cells.
//! Cell lengths and empty cells come at random, so nothing here branches on them.

use std::hint::select_unpredictable;
use std::sync::LazyLock;

use super::cells::SplitRow;
use crate::math::{hash, scalar, short_cells, with_avx2};

const ONES: u64 = 0x0101_0101_0101_0101;
const LOGGED_COUNTS: usize = 1 << 16;

/// A look-up is several times faster than the logarithm.
static LOGS: LazyLock<Vec<f32>> =
    LazyLock::new(|| (0..LOGGED_COUNTS).map(|count| scalar::log1p(count as f32)).collect());

/// `log1p` of a small whole number.
#[inline]
pub(super) fn log_of_count(value: f64) -> Option<f32> {
    LOGS.get(value as usize).copied().filter(|_| value as u32 as f64 == value)
}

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

    #[inline(always)]
    fn bounds<'a>(&self, row: SplitRow<'a>) -> &'a [u32] {
        &row.bounds[self.cell..=self.cell + self.count]
    }

    /// Each cell's start and length.
    #[inline(always)]
    fn extents(&self, row: SplitRow<'_>) -> impl Iterator<Item = (usize, usize)> {
        let bounds = self.bounds(row);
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
        if let Some(mut others) = short_cells::keys(row.text, self.bounds(row), |at| columns[at].1, out) {
            while others != 0 {
                let at = others.trailing_zeros() as usize;
                out[at] = id_key(columns[at].1, row.cell(self.cell + at));
                others &= others - 1;
            }
            return;
        }
        with_avx2(
            #[inline(always)]
            move || {
                for (((start, length), &(_, space)), out) in self.extents(row).zip(columns).zip(out) {
                    *out = match word(row.text, start) {
                        Some(bytes) if length <= 8 && !may_end_in_point_zero(bytes, length) => {
                            hash::short_key(space, bytes, length)
                        }
                        _ => id_key(space, &row.text[start..start + length]),
                    };
                }
            },
        );
    }

    /// Replaces those of the input's keys for which `mended` has another.
    pub fn mend_fractions(
        &self,
        row: SplitRow<'_>,
        columns: &[(usize, u64)],
        keys: &mut [u64],
        mended: impl Fn(u64, &[u8]) -> Option<u64>,
    ) {
        let places = columns[self.first..].iter().zip(&mut keys[self.first..]);
        for ((start, length), (&(_, space), key)) in self.extents(row).zip(places) {
            let may_have_comma = |bytes| length > 8 || has_comma(bytes, length);
            if word(row.text, start).is_none_or(may_have_comma) {
                *key = mended(space, &row.text[start..start + length]).unwrap_or(*key);
            }
        }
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
        if let Some(others) = short_cells::counts(row.text, self.bounds(row), limit, &value, out) {
            return others;
        }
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

/// Whether a comma is among the first `length` ≤ 8 bytes.
#[inline(always)]
fn has_comma(bytes: [u8; 8], length: usize) -> bool {
    let differences = u64::from_le_bytes(bytes) ^ (ONES * u64::from(b','));
    let zeros = differences.wrapping_sub(ONES) & !differences & (ONES * 0x80);
    (zeros.trailing_zeros() as usize) < 8 * length
}

/// The key of an id that is the first `length` ≤ 8 of these bytes, if it has nothing to trim, mend or check.
#[inline(always)]
pub(super) fn plain_key(space: u64, bytes: [u8; 8], length: usize) -> Option<u64> {
    // Spaces, commas and points come before the slash in ASCII. A borrow spoils only the bytes after it.
    let word = u64::from_le_bytes(bytes);
    let others = (word.wrapping_sub(ONES * u64::from(b'/')) | word) & (ONES * 0x80);
    (others.trailing_zeros() as usize >= 8 * length).then(|| hash::short_key(space, bytes, length))
}

#[inline(always)]
fn may_end_in_point_zero(bytes: [u8; 8], length: usize) -> bool {
    u64::from_le_bytes(bytes).rotate_right((8 * length as u32).wrapping_sub(16)) as u16
        == u16::from_le_bytes(*b".0")
}

/// Data frames write a column of whole numbers as `7.0` once it has an empty cell. That is still the id `7`.
#[inline(never)]
pub(super) fn id_key(space: u64, id: &[u8]) -> u64 {
    let is_whole = |text: &&[u8]| matches!(text.strip_prefix(b"-").unwrap_or(text), digits @ [_, ..] if digits.iter().all(u8::is_ascii_digit));
    hash::key(space, id.strip_suffix(b".0").filter(is_whole).unwrap_or(id))
}

/// The value of the first `length` ≤ 8 bytes, and whether they are all digits, without which it means nothing.
#[inline(always)]
fn short_whole(bytes: [u8; 8], length: usize) -> (u32, bool) {
    // Two shifts, since one by all 64 bits would be a special case.
    let shift = 32 - 4 * length as u32;
    let digits = (u64::from_le_bytes(bytes) ^ (ONES * 0x30)) << shift << shift;
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    let all_digits = (digits.wrapping_add(ONES * 0x76) | digits) & (ONES * 0x80) == 0;
    ((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as u32, all_digits)
}

#[cfg(test)]
mod tests {
    use super::{id_key, plain_key, short_whole};
    use crate::data::cell::{NumberStyle, read_number};
    use crate::math::random;

    #[test]
    fn a_plain_key_is_that_of_an_id_with_nothing_to_trim_or_mend() {
        const LETTERS: &[u8] = b"0000119azAZ_/~ \t\0,.-\x80\xc3\xff";
        for case in 0..50_000 {
            let letter = |at: usize| LETTERS[random::below(case, at as u64, LETTERS.len() as u64) as usize];
            let (bytes, length) = (std::array::from_fn(letter), random::below(case, 8, 9) as usize);
            let id = &bytes[..length];
            let is_plain = id.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_/~".contains(byte));
            assert_eq!(
                plain_key(case, bytes, length),
                is_plain.then(|| id_key(case, id)),
                "{}",
                id.escape_ascii()
            );
        }
    }

    #[test]
    fn random_text_reads_as_the_standard_library_reads_it() {
        const LETTERS: &[u8] = b"0123456789012345678901234567890123456789..-e+x/:\xb5";
        for case in 0..200_000 {
            let length = random::below(case, 0, 19) as usize;
            let text: Vec<u8> =
                (1..20).map(|at| LETTERS[random::below(case, at, LETTERS.len() as u64) as usize]).collect();
            let word = String::from_utf8_lossy(&text[..length]);
            let expected = word.parse::<f64>().ok().filter(|&value| (value as f32).is_finite());
            let read = read_number(&text[..length], NumberStyle::PLAIN).or_error(b"").ok().flatten();
            assert_eq!(read, expected, "{word}");
            if (1..=8).contains(&length) {
                let whole = word.parse().ok().filter(|_| text[0] != b'+');
                let (value, good) = short_whole(*text.first_chunk().unwrap(), length);
                assert_eq!(good.then_some(value), whole, "{word}");
            }
        }
    }
}
