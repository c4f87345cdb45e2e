//! `sigmoid(x)`: 1 / (1 + e^−x), item by item.

use super::prelude::*;
use crate::math::Activation;

pub(super) static CALL: Signature = Signature {
    name: "sigmoid",
    parameters: &[Parameter::dense("x")],
    build: |site| site.layer_of_x(Sigmoid, true),
};

#[derive(Clone)]
struct Sigmoid;

impl Op for Sigmoid {
    fn forward(&mut self, layer: &LayerContext, out: &mut [f32]) {
        layer.blocks(out, 6 * layer.width(), |rows, out| {
            out.copy_from_slice(layer.input_rows(0, &rows));
            Activation::Sigmoid.apply(out);
        });
    }

    fn backward(
        &mut self,
        layer: &LayerContext,
        out: &[f32],
        gradient: &mut [f32],
        writer: &mut GradientWriter,
    ) {
        let width = layer.width();
        writer.input(0, |to| {
            layer.blocks(to, 2 * width, |rows, to| {
                let items = rows.start * width..rows.end * width;
                to.copy_from_slice(&gradient[items.clone()]);
                Activation::Sigmoid.derive(&out[items], to);
            });
        });
    }
}
