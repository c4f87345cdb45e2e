//! An exact sum of `f32` values.

use wire::{Codec, Malformed, Reader};

/// Limb `i` counts units of 2^(32·i − 150). Carries stay in their limb, which has room for 2^72 terms.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Sum([i128; 8]);

impl Sum {
    /// An infinity counts as 2^128.
    pub fn add(&mut self, value: f32) {
        let bits = value.to_bits();
        let exponent = bits >> 23 & 0xff;
        let mantissa = bits & 0x7f_ffff | u32::from(exponent > 0) << 23;
        let units = i64::from(mantissa) << (exponent.max(1) % 32);
        self.0[exponent as usize / 32] += i128::from(if value < 0.0 { -units } else { units });
    }

    pub fn merge(&mut self, other: &Self) {
        for (mine, theirs) in self.0.iter_mut().zip(other.0) {
            *mine = mine.wrapping_add(theirs);
        }
    }

    pub fn value(&self) -> f64 {
        let unit = |limb: u64| f64::from_bits((1023 - 150 + 32 * limb) << 52);
        (0..).zip(self.0).map(|(limb, units)| units as f64 * unit(limb)).sum()
    }
}

impl Codec for Sum {
    fn put(&self, out: &mut Vec<u8>) {
        i128::put_all(&self.0, out);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let mut sum = Self::default();
        for limb in &mut sum.0 {
            *limb = reader.take()?;
        }
        Ok(sum)
    }
}
