//! `transformer(seq, heads=, layers=)`: stands for `add_positions` and a `layer_norm`, and then for layers like
//! PyTorch's `TransformerEncoderLayer`: `self_attention` and a small network, each added to its input and normalised.

use super::prelude::*;
use super::site::checked_width;
use super::{add, add_positions, dropout, fc, layer_norm, mlp, self_attention};

pub(super) static CALL: Signature = Signature {
    name: "transformer",
    parameters: &[
        Parameter::sequence("seq"),
        self_attention::HEADS,
        Parameter::new("layers", ArgumentKind::Whole(1, 64)).or(Fallback::Whole(1)),
        Parameter::flag("causal"),
        Parameter::number("dropout", Bounds::BelowOne, 0.0),
        Parameter::width("hidden").optional(),
        mlp::ACT,
        SHARE,
    ],
    build,
};

fn build(mut site: CallSite) -> Built {
    let (seq, width, heads) = (site.node("seq"), site.width("seq"), site.size("heads"));
    if !width.is_multiple_of(heads) {
        return refuse(
            "heads",
            format!("{heads} heads cannot share a position equally: {}", site.sized(seq)),
        );
    }
    let hidden = site.get("hidden").whole().map_or(checked_width(2, width), |size| Ok(size as usize))?;
    let (layers, causal, act) = (site.size("layers"), site.get("causal").clone(), site.get("act").clone());
    let (none, all) = (Value::Text("none".into()), checked_width(3, width)?);
    let mut parts = Parts { owner: site.owner("share"), site };

    let given = vec![("seq", Value::Node(seq)), ("causal", causal.clone())];
    let x = parts.with_weights("positions", &add_positions::CALL, given)?;
    let x = parts.norm("norm", x)?;
    let mut x = parts.dropout("norm", x)?;
    for layer in 1..=layers {
        let name = |part: &str| format!("{layer}.{part}");
        let joined = parts.fc(&name("query_key_value"), x, all, &none)?;
        let given = vec![
            ("seq", Value::Node(joined)),
            ("heads", Value::Whole(heads as u64)),
            ("causal", causal.clone()),
        ];
        let attended = parts.site.part(&name("attention"), &self_attention::CALL, given)?;
        let change = parts.fc(&name("attended"), attended, width, &none)?;
        x = parts.residual(&name("attended"), x, change)?;
        x = parts.norm(&name("attended.norm"), x)?;

        let inner = parts.fc(&name("hidden"), x, hidden, &act)?;
        let change = parts.fc(&name("output"), inner, width, &none)?;
        x = parts.residual(&name("output"), x, change)?;
        if layer < layers {
            x = parts.norm(&name("output.norm"), x)?;
        }
    }
    let share = Value::Text(format!("{}.{layers}.output.norm", parts.owner));
    parts.site.rewrite(&layer_norm::CALL, vec![("x", Value::Node(x)), ("share", share)])
}

/// Adds the calls that a transformer stands for.
struct Parts<'a> {
    site: CallSite<'a>,
    /// The name under which it keeps its tensors.
    owner: String,
}

impl Parts<'_> {
    fn with_weights(&mut self, name: &str, call: &'static Signature, mut given: Vec<(&str, Value)>) -> Built {
        given.push(("share", Value::Text(format!("{}.{name}", self.owner))));
        self.site.part(name, call, given)
    }

    fn fc(&mut self, name: &str, x: usize, size: usize, act: &Value) -> Built {
        let given =
            vec![("x", Value::of_nodes(&[x])), ("size", Value::Whole(size as u64)), ("act", act.clone())];
        self.with_weights(name, &fc::CALL, given)
    }

    fn norm(&mut self, name: &str, x: usize) -> Built {
        self.with_weights(name, &layer_norm::CALL, vec![("x", Value::Node(x))])
    }

    fn dropout(&mut self, name: &str, x: usize) -> Built {
        if self.site.number("dropout") == 0.0 {
            return Ok(x);
        }
        let given = vec![("x", Value::Node(x)), ("rate", self.site.get("dropout").clone())];
        self.site.part(&format!("{name}.dropout"), &dropout::CALL, given)
    }

    fn residual(&mut self, name: &str, x: usize, change: usize) -> Built {
        let terms = Value::of_nodes(&[x, self.dropout(name, change)?]);
        self.site.part(&format!("{name}.sum"), &add::CALL, vec![("inputs", terms)])
    }
}
