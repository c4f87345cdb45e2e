//! `recall(u, v, item, k=)`: the metric of how often a row's `v` is among the best `k` items for its `u`.

use super::prelude::*;
use crate::metrics::MetricKind;

const MAX_K: u64 = 10_000;

pub(super) static CALL: Signature = Signature {
    name: "recall",
    parameters: &[
        Parameter::dense("u"),
        Parameter::dense("v"),
        Parameter::node("item", NodeClass::Ids),
        Parameter::new("k", ArgumentKind::Whole(1, MAX_K)).or(Fallback::Whole(20)),
        WEIGHT,
    ],
    build,
};

fn build(site: CallSite) -> Built {
    site.same_width("u", "v")?;
    site.require_one_number("item")?;
    let metric = MetricNode {
        kind: MetricKind::Recall,
        slide_steps: 0,
        k: site.size("k"),
        score: site.node("u"),
        label: site.node("v"),
        weight: site.get("weight").node(),
        group: Some(site.node("item")),
    };
    site.finish(NodeKind::Metric(metric))
}
