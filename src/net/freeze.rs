//! `--freeze`: which weights of a net do not learn.

use super::graph::Graph;
use super::names::suggest;
use crate::error::{Error, Result};

impl Graph {
    /// A name covers the layer, the calls nested in it or that it stands for, and weights of that `share=` or `table=`.
    pub fn with_frozen(mut self, names: &[String]) -> Result<Self> {
        let mut frozen = self.statements.frozen.clone();
        for name in names {
            let covers = |other: &str| {
                other.strip_prefix(name.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            };
            let mut is_found = false;
            for (index, layer) in self.layers() {
                let is_named = |weights: &&String| covers(&self.nodes[index].name) || covers(weights);
                for tensor in layer.tensors.iter().map(|tensor| &tensor.name).filter(is_named) {
                    frozen.tensors.insert(tensor.clone());
                    is_found = true;
                }
                for table in layer.table.iter().map(|used| &used.table.name).filter(is_named) {
                    frozen.tables.insert(table.clone());
                    is_found = true;
                }
            }
            if !is_found {
                let layers = self.layers().filter(|(_, layer)| layer.has_weights());
                let hint = suggest(
                    name,
                    "layers with weights",
                    layers.map(|(index, _)| self.nodes[index].name.as_str()),
                );
                return Err(Error::input(format!("the net has no weights in `{name}`; {hint}")));
            }
        }
        self.statements.frozen = frozen;
        Ok(self)
    }

    /// Whether a node has weights, and all of them are frozen.
    pub fn is_frozen(&self, node: usize) -> bool {
        let frozen = &self.statements.frozen;
        self.nodes[node].layer().is_some_and(|layer| {
            layer.has_weights()
                && layer.tensors.iter().all(|tensor| frozen.tensors.contains(&tensor.name))
                && layer.table.iter().all(|used| frozen.tables.contains(&used.table.name))
        })
    }
}
