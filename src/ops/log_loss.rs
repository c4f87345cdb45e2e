//! `log_loss(p, y)`: −ln of the probability that `p` gives to a label of 0 or 1, or its mean for a rate between them.

use super::prelude::*;
use super::sigmoid;
use crate::math::scalar::ln;

pub(super) static CALL: Signature = Signature {
    name: "log_loss",
    parameters: &[Parameter::dense("p"), Parameter::node("y", NodeClass::Label), WEIGHT],
    build,
};

/// Without logits, a probability counts as at least this, which bounds the loss and its gradient.
pub(super) const MIN_PROBABILITY: f32 = 1e-7;

fn build(mut site: CallSite) -> Built {
    let (p, y) = (site.node("p"), site.node("y"));
    if site.width("p") != 1 {
        let hint = "for a softmax, use cross_entropy";
        return refuse("p", format!("log_loss takes one probability a row, but {}; {hint}", site.sized(p)));
    }
    if !site.may_be_probabilities(&[p]) {
        return refuse("p", "log_loss takes a probability; put this score through sigmoid(...)");
    }
    site.classify("y", 2)?;
    let layer = match site.logits(p, &sigmoid::CALL) {
        Some(logits) => Layer::loss(vec![p, y, logits], FromLogit),
        None => Layer::loss(vec![p, y], FromProbability),
    };
    site.layer(layer)
}

struct FromLogit;

impl Op for FromLogit {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        let [p, y, logit] = [0, 1, 2].map(|input| layer.input(input));
        for (((out, &p), &y), &logit) in out.iter_mut().zip(p).zip(y).zip(logit) {
            // ln(1 + e^−|logit|) is −ln of the likelier class's probability, which never rounds to 0.
            let (likelier, excess) = if logit > 0.0 { (p, logit) } else { (1.0 - p, 0.0) };
            *out = (excess - y * logit) - ln(likelier);
        }
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        inputs.write(2, |to| {
            let errors = layer.input(0).iter().zip(layer.input(1)).map(|(p, y)| p - y);
            for ((to, gradient), error) in to.iter_mut().zip(&*gradient).zip(errors) {
                *to = gradient * error;
            }
        });
    }
}

struct FromProbability;

impl Op for FromProbability {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        for (at, (out, y)) in out.iter_mut().zip(layer.input(1)).enumerate() {
            let [of_one, of_zero] = likelihoods(layer, at);
            *out = -(y * ln(of_one) + (1.0 - y) * ln(of_zero));
        }
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        let y = layer.input(1);
        inputs.write(0, |to| {
            for (at, to) in to.iter_mut().enumerate() {
                let [of_one, of_zero] = likelihoods(layer, at);
                *to = gradient[at] * (1.0 - y[at]) / of_zero - gradient[at] * y[at] / of_one;
            }
        });
    }
}

fn likelihoods(layer: &LayerRows, row: usize) -> [f32; 2] {
    let p = layer.input(0)[row];
    [p, 1.0 - p].map(|likelihood| likelihood.clamp(MIN_PROBABILITY, 1.0))
}
