//! `concat(a, b, ...)`: the inputs side by side.

use super::node::Layer;
use super::op::{Op, Sinks, Step};
use super::signature::{Count, Parameter, Signature};
use super::site::{Built, CallSite};
use super::vector::row;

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
    fn forward(&mut self, step: &Step, out: &mut [f32]) {
        step.each_row(out, step.width(), |at, mut out| {
            for input in step.inputs() {
                let part;
                (part, out) = out.split_at_mut(step.input_width(input));
                if !step.input(input).is_empty() {
                    part.copy_from_slice(row(step.input(input), at, part.len()));
                }
            }
        });
    }

    fn backward(&mut self, step: &Step, _out: &[f32], gradient: &mut [f32], sinks: &mut Sinks) {
        let mut start = 0;
        for input in step.inputs() {
            let width = step.input_width(input);
            sinks.input(input, |to| {
                step.each_row(to, width, |at, to| {
                    to.copy_from_slice(&row(gradient, at, step.width())[start..][..width])
                });
            });
            start += width;
        }
    }

    fn joins(&self) -> bool {
        true
    }
}
