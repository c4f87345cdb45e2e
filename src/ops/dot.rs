//! `dot(a, b)`: the inner product of each row's two vectors.

use super::node::Layer;
use super::op::{Op, Sinks, Step};
use super::signature::{Parameter, Signature};
use super::site::{Built, CallSite};
use super::vector::{dot, row, set_scaled};

pub(super) static CALL: Signature =
    Signature { name: "dot", parameters: &[Parameter::dense("a"), Parameter::dense("b")], build };

fn build(site: CallSite) -> Built {
    site.same_width("a", "b")?;
    let layer = Layer::new(1, vec![site.node("a"), site.node("b")], Dot);
    site.layer(layer)
}

#[derive(Clone)]
struct Dot;

impl Op for Dot {
    fn forward(&mut self, step: &Step, out: &mut [f32]) {
        let (a, b, width) = (step.input(0), step.input(1), step.input_width(0));
        step.each_row(out, 2 * width, |at, out| out[0] = dot(row(a, at, width), row(b, at, width)));
    }

    fn backward(&mut self, step: &Step, _out: &[f32], gradient: &mut [f32], sinks: &mut Sinks) {
        let width = step.input_width(0);
        for input in 0..2 {
            let other = step.input(1 - input);
            sinks.input(input, |to| {
                step.each_row(to, width, |at, to| set_scaled(to, gradient[at], row(other, at, width)));
            });
        }
    }
}
