//! Sixteen sums of products of bytes, on each instruction set.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use std::mem::transmute;

/// The columns that are summed side by side.
pub(super) const PANEL: usize = 16;
/// The terms that one instruction adds to each.
pub(super) const QUAD: usize = 4;

/// For each column of a panel, its weights in four rows.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(super) struct WeightQuads(pub [[i8; QUAD]; PANEL]);

pub(super) trait Dots {
    /// Adds to each sum the products of the inputs, which are below 128, with its column's weights.
    ///
    /// # Safety
    /// The CPU has the type's instructions.
    unsafe fn add(sums: &mut [i32; PANEL], inputs: [u8; QUAD], weights: &WeightQuads);
}

pub(super) struct PortableDots;

impl Dots for PortableDots {
    #[inline(always)]
    unsafe fn add(sums: &mut [i32; PANEL], inputs: [u8; QUAD], weights: &WeightQuads) {
        for (sum, weights) in sums.iter_mut().zip(weights.0) {
            *sum += (0..QUAD).map(|term| i32::from(inputs[term]) * i32::from(weights[term])).sum::<i32>();
        }
    }
}

/// Implements `Dots` from what one register's `$sum` becomes, given the repeated `$inputs` and its `$weights`.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! dots {
    ($name:ident, [$register:ty; $count:literal], $splat:ident, |$sum:ident, $inputs:ident, $weights:ident| $body:expr) => {
        pub(super) struct $name;

        impl Dots for $name {
            #[inline(always)]
            unsafe fn add(sums: &mut [i32; PANEL], inputs: [u8; QUAD], weights: &WeightQuads) {
                type Registers = [$register; $count];
                // SAFETY: the caller vouches for the instructions, and all these types are 64 plain bytes.
                unsafe {
                    let mut registers = transmute::<[i32; PANEL], Registers>(*sums);
                    let weights = transmute::<WeightQuads, Registers>(*weights);
                    let $inputs = $splat(i32::from_ne_bytes(inputs));
                    for index in 0..$count {
                        let ($sum, $weights) = (registers[index], weights[index]);
                        registers[index] = $body;
                    }
                    *sums = transmute::<Registers, [i32; PANEL]>(registers);
                }
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
dots!(Avx2Dots, [__m256i; 2], _mm256_set1_epi32, |sum, inputs, weights| {
    _mm256_add_epi32(sum, _mm256_madd_epi16(_mm256_maddubs_epi16(inputs, weights), _mm256_set1_epi16(1)))
});

#[cfg(target_arch = "x86_64")]
dots!(AvxVnniDots, [__m256i; 2], _mm256_set1_epi32, |sum, inputs, weights| {
    _mm256_dpbusd_avx_epi32(sum, inputs, weights)
});

#[cfg(target_arch = "x86_64")]
dots!(Avx512Dots, [__m512i; 1], _mm512_set1_epi32, |sum, inputs, weights| {
    _mm512_add_epi32(sum, _mm512_madd_epi16(_mm512_maddubs_epi16(inputs, weights), _mm512_set1_epi16(1)))
});

#[cfg(target_arch = "x86_64")]
dots!(Avx512VnniDots, [__m512i; 1], _mm512_set1_epi32, |sum, inputs, weights| {
    _mm512_dpbusd_epi32(sum, inputs, weights)
});

#[cfg(target_arch = "aarch64")]
dots!(NeonDots, [int32x4_t; 4], vdupq_n_s32, |sum, inputs, weights| {
    let (a, b) = (vreinterpretq_s8_s32(inputs), vreinterpretq_s8_s32(weights));
    vpadalq_s16(sum, vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)))
});

#[cfg(target_arch = "aarch64")]
dots!(NeonSdotDots, [int32x4_t; 4], vdupq_n_s32, |sum, inputs, weights| sdot(sum, inputs, weights));

/// Stable Rust has no intrinsic for this instruction.
#[cfg(target_arch = "aarch64")]
#[target_feature(enable = "dotprod")]
#[inline]
fn sdot(mut sum: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    // SAFETY: it touches only these registers.
    unsafe {
        std::arch::asm!(
            "sdot {:v}.4s, {:v}.16b, {:v}.16b",
            inout(vreg) sum, in(vreg) a, in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sum
}
