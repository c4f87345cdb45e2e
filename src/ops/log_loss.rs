//! `log_loss(p, y)`: −ln of the probability that `p` gives to a 0/1 label.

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
/// What a logarithm costs, in simple operations.
pub(super) const LN_COST: usize = 64;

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

#[derive(Clone)]
struct FromLogit;

impl Op for FromLogit {
    fn forward(&mut self, layer: &LayerContext, out: &mut [f32]) {
        layer.blocks(out, LN_COST, |rows, out| {
            let [p, y, logit] = [0, 1, 2].map(|input| layer.input_rows(input, &rows));
            for (((out, &p), &y), &logit) in out.iter_mut().zip(p).zip(y).zip(logit) {
                // ln(1 + e^−|logit|) is −ln of the likelier class's probability, which never rounds to 0.
                let (likelier, excess) = if logit > 0.0 { (p, logit) } else { (1.0 - p, 0.0) };
                *out = (excess - y * logit) - ln(likelier);
            }
        });
    }

    fn backward(
        &mut self,
        layer: &LayerContext,
        _out: &[f32],
        gradient: &mut [f32],
        writer: &mut GradientWriter,
    ) {
        writer.input(2, |to| {
            layer.blocks(to, 3, |rows, to| {
                let errors =
                    layer.input_rows(0, &rows).iter().zip(layer.input_rows(1, &rows)).map(|(p, y)| p - y);
                for ((to, gradient), error) in to.iter_mut().zip(&gradient[rows]).zip(errors) {
                    *to = gradient * error;
                }
            });
        });
    }
}

#[derive(Clone)]
struct FromProbability;

impl Op for FromProbability {
    fn forward(&mut self, layer: &LayerContext, out: &mut [f32]) {
        layer.each_row(out, LN_COST, |at, out| out[0] = -ln(likelihood(layer, at)));
    }

    fn backward(
        &mut self,
        layer: &LayerContext,
        _out: &[f32],
        gradient: &mut [f32],
        writer: &mut GradientWriter,
    ) {
        let y = layer.input(1);
        writer.input(0, |to| {
            layer
                .each_row(to, 8, |at, to| to[0] = gradient[at] * (1.0 - 2.0 * y[at]) / likelihood(layer, at));
        });
    }
}

fn likelihood(layer: &LayerContext, row: usize) -> f32 {
    let p = layer.input(0)[row];
    (if layer.input(1)[row] == 0.0 { 1.0 - p } else { p }).clamp(MIN_PROBABILITY, 1.0)
}
