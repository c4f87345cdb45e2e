//! Finding delimiters in text, 64 bytes at a time. Only baseline instructions are used, so it inlines anywhere.

/// Bit `i` is set where `block[i]` is `byte`.
#[inline(always)]
pub(crate) fn mask(block: &[u8; 64], byte: u8) -> u64 {
    mask_of_any(block, [byte])
}

/// Bit `i` is set where `block[i]` is one of `bytes`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn mask_of_any<const N: usize>(block: &[u8; 64], bytes: [u8; N]) -> u64 {
    use std::arch::x86_64::*;
    let mut mask = 0;
    for (index, quarter) in block.as_chunks::<16>().0.iter().enumerate() {
        // SAFETY: SSE2 is part of x86-64, and the load covers exactly the quarter.
        let found = unsafe {
            let text = _mm_loadu_si128(quarter.as_ptr().cast());
            let equal = |byte: u8| _mm_cmpeq_epi8(text, _mm_set1_epi8(byte as i8));
            _mm_movemask_epi8(
                bytes.iter().fold(_mm_setzero_si128(), |any, &byte| _mm_or_si128(any, equal(byte))),
            )
        };
        mask |= (found as u64) << (16 * index);
    }
    mask
}

/// Bit `i` is set where `block[i]` is one of `bytes`.
#[cfg(target_arch = "aarch64")]
#[inline(always)]
pub(crate) fn mask_of_any<const N: usize>(block: &[u8; 64], bytes: [u8; N]) -> u64 {
    use std::arch::aarch64::*;
    // SAFETY: NEON is part of AArch64, and the loads cover exactly the block.
    unsafe {
        // Each match keeps its own bit of a byte; three rounds of pairwise sums then gather the bits.
        let places = vreinterpretq_u8_u64(vdupq_n_u64(0x8040_2010_0804_0201));
        let [a, b, c, d] = [0, 16, 32, 48].map(|start| {
            let text = vld1q_u8(block.as_ptr().add(start));
            let any = bytes
                .iter()
                .fold(vdupq_n_u8(0), |any, &byte| vorrq_u8(any, vceqq_u8(text, vdupq_n_u8(byte))));
            vandq_u8(any, places)
        });
        let sums = vpaddq_u8(vpaddq_u8(a, b), vpaddq_u8(c, d));
        vgetq_lane_u64::<0>(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)))
    }
}

/// Bit `i` is set where `block[i]` is one of `bytes`.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) fn mask_of_any<const N: usize>(block: &[u8; 64], bytes: [u8; N]) -> u64 {
    block.iter().rfold(0, |mask, byte| mask << 1 | u64::from(bytes.contains(byte)))
}

/// The places in `text` of any of `bytes`, in rising order.
#[inline]
pub(crate) fn positions<const N: usize>(text: &[u8], bytes: [u8; N]) -> Positions<'_, N> {
    Positions { text, bytes, scanned: 0, found: 0 }
}

pub(crate) struct Positions<'a, const N: usize> {
    text: &'a [u8],
    bytes: [u8; N],
    /// The end of the block that `found` describes.
    scanned: usize,
    found: u64,
}

impl<const N: usize> Iterator for Positions<'_, N> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.found == 0 {
            let rest = self.text.get(self.scanned..).filter(|rest| !rest.is_empty())?;
            self.found = match (rest.first_chunk(), self.text.last_chunk()) {
                (Some(block), _) => mask_of_any(block, self.bytes),
                (None, Some(overlapping)) => mask_of_any(overlapping, self.bytes) >> (64 - rest.len()),
                (None, None) => {
                    let mut padded = [0; 64];
                    padded[..rest.len()].copy_from_slice(rest);
                    mask_of_any(&padded, self.bytes) & !(u64::MAX << rest.len())
                }
            };
            self.scanned += 64;
        }
        let position = self.scanned - 64 + self.found.trailing_zeros() as usize;
        self.found &= self.found - 1;
        Some(position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::random;

    #[test]
    fn positions_match_a_plain_search_at_every_length() {
        let text: Vec<u8> =
            (0..200).map(|index| b"\t\n\0\xffabc"[random::below(3, index, 7) as usize]).collect();
        for len in 0..=text.len() {
            for bytes in [[b'\t', b'\n'], [0, 0xff], [b'x', b'y']] {
                assert!(positions(&text[..len], bytes).eq((0..len).filter(|&at| bytes.contains(&text[at]))));
            }
        }
    }
}
