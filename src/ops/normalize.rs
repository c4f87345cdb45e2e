//! `normalize(x)`: each row scaled to length 1. A row of zeros stays zeros.

use super::prelude::*;

pub(super) static CALL: Signature = Signature {
    name: "normalize",
    parameters: &[Parameter::vectors("x")],
    build: |site| site.layer_of_x(Normalize),
};

struct Normalize;

impl Op for Normalize {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        for (x, out) in layer.input(0).chunks_exact(layer.width()).zip(out.chunks_exact_mut(layer.width())) {
            set_scaled(out, inverse_length(x), x);
        }
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        let (x, width) = (layer.input(0), layer.width());
        inputs.write(0, |to| {
            for (at, to) in rows_mut(to, width) {
                let (unit, gradient) = (row(layer.output(), at, width), row(gradient, at, width));
                let inverse = inverse_length(row(x, at, width));
                set_scaled(to, inverse, gradient);
                add_scaled(to, -inverse * dot(unit, gradient), unit);
            }
        });
    }
}
