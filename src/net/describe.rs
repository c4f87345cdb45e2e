//! A net's layers, shapes and weights as a table, for `check`.

use super::graph::Graph;
use super::source::aligned;
use crate::ops::{Node, NodeClass};

impl Graph {
    pub fn describe(&self) -> String {
        let mut rows = vec![["name", "call", "gives", "weights"].map(String::from)];
        for (_, node) in self.nodes() {
            let gives = match (node.class(), node.positions()) {
                (NodeClass::Optimizer | NodeClass::Metric, _) => continue,
                (NodeClass::Ids, _) => counted(node.width(), "id column"),
                (_, Some(it)) => {
                    format!("a sequence of up to {} x {}", it.last, counted(node.width(), "number"))
                }
                (_, None) => counted(node.width(), "number"),
            };
            rows.push([node.name.clone(), node.call.into(), gives, weights(node)]);
        }
        let spec = self.spec(0);
        aligned(&rows)
            + &format!(
                "{} and {}\n",
                counted(spec.dense_len(), "dense weight"),
                counted(spec.tables.len(), "table")
            )
    }
}

fn weights(node: &Node) -> String {
    let Some(layer) = node.layer() else { return String::new() };
    let table = layer.tables().map(|used| format!("{} [ids, {}]", used.table.name, used.table.dim));
    let tensors = layer.tensors.iter().map(|tensor| format!("{} {:?}", tensor.name, tensor.shape));
    table.chain(tensors).collect::<Vec<_>>().join(", ")
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
