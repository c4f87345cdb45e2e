//! Activations and other kernels over plain slices.

use std::f32::consts::LOG2_E;

use super::lanes::{LANES, LaneJob, Lanes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activation {
    None,
    Relu,
    Tanh,
    Sigmoid,
}

impl Activation {
    /// A NaN stays one, so that a net that has diverged is noticed.
    pub(crate) fn apply(self, values: &mut [f32]) {
        super::kernel().run(Activate(self, values));
    }

    /// Turns the gradients of the activation's `outputs` into those of its inputs.
    pub(crate) fn derive(self, outputs: &[f32], gradients: &mut [f32]) {
        assert_eq!(outputs.len(), gradients.len());
        super::kernel().run(Derive(self, outputs, gradients));
    }
}

/// Replaces each value by its exponential: zero below -87, and infinite from 88.4.
pub(crate) fn exp_each(values: &mut [f32]) {
    super::kernel().run(Exp(values));
}

/// Replaces each vector `$x` of a slice, with the vector `$y` of another slice in reach.
macro_rules! replace_each {
    ($x:ident in $target:expr $(, $y:ident in $source:expr)? => $body:expr) => {
        for start in (0..$target.len()).step_by(LANES) {
            let $x = L::load(&$target[start..]);
            $(let $y = L::load(&$source[start..]);)?
            $body.store(&mut $target[start..]);
        }
    };
}

pub(super) struct Activate<'a>(pub Activation, pub &'a mut [f32]);

impl LaneJob for Activate<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let (one, values) = (L::splat(1.0), self.1);
        match self.0 {
            Activation::None => {}
            Activation::Relu => replace_each!(x in values => relu(x)),
            Activation::Tanh => replace_each!(x in values => tanh(x)),
            Activation::Sigmoid => replace_each!(x in values => one.div(one.add(exp(L::zero().sub(x))))),
        }
    }
}

pub(super) struct Derive<'a>(pub Activation, pub &'a [f32], pub &'a mut [f32]);

impl LaneJob for Derive<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let (one, outputs, gradients) = (L::splat(1.0), self.1, self.2);
        match self.0 {
            Activation::None => {}
            Activation::Relu => replace_each!(g in gradients, y in outputs => derive_relu(y, g)),
            Activation::Tanh => replace_each!(g in gradients, y in outputs => g.mul(one.sub(y.mul(y)))),
            Activation::Sigmoid => replace_each!(g in gradients, y in outputs => g.mul(y.mul(one.sub(y)))),
        }
    }
}

struct Exp<'a>(&'a mut [f32]);

impl LaneJob for Exp<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        replace_each!(x in self.0 => exp(x));
    }
}

/// Lane `i` sums every 16th product from the `i`th on. Then the lanes are summed.
pub(super) struct DotProduct<'a>(pub &'a [f32], pub &'a [f32]);

impl LaneJob for DotProduct<'_> {
    type Output = f32;

    #[inline(always)]
    fn run<L: Lanes>(self) -> f32 {
        let ((a, a_tail), (b, b_tail)) = (self.0.as_chunks::<LANES>(), self.1.as_chunks::<LANES>());
        let mut sums = L::zero();
        for (a, b) in a.iter().zip(b) {
            sums = L::load(a).fma(L::load(b), sums);
        }
        if !a_tail.is_empty() {
            sums = L::load(a_tail).fma(L::load(b_tail), sums);
        }
        sums.sum()
    }
}

/// A sum that has underflowed to -0 stays so or becomes +0, by whether later terms of zero are added to it.
#[inline(always)]
pub(super) fn without_negative_zero<L: Lanes>(sum: L) -> L {
    sum.add(L::zero())
}

#[inline(always)]
pub(super) fn relu<L: Lanes>(x: L) -> L {
    x.if_less(L::zero(), L::zero(), x)
}

#[inline(always)]
pub(super) fn derive_relu<L: Lanes>(output: L, gradient: L) -> L {
    L::zero().if_less(output, gradient, L::zero())
}

/// Returns `(power, rest)` with eˣ = power × (1 + rest), for x from -87 to 89.
#[inline(always)]
fn split_exp<L: Lanes>(x: L) -> (L, L) {
    /// Adding it rounds to a whole number, and leaves that plus the exponent's bias in the lowest bits.
    const ROUNDER: f32 = ((3 << 22) + 127) as f32;
    /// ln 2 in two parts. The first is short, so its product with a whole number is exact.
    const LN_2_PARTS: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let rounded = x.fma(L::splat(LOG2_E), L::splat(ROUNDER));
    let twos = rounded.sub(L::splat(ROUNDER));
    let small = twos.fma(L::splat(-LN_2_PARTS[1]), twos.fma(L::splat(-LN_2_PARTS[0]), x));
    let mut series = L::splat(1.0 / 5040.0);
    for factorial in [720.0, 120.0, 24.0, 6.0, 2.0] {
        series = series.fma(small, L::splat(1.0 / factorial));
    }
    (rounded.low_bits_as_exponent(), series.fma(small.mul(small), small))
}

