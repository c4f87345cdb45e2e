//! The left factor of an integer product.

use super::dots::QUAD;

/// Inputs have 7 bits: AVX2 adds two products in 16 bits, which 8 would overflow.
const LARGEST: f32 = 127.0;
/// Added to a small number, it leaves that number's nearest integer in the lowest bits.
const ROUNDER: f32 = (1 << 23) as f32;

/// A value is about `offset + scale × integer`.
#[derive(Clone, Copy, Default)]
pub(super) struct RowScale {
    pub offset: f32,
    pub scale: f32,
}

/// Spreads the integers evenly from the row's least value to its greatest. The scale is NaN if a value is not finite.
#[inline(always)]
pub(super) fn quantize(values: &[f32], integers: &mut [[u8; QUAD]]) -> RowScale {
    // The compiler vectorizes the least and the greatest of integers, but not those of floats.
    let (mut least, mut greatest) = (i32::MAX, i32::MIN);
    for value in values {
        let rank = flip_negative(value.to_bits().cast_signed());
        (least, greatest) = (least.min(rank), greatest.max(rank));
    }
    let [offset, top] = [least, greatest].map(|rank| f32::from_bits(flip_negative(rank).cast_unsigned()));
    let scale = (top - offset) / LARGEST;
    // Below the normal numbers the inverse would be infinite.
    let inverse = if scale < f32::MIN_POSITIVE { 0.0 } else { 1.0 / scale };
    for (integer, value) in integers.as_flattened_mut().iter_mut().zip(values) {
        *integer = ((value - offset) * inverse + ROUNDER).to_bits() as u8 & LARGEST as u8;
    }
    RowScale { offset, scale: if offset.is_finite() && top.is_finite() { scale } else { f32::NAN } }
}

/// Turns a float's bits into an integer that sorts as the float does, with NaN at either end, and back again.
#[inline(always)]
fn flip_negative(bits: i32) -> i32 {
    bits ^ ((bits >> 31) & i32::MAX)
}
