//! `add(a, b, ...)`: the sum, item by item. An input of width 1 is added to every item.

use super::node::Layer;
use super::op::{Op, Sinks, Step};
use super::signature::{Count, Parameter, Signature};
use super::site::{Built, CallSite};
use super::vector::{combine, row, sum};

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
    fn forward(&mut self, step: &Step, out: &mut [f32]) {
        step.blocks(out, step.inputs().len() * step.width(), |rows, out| {
            combine(out, step.input_rows(0, &rows), |_, first| first);
            for input in step.inputs().skip(1) {
                combine(out, step.input_rows(input, &rows), |sum, term| sum + term);
            }
        });
    }

    fn backward(&mut self, step: &Step, _out: &[f32], gradient: &mut [f32], sinks: &mut Sinks) {
        let width = step.width();
        for input in step.inputs() {
            sinks.input(input, |to| {
                if step.input_width(input) == width {
                    step.blocks(to, width, |rows, to| {
                        to.copy_from_slice(&gradient[rows.start * width..rows.end * width])
                    });
                } else {
                    step.each_row(to, width, |at, to| to[0] = sum(row(gradient, at, width)));
                }
            });
        }
    }
}
