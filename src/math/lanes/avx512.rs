//! One 512-bit register, with AVX-512F, and with AVX-512 BF16 and BW when `PAIRED`.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::avx2::{Avx2, sum_of_eight};
use super::operations::{LaneJob, Lanes};

#[derive(Clone, Copy)]
pub(super) struct Avx512<const PAIRED: bool>(__m512);

macro_rules! whole {
    ($($name:ident($this:ident $(, $other:ident)*) => $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self $(, $other: Self)*) -> Self {
            let ($this, $($other,)*) = (self.0, $($other.0,)*);
            // SAFETY: this type runs only on a CPU with AVX-512F.
            Self(unsafe { $body })
        }
    )*};
}

impl<const PAIRED: bool> Lanes for Avx512<PAIRED> {
    const TILE_ROWS: usize = 8;
    const TILE_VECTORS: usize = 3;
    const CACHED_FLOATS: usize = 160 << 10;
    const PAIRED: bool = PAIRED;

    #[inline(never)]
    fn enter<J: LaneJob>(job: J) -> J::Output {
        #[target_feature(enable = "avx512f")]
        fn entry<J: LaneJob>(job: J) -> J::Output {
            job.run::<Avx512<false>>()
        }
        #[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
        fn paired_entry<J: LaneJob>(job: J) -> J::Output {
            job.run::<Avx512<true>>()
        }
        // SAFETY: this type runs only on a CPU with those features.
        unsafe { if PAIRED { paired_entry(job) } else { entry(job) } }
    }

    whole! {
        add(a, b) => _mm512_add_ps(a, b);
        sub(a, b) => _mm512_sub_ps(a, b);
        mul(a, b) => _mm512_mul_ps(a, b);
        div(a, b) => _mm512_div_ps(a, b);
        sqrt(a) => _mm512_sqrt_ps(a);
        fma(a, b, c) => _mm512_fmadd_ps(a, b, c);
        and(a, b) => _mm512_castsi512_ps(_mm512_and_si512(_mm512_castps_si512(a), _mm512_castps_si512(b)));
        or(a, b) => _mm512_castsi512_ps(_mm512_or_si512(_mm512_castps_si512(a), _mm512_castps_si512(b)));
        xor(a, b) => _mm512_castsi512_ps(_mm512_xor_si512(_mm512_castps_si512(a), _mm512_castps_si512(b)));
        low_bits_as_exponent(a) => _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(a)));
        if_less(a, b, then, otherwise) =>
            _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b), otherwise, then);
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        // SAFETY: the CPU has AVX-512F.
        Self(unsafe { _mm512_set1_ps(value) })
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        // SAFETY: the CPU has AVX-512F and AVX2.
        unsafe {
            let high = _mm256_castpd_ps(_mm512_extractf64x4_pd::<1>(_mm512_castps_pd(self.0)));
            sum_of_eight(_mm256_add_ps(_mm512_castps512_ps256(self.0), high))
        }
    }

    #[inline(always)]
    fn any_nan(self) -> bool {
        // SAFETY: the CPU has AVX-512F.
        unsafe { _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(self.0, self.0) != 0 }
    }

    #[inline(always)]
    fn nonzero_bits(self) -> u16 {
        // SAFETY: the CPU has AVX-512F.
        unsafe { _mm512_cmp_ps_mask::<_CMP_NEQ_UQ>(self.0, _mm512_setzero_ps()) }
    }

    #[inline(always)]
    unsafe fn read(from: *const f32) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { _mm512_loadu_ps(from) })
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { _mm512_storeu_ps(to, self.0) }
    }

    #[inline(always)]
    unsafe fn read_part(from: *const f32, count: usize) -> Self {
        // SAFETY: the caller's promise, and masked-off lanes are not read.
        Self(unsafe { _mm512_maskz_loadu_ps(!(u16::MAX << count), from) })
    }

    #[inline(always)]
    unsafe fn write_part(self, to: *mut f32, count: usize) {
        // SAFETY: the caller's promise, and masked-off lanes are not written.
        unsafe { _mm512_mask_storeu_ps(to, !(u16::MAX << count), self.0) }
    }

    #[inline(always)]
    unsafe fn transpose_square(from: [*mut f32; 8], to: [*mut f32; 8]) {
        // SAFETY: the caller's promise, and the CPU has AVX2 as well.
        unsafe { Avx2::transpose_square(from, to) }
    }

    #[inline(always)]
    fn multiply_factors(self, factor: Self, addend: Self) -> Self {
        if !PAIRED {
            return self.fma(factor, addend);
        }
        // SAFETY: the CPU has AVX-512 BF16, and any bits are valid in either type.
        Self(unsafe {
            _mm512_dpbf16_ps(
                addend.0,
                transmute::<__m512, __m512bh>(self.0),
                transmute::<__m512, __m512bh>(factor.0),
            )
        })
    }

    #[inline(always)]
    fn pair_across(self, odd: Self) -> Self {
        const INTERLEAVED: [u16; 32] = [
            0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13,
            29, 14, 30, 15, 31,
        ];
        let halves = self.pair_along(odd).0;
        // SAFETY: `pair_along` has checked for PAIRED, so the CPU has AVX-512 BW. Any bits are valid.
        Self(unsafe {
            let order = transmute::<[u16; 32], __m512i>(INTERLEAVED);
            _mm512_castsi512_ps(_mm512_permutexvar_epi16(order, _mm512_castps_si512(halves)))
        })
    }

    #[inline(always)]
    fn pair_along(self, next: Self) -> Self {
        assert!(PAIRED);
        // SAFETY: the CPU has AVX-512 BF16. The instruction puts its second operand in the low half.
        Self(unsafe { transmute::<__m512bh, __m512>(_mm512_cvtne2ps_pbh(next.0, self.0)) })
    }
}
