//! Brain floats: the upper half of an `f32`.

use std::str::FromStr;

wire::choice! {
    /// The width of the factors in a matrix product, or of the numbers on the wire.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) enum Precision {
        #[default]
        0 => F32,
        1 => Bf16,
    }
}

impl Precision {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
        }
    }
}

impl FromStr for Precision {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        [Self::F32, Self::Bf16].into_iter().find(|known| known.name() == name).ok_or("expected f32 or bf16")
    }
}

/// Rounds to nearest, ties to even. A NaN stays one.
#[inline(always)]
pub(super) fn round(value: f32) -> u16 {
    let bits = value.to_bits();
    let rounded = if value.is_nan() { bits | 0x40_0000 } else { bits + 0x7FFF + (bits >> 16 & 1) };
    (rounded >> 16) as u16
}

#[inline(always)]
pub(crate) fn widen(half: u16) -> f32 {
    f32::from_bits(u32::from(half) << 16)
}

/// Replaces the contents of `out`.
pub(crate) fn to_bf16(values: &[f32], out: &mut Vec<u16>) {
    out.clear();
    out.extend(values.iter().map(|&value| round(value)));
}

/// Replaces the contents of `out`.
pub(crate) fn from_bf16(halves: &[u16], out: &mut Vec<f32>) {
    out.clear();
    out.extend(halves.iter().map(|&half| widen(half)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_goes_to_the_nearest_and_ties_to_even() {
        let bits =
            [0x3F80_7FFF, 0x3F80_8000, 0x3F80_8001, 0x3F81_8000, 0xBF81_8000, 0xFF80_0000, 0x7F80_0001, !0];
        let (mut halves, mut values) = (vec![9], vec![9.0]);
        to_bf16(&bits.map(f32::from_bits), &mut halves);
        assert_eq!(halves, [0x3F80, 0x3F80, 0x3F81, 0x3F82, 0xBF82, 0xFF80, 0x7FC0, 0xFFFF]);
        from_bf16(&halves[..3], &mut values);
        assert_eq!(values, [1.0, 1.0, 1.0 + 1.0 / 128.0]);
    }
}
