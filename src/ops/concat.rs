//! `concat(a, b, ...)`: the inputs side by side.

use super::prelude::*;
use crate::math::copy_row;

pub(super) static CALL: Signature =
    Signature { name: "concat", parameters: &[Parameter::vectors("inputs").count(Count::Variadic)], build };

fn build(site: CallSite) -> Built {
    let inputs = site.get("inputs").nodes();
    let are_probabilities = site.may_be_probabilities(&inputs);
    let layer = Layer::new(site.total_width("inputs", 1)?, inputs, Concat);
    site.layer(layer.probability_if(are_probabilities))
}

/// The node that holds the list `x` side by side, for calls that take one input or several.
pub(super) fn joined(site: &mut CallSite) -> Built {
    match site.get("x").nodes()[..] {
        [only] => Ok(only),
        _ => site.part("input", &CALL, vec![("inputs", site.get("x").clone())]),
    }
}

struct Concat;

impl Op for Concat {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        let mut start = 0;
        for input in layer.inputs() {
            let width = layer.input_width(input);
            for (from, out) in layer.input(input).chunks_exact(width).zip(out.chunks_exact_mut(layer.width()))
            {
                copy_row(from, &mut out[start..][..width]);
            }
            start += width;
        }
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        let mut start = 0;
        for input in layer.inputs() {
            let width = layer.input_width(input);
            inputs.write(input, |to| {
                for (at, to) in rows_mut(to, width) {
                    copy_row(&row(gradient, at, layer.width())[start..][..width], to);
                }
            });
            start += width;
        }
    }

    fn joins(&self) -> bool {
        true
    }
}
