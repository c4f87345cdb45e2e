//! Two 256-bit registers, with AVX2 and FMA.

use std::arch::x86_64::*;

use super::operations::{LANES, LaneJob, Lanes};

#[derive(Clone, Copy)]
pub(super) struct Avx2(__m256, __m256);

/// Defines methods that apply one expression to both halves.
macro_rules! halves {
    ($($name:ident($this:ident $(, $other:ident)*) => $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self $(, $other: Self)*) -> Self {
            // SAFETY: this type runs only on a CPU with AVX2 and FMA.
            unsafe {
                Self(
                    { let ($this, $($other,)*) = (self.0, $($other.0,)*); $body },
                    { let ($this, $($other,)*) = (self.1, $($other.1,)*); $body },
                )
            }
        }
    )*};
}

impl Lanes for Avx2 {
    const TILE_ROWS: usize = 6;
    const TILE_VECTORS: usize = 1;
    // A tile takes only 11 bytes of weights a cycle, which the third-level cache can supply.
    const CACHED_FLOATS: usize = 200 << 10;
    const CHUNK_FLOATS: usize = 40 << 10;

    #[inline(never)]
    fn enter<J: LaneJob>(job: J) -> J::Output {
        #[target_feature(enable = "avx2,fma")]
        fn entry<J: LaneJob>(job: J) -> J::Output {
            job.run::<Avx2>()
        }
        // SAFETY: this type runs only on a CPU with AVX2 and FMA.
        unsafe { entry(job) }
    }

    halves! {
        add(a, b) => _mm256_add_ps(a, b);
        sub(a, b) => _mm256_sub_ps(a, b);
        mul(a, b) => _mm256_mul_ps(a, b);
        div(a, b) => _mm256_div_ps(a, b);
        sqrt(a) => _mm256_sqrt_ps(a);
        fma(a, b, c) => _mm256_fmadd_ps(a, b, c);
        and(a, b) => _mm256_and_ps(a, b);
        or(a, b) => _mm256_or_ps(a, b);
        xor(a, b) => _mm256_xor_ps(a, b);
        low_bits_as_exponent(a) => _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(a)));
        if_less(a, b, then, otherwise) => _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps::<_CMP_LT_OQ>(a, b));
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        // SAFETY: the CPU has AVX2.
        let half = unsafe { _mm256_set1_ps(value) };
        Self(half, half)
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        // SAFETY: the CPU has AVX2.
        unsafe { sum_of_eight(_mm256_add_ps(self.0, self.1)) }
    }

    #[inline(always)]
    fn any_nan(self) -> bool {
        // SAFETY: the CPU has AVX2.
        unsafe { _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_UNORD_Q>(self.0, self.1)) != 0 }
    }

    #[inline(always)]
    fn nonzero_bits(self) -> u16 {
        // SAFETY: the CPU has AVX2.
        unsafe {
            let low = _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_NEQ_UQ>(self.0, _mm256_setzero_ps()));
            let high = _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_NEQ_UQ>(self.1, _mm256_setzero_ps()));
            (low | high << 8) as u16
        }
    }

    #[inline(always)]
    unsafe fn read(from: *const f32) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self(_mm256_loadu_ps(from), _mm256_loadu_ps(from.wrapping_add(8))) }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe {
            _mm256_storeu_ps(to, self.0);
            _mm256_storeu_ps(to.wrapping_add(8), self.1);
        }
    }

    #[inline(always)]
    unsafe fn read_part(from: *const f32, count: usize) -> Self {
        static MASKS: [[i32; LANES]; 2] = [[-1; LANES], [0; LANES]];
        // SAFETY: the masks lie within the table, and masked-off lanes are not read.
        unsafe {
            let masks = MASKS.as_ptr().cast::<i32>().wrapping_add(LANES - count).cast::<__m256i>();
            Self(
                _mm256_maskload_ps(from, _mm256_loadu_si256(masks)),
                _mm256_maskload_ps(from.wrapping_add(8), _mm256_loadu_si256(masks.wrapping_add(1))),
            )
        }
    }

    /// In pieces, since AMD's masked store is slow.
    #[inline(always)]
    unsafe fn write_part(self, mut to: *mut f32, count: usize) {
        // SAFETY: the pieces add up to `count` floats.
        unsafe {
            let mut eight = self.0;
            if count & 8 != 0 {
                _mm256_storeu_ps(to, eight);
                (eight, to) = (self.1, to.add(8));
            }
            let mut four = _mm256_castps256_ps128(eight);
            if count & 4 != 0 {
                _mm_storeu_ps(to, four);
                (four, to) = (_mm256_extractf128_ps::<1>(eight), to.add(4));
            }
            if count & 2 != 0 {
                _mm_storeu_si64(to.cast(), _mm_castps_si128(four));
                (four, to) = (_mm_movehl_ps(four, four), to.add(2));
            }
            if count & 1 != 0 {
                _mm_store_ss(to, four);
            }
        }
    }

    #[inline(always)]
    unsafe fn transpose_square(from: [*mut f32; 8], to: [*mut f32; 8]) {
        // SAFETY: the caller's promise.
        unsafe {
            for first in [0, 4] {
                // Four columns of rows `i` and `i + 4`, so that no shuffle has to cross a register's halves.
                let mut rows = [_mm256_setzero_ps(); 4];
                for (index, row) in rows.iter_mut().enumerate() {
                    *row = _mm256_loadu2_m128(from[index + 4].add(first), from[index].add(first));
                }
                let (low_01, high_01) =
                    (_mm256_unpacklo_ps(rows[0], rows[1]), _mm256_unpackhi_ps(rows[0], rows[1]));
                let (low_23, high_23) =
                    (_mm256_unpacklo_ps(rows[2], rows[3]), _mm256_unpackhi_ps(rows[2], rows[3]));
                _mm256_storeu_ps(to[first], _mm256_shuffle_ps::<0x44>(low_01, low_23));
                _mm256_storeu_ps(to[first + 1], _mm256_shuffle_ps::<0xEE>(low_01, low_23));
                _mm256_storeu_ps(to[first + 2], _mm256_shuffle_ps::<0x44>(high_01, high_23));
                _mm256_storeu_ps(to[first + 3], _mm256_shuffle_ps::<0xEE>(high_01, high_23));
            }
        }
    }
}

/// # Safety
/// The CPU has AVX2.
#[inline(always)]
pub(super) unsafe fn sum_of_eight(eight: __m256) -> f32 {
    // SAFETY: the caller's promise.
    unsafe {
        let four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps::<1>(eight));
        let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
    }
}
