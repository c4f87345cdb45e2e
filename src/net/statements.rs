//! The calls that stand on a line of their own, and make no node.

use std::collections::HashSet;

use super::builder::Builder;
use super::graph::Objective;
use super::names::suggest;
use super::source::{NetError, Span};
use super::syntax::Item;
use crate::data::{DataLayout, Format, NumberInput, Reading, Separator};
use crate::ops::{ArgumentKind, Arguments, Bounds, Count, NodeClass, NodeKind, Parameter, Value};
use crate::options::NET_DEFAULTS;

type Statement = fn(&mut Builder, Span, &[Item]) -> Result<(), NetError>;

pub(super) const STATEMENTS: [(&str, Statement); 6] = [
    ("data", data),
    ("sample", sample),
    ("output", output),
    ("minimize", minimize),
    ("metric", metric),
    ("defaults", defaults),
];

const MAX_METRICS: usize = 64;

static DATA: &[Parameter] = &[
    Parameter::choice("format", Format::NAMES),
    Parameter::new("columns", ArgumentKind::Text).count(Count::List).optional(),
    Parameter::new("separator", ArgumentKind::Text).optional(),
    Parameter::new("header", ArgumentKind::Flag).optional(),
    Parameter::new("value_first", ArgumentKind::Flag).optional(),
    Parameter::new("labels", ArgumentKind::Text).count(Count::List).optional(),
    Parameter::new("label_weight", ArgumentKind::Flag).optional(),
    Parameter::new("decimal", ArgumentKind::Text).optional(),
    Parameter::new("thousands", ArgumentKind::Text).optional(),
    Parameter::new("reading", ArgumentKind::Whole(1, Reading::Second as u64)).optional(),
];

