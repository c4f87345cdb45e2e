//! `cos_sim(a, b, scale=)`: `scale` times the cosine of each row's two vectors, and 0 if either is zero.

use super::prelude::*;

pub(super) static CALL: Signature = Signature {
    name: "cos_sim",
    parameters: &[
        Parameter::vectors("a"),
        Parameter::vectors("b"),
        Parameter::number("scale", Bounds::Any, 1.0),
    ],
    build,
};

fn build(site: CallSite) -> Built {
    site.same_width("a", "b")?;
    let layer = Layer::new(1, vec![site.node("a"), site.node("b")], CosSim { scale: site.number("scale") });
    site.layer(layer)
}

struct CosSim {
    scale: f32,
}

impl Op for CosSim {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        let width = layer.input_width(0);
        for (at, out) in out.iter_mut().enumerate() {
            let (a, b) = (row(layer.input(0), at, width), row(layer.input(1), at, width));
            *out = self.scale * (dot(a, b) * inverse_length(a) * inverse_length(b));
        }
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        let (out, width) = (layer.output(), layer.input_width(0));
        for input in 0..2 {
            inputs.write(input, |to| {
                for (at, to) in rows_mut(to, width) {
                    let (own, other) =
                        (row(layer.input(input), at, width), row(layer.input(1 - input), at, width));
                    let inverse = inverse_length(own);
                    set_scaled(to, gradient[at] * self.scale * inverse * inverse_length(other), other);
                    add_scaled(to, -gradient[at] * out[at] * inverse * inverse, own);
                }
            });
        }
    }
}
