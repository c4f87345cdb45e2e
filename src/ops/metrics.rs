//! The calls that name a metric.

use super::prelude::*;
use crate::metrics::MetricKind;

const MAX_SLIDE_STEPS: u64 = 10_000;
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
        k: 0,
        score,
        label: site.node("y"),
        weight: site.get("weight").node(),
        group: site.get("group").node(),
    };
    site.finish(NodeKind::Metric(metric))
}
