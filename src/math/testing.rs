//! What the tests of the kernels share.

use super::{Kernel, hash, random};

pub(super) fn noise(seed: u64, len: usize, limit: f32) -> Vec<f32> {
    (0..len as u64).map(|index| random::symmetric(seed, index, limit)).collect()
}

pub(super) fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}

pub(super) struct Digest(u64);

impl Digest {
    pub fn add(&mut self, values: &[f32]) {
        self.0 = bits(values).into_iter().map(u64::from).fold(self.0, hash::combine);
    }
}

/// Demands the same bits of every kernel that has fused multiply-add, on every platform, for good.
pub(super) fn assert_frozen(expected: u64, compute: impl Fn(Kernel, &mut Digest)) {
    for kernel in Kernel::tested().into_iter().filter(|kernel| kernel.name() != "portable") {
        let mut digest = Digest(0);
        compute(kernel, &mut digest);
        assert!(digest.0 == expected, "{} gave {:#018x}, not {expected:#018x}", kernel.name(), digest.0);
    }
}
