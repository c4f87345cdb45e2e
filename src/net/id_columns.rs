//! The columns of ids that a net looks up, and what decides the keys of each.

use std::collections::HashMap;

use super::graph::Graph;
use crate::math::hash;
use crate::ops::{Node, NodeClass, Value};

/// Crosses of crosses would double a name at each level.
const MAX_NAME_BYTES: usize = 200;
/// These arguments of an id input give its ids' values, and leave the keys alone.
const VALUE_PARAMETERS: [&str; 2] = ["values", "transform"];

/// One bag of each row.
#[derive(Clone)]
pub(crate) struct IdColumn {
    /// The data's column, or `a x b` for a cross.
    pub name: String,
    /// Equal for two columns, also of two nets, that give equal cells equal keys.
    pub key_rule: u64,
}

impl Graph {
    /// The columns of each id input, by its node.
    pub fn id_columns(&self) -> HashMap<usize, Vec<IdColumn>> {
        let mut all = HashMap::<usize, Vec<IdColumn>>::new();
        for (index, node) in self.nodes().filter(|(_, node)| node.class() == NodeClass::Ids) {
            let columns = match node.arguments.nodes().collect::<Vec<_>>()[..] {
                [a, b] => all[&a].iter().flat_map(|a| all[&b].iter().map(|b| crossed(a, b))).collect(),
                _ => read_by(node),
            };
            all.insert(index, columns);
        }
        all
    }
}

fn crossed(a: &IdColumn, b: &IdColumn) -> IdColumn {
    let mut name = format!("{} x {}", a.name, b.name);
    name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
    IdColumn { name, key_rule: hash::combine(a.key_rule, b.key_rule) }
}

fn read_by(node: &Node) -> Vec<IdColumn> {
    let digest = |rule: u64, value: &Value| hash::key(rule, format!("{value:?}").as_bytes());
    let arguments = node.arguments.parameters.iter().zip(&node.arguments.values);
    let shared = arguments
        .filter(|(parameter, _)| !["columns", "space", "edges"].contains(&parameter.name))
        .filter(|(parameter, _)| !VALUE_PARAMETERS.contains(&parameter.name))
        .fold(hash::space(node.call), |rule, (_, value)| digest(rule, value));
    let (names, edges) = (node.arguments.get("columns").texts(), node.arguments.get("edges").items());
    let column = |bag: usize| {
        // A call may give several bags for each column.
        let place = bag * names.len() / node.width();
        let name = names.get(place).unwrap_or(&node.name);
        let space = hash::space(node.arguments.get("space").text().unwrap_or(name));
        let rule = edges.get(place).or(edges.first()).map_or(shared, |edges| digest(shared, edges));
        IdColumn { name: name.clone(), key_rule: hash::combine(rule, space) }
    };
    (0..node.width()).map(column).collect()
}
