//! `stop_gradient(x)`: `x`, through which nothing is learned.

use super::prelude::*;

pub(super) static CALL: Signature =
    Signature { name: "stop_gradient", parameters: &[Parameter::vectors("x")], build };

fn build(site: CallSite) -> Built {
    let x = site.node("x");
    let layer =
        Layer::new(site.width("x"), vec![x], StopGradient).probability_if(site.may_be_probabilities(&[x]));
    site.layer(layer)
}

struct StopGradient;

impl Op for StopGradient {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        out.copy_from_slice(layer.input(0));
    }

    fn passes_gradients(&self) -> bool {
        false
    }
}
