//! Cells of up to 8 bytes, four at a time with AVX2. Cell `i` lies between `bounds[i]` and `bounds[i + 1]`.
//!
//! Each function gives a mask of the cells that it left for the caller, or `None` if it did none: without AVX2,
//! for fewer than four cells, or where the text ends within 8 bytes of the last.

/// Writes `hash::key` of each of up to 64 cells. Leaves those that are longer, or that end in `.0`.
#[inline]
pub(crate) fn keys(
    text: &[u8],
    bounds: &[u32],
    space: impl Fn(usize) -> u64,
    out: &mut [u64],
) -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    if avx2::applies(text, bounds) {
        // SAFETY: the CPU has AVX2.
        return Some(unsafe { avx2::keys(text, bounds, space, out) });
    }
    let _ = (text, bounds, space, out);
    None
}

/// Writes `value` of the whole number in each of up to 64 cells, an empty one being 0.
/// Leaves those that are longer, hold anything but digits, or reach `limit`.
#[inline]
pub(crate) fn counts(
    text: &[u8],
    bounds: &[u32],
    limit: u32,
    value: impl Fn(u32) -> f32,
    out: &mut [f32],
) -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    if avx2::applies(text, bounds) {
        // SAFETY: the CPU has AVX2.
        return Some(unsafe { avx2::counts(text, bounds, limit, value, out) });
    }
    let _ = (text, bounds, limit, value, out);
    None
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use crate::math::hash::{GOLDEN, MIX_FACTORS};

    const ONES: u64 = 0x0101_0101_0101_0101;

    #[inline]
    pub fn applies(text: &[u8], bounds: &[u32]) -> bool {
        matches!(bounds, [_, _, _, _, .., last] if *last as usize + 8 <= text.len())
            && is_x86_feature_detected!("avx2")
    }

    /// The first cell of each four. The last four may overlap those before.
    #[inline]
    fn fours(bounds: &[u32]) -> impl Iterator<Item = usize> {
        let cells = bounds.len() - 1;
        (0..cells.div_ceil(4)).map(move |four| (4 * four).min(cells - 4))
    }

    #[inline]
    fn vector(lanes: [u64; 4]) -> __m256i {
        // SAFETY: both types are any 32 bytes.
        unsafe { std::mem::transmute(lanes) }
    }

    #[inline]
    fn lanes(vector: __m256i) -> [u64; 4] {
        // SAFETY: both types are any 32 bytes.
        unsafe { std::mem::transmute(vector) }
    }

    #[inline]
    fn all(lane: u64) -> __m256i {
        vector([lane; 4])
    }

    /// The 8 bytes at the start of each of four cells, and their lengths.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn load(text: &[u8], bounds: &[u32]) -> (__m256i, __m256i) {
        let &[a, b, c, d, e] = &bounds[..5] else { unreachable!() };
        let word = |before: u32| {
            let start = before.wrapping_add(1) as usize;
            text[start..start + 8].first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes))
        };
        let ends = _mm_setr_epi32(b as i32, c as i32, d as i32, e as i32);
        let befores = _mm_setr_epi32(a as i32, b as i32, c as i32, d as i32);
        let lengths = _mm_sub_epi32(_mm_sub_epi32(ends, befores), _mm_set1_epi32(1));
        (vector([word(a), word(b), word(c), word(d)]), _mm256_cvtepu32_epi64(lengths))
    }

    /// AVX2 multiplies only 32 bits by 32.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn multiply(lanes: __m256i, factor: u64) -> __m256i {
        let (low, high) = (all(factor), all(factor >> 32));
        let crossed = _mm256_add_epi64(
            _mm256_mul_epu32(_mm256_srli_epi64::<32>(lanes), low),
            _mm256_mul_epu32(lanes, high),
        );
        _mm256_add_epi64(_mm256_mul_epu32(lanes, low), _mm256_slli_epi64::<32>(crossed))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn mask(lanes: __m256i) -> u64 {
        _mm256_movemask_pd(_mm256_castsi256_pd(lanes)) as u64
    }

    #[target_feature(enable = "avx2")]
    pub fn keys(text: &[u8], bounds: &[u32], space: impl Fn(usize) -> u64, out: &mut [u64]) -> u64 {
        let mut left = 0;
        for at in fours(bounds) {
            let (words, lengths) = load(text, &bounds[at..]);
            let bits = _mm256_slli_epi64::<3>(lengths);
            let words = _mm256_andnot_si256(_mm256_sllv_epi64(all(u64::MAX), bits), words);
            let last_two = _mm256_srlv_epi64(words, _mm256_sub_epi64(bits, all(16)));
            let is_point_zero = _mm256_cmpeq_epi64(last_two, all(u16::from_le_bytes(*b".0").into()));
            left |= mask(_mm256_or_si256(_mm256_cmpgt_epi64(lengths, all(8)), is_point_zero)) << at;

            let spaces = vector([space(at), space(at + 1), space(at + 2), space(at + 3)]);
            let key = _mm256_xor_si256(_mm256_add_epi64(spaces, multiply(lengths, GOLDEN)), words);
            let key = multiply(_mm256_xor_si256(key, _mm256_srli_epi64::<30>(key)), MIX_FACTORS[0]);
            let key = multiply(_mm256_xor_si256(key, _mm256_srli_epi64::<27>(key)), MIX_FACTORS[1]);
            out[at..at + 4].copy_from_slice(&lanes(_mm256_xor_si256(key, _mm256_srli_epi64::<31>(key))));
        }
        left
    }

    #[target_feature(enable = "avx2")]
    pub fn counts(
        text: &[u8],
        bounds: &[u32],
        limit: u32,
        value: impl Fn(u32) -> f32,
        out: &mut [f32],
    ) -> u64 {
        let mut left = 0;
        for at in fours(bounds) {
            let (words, lengths) = load(text, &bounds[at..]);
            // The last digit moves to the top byte, and zeros come in before the first.
            let padding = _mm256_sub_epi64(all(64), _mm256_slli_epi64::<3>(lengths));
            let digits = _mm256_sllv_epi64(_mm256_xor_si256(words, all(ONES * u64::from(b'0'))), padding);
            let pairs = _mm256_maddubs_epi16(digits, _mm256_set1_epi16(1 << 8 | 10));
            let quads = _mm256_madd_epi16(pairs, _mm256_set1_epi32(1 << 16 | 100));
            let counts =
                _mm256_add_epi64(_mm256_mul_epu32(quads, all(10_000)), _mm256_srli_epi64::<32>(quads));

            let are_digits = _mm256_cmpeq_epi64(_mm256_subs_epu8(digits, all(ONES * 9)), all(0));
            let fit = _mm256_and_si256(
                _mm256_cmpgt_epi64(all(9), lengths),
                _mm256_cmpgt_epi64(all(limit.into()), counts),
            );
            left |= (mask(_mm256_and_si256(are_digits, fit)) ^ 0b1111) << at;
            for (out, count) in out[at..at + 4].iter_mut().zip(lanes(counts)) {
                *out = value(count as u32);
            }
        }
        left
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::{hash, random};

    #[test]
    #[cfg_attr(not(target_arch = "x86_64"), ignore = "needs AVX2")]
    fn four_cells_at_a_time_read_as_each_does_alone() {
        const LETTERS: &[u8] = b"00123456789012345678901234567890123456789../:\xb5\0";
        for case in 0..3000 {
            let below = |draw: usize, bound: usize| random::below(case, draw as u64, bound as u64) as usize;
            let letters = |cell: usize| {
                (0..below(cell, 11)).map(move |at| LETTERS[below(100 + 11 * cell + at, LETTERS.len())])
            };
            let cells: Vec<Vec<u8>> = (0..4 + below(99, 61)).map(|cell| letters(cell).collect()).collect();
            let (mut text, mut bounds) = (Vec::new(), vec![u32::MAX]);
            for cell in &cells {
                text.extend(cell);
                bounds.push(text.len() as u32);
                text.push(b'7');
            }
            let spaces: Vec<u64> = (0..cells.len() as u64).map(hash::mix).collect();
            let (mut found_keys, mut found_counts) = (vec![0; cells.len()], vec![0.0; cells.len()]);
            assert_eq!(keys(&text, &bounds, |at| spaces[at], &mut found_keys), None);
            text.extend([b'1'; 7]);
            let left_keys = keys(&text, &bounds, |at| spaces[at], &mut found_keys);
            let left_counts = counts(&text, &bounds, 5_000_000, |count| count as f32, &mut found_counts);
            #[cfg(target_arch = "x86_64")]
            assert_eq!(left_keys.and(left_counts).is_some(), is_x86_feature_detected!("avx2"));
            let Some((left_keys, left_counts)) = left_keys.zip(left_counts) else { continue };
            for (at, cell) in cells.iter().enumerate() {
                let key = (cell.len() <= 8 && !cell.ends_with(b".0")).then(|| hash::key(spaces[at], cell));
                assert_eq!((left_keys >> at & 1 == 0).then_some(found_keys[at]), key);
                let count = format!("0{}", cell.escape_ascii()).parse::<u32>().ok();
                let count = count.filter(|&count| cell.len() <= 8 && count < 5_000_000);
                assert_eq!((left_counts >> at & 1 == 0).then_some(found_counts[at] as u32), count);
            }
        }
    }
}
