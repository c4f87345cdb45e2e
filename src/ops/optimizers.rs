//! The calls that name an optimizer.

use super::prelude::*;
use crate::math::{Optimizer, Rule};

const L2: Parameter = Parameter::number("l2", Bounds::NotNegative, 0.0);
const CLIP: Parameter = Parameter::new("clip", ArgumentKind::Number(Bounds::Positive)).optional();

const fn rate(default: f64) -> Parameter {
    Parameter::number("lr", Bounds::Positive, default)
}

pub(super) static SGD: Signature =
    Signature { name: "sgd", parameters: &[rate(0.01), L2, CLIP], build: |site| optimizer(Rule::Sgd, site) };

pub(super) static ADAGRAD: Signature = Signature {
    name: "adagrad",
    parameters: &[rate(0.05), L2, CLIP, Parameter::number("epsilon", Bounds::Positive, 1e-10)],
    build: |site| optimizer(Rule::AdaGrad { epsilon: site.number("epsilon") }, site),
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
    ],
    build: |site| optimizer(Rule::Ftrl { beta: site.number("beta"), l1: site.number("l1") }, site),
};

fn optimizer(rule: Rule, site: CallSite) -> Built {
    let clip = site.get("clip").number().map(|clip| clip as f32);
    let optimizer = Optimizer { rule, lr: site.number("lr"), l2: site.number("l2"), clip };
    site.finish(NodeKind::Optimizer(optimizer))
}
