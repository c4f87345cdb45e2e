//! The calls that name a metric.

use super::node::{Gauge, Meaning};
use super::signature::{Call, Class, Fallback, Kind, Parameter, WEIGHT};
use super::site::{Built, Site, refuse};
use crate::metrics::Kind as Metric;

const MAX_SLIDE_STEPS: u64 = 10_000;
const SCORE: Parameter = Parameter::dense("score");
const LABEL: Parameter = Parameter::node("y", Class::Label);

pub(super) static AUC: Call = Call {
    name: "auc",
    parameters: &[
        SCORE,
        LABEL,
        Parameter::new("slide_steps", Kind::Whole(0, MAX_SLIDE_STEPS)).or(Fallback::Whole(0)),
        WEIGHT,
    ],
    build: |site| gauge(Metric::Auc, site),
};

pub(super) static GAUC: Call = Call {
    name: "gauc",
    parameters: &[SCORE, LABEL, Parameter::node("group", Class::Ids), WEIGHT],
    build: |site| gauge(Metric::Gauc, site),
};

pub(super) static ACCURACY: Call = Call {
    name: "accuracy",
    parameters: &[SCORE, LABEL, WEIGHT],
    build: |site| gauge(Metric::Accuracy, site),
};

pub(super) static RMSE: Call = Call {
    name: "rmse",
    parameters: &[SCORE, Parameter::dense("y"), WEIGHT],
    build: |site| gauge(Metric::Rmse, site),
};

pub(super) static CALIBRATION: Call = Call {
    name: "calibration",
    parameters: &[SCORE, Parameter::dense("y"), WEIGHT],
    build: |site| gauge(Metric::Calibration, site),
};

fn gauge(kind: Metric, mut site: Site) -> Built {
    let (score, width) = (site.node("score"), site.width("score"));
    if kind == Metric::Accuracy && width == 1 && !site.may_be_probabilities(&[score]) {
        return refuse(
            "score",
            "accuracy compares a probability with 0.5; put this score through sigmoid(...)",
        );
    }
    if kind != Metric::Accuracy && width > 2 {
        return refuse("score", format!("this metric reads one score a row, but {}", site.sized(score)));
    }
    if matches!(kind, Metric::Auc | Metric::Gauc | Metric::Accuracy) {
        site.classify("y", width.max(2))?;
    }
    site.require_one_number("y")?;
    site.require_one_number("group")?;
    let gauge = Gauge {
        kind,
        slide_steps: site.get("slide_steps").whole().unwrap_or(0) as usize,
        score,
        label: site.node("y"),
        weight: site.get("weight").node(),
        group: site.get("group").node(),
    };
    site.finish(Meaning::Metric(gauge))
}
