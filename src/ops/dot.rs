//! `dot(a, b)`: the inner product of each row's two vectors.

use super::prelude::*;

pub(super) static CALL: Signature =
    Signature { name: "dot", parameters: &[Parameter::dense("a"), Parameter::dense("b")], build };

fn build(site: CallSite) -> Built {
    site.same_width("a", "b")?;
    let layer = Layer::new(1, vec![site.node("a"), site.node("b")], Dot);
    site.layer(layer)
}

#[derive(Clone)]
struct Dot;

impl Op for Dot {
    fn forward(&mut self, layer: &LayerContext, out: &mut [f32]) {
        let (a, b, width) = (layer.input(0), layer.input(1), layer.input_width(0));
        layer.each_row(out, 2 * width, |at, out| out[0] = dot(row(a, at, width), row(b, at, width)));
    }

    fn backward(
        &mut self,
        layer: &LayerContext,
        _out: &[f32],
        gradient: &mut [f32],
        writer: &mut GradientWriter,
    ) {
        let width = layer.input_width(0);
        for input in 0..2 {
            let other = layer.input(1 - input);
            writer.input(input, |to| {
                layer.each_row(to, width, |at, to| set_scaled(to, gradient[at], row(other, at, width)));
            });
        }
    }
}
