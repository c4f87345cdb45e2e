//! The left factor of an integer product.

use super::dots::QUAD;

/// Inputs have 7 bits: AVX2 adds two products in 16 bits, which 8 would overflow.
const LARGEST: f32 = 127.0;
/// Added to a small number, it leaves that number's nearest integer in the lowest bits.
const ROUNDER: f32 = (1 << 23) as f32;
const WIDTH: usize = 16;

/// A value is about `offset + scale × integer`.
#[derive(Clone, Copy, Default)]
pub(super) struct RowScale {
    pub offset: f32,
    pub scale: f32,
}

/// Spreads the integers evenly from the row's least value to its greatest. The scale is NaN if a value is not finite.
#[inline(always)]
pub(super) fn quantize(values: &[f32], integers: &mut [[u8; QUAD]]) -> RowScale {
    let (mut least, mut greatest, mut zeros) = ([values[0]; WIDTH], [values[0]; WIDTH], [0.0; WIDTH]);
    let ((whole, rest), mut last) = (values.as_chunks::<WIDTH>(), [values[0]; WIDTH]);
    last[..rest.len()].copy_from_slice(rest);
    for block in whole.iter().chain([&last]) {
        for lane in 0..WIDTH {
            least[lane] = lesser(block[lane], least[lane]);
            greatest[lane] = greater(block[lane], greatest[lane]);
            zeros[lane] += block[lane] * 0.0;
        }
    }
    let offset = least.into_iter().fold(values[0], lesser);
    let scale = (greatest.into_iter().fold(values[0], greater) - offset) / LARGEST;
    // Below the normal numbers the inverse would be infinite.
    let inverse = if scale < f32::MIN_POSITIVE { 0.0 } else { 1.0 / scale };
    for (integer, value) in integers.as_flattened_mut().iter_mut().zip(values) {
        *integer = ((value - offset) * inverse + ROUNDER).to_bits() as u8 & LARGEST as u8;
    }
    RowScale { offset, scale: if zeros == [0.0; WIDTH] { scale } else { f32::NAN } }
}

/// Unlike `f32::min`, this is one instruction.
#[inline(always)]
fn lesser(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

#[inline(always)]
fn greater(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}
