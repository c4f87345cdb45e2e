//! `square_error(p, y)`: (p − y)², summed over a row's items.

use super::node::Layer;
use super::op::{Op, Sinks, Step};
use super::signature::{Parameter, Signature, WEIGHT};
use super::site::{Built, CallSite};
use super::vector::{row, sum_pairs};

pub(super) static CALL: Signature = Signature {
    name: "square_error",
    parameters: &[Parameter::dense("p"), Parameter::dense("y"), WEIGHT],
    build,
};

fn build(site: CallSite) -> Built {
    site.same_width("p", "y")?;
    let layer = Layer::loss(vec![site.node("p"), site.node("y")], SquareError);
    site.layer(layer)
}

#[derive(Clone)]
struct SquareError;

impl Op for SquareError {
    fn forward(&mut self, step: &Step, out: &mut [f32]) {
        let (p, y, width) = (step.input(0), step.input(1), step.input_width(0));
        step.each_row(out, 3 * width, |at, out| {
            out[0] = sum_pairs(row(p, at, width), row(y, at, width), |p, y| (p - y) * (p - y));
        });
    }

    fn backward(&mut self, step: &Step, _out: &[f32], gradient: &mut [f32], sinks: &mut Sinks) {
        let width = step.input_width(0);
        for input in 0..2 {
            let (own, other) = (step.input(input), step.input(1 - input));
            sinks.input(input, |to| {
                step.each_row(to, 3 * width, |at, to| {
                    for (to, (own, other)) in
                        to.iter_mut().zip(row(own, at, width).iter().zip(row(other, at, width)))
                    {
                        *to = 2.0 * gradient[at] * (own - other);
                    }
                });
            });
        }
    }
}
