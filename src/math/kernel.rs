//! Which instruction set the kernels use.

use std::env;
use std::sync::LazyLock;

use crate::error::{Error, Result};

/// An instruction set that this CPU has. Holding one is the proof that its instructions may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Kernel(Isa);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
    /// AVX-512's tiles and bf16 in plain arithmetic, so that any CPU can test them.
    #[cfg(test)]
    Emulated,
}

static SELECTED: LazyLock<Result<Kernel>> =
    LazyLock::new(|| Kernel::named(&env::var_os("SCULLER_KERNEL").unwrap_or_default().to_string_lossy()));

#[cfg(test)]
thread_local!(pub(crate) static EMULATES_AVX512: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

/// The kernel that `SCULLER_KERNEL` names, or else the fastest. Call it at start-up to report a wrong name.
pub(crate) fn select_kernel() -> Result<Kernel> {
    SELECTED.clone().map_err(|error| error.at("SCULLER_KERNEL"))
}

/// The kernel in use.
#[inline]
pub(crate) fn kernel() -> Kernel {
    #[cfg(test)]
    if EMULATES_AVX512.get() {
        return Kernel(Isa::Emulated);
    }
    *SELECTED.as_ref().unwrap_or(&Kernel(Isa::Portable))
}

/// Whether matrix products can use `Precision::Bf16`. Where they cannot, asking for it gives f32.
pub(crate) fn bf16_available() -> bool {
    kernel().has_bf16()
}

/// Runs `work` with AVX2 and its bit instructions, if the CPU has them. They reach only what is inlined into it.
#[inline(always)]
pub(crate) fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn enabled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        static PRESENT: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
            is_x86_feature_detected!("avx2")
                && is_x86_feature_detected!("bmi1")
                && is_x86_feature_detected!("bmi2")
                && is_x86_feature_detected!("popcnt")
        });
        if *PRESENT {
            // SAFETY: the CPU has these features.
            return unsafe { enabled(work) };
        }
    }
    work()
}

impl Kernel {
    /// What this CPU can run, fastest first.
    pub(super) fn available() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        let sets = [
            #[cfg(target_arch = "x86_64")]
            (Isa::Avx512, avx2 && is_x86_feature_detected!("avx512f")),
            #[cfg(target_arch = "x86_64")]
            (Isa::Avx2, avx2),
            #[cfg(target_arch = "aarch64")]
            (Isa::Neon, true),
            (Isa::Portable, true),
        ];
        sets.into_iter().filter_map(|(isa, present)| present.then_some(Self(isa))).collect()
    }

    #[cfg(test)]
    pub(super) fn tested() -> Vec<Self> {
        [Self::available(), vec![Self(Isa::Emulated)]].concat()
    }

    pub(super) fn isa(self) -> Isa {
        self.0
    }

    fn named(name: &str) -> Result<Self> {
        let (name, available) = (name.trim(), Self::available());
        let found =
            available.iter().find(|kernel| name.is_empty() || name.eq_ignore_ascii_case(kernel.name()));
        found.copied().ok_or_else(|| {
            let names: Vec<_> = available.iter().map(|kernel| kernel.name()).collect();
            let names = names.join(", ");
            Error::input(format!(
                "this CPU has no kernel {name:?}. Choose from {names}, or unset it for the fastest"
            ))
        })
    }

    pub(crate) fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => "avx512",
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => "avx2",
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => "neon",
            Isa::Portable => "portable",
            #[cfg(test)]
            Isa::Emulated => "emulated",
        }
    }

    pub(super) fn has_bf16(self) -> bool {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => is_x86_feature_detected!("avx512bf16") && is_x86_feature_detected!("avx512bw"),
            #[cfg(test)]
            Isa::Emulated => true,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    #[test]
    fn a_kernel_is_found_by_name_and_a_missing_one_is_an_input_error() {
        assert_eq!(Kernel::named(""), Ok(Kernel::available()[0]));
        assert_eq!(Kernel::named("Portable "), Ok(Kernel(Isa::Portable)));
        let foreign = if cfg!(target_arch = "aarch64") { "avx2" } else { "neon" };
        for name in ["sse9", foreign] {
            let error = Kernel::named(name).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Input);
            assert!(error.to_string().contains(name) && error.to_string().contains("portable"));
        }
    }
}
