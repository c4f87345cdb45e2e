//! `cos_sim(a, b, scale=)`: `scale` times the cosine of each row's two vectors, and 0 if either is zero.

use super::node::Layer;
use super::op::{Op, Sinks, Step};
use super::signature::{Bounds, Parameter, Signature};
use super::site::{Built, CallSite};
use super::vector::{add_scaled, dot, inverse_length, row, set_scaled};

pub(super) static CALL: Signature = Signature {
    name: "cos_sim",
    parameters: &[Parameter::dense("a"), Parameter::dense("b"), Parameter::number("scale", Bounds::Any, 1.0)],
    build,
};

fn build(site: CallSite) -> Built {
    site.same_width("a", "b")?;
    let layer = Layer::new(1, vec![site.node("a"), site.node("b")], CosSim { scale: site.number("scale") });
    site.layer(layer)
}

#[derive(Clone)]
struct CosSim {
    scale: f32,
}

impl Op for CosSim {
    fn forward(&mut self, step: &Step, out: &mut [f32]) {
        let (a, b, width) = (step.input(0), step.input(1), step.input_width(0));
        step.each_row(out, 6 * width, |at, out| {
            let (a, b) = (row(a, at, width), row(b, at, width));
            out[0] = self.scale * (dot(a, b) * inverse_length(a) * inverse_length(b));
        });
    }

    fn backward(&mut self, step: &Step, out: &[f32], gradient: &mut [f32], sinks: &mut Sinks) {
        let width = step.input_width(0);
        for input in 0..2 {
            let (own, other) = (step.input(input), step.input(1 - input));
            sinks.input(input, |to| {
                step.each_row(to, 6 * width, |at, to| {
                    let (own, other) = (row(own, at, width), row(other, at, width));
                    let inverse = inverse_length(own);
                    set_scaled(to, gradient[at] * self.scale * inverse * inverse_length(other), other);
                    add_scaled(to, -gradient[at] * out[at] * inverse * inverse, own);
                });
            });
        }
    }
}
