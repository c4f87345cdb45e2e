//! `sigmoid(x)`: 1 / (1 + e^−x), item by item.

use super::prelude::*;
use crate::math::Activation;

pub(super) static CALL: Signature = Signature {
    name: "sigmoid",
    parameters: &[Parameter::vectors("x")],
    build: |site| site.probabilities_of_x(Sigmoid),
};

struct Sigmoid;

impl Op for Sigmoid {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        out.copy_from_slice(layer.input(0));
        Activation::Sigmoid.apply(out);
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        inputs.write(0, |to| {
            to.copy_from_slice(gradient);
            Activation::Sigmoid.derive(layer.output(), to);
        });
    }
}
