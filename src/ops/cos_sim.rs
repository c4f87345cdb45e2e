//! `cos_sim(a, b, scale=)`: `scale` times the cosine of each row's two vectors, and 0 if either is zero.

use super::prelude::*;

pub(super) static CALL: Signature = Signature {
    name: "cos_sim",
    parameters: &[Parameter::dense("a"), Parameter::dense("b"), Parameter::number("scale", Bounds::Any, 1.0)],
    build,
};

fn build(site: CallSite) -> Built {
    site.same_width("a", "b")?;
    let layer = Layer::new(1, vec![site.node("a"), site.node("b")], CosSim { scale: site.number("scale") });
    site.layer(layer)
}

#[derive(Clone)]
struct CosSim {
    scale: f32,
}

impl Op for CosSim {
    fn forward(&mut self, layer: &LayerContext, out: &mut [f32]) {
        let (a, b, width) = (layer.input(0), layer.input(1), layer.input_width(0));
        layer.each_row(out, 6 * width, |at, out| {
            let (a, b) = (row(a, at, width), row(b, at, width));
            out[0] = self.scale * (dot(a, b) * inverse_length(a) * inverse_length(b));
        });
    }

    fn backward(
        &mut self,
        layer: &LayerContext,
        out: &[f32],
        gradient: &mut [f32],
        writer: &mut GradientWriter,
    ) {
        let width = layer.input_width(0);
        for input in 0..2 {
            let (own, other) = (layer.input(input), layer.input(1 - input));
            writer.input(input, |to| {
                layer.each_row(to, 6 * width, |at, to| {
                    let (own, other) = (row(own, at, width), row(other, at, width));
                    let inverse = inverse_length(own);
                    set_scaled(to, gradient[at] * self.scale * inverse * inverse_length(other), other);
                    add_scaled(to, -gradient[at] * out[at] * inverse * inverse, own);
                });
            });
        }
    }
}
