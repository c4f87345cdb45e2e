//! `attention(query, seq, sizes=)`: the attention of the Deep Interest Network. It stands for an `mlp` and an `fc`
//! that give each position a weight, and a `weighted_sum`.

use super::prelude::*;
use super::{fc, mlp, mul, repeat, weighted_sum};

pub(super) static CALL: Signature = Signature {
    name: "attention",
    parameters: &[
        Parameter::dense("query"),
        Parameter::sequence("seq"),
        Parameter::width("sizes").count(Count::List).optional(),
        Parameter::flag("softmax").or(Fallback::Flag(true)),
        mlp::ACT,
        SHARE,
    ],
    build,
};

const DEFAULT_SIZES: [u64; 2] = [64, 32];

fn build(mut site: CallSite) -> Built {
    site.same_width("query", "seq")?;
    let (owner, seq) = (site.owner("share"), site.node("seq"));
    let sizes = match site.get("sizes") {
        Value::Absent => Value::List(DEFAULT_SIZES.map(Value::Whole).into()),
        sizes => sizes.clone(),
    };
    let query =
        site.part("query", &repeat::CALL, vec![("x", site.get("query").clone()), ("seq", Value::Node(seq))])?;
    let product = site.part("product", &mul::CALL, vec![("inputs", Value::of_nodes(&[seq, query]))])?;
    // DIN also feeds in their difference, which the first layer can form by itself.
    let given = vec![
        ("x", Value::of_nodes(&[seq, query, product])),
        ("sizes", sizes),
        ("act", site.get("act").clone()),
        ("share", Value::Text(owner.clone())),
    ];
    let hidden = site.part("hidden", &mlp::CALL, given)?;
    let share = Value::Text(format!("{owner}.score"));
    let given = vec![("x", Value::of_nodes(&[hidden])), ("size", Value::Whole(1)), ("share", share)];
    let score = site.part("score", &fc::CALL, given)?;
    let given = vec![
        ("seq", Value::Node(seq)),
        ("weights", Value::Node(score)),
        ("softmax", site.get("softmax").clone()),
    ];
    site.rewrite(&weighted_sum::CALL, given)
}
