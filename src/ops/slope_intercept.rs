//! `slope_intercept(x, slope=, intercept=)`: `slope × x + intercept`, with both fixed.

use super::prelude::*;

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
    site.layer_of_x(op, true)
}

#[derive(Clone)]
struct SlopeIntercept {
    slope: f32,
    intercept: f32,
}

impl Op for SlopeIntercept {
    fn forward(&mut self, layer: &LayerContext, out: &mut [f32]) {
        let Self { slope, intercept } = *self;
        layer.blocks(out, layer.width(), |rows, out| {
            combine(out, layer.input_rows(0, &rows), |_, x| slope * x + intercept)
        });
    }

    fn backward(
        &mut self,
        layer: &LayerContext,
        _out: &[f32],
        gradient: &mut [f32],
        writer: &mut GradientWriter,
    ) {
        let width = layer.width();
        writer.input(0, |to| {
            layer.blocks(to, width, |rows, to| set_scaled(to, self.slope, &gradient[rows.start * width..]))
        });
    }
}