#[inline(always)]
pub(super) fn exp<L: Lanes>(x: L) -> L {
    let lowest = L::splat(-87.0);
    let (power, rest) = split_exp(x.clamp(lowest, L::splat(89.0)));
    x.if_less(lowest, L::zero(), power.mul(rest.add(L::splat(1.0))))
}

/// From e²ˣ - 1, which is taken without cancellation near zero.
#[inline(always)]
fn tanh<L: Lanes>(x: L) -> L {
    let (size, saturated) = (x.abs(), L::splat(10.0));
    let size = saturated.if_less(size, saturated, size);
    let (power, rest) = split_exp(size.add(size));
    let grown = power.fma(rest, power.sub(L::splat(1.0)));
    grown.div(grown.add(L::splat(2.0))).xor(x.sign_bit())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Kernel;
    use crate::math::testing::{Digest, assert_frozen, noise};

    const ALL: [Activation; 4] = [Activation::None, Activation::Relu, Activation::Tanh, Activation::Sigmoid];

    fn inputs() -> Vec<f32> {
        [1e-20, 1e-3, 1.0, 12.0, 86.0].iter().flat_map(|&limit| noise(1, 401, limit)).collect()
    }

    fn reference(activation: Activation, x: f64) -> f64 {
        match activation {
            Activation::None => x,
            Activation::Relu => x.max(0.0),
            Activation::Tanh => x.tanh(),
            Activation::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        }
    }

    fn assert_close(found: &[f32], expected: impl Fn(f64) -> f64) {
        for (x, &found) in inputs().into_iter().zip(found) {
            let expected = expected(x.into());
            assert!(
                (f64::from(found) - expected).abs() <= 3e-7 * expected.abs(),
                "{x}: {found} is not {expected}"
            );
        }
    }

    #[test]
    fn activations_and_exp_are_accurate() {
        for kernel in Kernel::tested() {
            for activation in ALL {
                let mut values = inputs();
                kernel.run(Activate(activation, &mut values));
                assert_close(&values, |x| reference(activation, x));
            }
            let mut values = inputs();
            kernel.run(Exp(&mut values));
            assert_close(&values, f64::exp);
        }
    }

    #[test]
    fn extremes_saturate_and_nan_passes_through() {
        let infinity = f32::INFINITY;
        let extremes = [f32::NAN, -infinity, -1e30, 0.0, 1e30, infinity];
        let cases = [
            (Activation::Relu, [0.0, 0.0, 0.0, 1e30, infinity]),
            (Activation::Tanh, [-1.0, -1.0, 0.0, 1.0, 1.0]),
            (Activation::Sigmoid, [0.0, 0.0, 0.5, 1.0, 1.0]),
        ];
        for kernel in Kernel::tested() {
            for (activation, expected) in cases {
                let mut values = extremes;
                kernel.run(Activate(activation, &mut values));
                assert!(values[0].is_nan() && values[1..] == expected, "{activation:?} gave {values:?}");
            }
        }
    }

    #[test]
    fn derivatives_match_finite_differences() {
        let (inputs, incoming) = (noise(2, 37, 3.0), noise(3, 37, 1.0));
        for kernel in Kernel::tested() {
            for activation in ALL {
                let (mut outputs, mut gradients) = (inputs.clone(), incoming.clone());
                kernel.run(Activate(activation, &mut outputs));
                kernel.run(Derive(activation, &outputs, &mut gradients));
                for ((&x, &incoming), &found) in inputs.iter().zip(&incoming).zip(&gradients) {
                    let at = |offset: f64| reference(activation, f64::from(x) + offset);
                    assert!(
                        ((at(1e-6) - at(-1e-6)) / 2e-6 * f64::from(incoming) - f64::from(found)).abs() < 1e-6
                    );
                }
            }
        }
    }

    #[test]
    fn every_length_is_summed_and_nothing_beyond_it_is_touched() {
        let (a, b) = (noise(4, 50, 1.0), noise(5, 50, 1.0));
        for kernel in Kernel::tested() {
            for len in 0..50 {
                let expected: f32 = (0..len).map(|index| a[index] * b[index]).sum();
                assert!((kernel.run(DotProduct(&a[..len], &b[..len])) - expected).abs() < 1e-5);
            }
        }
    }

    #[test]
    fn results_are_frozen() {
        assert_frozen(0x2DD8_5A02_8892_9509, |kernel, digest: &mut Digest| {
            for activation in ALL {
                let (mut outputs, mut gradients) = (inputs(), noise(6, inputs().len(), 1.0));
                kernel.run(Activate(activation, &mut outputs));
                kernel.run(Derive(activation, &outputs, &mut gradients));
                digest.add(&[kernel.run(DotProduct(&outputs, &gradients))]);
                digest.add(&gradients);
                kernel.run(Exp(&mut outputs));
                digest.add(&outputs);
            }
        });
    }
}
