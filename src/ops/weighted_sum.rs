//! `weighted_sum(seq, weights, softmax=)`: the sum of a row's positions, each times its weight.

use super::prelude::*;
use super::softmax::{derive_shares, to_shares};
use crate::math::row_products::{dot_each, weigh};

pub(super) static CALL: Signature = Signature {
    name: "weighted_sum",
    parameters: &[Parameter::sequence("seq"), Parameter::sequence("weights"), Parameter::flag("softmax")],
    build,
};

const SEQUENCE: usize = 0;
const WEIGHTS: usize = 1;

fn build(site: CallSite) -> Built {
    let weights = site.node("weights");
    if site.width("weights") != 1 {
        return refuse("weights", format!("this must be one value a position, but {}", site.sized(weights)));
    }
    let op = WeightedSum { has_softmax: site.flag("softmax") };
    let layer = Layer::new(site.width("seq"), vec![site.node("seq"), weights], op);
    site.layer(layer)
}

struct WeightedSum {
    has_softmax: bool,
}

impl Op for WeightedSum {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], weights: &mut [f32]) {
        let x = layer.input_matrix(SEQUENCE);
        weights.copy_from_slice(layer.input(WEIGHTS));
        for (out, positions) in out.chunks_exact_mut(layer.width()).zip(layer.sequences()) {
            let weights = &mut weights[positions.clone()];
            if self.has_softmax {
                to_shares(weights, 1.0);
            }
            weigh(x.rows(positions), weights, out);
        }
    }

    fn backward(
        &self,
        layer: &LayerRows,
        gradient: &mut [f32],
        weights: &mut [f32],
        inputs: &mut InputGradients,
    ) {
        let (x, width) = (layer.input_matrix(SEQUENCE), layer.width());
        let rows = || gradient.chunks_exact(width).zip(layer.sequences());
        inputs.write(SEQUENCE, |to| {
            for (gradient, positions) in rows() {
                let to = run_mut(to, &positions, width).chunks_exact_mut(width);
                to.zip(&weights[positions]).for_each(|(to, &weight)| set_scaled(to, weight, gradient));
            }
        });
        inputs.write(WEIGHTS, |to| {
            for (gradient, positions) in rows() {
                let to = &mut to[positions.clone()];
                dot_each(x.rows(positions.clone()), gradient, to);
                if self.has_softmax {
                    derive_shares(&weights[positions], 1.0, to);
                }
            }
        });
    }

    /// A position's weight, after the softmax.
    fn saved_width(&self, _: usize) -> usize {
        1
    }

    fn pools(&self) -> bool {
        true
    }
}
