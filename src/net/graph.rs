//! A checked net, and what the reader, the store and the meter need to know of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::data::DataLayout;
use crate::math::{Optimizer, Rule, Schedule};
use crate::metrics::Metric;
use crate::ops::{Arguments, DeclaredTable, Layer, MetricNode, Node, NodeKind};
use crate::options::Options;
use crate::store::{Init, Spec, TableSpec, TensorSpec};

/// Pruning shares the nodes and keeps their indices: it only narrows `live`.
#[derive(Clone)]
pub(crate) struct Graph {
    pub(super) nodes: Arc<[Node]>,
    /// The nodes that belong to this graph, rising.
    pub(super) live: Vec<usize>,
    pub(super) statements: Statements,
}

/// What a net says besides its nodes.
#[derive(Clone, Default)]
pub(super) struct Statements {
    pub data: Option<Arguments>,
    pub layout: DataLayout,
    /// The label, and the share of negatives that is kept.
    pub sample: Option<(usize, f64)>,
    pub outputs: Vec<usize>,
    pub objective: Option<Objective>,
    pub metrics: Vec<(String, usize)>,
    pub defaults: Option<Arguments>,
    /// From `--freeze`, and so not in the net's text.
    pub frozen: FrozenWeights,
}

#[derive(Clone, Default)]
pub(super) struct FrozenWeights {
    pub tensors: BTreeSet<String>,
    pub tables: BTreeSet<String>,
}

#[derive(Clone)]
pub(super) struct Objective {
    pub losses: Vec<usize>,
    pub weights: Vec<f64>,
    pub optimizer: usize,
}

/// Stands in the spec of a net that was pruned to its targets, whose weights never change.
const NO_OPTIMIZER: Optimizer =
    Optimizer { rule: Rule::Sgd, lr: 1.0, l2: 0.0, clip: None, schedule: Schedule::NONE };

impl Graph {
    pub fn node(&self, index: usize) -> &Node {
        &self.nodes[index]
    }

    /// Each after the nodes that it reads, with its index.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (usize, &Node)> + Clone {
        self.live.iter().map(|&index| (index, &self.nodes[index]))
    }

    pub fn layers(&self) -> impl DoubleEndedIterator<Item = (usize, &Layer)> + Clone {
        self.nodes().filter_map(|(index, node)| Some((index, node.layer()?)))
    }

    pub fn outputs(&self) -> Vec<String> {
        self.output_nodes().iter().map(|&node| self.nodes[node].name.clone()).collect()
    }

    pub fn output_nodes(&self) -> &[usize] {
        &self.statements.outputs
    }

    /// Each loss's node, with its factor in `minimize`. None in a net that was pruned to its targets.
    pub fn losses(&self) -> impl Iterator<Item = (usize, f32)> {
        let objective = self.statements.objective.iter();
        objective
            .flat_map(|all| all.losses.iter().zip(&all.weights).map(|(&loss, &weight)| (loss, weight as f32)))
    }

    /// Each metric with its key, in the order of `metrics`.
    pub fn metric_nodes(&self) -> impl Iterator<Item = (&str, MetricNode)> {
        self.statements.metrics.iter().filter_map(|(key, node)| match self.nodes[*node].kind {
            NodeKind::Metric(metric) => Some((key.as_str(), metric)),
            _ => None,
        })
    }

    pub fn metrics(&self) -> Vec<Metric> {
        let metric = |(key, node): (&str, MetricNode)| Metric {
            name: key.into(),
            kind: node.kind,
            slide_steps: node.slide_steps,
        };
        self.metric_nodes().map(metric).collect()
    }

    /// Fills in what was not given from the net's `defaults(...)`.
    pub fn with_defaults(&self, options: Options) -> Options {
        self.statements.defaults.iter().fold(options, Options::or_net_defaults)
    }

    pub fn batch_size(&self) -> usize {
        self.with_defaults(Options::default()).batch_size()
    }

    /// Tensors and tables stand in the order of their names, so moving a line of the net moves no weight.
    pub fn spec(&self, seed: u64) -> Spec {
        let objective = self.statements.objective.as_ref();
        let optimizer = objective.and_then(|objective| self.nodes[objective.optimizer].optimizer());
        let optimizer = optimizer.unwrap_or(NO_OPTIMIZER);
        let (frozen, mut tensors) = (&self.statements.frozen, BTreeMap::new());
        for tensor in self.layers().flat_map(|(_, layer)| &layer.tensors) {
            let (name, shape) = (tensor.name.clone(), tensor.shape.clone());
            let own = if frozen.tensors.contains(&name) { Some(Optimizer::FROZEN) } else { tensor.optimizer };
            let optimizer = own.unwrap_or(optimizer).per_weight();
            tensors.insert(&tensor.name, TensorSpec { name, shape, init: tensor.init, optimizer });
        }
        let tables = self.tables().into_values().map(|(table, _)| TableSpec {
            name: table.name.clone(),
            dim: table.dim,
            storage: table.storage,
            init: table.init,
            optimizer: table.optimizer.unwrap_or(optimizer),
            min_count: table.min_count,
            max_rows: table.max_rows,
            ttl_steps: table.ttl_steps,
        });
        let tables =
            tables.map(|table| if frozen.tables.contains(&table.name) { frozen_table(table) } else { table });
        Spec { seed, tensors: tensors.into_values().collect(), tables: tables.collect() }
    }

    /// Each table, with the id nodes that read it.
    pub(super) fn tables(&self) -> BTreeMap<&str, (&DeclaredTable, Vec<usize>)> {
        let mut tables = BTreeMap::new();
        for used in self.layers().flat_map(|(_, layer)| layer.tables()) {
            tables.entry(used.table.name.as_str()).or_insert((&used.table, Vec::new())).1.extend(&used.ids);
        }
        for (_, ids) in tables.values_mut() {
            ids.sort_unstable();
            ids.dedup();
        }
        tables
    }
}

/// No row comes or goes, and an id without one scores as zeros in training too.
fn frozen_table(table: TableSpec) -> TableSpec {
    let (init, optimizer) = (Init::Constant(0.0), Optimizer::FROZEN);
    TableSpec { init, optimizer, min_count: 1, max_rows: None, ttl_steps: None, ..table }
}
