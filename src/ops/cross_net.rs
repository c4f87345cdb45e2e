//! `cross_net(x, layers=)`: the cross network of DCN-V2. Each layer stands for `h = add(mul(x, fc(h)), h)`.

use super::prelude::*;
use super::{add, concat, fc, mul};

pub(super) static CALL: Signature = Signature {
    name: "cross_net",
    parameters: &[
        Parameter::vectors("x").count(Count::List),
        Parameter::new("layers", ArgumentKind::Whole(1, 64)).or(Fallback::Whole(2)),
        SHARE,
    ],
    build,
};

fn build(mut site: CallSite) -> Built {
    let (owner, layers) = (site.owner("share"), site.size("layers"));
    let x = concat::joined(&mut site)?;
    let size = Value::Whole(site.nodes[x].width() as u64);
    let mut hidden = x;
    for layer in 1..=layers {
        let share = Value::Text(format!("{owner}.{layer}"));
        let given = vec![("x", Value::of_nodes(&[hidden])), ("size", size.clone()), ("share", share)];
        let mixed = site.part(&format!("{layer}.fc"), &fc::CALL, given)?;
        let crossed =
            site.part(&format!("{layer}.mul"), &mul::CALL, vec![("inputs", Value::of_nodes(&[x, mixed]))])?;
        let terms = vec![("inputs", Value::of_nodes(&[crossed, hidden]))];
        if layer == layers {
            return site.rewrite(&add::CALL, terms);
        }
        hidden = site.part(&layer.to_string(), &add::CALL, terms)?;
    }
    Ok(hidden)
}
