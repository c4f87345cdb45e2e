//! IEEE 754 half precision, in integer arithmetic without branches, so that loops over it vectorize.

/// The largest finite half.
pub(crate) const MAX: f32 = 65504.0;
/// 2⁻¹⁴. Below it, halves are evenly spaced.
const MIN_NORMAL: f32 = 1.0 / 16384.0;
/// The bits of a float's fraction that a half lacks.
const DROPPED_BITS: u32 = 13;
/// The difference of the two exponent biases, in a float's exponent field.
const BIAS_DIFFERENCE: u32 = (127 - 15) << 23;
const SIGN: u16 = 0x8000;
const INFINITY: u32 = 0x7C00;
const _: () = assert!(cfg!(target_endian = "little"));

#[inline(always)]
pub(crate) fn to_f32(half: u16) -> f32 {
    let magnitude = u32::from(half & !SIGN);
    let normal = (magnitude << DROPPED_BITS) + BIAS_DIFFERENCE * if magnitude < INFINITY { 1 } else { 2 };
    let subnormal = (magnitude as i32 as f32 * (MIN_NORMAL / 1024.0)).to_bits();
    f32::from_bits(u32::from(half & SIGN) << 16 | if magnitude < 1024 { subnormal } else { normal })
}

/// Rounds to nearest, ties to even. What rounds past `MAX` becomes infinite, and so does a NaN.
#[inline(always)]
pub(crate) fn from_f32(value: f32) -> u16 {
    let bits = value.abs().to_bits();
    let normal = (bits + 0xFFF + (bits >> DROPPED_BITS & 1)).wrapping_sub(BIAS_DIFFERENCE) >> DROPPED_BITS;
    // Floats just above 0.5 are spaced as the subnormal halves are, so the addition does the rounding.
    let subnormal = (value.abs() + 0.5).to_bits() - 0.5f32.to_bits();
    signed(value, if value.abs() < MIN_NORMAL { subnormal } else { normal.min(INFINITY) })
}

/// Rounds to one of the two nearest halves, by the top bits of `random`, so that the expected result is `value`.
/// Its magnitude must be at most `MAX`.
#[inline(always)]
pub(crate) fn from_f32_stochastic(value: f32, random: u32) -> u16 {
    // The halves from `MIN_NORMAL` to twice that are spaced as the subnormal ones are.
    let (shift, shift_in_halves) = if value.abs() < MIN_NORMAL { (MIN_NORMAL, 1024) } else { (0.0, 0) };
    let bits = (value.abs() + shift).to_bits() + (random >> (32 - DROPPED_BITS));
    signed(value, ((bits - BIAS_DIFFERENCE) >> DROPPED_BITS) - shift_in_halves)
}

/// Reads halves that lie two to a word, the first in its low bits. The words are floats only by type.
#[inline(always)]
pub(crate) fn unpack(words: &[f32], values: &mut [f32]) {
    // SAFETY: any bits are a `u16`, whose alignment is less than a float's.
    let halves = &unsafe { words.align_to::<u16>() }.1[..values.len()];
    for index in 0..values.len() {
        values[index] = to_f32(halves[index]);
    }
}

/// The inverse of `unpack`. `round` gets each value's index, and the value.
#[inline(always)]
pub(crate) fn pack(values: &[f32], words: &mut [f32], round: impl Fn(u32, f32) -> u16) {
    // SAFETY: as in `unpack`, and any bits are a float too.
    let halves = &mut unsafe { words.align_to_mut::<u16>() }.1[..values.len()];
    for index in 0..values.len() {
        halves[index] = round(index as u32, values[index]);
    }
}

#[inline(always)]
fn signed(value: f32, magnitude: u32) -> u16 {
    (value.to_bits() >> 16) as u16 & SIGN | magnitude as u16
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The standard's definition.
    fn value_of(half: u16) -> f32 {
        let (exponent, fraction) = (i32::from(half >> 10), f32::from(half & 1023) / 1024.0);
        (fraction + f32::from(exponent > 0)) * 2f32.powi(exponent.max(1) - 15)
    }

    #[test]
    fn every_half_has_its_value_and_draws_the_floats_nearest_to_it() {
        for half in 0..INFINITY as u16 {
            let (value, middle) = (value_of(half), value_of(half).midpoint(value_of(half + 1)));
            assert_eq!([to_f32(half), -to_f32(half | SIGN)], [value; 2]);
            let rounded = [value, -value, middle.next_down(), middle, middle.next_up()].map(from_f32);
            assert_eq!(rounded, [half, half | SIGN, half, half + half % 2, half + 1]);
            assert_eq!([0, u32::MAX].map(|random| from_f32_stochastic(value, random)), [half; 2]);
        }
        assert_eq!([MAX, f32::MAX].map(|value| to_f32(from_f32(value))), [MAX, f32::INFINITY]);
        assert!(to_f32(0x7E00).is_nan());
    }

    #[test]
    fn halves_lie_two_to_a_word() {
        for len in 0..20u8 {
            let (values, mut words) = ((0..len).map(f32::from).collect::<Vec<_>>(), [0.0; 10]);
            pack(&values, &mut words, |index, value| from_f32(value + index as f32));
            assert!(len < 2 || words[0].to_bits() == 0x4000_0000);
            let mut read = vec![9.0; values.len()];
            unpack(&words, &mut read);
            assert!(read.iter().zip(&values).all(|(read, value)| *read == 2.0 * value));
        }
    }

    #[test]
    fn stochastic_rounding_has_no_bias() {
        for value in [1.0001, -0.012_345, 3e-5, -1e-8, MIN_NORMAL.next_down(), 65_500.0] {
            let draws = (0..1 << DROPPED_BITS).map(|draw| from_f32_stochastic(value, draw << 19));
            let mean = draws.map(|half| f64::from(to_f32(half))).sum::<f64>() / f64::from(1 << DROPPED_BITS);
            assert!((mean - f64::from(value)).abs() < 4e-12, "{value} has the mean {mean}");
        }
    }
}
