//! `mul(a, b, ...)`: the product, item by item. An input of width 1 multiplies every item.

use super::prelude::*;

pub(super) static CALL: Signature =
    Signature { name: "mul", parameters: &[Parameter::vectors("inputs").count(Count::Variadic)], build };

fn build(site: CallSite) -> Built {
    let inputs = site.get("inputs").nodes();
    let is_probability = site.may_be_probabilities(&inputs);
    let width = site.common_width("inputs")?;
    let broadcasts = inputs.iter().any(|&input| site.nodes[input].width() < width);
    let layer = Layer::new(width, inputs, Mul { broadcast_width: if broadcasts { width } else { 0 } });
    site.layer(layer.probability_if(is_probability))
}

struct Mul {
    /// 0 unless a narrower input multiplies every item.
    broadcast_width: usize,
}

impl Op for Mul {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        multiply(layer, layer.input(0), 0, out);
    }

    fn backward(
        &self,
        layer: &LayerRows,
        gradient: &mut [f32],
        saved: &mut [f32],
        inputs: &mut InputGradients,
    ) {
        for input in layer.inputs() {
            inputs.write(input, |to| {
                if to.len() == gradient.len() {
                    return multiply(layer, gradient, input, to);
                }
                multiply(layer, gradient, input, saved);
                sum_each_row(to, saved);
            });
        }
    }

    /// The gradient of an input of width 1, before it is summed over the row.
    fn saved_width(&self, _: usize) -> usize {
        self.broadcast_width
    }
}

/// `out` becomes `first` times every input but `skipped`.
fn multiply(layer: &LayerRows, first: &[f32], skipped: usize, out: &mut [f32]) {
    combine(out, first, |_, first| first);
    for input in layer.inputs().filter(|&input| input != skipped) {
        combine(out, layer.input(input), |product, factor| product * factor);
    }
}
