//! Four 128-bit registers, with NEON, which every AArch64 CPU has.

use std::arch::aarch64::*;

use super::operations::{LaneJob, Lanes};

#[derive(Clone, Copy)]
pub(super) struct Neon([float32x4_t; 4]);

/// Defines methods that apply one expression to all four quarters.
macro_rules! quarters {
    ($($name:ident($this:ident $(, $other:ident)*) => $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self $(, $other: Self)*) -> Self {
            #[inline(always)]
            fn quarter($this: float32x4_t $(, $other: float32x4_t)*) -> float32x4_t {
                // SAFETY: NEON is part of AArch64.
                unsafe { $body }
            }
            Self([
                quarter(self.0[0] $(, $other.0[0])*),
                quarter(self.0[1] $(, $other.0[1])*),
                quarter(self.0[2] $(, $other.0[2])*),
                quarter(self.0[3] $(, $other.0[3])*),
            ])
        }
    )*};
}

impl Lanes for Neon {
    const TILE_ROWS: usize = 5;
    const TILE_VECTORS: usize = 1;

    #[inline(never)]
    fn enter<J: LaneJob>(job: J) -> J::Output {
        job.run::<Self>()
    }

    quarters! {
        add(a, b) => vaddq_f32(a, b);
        sub(a, b) => vsubq_f32(a, b);
        mul(a, b) => vmulq_f32(a, b);
        div(a, b) => vdivq_f32(a, b);
        sqrt(a) => vsqrtq_f32(a);
        fma(a, b, c) => vfmaq_f32(c, a, b);
        and(a, b) => vreinterpretq_f32_u32(vandq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
        or(a, b) => vreinterpretq_f32_u32(vorrq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
        xor(a, b) => vreinterpretq_f32_u32(veorq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
        low_bits_as_exponent(a) => vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(a)));
        if_less(a, b, then, otherwise) => vbslq_f32(vcltq_f32(a, b), then, otherwise);
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        // SAFETY: NEON is part of AArch64.
        Self([unsafe { vdupq_n_f32(value) }; 4])
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        let [a, b, c, d] = self.0;
        // SAFETY: NEON is part of AArch64.
        unsafe {
            let four = vaddq_f32(vaddq_f32(a, c), vaddq_f32(b, d));
            vpadds_f32(vadd_f32(vget_low_f32(four), vget_high_f32(four)))
        }
    }

    #[inline(always)]
    fn any_nan(self) -> bool {
        let [a, b, c, d] = self.0;
        // SAFETY: NEON is part of AArch64. Its maximum is NaN if any operand is.
        unsafe { vmaxvq_f32(vmaxq_f32(vmaxq_f32(a, b), vmaxq_f32(c, d))).is_nan() }
    }

    #[inline(always)]
    unsafe fn read(from: *const f32) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { from.cast::<[float32x4_t; 4]>().read_unaligned() })
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<[float32x4_t; 4]>().write_unaligned(self.0) }
    }
}
