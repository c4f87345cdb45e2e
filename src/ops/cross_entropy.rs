//! `cross_entropy(p, y)`: −ln of the probability that `p` gives to the label's class.

use super::log_loss::MIN_PROBABILITY;
use super::prelude::*;
use super::softmax;
use crate::math::scalar::ln;

pub(super) static CALL: Signature = Signature {
    name: "cross_entropy",
    parameters: &[Parameter::dense("p"), Parameter::node("y", NodeClass::Label), WEIGHT],
    build,
};

fn build(mut site: CallSite) -> Built {
    let (p, y, classes) = (site.node("p"), site.node("y"), site.width("p"));
    if classes == 1 {
        let hint = "for one probability a row, use log_loss";
        return refuse(
            "p",
            format!("cross_entropy takes a probability for each class, but {}; {hint}", site.sized(p)),
        );
    }
    let is_sigmoid = site.logits(p, &super::sigmoid::CALL).is_some();
    if is_sigmoid || !site.may_be_probabilities(&[p]) {
        return refuse(
            "p",
            "cross_entropy takes probabilities that add up to 1; end the net with act=softmax",
        );
    }
    site.classify("y", classes)?;
    let layer = match site.logits(p, &softmax::CALL) {
        Some(logits) => Layer::loss(vec![p, y, logits], FromLogits),
        None => Layer::loss(vec![p, y], FromProbabilities),
    };
    site.layer(layer)
}

struct FromLogits;

impl Op for FromLogits {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        let (p, y, logits, classes) = (layer.input(0), layer.input(1), layer.input(2), layer.input_width(0));
        for (at, out) in out.iter_mut().enumerate() {
            // The likeliest class's probability never rounds to 0, and the logits give the rest exactly.
            let logits = row(logits, at, classes);
            let likeliest = index_of_largest(logits);
            *out = (logits[likeliest] - logits[y[at] as usize]) - ln(p[at * classes + likeliest]);
        }
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        let (p, y, classes) = (layer.input(0), layer.input(1), layer.input_width(0));
        inputs.write(2, |to| {
            for (at, to) in rows_mut(to, classes) {
                set_scaled(to, gradient[at], row(p, at, classes));
                to[y[at] as usize] -= gradient[at];
            }
        });
    }
}

struct FromProbabilities;

impl Op for FromProbabilities {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        out.iter_mut().enumerate().for_each(|(at, out)| *out = -ln(likelihood(layer, at)));
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        inputs.write(0, |to| {
            for (at, to) in rows_mut(to, layer.input_width(0)) {
                to.fill(0.0);
                to[layer.input(1)[at] as usize] = -gradient[at] / likelihood(layer, at);
            }
        });
    }
}

fn likelihood(layer: &LayerRows, at: usize) -> f32 {
    row(layer.input(0), at, layer.input_width(0))[layer.input(1)[at] as usize].clamp(MIN_PROBABILITY, 1.0)
}
