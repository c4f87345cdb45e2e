//! `normalize(x)`: each row scaled to length 1. A row of zeros stays zeros.

use super::node::Layer;
use super::op::{Op, Sinks, Step};
use super::signature::{Parameter, Signature};
use super::site::{Built, CallSite};
use super::vector::{add_scaled, dot, inverse_length, row, set_scaled};

pub(super) static CALL: Signature =
    Signature { name: "normalize", parameters: &[Parameter::dense("x")], build };

fn build(site: CallSite) -> Built {
    let layer = Layer::new(site.width("x"), vec![site.node("x")], Normalize);
    site.layer(layer)
}

#[derive(Clone)]
struct Normalize;

impl Op for Normalize {
    fn forward(&mut self, step: &Step, out: &mut [f32]) {
        let (x, width) = (step.input(0), step.width());
        step.each_row(out, 3 * width, |at, out| {
            set_scaled(out, inverse_length(row(x, at, width)), row(x, at, width))
        });
    }

    fn backward(&mut self, step: &Step, out: &[f32], gradient: &mut [f32], sinks: &mut Sinks) {
        let (x, width) = (step.input(0), step.width());
        sinks.input(0, |to| {
            step.each_row(to, 6 * width, |at, to| {
                let (unit, gradient) = (row(out, at, width), row(gradient, at, width));
                let inverse = inverse_length(row(x, at, width));
                set_scaled(to, inverse, gradient);
                add_scaled(to, -inverse * dot(unit, gradient), unit);
            });
        });
    }
}
