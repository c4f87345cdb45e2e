//! `concat(a, b, ...)`: the inputs side by side.

use super::prelude::*;

pub(super) static CALL: Signature =
    Signature { name: "concat", parameters: &[Parameter::dense("inputs").count(Count::Variadic)], build };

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

#[derive(Clone)]
struct Concat;

impl Op for Concat {
    fn forward(&mut self, layer: &LayerContext, out: &mut [f32]) {
        layer.each_row(out, layer.width(), |at, mut out| {
            for input in layer.inputs() {
                let part;
                (part, out) = out.split_at_mut(layer.input_width(input));
                if !layer.input(input).is_empty() {
                    part.copy_from_slice(row(layer.input(input), at, part.len()));
                }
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
        let mut start = 0;
        for input in layer.inputs() {
            let width = layer.input_width(input);
            writer.input(input, |to| {
                layer.each_row(to, width, |at, to| {
                    to.copy_from_slice(&row(gradient, at, layer.width())[start..][..width])
                });
            });
            start += width;
        }
    }

    fn joins(&self) -> bool {
        true
    }
}
