//! Sixteen floats, on any instruction set. Kernels are written once, over `Lanes`.
//!
//! A kernel is a `LaneJob`. Everything that it calls with lanes must be `#[inline(always)]` and no closure:
//! only code that is inlined into `Lanes::enter` may use the instructions, and the rest is 100 times slower.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod operations;
mod portable;

use super::kernel::{Isa, Kernel};
pub(super) use operations::{LANES, LaneJob, Lanes};

impl Kernel {
    /// The types that implement `Lanes` are named only here, so they run only on a CPU that has them.
    #[inline]
    pub(super) fn run<J: LaneJob>(self, job: J) -> J::Output {
        match self.isa() {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => avx512::Avx512::<false>::enter(job),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => avx2::Avx2::enter(job),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => neon::Neon::enter(job),
            Isa::Portable => portable::Portable::<false, false>::enter(job),
            #[cfg(test)]
            Isa::Emulated => portable::Portable::<true, false>::enter(job),
        }
    }

    /// Runs a job on lanes that are `PAIRED`.
    #[cfg_attr(not(any(target_arch = "x86_64", test)), expect(unused_variables))]
    pub(super) fn run_paired<J: LaneJob>(self, job: J) -> J::Output {
        match self.isa() {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 if self.has_bf16() => avx512::Avx512::<true>::enter(job),
            #[cfg(test)]
            Isa::Emulated => portable::Portable::<true, true>::enter(job),
            _ => unreachable!("bf16 is chosen only where the kernel has it"),
        }
    }
}
