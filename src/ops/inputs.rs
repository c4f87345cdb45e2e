//! The calls that read columns of the data.

use super::node::{IdSource, NodeKind};
use super::parameter::{ArgumentKind, Bounds, Count, Fallback, MAX_WIDTH, NodeClass, Parameter, Value};
use super::site::{Built, CallSite, Problem, Signature, checked_width, refuse};
use crate::data::{
    HashedIds, IdInput, Label, LabelRole, NumberInput, Numbers, TimeFormat, TimeIds, TimePart,
};
use crate::math::hash;

const MAX_NGRAMS: u64 = 4;
const COLUMNS: Parameter = Parameter::new("columns", ArgumentKind::Column).count(Count::Variadic);

pub(super) static LABEL: Signature = Signature {
    name: "label",
    parameters: &[
        Parameter::new("column", ArgumentKind::Column),
        Parameter::new("positive", ArgumentKind::Text).count(Count::List).optional(),
        Parameter::new("negative", ArgumentKind::Text).count(Count::List).optional(),
        Parameter::new("classes", ArgumentKind::Whole(2, MAX_WIDTH as u64)).optional(),
        Parameter::choice("missing", &["error", "skip"]).optional(),
    ],
    build: label,
};

fn label(mut site: CallSite) -> Built {
    let (positive, negative) = (site.get("positive").texts(), site.get("negative").texts());
    let positives: std::collections::HashSet<_> = positive.iter().collect();
    if let Some(both) = negative.iter().find(|value| positives.contains(value)) {
        return refuse("negative", format!("`{both}` is both positive and negative"));
    }
    if !positive.is_empty() || !negative.is_empty() {
        if site.get("classes").whole().is_some_and(|classes| classes != 2) {
            return refuse("classes", "a label with positive= or negative= has 2 classes");
        }
        site.arguments.set("classes", Value::Whole(2));
    }
    let role = match site.get("classes").whole() {
        None => LabelRole::Real,
        Some(2) => LabelRole::Binary,
        Some(classes) => LabelRole::Class(classes as usize),
    };
    let column = site.get("column").texts().concat();
    let label = Label { column, positive, negative, role, may_be_missing: site.is("missing", "skip") };
    site.finish(NodeKind::Numbers(NumberInput::Label(label)))
}

pub(super) static NUMBERS: Signature = Signature {
    name: "numbers",
    parameters: &[
        COLUMNS,
        Parameter::width("size").or(Fallback::Whole(1)),
        Parameter::choice("transform", &["none", "log1p"]),
        Parameter::new("mean", ArgumentKind::Number(Bounds::Any)).count(Count::List).optional(),
        Parameter::new("std", ArgumentKind::Number(Bounds::Positive)).count(Count::List).optional(),
    ],
    build: numbers,
};

fn numbers(site: CallSite) -> Built {
    let (columns, size) = (site.get("columns").texts(), site.size("size"));
    let width = checked_width(columns.len(), size)?;
    let scale = |parameter| -> Result<Vec<f32>, Problem> {
        require_one_each(&site, parameter, width, "numbers read")?;
        Ok(site.get(parameter).numbers().into_iter().map(|number| number as f32).collect())
    };
    let log1p = site.is("transform", "log1p");
    let numbers = Numbers { columns, size, log1p, mean: scale("mean")?, std: scale("std")? };
    site.finish(NodeKind::Numbers(NumberInput::Numbers(numbers)))
}

pub(super) static IDS: Signature = Signature {
    name: "ids",
    parameters: &[
        COLUMNS,
        Parameter::new("split", ArgumentKind::Text).optional(),
        Parameter::new("space", ArgumentKind::Text).optional(),
        Parameter::new("buckets", ArgumentKind::Whole(1, u64::MAX)).optional(),
        Parameter::new("values", ArgumentKind::Column).count(Count::List).optional(),
        Parameter::new("transform", ArgumentKind::Choice(&["none", "log1p"])).optional(),
        Parameter::new("value_after", ArgumentKind::Text).optional(),
    ],
    build: ids,
};

pub(super) static WORDS: Signature = Signature {
    name: "words",
    parameters: &[
        COLUMNS,
        Parameter::new("ngrams", ArgumentKind::Whole(1, MAX_NGRAMS)).or(Fallback::Whole(1)),
        Parameter::new("space", ArgumentKind::Text).optional(),
        Parameter::new("buckets", ArgumentKind::Whole(1, u64::MAX)).optional(),
    ],
    build: ids,
};

