//! `add(a, b, ...)`: the sum, item by item. An input of width 1 is added to every item.

use super::prelude::*;

pub(super) static CALL: Signature =
    Signature { name: "add", parameters: &[Parameter::dense("inputs").count(Count::Variadic)], build };

fn build(site: CallSite) -> Built {
    let inputs = site.get("inputs").nodes();
    let is_mixture = site.may_be_probabilities(&inputs);
    let layer = Layer::new(site.common_width("inputs")?, inputs, Add);
    site.layer(layer.probability_if(is_mixture))
}

#[derive(Clone)]
struct Add;

impl Op for Add {
    fn forward(&mut self, layer: &LayerContext, out: &mut [f32]) {
        layer.blocks(out, layer.inputs().len() * layer.width(), |rows, out| {
            combine(out, layer.input_rows(0, &rows), |_, first| first);
            for input in layer.inputs().skip(1) {
                combine(out, layer.input_rows(input, &rows), |sum, term| sum + term);
            }
        });
    }

    fn backward(
        &mut self,
        layer: &LayerContext,
        _out: &[f32],
        gradient: &mut [f32],
        writer: &mut GradientWriter,
    ) {
        let width = layer.width();
        for input in layer.inputs() {
            writer.input(input, |to| {
                if layer.input_width(input) == width {
                    layer.blocks(to, width, |rows, to| {
                        to.copy_from_slice(&gradient[rows.start * width..rows.end * width])
                    });
                } else {
                    layer.each_row(to, width, |at, to| to[0] = sum(row(gradient, at, width)));
                }
            });
        }
    }
}
