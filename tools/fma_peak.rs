//! Prints one core's peak rate of fused multiply-adds in GFLOP/s: the ceiling that benchmarks are held against.
//!
//!     cargo run --release --example fma_peak [avx512|avx512-bf16|avx2|neon]
//!
//! With no argument it takes the widest f32 instructions that the CPU has.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::hint::black_box;
use std::process::ExitCode;
use std::time::Instant;

const ROUNDS: usize = 2_000_000;
const TRIALS: usize = 60;

/// Does `ROUNDS` rounds of multiply-adds, and returns how many floating-point operations that was.
type Probe = unsafe fn() -> usize;

/// The sums are independent, and enough to keep every unit busy despite its latency.
macro_rules! probe {
    ($name:ident, $features:literal, $sums:literal x $products:literal, $one:expr, |$sum:ident, $factor:ident| $step:expr) => {
        #[target_feature(enable = $features)]
        fn $name() -> usize {
            let (mut sums, $factor) = black_box(([$one.0; $sums], $one.1));
            for _ in 0..ROUNDS {
                for slot in &mut sums {
                    let $sum = *slot;
                    *slot = $step;
                }
            }
            black_box(sums);
            ROUNDS * $sums * $products * 2
        }
    };
}

#[cfg(target_arch = "x86_64")]
fn probes() -> Vec<(&'static str, bool, Probe)> {
    probe!(avx512, "avx512f", 24 x 16, (_mm512_set1_ps(1.0), _mm512_set1_ps(0.5)), |sum, x| _mm512_fmadd_ps(x, x, sum));
    probe!(bf16, "avx512f,avx512bf16", 24 x 32,
        (_mm512_set1_ps(1.0), _mm512_cvtne2ps_pbh(_mm512_set1_ps(0.5), _mm512_set1_ps(0.5))),
        |sum, x| _mm512_dpbf16_ps(sum, x, x));
    probe!(avx2, "avx2,fma", 12 x 8, (_mm256_set1_ps(1.0), _mm256_set1_ps(0.5)), |sum, x| _mm256_fmadd_ps(x, x, sum));
    vec![
        ("avx512", is_x86_feature_detected!("avx512f"), avx512),
        ("avx512-bf16", is_x86_feature_detected!("avx512bf16"), bf16),
        ("avx2", is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"), avx2),
    ]
}

#[cfg(target_arch = "aarch64")]
fn probes() -> Vec<(&'static str, bool, Probe)> {
    probe!(neon, "neon", 24 x 4, (vdupq_n_f32(1.0), vdupq_n_f32(0.5)), |sum, x| vfmaq_f32(sum, x, x));
    vec![("neon", true, neon)]
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn probes() -> Vec<(&'static str, bool, Probe)> {
    Vec::new()
}

fn main() -> ExitCode {
    let wanted = std::env::args().nth(1);
    let usable: Vec<_> = probes().into_iter().filter(|&(_, present, _)| present).collect();
    let Some(&(_, _, probe)) =
        usable.iter().find(|(name, ..)| wanted.as_ref().is_none_or(|wanted| wanted == name))
    else {
        let names: Vec<_> = usable.iter().map(|(name, ..)| name).collect();
        eprintln!("this CPU can measure only {names:?}");
        return ExitCode::from(2);
    };
    let rate = |_| {
        let start = Instant::now();
        // SAFETY: the CPU has the probe's instructions.
        let operations = unsafe { probe() };
        operations as f64 / start.elapsed().as_secs_f64()
    };
    // Other work only ever slows a trial down, so the best one is the peak.
    println!("{:.1}", (0..TRIALS).map(rate).fold(0.0, f64::max) / 1e9);
    ExitCode::SUCCESS
}
