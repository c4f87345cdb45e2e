//! `normalize(x)`: each row scaled to length 1. A row of zeros stays zeros.

use super::prelude::*;

pub(super) static CALL: Signature = Signature {
    name: "normalize",
    parameters: &[Parameter::dense("x")],
    build: |site| site.layer_of_x(Normalize, false),
};

#[derive(Clone)]
struct Normalize;

impl Op for Normalize {
    fn forward(&mut self, layer: &LayerContext, out: &mut [f32]) {
        let (x, width) = (layer.input(0), layer.width());
        layer.each_row(out, 3 * width, |at, out| {
            set_scaled(out, inverse_length(row(x, at, width)), row(x, at, width))
        });
    }

    fn backward(
        &mut self,
        layer: &LayerContext,
        out: &[f32],
        gradient: &mut [f32],
        writer: &mut GradientWriter,
    ) {
        let (x, width) = (layer.input(0), layer.width());
        writer.input(0, |to| {
            layer.each_row(to, 6 * width, |at, to| {
                let (unit, gradient) = (row(out, at, width), row(gradient, at, width));
                let inverse = inverse_length(row(x, at, width));
                set_scaled(to, inverse, gradient);
                add_scaled(to, -inverse * dot(unit, gradient), unit);
            });
        });
    }
}
