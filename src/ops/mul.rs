//! `mul(a, b, ...)`: the product, item by item. An input of width 1 multiplies every item.

use super::node::Layer;
use super::op::{Op, Sinks, Step};
use super::signature::{Count, Parameter, Signature};
use super::site::{Built, CallSite};
use super::vector::{combine, row, sum};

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
    fn forward(&mut self, step: &Step, out: &mut [f32]) {
        multiply(step, step.input(0), 0, out);
    }

    fn backward(&mut self, step: &Step, _out: &[f32], gradient: &mut [f32], sinks: &mut Sinks) {
        let width = step.width();
        for input in step.inputs() {
            sinks.input(input, |to| {
                if step.input_width(input) == width {
                    return multiply(step, gradient, input, to);
                }
                self.unsummed.resize(gradient.len(), 0.0);
                multiply(step, gradient, input, &mut self.unsummed);
                step.each_row(to, width, |at, to| to[0] = sum(row(&self.unsummed, at, width)));
            });
        }
    }
}

/// `out` becomes `first` times every input but `skipped`.
fn multiply(step: &Step, first: &[f32], skipped: usize, out: &mut [f32]) {
    let first_width = first.len() / step.rows();
    step.blocks(out, step.inputs().len() * step.width(), |rows, out| {
        combine(out, &first[rows.start * first_width..rows.end * first_width], |_, first| first);
        for input in step.inputs().filter(|&input| input != skipped) {
            combine(out, step.input_rows(input, &rows), |product, factor| product * factor);
        }
    });
}
