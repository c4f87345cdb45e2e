//! `slope_intercept(x, slope=, intercept=)`: `slope × x + intercept`, with both fixed.

use super::node::Layer;
use super::op::{Op, Sinks, Step};
use super::signature::{Bounds, Parameter, Signature};
use super::site::{Built, CallSite};
use super::vector::{combine, set_scaled};

pub(super) static CALL: Signature = Signature {
    name: "slope_intercept",
    parameters: &[
        Parameter::dense("x"),
        Parameter::number("slope", Bounds::Any, 1.0),
        Parameter::number("intercept", Bounds::Any, 0.0),
    ],
    build,
};

fn build(site: CallSite) -> Built {
    let op = SlopeIntercept { slope: site.number("slope"), intercept: site.number("intercept") };
    let layer = Layer::new(site.width("x"), vec![site.node("x")], op);
    site.layer(layer.probability_if(true))
}

#[derive(Clone)]
struct SlopeIntercept {
    slope: f32,
    intercept: f32,
}

impl Op for SlopeIntercept {
    fn forward(&mut self, step: &Step, out: &mut [f32]) {
        let Self { slope, intercept } = *self;
        step.blocks(out, step.width(), |rows, out| {
            combine(out, step.input_rows(0, &rows), |_, x| slope * x + intercept)
        });
    }

    fn backward(&mut self, step: &Step, _out: &[f32], gradient: &mut [f32], sinks: &mut Sinks) {
        let width = step.width();
        sinks.input(0, |to| {
            step.blocks(to, width, |rows, to| set_scaled(to, self.slope, &gradient[rows.start * width..]))
        });
    }
}
