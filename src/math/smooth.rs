//! Activations of the form x × gate(x). Their derivatives need the inputs, where those of `Activation` need the outputs.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::lanes::{LANES, LaneJob, Lanes};
use super::vector::exp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Smooth {
    /// The gate is the normal distribution function.
    Gelu,
    /// The gate is the sigmoid.
    Silu,
}

impl Smooth {
    pub(crate) fn apply(self, values: &mut [f32]) {
        super::kernel().run(Apply(self, values));
    }

    /// Turns the gradients of the outputs into those of the `inputs`.
    pub(crate) fn derive(self, inputs: &[f32], gradients: &mut [f32]) {
        assert_eq!(inputs.len(), gradients.len());
        super::kernel().run(Derive(self, inputs, gradients));
    }

    /// The gate, and its derivative.
    #[inline(always)]
    fn gate<L: Lanes>(self, x: L) -> (L, L) {
        let one = L::splat(1.0);
        if self == Self::Silu {
            let gate = one.div(one.add(exp(L::zero().sub(x))));
            return (gate, gate.mul(one.sub(gate)));
        }
        // Formula 7.1.26 of Abramowitz and Stegun gives erfc to 1.5e-7.
        let t = one.div(x.abs().fma(L::splat(0.327_591_1 * FRAC_1_SQRT_2), one));
        let mut series = L::splat(1.061_405_4);
        for coefficient in [-1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6] {
            series = series.fma(t, L::splat(coefficient));
        }
        let half_bell = exp(x.mul(x).mul(L::splat(-0.5))).mul(L::splat(0.5));
        let tail = series.mul(t).mul(half_bell);
        (x.if_less(L::zero(), tail, one.sub(tail)), half_bell.mul(L::splat(FRAC_2_SQRT_PI * FRAC_1_SQRT_2)))
    }
}

struct Apply<'a>(Smooth, &'a mut [f32]);

impl LaneJob for Apply<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        for values in self.1.chunks_mut(LANES) {
            let x = L::load(values);
            x.mul(self.0.gate(x).0).store(values);
        }
    }
}

struct Derive<'a>(Smooth, &'a [f32], &'a mut [f32]);

impl LaneJob for Derive<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        for (inputs, gradients) in self.1.chunks(LANES).zip(self.2.chunks_mut(LANES)) {
            let x = L::load(inputs);
            let (gate, slope) = self.0.gate(x);
            L::load(gradients).mul(x.fma(slope, gate)).store(gradients);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Kernel;
    use crate::math::testing::noise;

    /// The normal distribution function is summed from its density, by Simpson's rule.
    fn reference(activation: Smooth, x: f64) -> f64 {
        let density = |at: f64| (-(at * x / 200.0).powi(2) / 2.0).exp() / std::f64::consts::TAU.sqrt();
        let strip = |at: f64| (density(at) + 4.0 * density(at + 0.5) + density(at + 1.0)) * x / 1200.0;
        match activation {
            Smooth::Gelu => x * (0.5 + (0..200).map(f64::from).map(strip).sum::<f64>()),
            Smooth::Silu => x / (1.0 + (-x).exp()),
        }
    }

    #[test]
    fn values_and_slopes_are_accurate() {
        let inputs = [noise(1, 99, 0.01), noise(2, 99, 3.0), noise(3, 99, 12.0)].concat();
        for (kernel, activation) in
            Kernel::tested().into_iter().flat_map(|it| [(it, Smooth::Gelu), (it, Smooth::Silu)])
        {
            let (mut values, mut slopes) = (inputs.clone(), vec![1.0; inputs.len()]);
            kernel.run(Apply(activation, &mut values));
            kernel.run(Derive(activation, &inputs, &mut slopes));
            for ((&x, &value), &slope) in inputs.iter().zip(&values).zip(&slopes) {
                let at = |offset: f64| reference(activation, f64::from(x) + offset);
                assert!(
                    (f64::from(value) - at(0.0)).abs() <= 5e-7 * f64::from(x.abs()),
                    "{activation:?}({x})"
                );
                assert!(
                    (f64::from(slope) - (at(1e-5) - at(-1e-5)) / 2e-5).abs() < 2e-6,
                    "{activation:?}'({x})"
                );
            }
            let mut extremes = [f32::NAN, -1e30, 1e30];
            kernel.run(Apply(activation, &mut extremes));
            assert!(extremes[0].is_nan() && extremes[1..] == [0.0, 1e30]);
        }
    }
}
