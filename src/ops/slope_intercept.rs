//! `slope_intercept(x, slope=, intercept=)`: `slope × x + intercept`, with both fixed.

use super::prelude::*;

pub(super) static CALL: Signature = Signature {
    name: "slope_intercept",
    parameters: &[
        Parameter::vectors("x"),
        Parameter::number("slope", Bounds::Any, 1.0),
        Parameter::number("intercept", Bounds::Any, 0.0),
    ],
    build,
};

fn build(site: CallSite) -> Built {
    let op = SlopeIntercept { slope: site.number("slope"), intercept: site.number("intercept") };
    site.probabilities_of_x(op)
}

struct SlopeIntercept {
    slope: f32,
    intercept: f32,
}

impl Op for SlopeIntercept {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        combine(out, layer.input(0), |_, x| self.slope * x + self.intercept);
    }

    fn backward(&self, _: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        inputs.write(0, |to| set_scaled(to, self.slope, gradient));
    }
}
