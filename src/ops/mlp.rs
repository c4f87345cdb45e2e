//! `mlp(x, sizes=[...])`: stands for one `fc` for each size, each followed by its `dropout`.

use super::prelude::*;
use super::{concat, dropout, fc};

pub(super) static CALL: Signature = Signature {
    name: "mlp",
    parameters: &[
        Parameter::vectors("x").count(Count::List),
        Parameter::width("sizes").count(Count::List),
        ACT,
        Parameter::number("dropout", Bounds::BelowOne, 0.0),
        SHARE,
    ],
    build,
};

pub(super) const ACT: Parameter =
    Parameter::choice("act", &["relu", "tanh", "sigmoid", "none", "gelu", "silu", "prelu"]);

fn build(mut site: CallSite) -> Built {
    let (owner, sizes) = (site.owner("share"), site.get("sizes").items().to_vec());
    let mut x = concat::joined(&mut site)?;
    for (layer, size) in (1..).zip(&sizes) {
        let share = Value::Text(format!("{owner}.{layer}"));
        let (mut call, mut suffix) = (&fc::CALL, layer.to_string());
        let mut given = vec![
            ("x", Value::of_nodes(&[x])),
            ("size", size.clone()),
            ("act", site.get("act").clone()),
            ("share", share),
        ];
        if site.number("dropout") > 0.0 {
            given = vec![
                ("x", Value::Node(site.part(&suffix, call, given)?)),
                ("rate", site.get("dropout").clone()),
            ];
            (call, suffix) = (&dropout::CALL, format!("{layer}.dropout"));
        }
        if layer == sizes.len() {
            return site.rewrite(call, given);
        }
        x = site.part(&suffix, call, given)?;
    }
    Ok(x)
}
