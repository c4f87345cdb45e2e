//! `cross_entropy(p, y)`: −ln of the probability that `p` gives to the label's class.

use super::log_loss::{LN_COST, MIN_PROBABILITY};
use super::node::Layer;
use super::op::{Op, Sinks, Step};
use super::signature::{NodeClass, Parameter, Signature, WEIGHT};
use super::site::{Built, CallSite, refuse};
use super::softmax;
use super::vector::{place_of_largest, row, set_scaled};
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

#[derive(Clone)]
struct FromLogits;

impl Op for FromLogits {
    fn forward(&mut self, step: &Step, out: &mut [f32]) {
        let (p, y, logits, classes) = (step.input(0), step.input(1), step.input(2), step.input_width(0));
        step.each_row(out, LN_COST + classes, |at, out| {
            // The likeliest class's probability never rounds to 0, and the logits give the rest exactly.
            let logits = row(logits, at, classes);
            let likeliest = place_of_largest(logits);
            out[0] = (logits[likeliest] - logits[y[at] as usize]) - ln(p[at * classes + likeliest]);
        });
    }

    fn backward(&mut self, step: &Step, _out: &[f32], gradient: &mut [f32], sinks: &mut Sinks) {
        let (p, y, classes) = (step.input(0), step.input(1), step.input_width(0));
        sinks.input(2, |to| {
            step.each_row(to, 4 + classes, |at, to| {
                set_scaled(to, gradient[at], row(p, at, classes));
                to[y[at] as usize] -= gradient[at];
            });
        });
    }
}

#[derive(Clone)]
struct FromProbabilities;

impl Op for FromProbabilities {
    fn forward(&mut self, step: &Step, out: &mut [f32]) {
        step.each_row(out, LN_COST, |at, out| out[0] = -ln(likelihood(step, at)));
    }

    fn backward(&mut self, step: &Step, _out: &[f32], gradient: &mut [f32], sinks: &mut Sinks) {
        sinks.input(0, |to| {
            step.each_row(to, 8 + step.input_width(0), |at, to| {
                to.fill(0.0);
                to[step.input(1)[at] as usize] = -gradient[at] / likelihood(step, at);
            });
        });
    }
}

fn likelihood(step: &Step, at: usize) -> f32 {
    row(step.input(0), at, step.input_width(0))[step.input(1)[at] as usize].clamp(MIN_PROBABILITY, 1.0)
}
