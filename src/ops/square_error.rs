//! `square_error(p, y)`: (p − y)², summed over a row's items.

use super::prelude::*;

pub(super) static CALL: Signature = Signature {
    name: "square_error",
    parameters: &[Parameter::dense("p"), Parameter::dense("y"), WEIGHT],
    build,
};

fn build(site: CallSite) -> Built {
    site.same_width("p", "y")?;
    let layer = Layer::loss(vec![site.node("p"), site.node("y")], SquareError);
    site.layer(layer)
}

#[derive(Clone)]
struct SquareError;

impl Op for SquareError {
    fn forward(&mut self, layer: &LayerContext, out: &mut [f32]) {
        let (p, y, width) = (layer.input(0), layer.input(1), layer.input_width(0));
        layer.each_row(out, 3 * width, |at, out| {
            out[0] = sum_pairs(row(p, at, width), row(y, at, width), |p, y| (p - y) * (p - y));
        });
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
            let (own, other) = (layer.input(input), layer.input(1 - input));
            writer.input(input, |to| {
                layer.each_row(to, 3 * width, |at, to| {
                    for (to, (own, other)) in
                        to.iter_mut().zip(row(own, at, width).iter().zip(row(other, at, width)))
                    {
                        *to = 2.0 * gradient[at] * (own - other);
                    }
                });
            });
        }
    }
}
