//! `add(a, b, ...)`: the sum, item by item. An input of width 1 is added to every item.

use super::prelude::*;

pub(super) static CALL: Signature =
    Signature { name: "add", parameters: &[Parameter::vectors("inputs").count(Count::Variadic)], build };

fn build(site: CallSite) -> Built {
    let inputs = site.get("inputs").nodes();
    let is_mixture = site.may_be_probabilities(&inputs);
    let layer = Layer::new(site.common_width("inputs")?, inputs, Add);
    site.layer(layer.probability_if(is_mixture))
}

struct Add;

impl Op for Add {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        combine(out, layer.input(0), |_, first| first);
        for input in layer.inputs().skip(1) {
            combine(out, layer.input(input), |sum, term| sum + term);
        }
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        for input in layer.inputs() {
            inputs.write(input, |to| {
                if to.len() == gradient.len() {
                    to.copy_from_slice(gradient)
                } else {
                    sum_each_row(to, gradient)
                }
            });
        }
    }
}
