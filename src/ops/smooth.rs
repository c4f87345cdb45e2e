//! `gelu(x)` and `silu(x)`: each item times its normal distribution function, or its sigmoid.

use super::prelude::*;
use crate::math::Smooth;

const X: &[Parameter] = &[Parameter::vectors("x")];

pub(super) static GELU: Signature =
    Signature { name: "gelu", parameters: X, build: |site| site.layer_of_x(Smooth::Gelu) };

pub(super) static SILU: Signature =
    Signature { name: "silu", parameters: X, build: |site| site.layer_of_x(Smooth::Silu) };

impl Op for Smooth {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        out.copy_from_slice(layer.input(0));
        self.apply(out);
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        inputs.write(0, |to| {
            to.copy_from_slice(gradient);
            self.derive(layer.input(0), to);
        });
    }
}
