//! `mul(a, b, ...)`: the product, item by item. An input of width 1 multiplies every item.

use super::prelude::*;

pub(super) static CALL: Signature =
    Signature { name: "mul", parameters: &[Parameter::dense("inputs").count(Count::Variadic)], build };

fn build(site: CallSite) -> Built {
    let inputs = site.get("inputs").nodes();
    let is_probability = site.may_be_probabilities(&inputs);
    let layer = Layer::new(site.common_width("inputs")?, inputs, Mul::default());
    site.layer(layer.probability_if(is_probability))
}

#[derive(Clone, Default)]
struct Mul {
    /// The gradient of an input of width 1, before it is summed over each row.
    unsummed: Vec<f32>,
}

impl Op for Mul {
    fn forward(&mut self, layer: &LayerContext, out: &mut [f32]) {
        multiply(layer, layer.input(0), 0, out);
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
                    return multiply(layer, gradient, input, to);
                }
                self.unsummed.resize(gradient.len(), 0.0);
                multiply(layer, gradient, input, &mut self.unsummed);
                layer.each_row(to, width, |at, to| to[0] = sum(row(&self.unsummed, at, width)));
            });
        }
    }
}

/// `out` becomes `first` times every input but `skipped`.
fn multiply(layer: &LayerContext, first: &[f32], skipped: usize, out: &mut [f32]) {
    let first_width = first.len() / layer.rows();
    layer.blocks(out, layer.inputs().len() * layer.width(), |rows, out| {
        combine(out, &first[rows.start * first_width..rows.end * first_width], |_, first| first);
        for input in layer.inputs().filter(|&input| input != skipped) {
            combine(out, layer.input_rows(input, &rows), |product, factor| product * factor);
        }
    });
}
