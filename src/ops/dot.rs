//! `dot(a, b)`: the inner product of each row's two vectors.

use super::prelude::*;

pub(super) static CALL: Signature =
    Signature { name: "dot", parameters: &[Parameter::vectors("a"), Parameter::vectors("b")], build };

fn build(site: CallSite) -> Built {
    site.same_width("a", "b")?;
    let layer = Layer::new(1, vec![site.node("a"), site.node("b")], Dot);
    site.layer(layer)
}

struct Dot;

impl Op for Dot {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        let (a, b, width) = (layer.input(0), layer.input(1), layer.input_width(0));
        out.iter_mut().enumerate().for_each(|(at, out)| *out = dot(row(a, at, width), row(b, at, width)));
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        let width = layer.input_width(0);
        for input in 0..2 {
            let other = layer.input(1 - input);
            inputs.write(input, |to| {
                rows_mut(to, width).for_each(|(at, to)| set_scaled(to, gradient[at], row(other, at, width)));
            });
        }
    }
}
