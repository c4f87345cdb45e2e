//! Logarithms and powers from IEEE `+ - * /` alone. The system's differ in their last bits.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

/// ln 2 in two parts. The first ends in enough zero bits that its product with an exponent is exact.
const LN_2_HIGH: f64 = f64::from_bits(0x3FE6_2E42_FEE0_0000);
const LN_2_LOW: f64 = f64::from_bits(0x3DEA_39EF_3579_3C76);

/// `f32` or `f64`. Both are computed in `f64`, with as many terms of a series as they need.
pub(crate) trait Real: Copy + Into<f64> {
    const LN_TERMS: usize;

    fn round_from(value: f64) -> Self;
}

impl Real for f32 {
    const LN_TERMS: usize = 5;

    fn round_from(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    const LN_TERMS: usize = 11;

    fn round_from(value: f64) -> Self {
        value
    }
}

/// The natural logarithm.
#[inline]
pub(crate) fn ln<T: Real>(x: T) -> T {
    T::round_from(ln_wide::<T>(x.into()))
}

/// ln(1 + x), accurate for a small x too.
#[inline]
pub(crate) fn log1p<T: Real>(x: T) -> T {
    let x: f64 = x.into();
    T::round_from(if (-0.29..0.41).contains(&x) { ln_near_one::<T>(x) } else { ln_wide::<T>(1.0 + x) })
}

/// What a row of this grade is worth in a ranking: 2^grade − 1, for a grade from 0 to 127.
#[inline]
pub(crate) fn gain(grade: f32) -> f32 {
    let whole = (grade as u8).min(127);
    let rest = (f64::from(grade) - f64::from(whole)) * LN_2;
    let terms = if rest == 0.0 { 0 } else { 14 };
    let growth = (1..=terms).rfold(1.0, |sum, term| 1.0 + sum * rest / f64::from(term));
    (power_of_two(whole.into()) * growth - 1.0) as f32
}

#[inline]
fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

#[inline]
fn ln_wide<T: Real>(x: f64) -> f64 {
    let (x, shift) = match x {
        f64::MIN_POSITIVE..=f64::MAX => (x, 0),
        0.0 => return f64::NEG_INFINITY,
        f64::INFINITY => return x,
        _ if x > 0.0 => (x * power_of_two(54), 54),
        _ => return f64::NAN,
    };
    // x = 2^twos × fraction, with the fraction between √½ and √2.
    let twos = (x.to_bits() as i64 - FRAC_1_SQRT_2.to_bits() as i64) >> 52;
    let fraction = f64::from_bits((x.to_bits() as i64 - (twos << 52)) as u64);
    let twos = (twos - shift) as f64;
    twos * LN_2_HIGH + (ln_near_one::<T>(fraction - 1.0) + twos * LN_2_LOW)
}

/// ln(1 + x) = 2 (s + s³/3 + s⁵/5 + …) with s = x / (2 + x).
#[inline]
fn ln_near_one<T: Real>(x: f64) -> f64 {
    let s = x / (2.0 + x);
    let square = s * s;
    let tail = (1..T::LN_TERMS).rfold(0.0, |sum, term| (sum + 2.0 / (2 * term + 1) as f64) * square);
    // 2s = x - sx, which keeps the leading term exact.
    x - s * (x - tail)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::{hash, random};

    fn samples() -> impl Iterator<Item = f64> {
        let any_size = (0..20_000).map(|index| f64::from_bits(random::bits(1, index)));
        let moderate = [1e-6, 1.0, 100.0, 740.0]
            .into_iter()
            .flat_map(|limit| (0..10_000).map(move |index| f64::from(random::symmetric(2, index, limit))));
        any_size.chain(moderate).chain([0.0, 1.0, -1.0, 5e-324, f64::INFINITY, f64::NEG_INFINITY, f64::NAN])
    }

    type Function<T> = fn(T) -> T;
    const FUNCTIONS: [(Function<f32>, Function<f64>, Function<f64>); 2] =
        [(ln, ln, f64::ln), (log1p, log1p, f64::ln_1p)];

    #[test]
    fn results_are_within_a_few_last_bits_of_the_system_library() {
        for (narrow, wide, reference) in FUNCTIONS {
            for x in samples() {
                let (found, expected) = (wide(x), reference(x));
                let near = found.to_bits().abs_diff(expected.to_bits()) <= 3;
                assert!(near || (found.is_nan() && expected.is_nan()), "{x}: {found} is not {expected}");
                let (found, expected) = (narrow(x as f32), reference(f64::from(x as f32)) as f32);
                let near = found.to_bits().abs_diff(expected.to_bits()) <= 1;
                assert!(near || (found.is_nan() && expected.is_nan()), "{x}: {found} is not {expected}");
            }
        }
    }

    #[test]
    fn results_are_frozen() {
        let results = FUNCTIONS
            .into_iter()
            .flat_map(|(narrow, wide, _)| samples().flat_map(move |x| [narrow(x as f32).into(), wide(x)]));
        let digest = results.filter(|result| !result.is_nan()).map(f64::to_bits).fold(0, hash::combine);
        assert_eq!(digest, 0x5FD5_9F8F_EA17_6437);
    }
}
