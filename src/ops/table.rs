//! The arguments that describe a sparse table, which every call that names it must agree on.

use super::inputs::fingerprint;
use super::node::{DeclaredTable, TableUse};
use super::parameter::{ArgumentKind, Bounds, Count, NodeClass, Parameter, Value};
use super::site::{CallSite, Problem, refuse};
use crate::batch::SHARDS;
use crate::math::Optimizer;
use crate::store::{Init, Storage};

pub(super) const MAX_DIM: u64 = 4096;

pub(super) const IDS: Parameter = Parameter::node("ids", NodeClass::Ids).count(Count::List);
pub(super) const INIT: Parameter =
    Parameter::new("init", ArgumentKind::Number(Bounds::NotNegative)).optional();
const OPTIMIZER: Parameter = Parameter::node("optimizer", NodeClass::Optimizer).optional();
const MIN_COUNT: Parameter = Parameter::new("min_count", ArgumentKind::Whole(1, 255)).optional();
pub(super) const MAX_ROWS: Parameter =
    Parameter::new("max_rows", ArgumentKind::Whole(SHARDS as u64, u64::MAX)).optional();
pub(super) const TTL_STEPS: Parameter =
    Parameter::new("ttl_steps", ArgumentKind::Whole(1, u32::MAX as u64)).optional();
const STORAGE: Parameter = Parameter::choice("storage", &["f32", "f16"]).optional();

/// The parameters of a call that declares a table. `dim` is the one that gives the length of its rows.
pub(super) const fn parameters(dim: Parameter) -> [Parameter; 10] {
    let table = Parameter::new("table", ArgumentKind::Text).optional();
    [
        IDS,
        dim,
        Parameter::choice("pool", &["sum", "mean"]),
        table,
        INIT,
        OPTIMIZER,
        MIN_COUNT,
        MAX_ROWS,
        TTL_STEPS,
        STORAGE,
    ]
}

/// Declares the call's table. `init` stands for an `init=` that is left out.
/// The call's node must be the next one added.
pub(super) fn declare(site: &mut CallSite, dim: usize, init: f64) -> Result<TableUse, Problem> {
    let name = site.owner("table");
    let ids = site.get("ids").nodes();
    match site.nodes.tables.get(&name) {
        Some(&first) => agree(site, &name, first, dim)?,
        None => _ = site.nodes.tables.insert(name.clone(), site.nodes.len()),
    }
    for (parameter, default) in [("init", Value::Number(init)), ("min_count", Value::Whole(1))] {
        if *site.get(parameter) == Value::Absent {
            site.arguments.set(parameter, default);
        }
    }
    let limit = site.number("init");
    let table = DeclaredTable {
        name,
        dim,
        storage: if site.is("storage", "f16") { Storage::F16 } else { Storage::F32 },
        init: if limit == 0.0 { Init::Constant(0.0) } else { Init::Uniform(limit) },
        optimizer: site.get("optimizer").node().and_then(|node| site.nodes[node].optimizer()),
        min_count: site.size("min_count") as u32,
        max_rows: site.get("max_rows").whole(),
        ttl_steps: site.get("ttl_steps").whole(),
    };
    Ok(TableUse { table, ids, mean: site.is("pool", "mean") })
}

/// Declares a table of one number a row that `rule` measures, and that no other call may name.
/// The call's node must be the next one added.
pub(super) fn declare_statistic(
    site: &mut CallSite,
    name: String,
    rule: Optimizer,
    (max_rows, ttl_steps): (Option<u64>, Option<u64>),
) -> Result<DeclaredTable, Problem> {
    if site.nodes.tables.insert(name.clone(), site.nodes.len()).is_some() {
        return refuse(
            "",
            format!("the table `{name}` is this call's own; give the other one another table="),
        );
    }
    let (storage, init, optimizer) = (Storage::F32, Init::Constant(0.0), Some(rule));
    Ok(DeclaredTable { name, dim: 1, storage, init, optimizer, min_count: 1, max_rows, ttl_steps })
}

/// Holds a later call to the table's first one, and takes from it the settings that are left out.
fn agree(site: &mut CallSite, table: &str, first: usize, dim: usize) -> Result<(), Problem> {
    let (earlier, settings) = (site.nodes[first].name.clone(), site.nodes[first].arguments.clone());
    let Some(earlier_dim) = settings.get("dim").whole().or(settings.get("size").whole()) else {
        return refuse(
            "table",
            format!("the table `{table}` belongs to `{earlier}`; give this call another table="),
        );
    };
    if earlier_dim != dim as u64 {
        return refuse(
            "dim",
            format!("the table `{table}` has rows of {earlier_dim} in `{earlier}`, but {dim} here"),
        );
    }
    if fingerprint(site, &settings.get("ids").nodes()) != fingerprint(site, &site.get("ids").nodes()) {
        return refuse(
            "ids",
            format!(
                "the table `{table}` holds ids of another space in `{earlier}`, so equal ids would not share a \
                 row; give both ids(...) the same space= and buckets=, or use two tables"
            ),
        );
    }
    for parameter in
        [INIT, OPTIMIZER, MIN_COUNT, MAX_ROWS, TTL_STEPS, STORAGE].map(|parameter| parameter.name)
    {
        let agrees = match (site.get(parameter), settings.get(parameter)) {
            (Value::Absent, _) => true,
            (&Value::Node(own), &Value::Node(other)) => {
                site.nodes[own].optimizer() == site.nodes[other].optimizer()
            }
            (own, other) => own == other,
        };
        if !agrees {
            let problem = format!("the table `{table}` has another {parameter}= in `{earlier}`");
            return refuse(parameter, format!("{problem}; set it on the table's first call alone"));
        }
        site.arguments.set(parameter, settings.get(parameter).clone());
    }
    Ok(())
}
