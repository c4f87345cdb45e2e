//! `sigmoid(x)`: 1 / (1 + e^−x), item by item.

use super::node::Layer;
use super::op::{Op, Sinks, Step};
use super::signature::{Parameter, Signature};
use super::site::{Built, CallSite};
use crate::math::Activation;

pub(super) static CALL: Signature =
    Signature { name: "sigmoid", parameters: &[Parameter::dense("x")], build };

fn build(site: CallSite) -> Built {
    let layer = Layer::new(site.width("x"), vec![site.node("x")], Sigmoid);
    site.layer(layer.probability_if(true))
}

#[derive(Clone)]
struct Sigmoid;

impl Op for Sigmoid {
    fn forward(&mut self, step: &Step, out: &mut [f32]) {
        step.blocks(out, 6 * step.width(), |rows, out| {
            out.copy_from_slice(step.input_rows(0, &rows));
            Activation::Sigmoid.apply(out);
        });
    }

    fn backward(&mut self, step: &Step, out: &[f32], gradient: &mut [f32], sinks: &mut Sinks) {
        let width = step.width();
        sinks.input(0, |to| {
            step.blocks(to, 2 * width, |rows, to| {
                let items = rows.start * width..rows.end * width;
                to.copy_from_slice(&gradient[items.clone()]);
                Activation::Sigmoid.derive(&out[items], to);
            });
        });
    }
}
