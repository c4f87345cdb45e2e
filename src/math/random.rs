//! Random numbers as a function of a seed and an index, so that no draw depends on an earlier one.
//! Name a seed with `hash::combine`. Frozen, since first weights and dropout masks come from here.

use super::hash::{GOLDEN, mix};

/// Output number `index` of SplitMix64 seeded with `seed`.
#[inline]
pub(crate) fn bits(seed: u64, index: u64) -> u64 {
    mix(seed.wrapping_add(GOLDEN.wrapping_mul(index.wrapping_add(1))))
}

/// Uniform in [0, 1), in steps of 2⁻²⁴.
#[inline]
pub(crate) fn uniform(seed: u64, index: u64) -> f32 {
    (bits(seed, index) >> 40) as i32 as f32 / (1 << 24) as f32
}

/// Uniform in [-limit, limit).
#[inline]
pub(crate) fn symmetric(seed: u64, index: u64, limit: f32) -> f32 {
    (2.0 * uniform(seed, index) - 1.0) * limit
}

/// Uniform among the whole numbers below `bound`.
#[inline]
pub(crate) fn below(seed: u64, index: u64, bound: u64) -> u64 {
    ((u128::from(bits(seed, index)) * u128::from(bound)) >> 64) as u64
}

#[cfg(test)]
mod tests {
    use rand_xoshiro::SplitMix64;
    use rand_xoshiro::rand_core::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn the_bits_are_splitmix64() {
        for seed in [0, 1, u64::MAX] {
            let mut reference = SplitMix64::from_seed(seed.to_le_bytes());
            assert!((0..100).all(|index| bits(seed, index) == reference.next_u64()));
        }
    }

    #[test]
    fn draws_are_frozen() {
        assert_eq!(bits(0, 0), 0xE220_A839_7B1D_CDAF);
        assert_eq!(uniform(0, 0), 0xE2_20A8 as f32 / 16_777_216.0);
        assert_eq!(symmetric(0, 0, 0.5), 0x62_20A8 as f32 / 16_777_216.0);
        assert_eq!(below(0, 0, 1000), 883);
    }
}
