//! The hash that turns ids into keys. It is frozen: model files hold keys, never the ids themselves.

/// 2⁶⁴ divided by the golden ratio.
pub(super) const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
pub(super) const MIX_FACTORS: [u64; 2] = [0xBF58_476D_1CE4_E5B9, 0x94D0_49BB_1331_11EB];

/// SplitMix64's finalizer: a bijection in which every input bit reaches every output bit.
#[inline]
pub(crate) const fn mix(mut value: u64) -> u64 {
    value = (value ^ (value >> 30)).wrapping_mul(MIX_FACTORS[0]);
    value = (value ^ (value >> 27)).wrapping_mul(MIX_FACTORS[1]);
    value ^ (value >> 31)
}

/// The seed that keeps equal ids of different columns apart.
pub(crate) fn space(name: &str) -> u64 {
    key(GOLDEN, name.as_bytes())
}

/// An id's key. Within a space, ids of one length up to 8 bytes never collide.
#[inline]
pub(crate) fn key(space: u64, id: &[u8]) -> u64 {
    let mut state = start(space, id.len());
    let mut rest = id;
    while let Some((word, tail @ [_, ..])) = rest.split_first_chunk() {
        state = mix(state ^ u64::from_le_bytes(*word));
        rest = tail;
    }
    mix(state ^ padded_word(rest))
}

/// `key` without a branch, for an id that is the first `len` ≤ 8 of these bytes.
#[inline]
pub(crate) fn short_key(space: u64, bytes: [u8; 8], len: usize) -> u64 {
    debug_assert!(len <= 8);
    let kept = !u64::MAX.unbounded_shl(8 * len as u32);
    mix(start(space, len) ^ (u64::from_le_bytes(bytes) & kept))
}

/// One hash of an ordered pair. Either may be a small number, such as a seed or a step.
#[inline]
pub(crate) const fn combine(first: u64, second: u64) -> u64 {
    mix(mix(first.wrapping_add(GOLDEN)) ^ second)
}

#[inline]
fn start(space: u64, len: usize) -> u64 {
    space.wrapping_add(GOLDEN.wrapping_mul(len as u64))
}

/// Up to 8 bytes as a little-endian number. Overlapping loads spare a copy of unknown length.
#[inline]
fn padded_word(bytes: &[u8]) -> u64 {
    let len = bytes.len();
    if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u64::from(u32::from_le_bytes(*low)) | u64::from(u32::from_le_bytes(*high)) << (8 * (len - 4))
    } else if len > 0 {
        let placed = |index: usize| u64::from(bytes[index]) << (8 * index);
        placed(0) | placed(len / 2) | placed(len - 1)
    } else {
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From the Python in docs/numerics.md. A change here breaks every saved model.
    #[test]
    fn keys_are_frozen() {
        assert_eq!(space("C1"), 0x1ABA_B566_D840_B5E1);
        assert_eq!(combine(1, 2), 0x081A_5C13_7785_6B73);
        let vectors = [
            ("", 0x7980_CC78_D585_B0E1),
            ("7", 0xABB9_493B_2CD1_7991),
            ("42", 0x429B_93F2_9BC6_415B),
            ("abc", 0x1CD8_993B_6229_82D9),
            ("1234", 0x24AB_4610_A249_EADD),
            ("hello", 0x7824_E199_E8AE_9E10),
            ("1234567", 0x2F96_9225_3170_179D),
            ("68fd1e64", 0xC5A4_6770_9710_3C95),
            ("123456789", 0xB679_F2EB_2867_2AEF),
            ("0123456789abcdef", 0xA7D5_E65C_1861_2343),
            ("点击率预估模型", 0xBDC9_3BE0_92CB_8A50),
        ];
        for (id, expected) in vectors {
            assert_eq!(key(space("C1"), id.as_bytes()), expected, "{id}");
        }
    }

    #[test]
    fn a_short_key_ignores_the_bytes_after_the_id() {
        let bytes = *b"68fd1e64";
        for len in 0..=8 {
            assert_eq!(short_key(7, bytes, len), key(7, &bytes[..len]));
        }
    }

    #[test]
    fn counting_ids_spread_evenly_and_never_collide() {
        let spaces = [space("C1"), space("C2")];
        let mut keys: Vec<u64> =
            (0..128_000).flat_map(|id| spaces.map(|space| key(space, id.to_string().as_bytes()))).collect();
        keys.sort_unstable();
        assert!(keys.windows(2).all(|pair| pair[0] != pair[1]));
        assert!(keys.chunk_by(|a, b| a >> 56 == b >> 56).all(|shard| (850..1150).contains(&shard.len())));
    }
}
