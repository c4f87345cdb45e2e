//! Integers of up to 32 bits that follow each other with no gap, lowest bit first.

/// Fills `out` with the integers from this bit on. Bytes past the end count as zeros.
#[inline]
pub(crate) fn unpack(bytes: &[u8], first_bit: usize, width: usize, out: &mut [u32]) {
    #[cfg(target_arch = "x86_64")]
    let done = if width <= avx2::MAX_WIDTH && is_x86_feature_detected!("avx2") {
        // SAFETY: the CPU has AVX2.
        unsafe { avx2::unpack(bytes, first_bit, width, out) }
    } else {
        0
    };
    #[cfg(not(target_arch = "x86_64"))]
    let done = 0;
    let mask = (1 << width) - 1;
    for (index, out) in out.iter_mut().enumerate().skip(done) {
        let bit = first_bit + index * width;
        *out = (word(bytes, bit / 8) >> (bit % 8) & mask) as u32;
    }
}

/// Eight bytes as a little-endian number, with zeros for those past the end.
#[inline(always)]
pub(crate) fn word(bytes: &[u8], at: usize) -> u64 {
    let rest = bytes.get(at..).unwrap_or_default();
    match rest.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    /// Such an integer lies within four bytes, wherever it starts.
    pub const MAX_WIDTH: usize = 25;

    /// Eight integers at a time, which fill `width` bytes. Tells how many it wrote.
    #[target_feature(enable = "avx2")]
    pub fn unpack(bytes: &[u8], first_bit: usize, width: usize, out: &mut [u32]) -> usize {
        // A shuffle stays within each half of the vector, so each four integers get a load of their own.
        let (low_bit, high_bit) = (first_bit % 8, first_bit % 8 + 4 * width);
        let starts = _mm256_set_m128i(_mm_set1_epi32((high_bit % 8) as i32), _mm_set1_epi32(low_bit as i32));
        let steps =
            _mm256_mullo_epi32(_mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3), _mm256_set1_epi32(width as i32));
        let bits = _mm256_add_epi32(starts, steps);
        let first_bytes = _mm256_mullo_epi32(_mm256_srli_epi32::<3>(bits), _mm256_set1_epi32(0x0101_0101));
        let places = _mm256_add_epi32(first_bytes, _mm256_set1_epi32(0x0302_0100));
        let (shifts, mask) =
            (_mm256_and_si256(bits, _mm256_set1_epi32(7)), _mm256_set1_epi32((1 << width) - 1));
        let (mut start, mut done) = (first_bit / 8, 0);
        for eight in out.as_chunks_mut::<8>().0 {
            let Some(window) = bytes.get(start..).and_then(<[u8]>::first_chunk::<32>) else { break };
            let (low, high) = (&window[..16], &window[high_bit / 8..][..16]);
            // SAFETY: each slice has the 16 bytes that are read from it.
            let halves = unsafe { _mm256_loadu2_m128i(high.as_ptr().cast(), low.as_ptr().cast()) };
            let values = _mm256_srlv_epi32(_mm256_shuffle_epi8(halves, places), shifts);
            // SAFETY: the array has the 32 bytes that are written.
            unsafe { _mm256_storeu_si256(eight.as_mut_ptr().cast(), _mm256_and_si256(values, mask)) };
            (start, done) = (start + width, done + 8);
        }
        done
    }
}

#[test]
fn every_width_and_start_reads_as_it_does_bit_by_bit() {
    let bytes: Vec<u8> = (0..150).map(|at| super::random::below(1, at, 256) as u8).collect();
    let bit = |at: usize| bytes.get(at / 8).map_or(0, |byte| u32::from(byte >> (at % 8) & 1));
    for (width, first) in (0..=32).flat_map(|width| (0..17).map(move |first| (width, first))) {
        let mut found = vec![u32::MAX; 8 * bytes.len() / width.max(1) + first];
        unpack(&bytes, first, width, &mut found);
        for (index, found) in found.into_iter().enumerate() {
            let expected = (0..width).map(|place| bit(first + index * width + place) << place).sum::<u32>();
            assert_eq!(found, expected, "integer {index} of {width} bits, from bit {first}");
        }
    }
}