fn ids(site: CallSite) -> Built {
    let text = |parameter| site.get(parameter).text().map(str::to_owned);
    let ids = HashedIds {
        columns: site.get("columns").texts(),
        split: text("split"),
        space: text("space"),
        buckets: site.get("buckets").whole(),
        values: site.get("values").texts(),
        log1p: site.is("transform", "log1p"),
        value_after: text("value_after"),
        ngrams: site.get("ngrams").whole().map(|words| words as usize),
    };
    require_one_each(&site, "values", ids.columns.len(), "columns")?;
    if site.is("split", "") {
        return refuse("split", r#"split= needs the text that stands between ids, such as " " or "|""#);
    }
    if ids.value_after.as_ref().is_some_and(|mark| mark.is_empty() || ids.split.as_ref() == Some(mark)) {
        let problem =
            r#"value_after= needs the text between an id and its value, such as ":", and not that of split="#;
        return refuse("value_after", problem);
    }
    let space =
        |column| hash::combine(hash::space(ids.space.as_ref().unwrap_or(column)), ids.buckets.unwrap_or(0));
    let (columns, spaces) = (ids.columns.len(), ids.columns.iter().map(space).collect());
    site.finish(NodeKind::Ids(IdSource { input: IdInput::Ids(ids), columns, spaces }))
}

pub(super) static TIME: Signature = Signature {
    name: "time",
    parameters: &[
        COLUMNS,
        Parameter::new("parts", ArgumentKind::Choice(&TimePart::NAMES)).count(Count::List).optional(),
        Parameter::new("format", ArgumentKind::Text).optional(),
        Parameter::new("offset", ArgumentKind::Text).or(Fallback::Text("+00:00")),
    ],
    build: time,
};

fn time(mut site: CallSite) -> Built {
    if *site.get("parts") == Value::Absent {
        site.arguments.set("parts", Value::of_texts(&["hour".into(), "weekday".into()]));
    }
    let part = |name: &String| TimePart::ALL.into_iter().find(|part| part.name() == name);
    let parts: Vec<TimePart> = site.get("parts").texts().iter().filter_map(part).collect();
    if let Some(twice) = parts.iter().enumerate().find(|(at, part)| parts[..*at].contains(part)) {
        return refuse("parts", format!("`{}` is listed twice", twice.1.name()));
    }
    let Some(offset) = site.get("offset").text().and_then(TimeFormat::parse_offset) else {
        return refuse("offset", r#"offset= is a clock's distance from UTC, such as "+08:00" or "-05:00""#);
    };
    let pattern = site.get("format").text().map(str::to_owned);
    if let Some(Err(problem)) = pattern.as_deref().map(TimeFormat::check_pattern) {
        return refuse(
            "format",
            format!(r#"format= must be one of strptime, such as "%d.%m.%Y %H:%M": {problem}"#),
        );
    }
    let times =
        TimeIds { columns: site.get("columns").texts(), parts, format: TimeFormat { pattern, offset } };
    let columns = checked_width(times.columns.len(), times.parts.len())?;
    let spaces = times.columns.iter().flat_map(|column| times.spaces(column)).collect();
    site.finish(NodeKind::Ids(IdSource { input: IdInput::Times(times), columns, spaces }))
}

pub(super) static BUCKETIZE: Signature = Signature {
    name: "bucketize",
    parameters: &[COLUMNS, Parameter::new("edges", ArgumentKind::Number(Bounds::Any)).count(Count::Lists)],
    build: bucketize,
};

fn bucketize(site: CallSite) -> Built {
    let columns = site.get("columns").texts();
    let mut edges: Vec<Vec<f64>> = site.get("edges").items().iter().map(Value::numbers).collect();
    if let Some(pair) = edges.iter().flat_map(|edges| edges.windows(2)).find(|pair| pair[0] >= pair[1]) {
        return refuse("edges", format!("edges must rise, but {:?} is followed by {:?}", pair[0], pair[1]));
    }
    if let [for_all] = &edges[..] {
        if for_all.len().saturating_mul(columns.len()) > MAX_WIDTH {
            let problem = format!("a call may have at most {MAX_WIDTH} edges over all its columns");
            return refuse("edges", problem);
        }
        edges = vec![for_all.clone(); columns.len()];
    }
    if edges.len() != columns.len() {
        let (lists, columns) = (edges.len(), columns.len());
        let problem =
            format!("give one list of edges, or one for each of the {columns} columns, not {lists}");
        return refuse("edges", problem);
    }
    let spaces: Vec<u64> = columns.iter().map(|column| hash::space(column)).collect();
    site.finish(NodeKind::Ids(IdSource {
        input: IdInput::Buckets { columns, edges },
        columns: spaces.len(),
        spaces,
    }))
}

pub(super) static CROSS_IDS: Signature = Signature {
    name: "cross_ids",
    parameters: &[Parameter::node("a", NodeClass::Ids), Parameter::node("b", NodeClass::Ids)],
    build: cross_ids,
};

fn cross_ids(site: CallSite) -> Built {
    let (a, b) = (site.node("a"), site.node("b"));
    let columns = checked_width(site.width("a"), site.width("b"))?;
    let spaces = vec![hash::combine(fingerprint(&site, &[a]), fingerprint(&site, &[b]))];
    site.finish(NodeKind::Ids(IdSource { input: IdInput::Cross(a, b), columns, spaces }))
}

/// Equal for lists of id inputs that draw from the same set of spaces.
pub(super) fn fingerprint(site: &CallSite, inputs: &[usize]) -> u64 {
    let mut spaces = Vec::new();
    for &input in inputs {
        if let NodeKind::Ids(ids) = &site.nodes[input].kind {
            spaces.extend(&ids.spaces);
        }
    }
    spaces.sort_unstable();
    spaces.dedup();
    spaces.into_iter().fold(0, hash::combine)
}

fn require_one_each(
    site: &CallSite,
    parameter: &'static str,
    wanted: usize,
    of: &str,
) -> Result<(), Problem> {
    match site.get(parameter).items().len() {
        given if given == 0 || given == wanted => Ok(()),
        given => refuse(
            parameter,
            format!("{parameter}= needs one item for each of the {wanted} {of}, not {given}"),
        ),
    }
}
