//! `sub(a, b)`: a − b, item by item. An input of width 1 goes with every item.

use super::prelude::*;

pub(super) static CALL: Signature =
    Signature { name: "sub", parameters: &[Parameter::vectors("a"), Parameter::vectors("b")], build };

fn build(site: CallSite) -> Built {
    let width = match (site.width("a"), site.width("b")) {
        (1, width) | (width, 1) => width,
        _ => site.same_width("a", "b")?,
    };
    let inputs = vec![site.node("a"), site.node("b")];
    let are_probabilities = site.may_be_probabilities(&inputs);
    site.layer(Layer::new(width, inputs, Sub).probability_if(are_probabilities))
}

struct Sub;

impl Op for Sub {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        combine(out, layer.input(0), |_, a| a);
        combine(out, layer.input(1), |a, b| a - b);
    }

    fn backward(&self, _: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        for (input, sign) in [(0, 1.0), (1, -1.0)] {
            inputs.write(input, |to| {
                if to.len() == gradient.len() {
                    return set_scaled(to, sign, gradient);
                }
                sum_each_row(to, gradient);
                to.iter_mut().for_each(|sum| *sum *= sign);
            });
        }
    }
}