fn data(builder: &mut Builder, span: Span, items: &[Item]) -> Result<(), NetError> {
    once("data", builder.statements.data.is_some(), span)?;
    let bound = builder.bind("data", span, DATA, items)?;
    let get = |name| bound.arguments.get(name);
    if get("separator").text().is_some_and(|text| Separator::new(text).is_none()) {
        return Err(bound.error("separator", format!("`separator` must be {}", Separator::RULE)));
    }
    let mark = |name| match get(name).text() {
        mark @ (None | Some("." | ",")) => Ok(mark),
        _ => Err(bound
            .error(name, format!(r#"`{name}` must be "." or ","; spaces and apostrophes need no setting"#))),
    };
    let (decimal, thousands) = (mark("decimal")?, mark("thousands")?);
    if decimal.is_some() && decimal == thousands {
        return Err(bound.error("thousands", "one mark cannot be both `decimal` and `thousands`"));
    }
    let format = Format::NAMES.iter().position(|&name| get("format").text() == Some(name));
    let layout = DataLayout {
        format: Format::ALL[format.unwrap_or(0)],
        columns: get("columns").texts(),
        separator: get("separator").text().map(str::to_owned),
        header: get("header").flag(),
        value_first: get("value_first").flag().unwrap_or(false),
        label_weight: get("label_weight").flag().unwrap_or(false),
        decimal_comma: decimal == Some(",") || thousands == Some("."),
        has_thousands: thousands.is_some(),
        ..DataLayout::default()
    };
    let mut seen = HashSet::new();
    if let Some(twice) = layout.columns.iter().find(|column| !seen.insert(column.as_str())) {
        return Err(bound.error("columns", format!("the column `{twice}` is listed twice")));
    }
    if !layout.columns.is_empty() && matches!(layout.format, Format::Tsv | Format::Csv | Format::Multislot) {
        builder.known_columns = Some(layout.columns.iter().map(|column| column.to_lowercase()).collect());
    }
    builder.nodes.has_lists = layout.format.has_lists();
    builder.statements.layout = layout;
    builder.statements.data = Some(bound.arguments);
    Ok(())
}

static SAMPLE: &[Parameter] = &[
    Parameter::node("y", NodeClass::Label),
    Parameter::new("keep_negatives", ArgumentKind::Number(Bounds::Share)),
];

fn sample(builder: &mut Builder, span: Span, items: &[Item]) -> Result<(), NetError> {
    once("sample", builder.statements.sample.is_some(), span)?;
    let bound = builder.bind("sample", span, SAMPLE, items)?;
    for label in bound.arguments.nodes() {
        builder.nodes.classify(label, 2).map_err(|message| bound.error("y", message))?;
    }
    builder.statements.sample =
        bound.arguments.get("y").node().zip(bound.arguments.get("keep_negatives").number());
    Ok(())
}

static OUTPUT: &[Parameter] = &[Parameter::dense("values").count(Count::Variadic)];

fn output(builder: &mut Builder, span: Span, items: &[Item]) -> Result<(), NetError> {
    let bound = builder.bind("output", span, OUTPUT, items)?;
    builder.statements.outputs.extend(bound.arguments.nodes());
    Ok(())
}

static MINIMIZE: &[Parameter] = &[
    Parameter::node("loss", NodeClass::Loss).count(Count::List),
    Parameter::node("optimizer", NodeClass::Optimizer),
    Parameter::new("weights", ArgumentKind::Number(Bounds::NotNegative)).count(Count::List).optional(),
];

fn minimize(builder: &mut Builder, span: Span, items: &[Item]) -> Result<(), NetError> {
    if builder.statements.objective.is_some() {
        return Err(
            span.error("a net has one minimize(...); for several losses, write minimize([a, b], ...)")
        );
    }
    let bound = builder.bind("minimize", span, MINIMIZE, items)?;
    let (losses, mut weights) =
        (bound.arguments.get("loss").nodes(), bound.arguments.get("weights").numbers());
    if weights.is_empty() {
        weights = vec![1.0; losses.len()];
    }
    if weights.len() != losses.len() {
        let (losses, weights) = (losses.len(), weights.len());
        let message = format!("weights= needs one number for each of the {losses} losses, not {weights}");
        return Err(bound.error("weights", message));
    }
    let optimizer = bound.arguments.get("optimizer").node();
    builder.statements.objective = optimizer.map(|optimizer| Objective { losses, weights, optimizer });
    Ok(())
}

/// Here an argument's name is the metric's key.
fn metric(builder: &mut Builder, span: Span, items: &[Item]) -> Result<(), NetError> {
    if items.is_empty() {
        return Err(span.error("metric needs a metric such as auc(score, y)"));
    }
    for Item { name, value } in items {
        let Value::Node(node) = builder.item(&Parameter::node("metric", NodeClass::Metric), value)? else {
            continue;
        };
        let call = builder.nodes[node].call;
        let (key, span) = name.clone().unwrap_or((call.into(), value.span));
        let metrics = &mut builder.statements.metrics;
        if matches!(&key[..], "" | "loss" | "examples") || metrics.iter().any(|(other, _)| *other == key) {
            let hint = format!("give this metric another, as in metric(other_{call}={call}(...))");
            return Err(span.error(format!("the key `{key}` is taken; {hint}")));
        }
        if metrics.len() == MAX_METRICS {
            return Err(span.error(format!("a net may have at most {MAX_METRICS} metrics")));
        }
        metrics.push((key, node));
    }
    Ok(())
}

fn defaults(builder: &mut Builder, span: Span, items: &[Item]) -> Result<(), NetError> {
    once("defaults", builder.statements.defaults.is_some(), span)?;
    if let Some(unnamed) = items.iter().find(|item| item.name.is_none()) {
        return Err(unnamed.value.span.error("each default needs its name, as in defaults(batch_size=1000)"));
    }
    let bound = builder.bind("defaults", span, NET_DEFAULTS, items)?;
    builder.early_stop = Some(bound.span("early_stop"));
    builder.statements.defaults = Some(bound.arguments);
    Ok(())
}

fn once(call: &str, is_repeated: bool, span: Span) -> Result<(), NetError> {
    if is_repeated { Err(span.error(format!("a net has one {call}(...); merge the two"))) } else { Ok(()) }
}

impl Builder {
    /// Checks what only the whole net can show, and spells out what it implies.
    pub fn complete(&mut self) -> Result<(), NetError> {
        let statements = &mut self.statements;
        if statements.outputs.is_empty() && statements.objective.is_none() {
            return Err(self.end.error("the net gives nothing; name its result with output(...)"));
        }
        let early_stop = statements.defaults.as_ref().and_then(|defaults| defaults.get("early_stop").text());
        let keys = statements.metrics.iter().map(|(key, _)| key.as_str()).chain(["loss"]);
        if let Some((key, span)) =
            early_stop.filter(|key| !keys.clone().any(|known| known == *key)).zip(self.early_stop)
        {
            return Err(
                span.error(format!("the net has no metric `{key}`; {}", suggest(key, "metrics", keys)))
            );
        }

        // A pruned net keeps this list, so it can still score rows that lack their labels.
        let data = statements.data.get_or_insert_with(|| Arguments::defaults(DATA));
        let mut labels = data.get("labels").texts();
        for node in 0..self.nodes.len() {
            if let NodeKind::Numbers(NumberInput::Label(label)) = &self.nodes[node].kind {
                labels.push(label.column.clone());
            }
        }
        let mut seen = HashSet::new();
        labels.retain(|label| seen.insert(label.clone()));
        if !labels.is_empty() {
            data.set("labels", Value::of_texts(&labels));
        }
        Ok(())
    }
}
