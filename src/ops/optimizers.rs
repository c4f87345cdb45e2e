//! The calls that name an optimizer.

use super::prelude::*;
use super::site::Problem;
use crate::math::{Decay, Optimizer, Rule, Schedule};

const L2: Parameter = Parameter::number("l2", Bounds::NotNegative, 0.0);
const CLIP: Parameter = Parameter::new("clip", ArgumentKind::Number(Bounds::Positive)).optional();
const WARMUP_STEPS: Parameter = Parameter::new("warmup_steps", ArgumentKind::Whole(0, u64::MAX)).optional();
const DECAY: Parameter = Parameter::choice("decay", &["none", "linear", "cosine"]).optional();
const DECAY_STEPS: Parameter = Parameter::new("decay_steps", ArgumentKind::Whole(1, u64::MAX)).optional();
const WEIGHT_DECAY: Parameter = Parameter::number("weight_decay", Bounds::NotNegative, 0.0).optional();

const fn rate(default: f64) -> Parameter {
    Parameter::number("lr", Bounds::Positive, default)
}

pub(super) static SGD: Signature = Signature {
    name: "sgd",
    parameters: &[rate(0.01), L2, CLIP, WARMUP_STEPS, DECAY, DECAY_STEPS, WEIGHT_DECAY],
    build: |site| optimizer(Rule::Sgd, site),
};

pub(super) static ADAGRAD: Signature = Signature {
    name: "adagrad",
    parameters: &[
        rate(0.05),
        L2,
        CLIP,
        Parameter::number("epsilon", Bounds::Positive, 1e-10),
        WARMUP_STEPS,
        DECAY,
        DECAY_STEPS,
        WEIGHT_DECAY,
        Parameter::new("per_row", ArgumentKind::Flag).optional(),
    ],
    build: |site| {
        let (epsilon, per_row) = (site.number("epsilon"), site.get("per_row").flag() == Some(true));
        optimizer(if per_row { Rule::AdaGradPerRow { epsilon } } else { Rule::AdaGrad { epsilon } }, site)
    },
};

pub(super) static ADAM: Signature = Signature {
    name: "adam",
    parameters: &[
        rate(0.001),
        L2,
        CLIP,
        Parameter::number("beta1", Bounds::BelowOne, 0.9),
        Parameter::number("beta2", Bounds::BelowOne, 0.999),
        Parameter::number("epsilon", Bounds::Positive, 1e-8),
        WARMUP_STEPS,
        DECAY,
        DECAY_STEPS,
        WEIGHT_DECAY,
    ],
    build: |site| {
        let (beta1, beta2) = (site.number("beta1"), site.number("beta2"));
        optimizer(Rule::Adam { beta1, beta2, epsilon: site.number("epsilon") }, site)
    },
};

pub(super) static FTRL: Signature = Signature {
    name: "ftrl",
    parameters: &[
        rate(0.1),
        L2,
        CLIP,
        Parameter::number("l1", Bounds::NotNegative, 0.0),
        Parameter::number("beta", Bounds::NotNegative, 0.001),
        WARMUP_STEPS,
        DECAY,
        DECAY_STEPS,
        WEIGHT_DECAY,
    ],
    build: |site| optimizer(Rule::Ftrl { beta: site.number("beta"), l1: site.number("l1") }, site),
};

fn optimizer(rule: Rule, site: CallSite) -> Built {
    let clip = site.get("clip").number().map(|clip| clip as f32);
    let optimizer =
        Optimizer { rule, lr: site.number("lr"), l2: site.number("l2"), clip, schedule: schedule(&site)? };
    site.finish(NodeKind::Optimizer(optimizer))
}

fn schedule(site: &CallSite) -> Result<Schedule, Problem> {
    let decay = match site.get("decay").text() {
        Some("linear") => Decay::Linear,
        Some("cosine") => Decay::Cosine,
        _ => Decay::None,
    };
    let [warmup_steps, decay_steps] =
        ["warmup_steps", "decay_steps"].map(|name| site.get(name).whole().unwrap_or(0));
    if decay != Decay::None && decay_steps == 0 {
        return refuse(
            "decay",
            "decay= needs decay_steps=, the steps after the warm-up in which the rate falls to 0",
        );
    }
    if decay_steps > 0 && *site.get("decay") == Value::Absent {
        return refuse("decay_steps", "decay_steps= needs decay=linear or decay=cosine");
    }
    let weight_decay = site.get("weight_decay").number().unwrap_or(0.0) as f32;
    if weight_decay * site.number("lr") >= 1.0 {
        return refuse(
            "weight_decay",
            "a step takes lr × weight_decay of each weight, so that must be below 1",
        );
    }
    Ok(Schedule { warmup_steps, decay, decay_steps, weight_decay })
}
