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

struct SquareError;

impl Op for SquareError {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        let (p, y, width) = (layer.input(0), layer.input(1), layer.input_width(0));
        for (at, out) in out.iter_mut().enumerate() {
            *out = sum_pairs(row(p, at, width), row(y, at, width), |p, y| (p - y) * (p - y));
        }
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        let width = layer.input_width(0);
        for input in 0..2 {
            inputs.write(input, |to| {
                for (at, to) in rows_mut(to, width) {
                    let (own, other) =
                        (row(layer.input(input), at, width), row(layer.input(1 - input), at, width));
                    for (to, (own, other)) in to.iter_mut().zip(own.iter().zip(other)) {
                        *to = 2.0 * gradient[at] * (own - other);
                    }
                }
            });
        }
    }
}
