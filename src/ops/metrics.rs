//! The calls that name a metric.

use super::prelude::*;
use crate::metrics::MetricKind;

const MAX_SLIDE_STEPS: u64 = 10_000;
const MAX_RANKED_ROWS: u64 = 10_000;
const SCORE: Parameter = Parameter::dense("score");
const LABEL: Parameter = Parameter::node("y", NodeClass::Label);

pub(super) static AUC: Signature = Signature {
    name: "auc",
    parameters: &[
        SCORE,
        LABEL,
        Parameter::new("slide_steps", ArgumentKind::Whole(0, MAX_SLIDE_STEPS)).or(Fallback::Whole(0)),
        WEIGHT,
    ],
    build: |site| metric(MetricKind::Auc, site),
};

pub(super) static GAUC: Signature = Signature {
    name: "gauc",
    parameters: &[SCORE, LABEL, Parameter::node("group", NodeClass::Ids), WEIGHT],
    build: |site| metric(MetricKind::Gauc, site),
};

pub(super) static ACCURACY: Signature = Signature {
    name: "accuracy",
    parameters: &[SCORE, LABEL, WEIGHT],
    build: |site| metric(MetricKind::Accuracy, site),
};

pub(super) static RMSE: Signature = Signature {
    name: "rmse",
    parameters: &[SCORE, Parameter::dense("y"), WEIGHT],
    build: |site| metric(MetricKind::Rmse, site),
};

pub(super) static CALIBRATION: Signature = Signature {
    name: "calibration",
    parameters: &[SCORE, Parameter::dense("y"), WEIGHT],
    build: |site| metric(MetricKind::Calibration, site),
};

pub(super) static NDCG: Signature = Signature {
    name: "ndcg",
    parameters: &[
        SCORE,
        LABEL,
        Parameter::node("group", NodeClass::Ids),
        Parameter::new("k", ArgumentKind::Whole(1, MAX_RANKED_ROWS)).or(Fallback::Whole(10)),
        WEIGHT,
    ],
    build: |site| metric(MetricKind::Ndcg, site),
};

pub(super) static MEAN: Signature = Signature {
    name: "mean",
    parameters: &[Parameter::node("x", NodeClass::DenseOrLoss), WEIGHT],
    build: mean,
};

fn mean(site: CallSite) -> Built {
    site.require_one_number("x")?;
    let x = site.node("x");
    let weight = site.get("weight").node().or(site.nodes[x].arguments.get("weight").node());
    let metric =
        MetricNode { kind: MetricKind::Mean, slide_steps: 0, k: 0, score: x, label: x, weight, group: None };
    site.finish(NodeKind::Metric(metric))
}

fn metric(kind: MetricKind, mut site: CallSite) -> Built {
    let (score, width) = (site.node("score"), site.width("score"));
    if kind == MetricKind::Accuracy && width == 1 && !site.may_be_probabilities(&[score]) {
        return refuse(
            "score",
            "accuracy compares a probability with 0.5; put this score through sigmoid(...)",
        );
    }
    if kind != MetricKind::Accuracy && width > 2 {
        return refuse("score", format!("this metric reads one score a row, but {}", site.sized(score)));
    }
    if matches!(kind, MetricKind::Auc | MetricKind::Gauc | MetricKind::Accuracy) {
        site.classify("y", width.max(2))?;
    }
    site.require_one_number("y")?;
    site.require_one_number("group")?;
    let metric = MetricNode {
        kind,
        slide_steps: site.get("slide_steps").whole().unwrap_or(0) as usize,
        k: site.get("k").whole().unwrap_or(0) as usize,
        score,
        label: site.node("y"),
        weight: site.get("weight").node(),
        group: site.get("group").node(),
    };
    site.finish(NodeKind::Metric(metric))
}
