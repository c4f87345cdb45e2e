//! Arithmetic that gives the same bits on every machine. docs/numerics.md states the rules.

mod bf16;
pub(crate) mod gemm;
pub(crate) mod hash;
mod kernel;
mod lanes;
mod optimizer;
pub(crate) mod random;
pub(crate) mod scalar;
pub(crate) mod scan;
mod spread;
#[cfg(test)]
mod testing;
mod vector;

pub(crate) use bf16::{Precision, bf16_available, from_bf16, to_bf16};
pub(crate) use kernel::{Kernel, kernel, select_kernel};
pub(crate) use optimizer::{Optimizer, Rows, Rule, Update};
pub(crate) use spread::{Alone, Spread};
pub(crate) use vector::{Activation, add_scaled, dot, exp_each};

/// Starts fetching the cache line that holds `item`.
#[inline(always)]
pub(crate) fn prefetch<T: ?Sized>(item: &T) {
    prefetch_address(std::ptr::from_ref(item).cast());
}

#[inline(always)]
fn prefetch_address(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, and never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch is a hint, and never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
