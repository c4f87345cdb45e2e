//! A plain array, for any CPU. Tests also use it to stand in for AVX-512, with that set's tiles and bf16.

use std::array::from_fn;

use super::operations::{LANES, LaneJob, Lanes};
use crate::math::bf16;

#[derive(Clone, Copy)]
pub(super) struct Portable<const LIKE_AVX512: bool, const PAIRED: bool>([f32; LANES]);

macro_rules! each_lane {
    ($($name:ident($this:ident $(, $other:ident)*) => $body:expr;)*) => {$(
        #[inline]
        fn $name(mut self $(, $other: Self)*) -> Self {
            for lane in 0..LANES {
                let ($this, $($other,)*) = (self.0[lane], $($other.0[lane],)*);
                self.0[lane] = $body;
            }
            self
        }
    )*};
}

impl<const LIKE_AVX512: bool, const PAIRED: bool> Lanes for Portable<LIKE_AVX512, PAIRED> {
    const TILE_ROWS: usize = if LIKE_AVX512 { 8 } else { 2 };
    const TILE_VECTORS: usize = if LIKE_AVX512 { 3 } else { 1 };
    const UNROLLS: bool = false;
    const PAIRED: bool = PAIRED;

    #[inline(never)]
    fn enter<J: LaneJob>(job: J) -> J::Output {
        job.run::<Self>()
    }

    each_lane! {
    add(a, b) => a + b;
    sub(a, b) => a - b;
    mul(a, b) => a * b;
    div(a, b) => a / b;
    sqrt(a) => a.sqrt();

    and(a, b) => f32::from_bits(a.to_bits() & b.to_bits());
    or(a, b) => f32::from_bits(a.to_bits() | b.to_bits());
    xor(a, b) => f32::from_bits(a.to_bits() ^ b.to_bits());
    low_bits_as_exponent(a) => f32::from_bits(a.to_bits() << 23);
    if_less(a, b, then, otherwise) => if a < b { then } else { otherwise };
    }

    #[inline(always)]
    fn fma(self, factor: Self, addend: Self) -> Self {
        if LIKE_AVX512 { self.fused(factor, addend) } else { self.mul(factor).add(addend) }
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    fn sum(mut self) -> f32 {
        for half in [8, 4, 2, 1] {
            for lane in 0..half {
                self.0[lane] += self.0[lane + half];
            }
        }
        self.0[0]
    }

    #[inline(always)]
    fn any_nan(self) -> bool {
        self.0.iter().fold(false, |any, lane| any | lane.is_nan())
    }

    #[inline(always)]
    unsafe fn read(from: *const f32) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { *from.cast() })
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { *to.cast() = self.0 }
    }

    #[inline(always)]
    fn multiply_factors(self, factor: Self, addend: Self) -> Self {
        if PAIRED { self.add_paired_products(factor, addend) } else { self.fma(factor, addend) }
    }

    #[inline(never)]
    fn pair_across(self, odd: Self) -> Self {
        Self(from_fn(|lane| pair(self.0[lane], odd.0[lane])))
    }

    #[inline(never)]
    fn pair_along(self, next: Self) -> Self {
        let floats = [self.0, next.0];
        let floats = floats.as_flattened();
        Self(from_fn(|lane| pair(floats[2 * lane], floats[2 * lane + 1])))
    }
}

/// Kept out of line, or the stand-in would take minutes to compile.
impl<const LIKE_AVX512: bool, const PAIRED: bool> Portable<LIKE_AVX512, PAIRED> {
    #[inline(never)]
    fn fused(self, factor: Self, addend: Self) -> Self {
        Self(from_fn(|lane| fused(self.0[lane], factor.0[lane], addend.0[lane])))
    }

    #[inline(never)]
    fn add_paired_products(self, factor: Self, addend: Self) -> Self {
        let half =
            |pairs: Self, shift: u32| Self(pairs.0.map(|pair| bf16::widen((pair.to_bits() >> shift) as u16)));
        half(self, 0).fused(half(factor, 0), half(self, 16).fused(half(factor, 16), addend))
    }
}

fn pair(even: f32, odd: f32) -> f32 {
    f32::from_bits(u32::from(bf16::round(even)) | u32::from(bf16::round(odd)) << 16)
}

/// `a × b + c` rounded once, which `mul_add` is not on every platform. The product is exact in f64,
/// and rounding the sum to an odd last bit makes the second rounding harmless.
fn fused(a: f32, b: f32, c: f32) -> f32 {
    let (product, c) = (f64::from(a) * f64::from(b), f64::from(c));
    let sum = product + c;
    let error = (product - (sum - (sum - product))) + (c - (sum - product));
    match sum.to_bits() & 1 {
        0 if error > 0.0 => sum.next_up() as f32,
        0 if error < 0.0 => sum.next_down() as f32,
        _ => sum as f32,
    }
}
