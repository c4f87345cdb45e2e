//! A checked call, and what it means.

use std::sync::Arc;

use super::op::Op;
use super::parameter::{Arguments, NodeClass};
use crate::data::{IdInput, NumberInput};
use crate::math::Optimizer;
use crate::metrics;
use crate::store::{Init, Storage};

pub(crate) struct Node {
    pub name: String,
    /// The name of the call, such as `fc`.
    pub call: &'static str,
    /// With every default filled in. They name only earlier nodes.
    pub arguments: Arguments,
    pub kind: NodeKind,
}

pub(crate) enum NodeKind {
    Numbers(NumberInput),
    Ids(IdSource),
    Layer(Box<Layer>),
    Optimizer(Optimizer),
    Metric(MetricNode),
}

impl Node {
    pub fn class(&self) -> NodeClass {
        match &self.kind {
            NodeKind::Numbers(NumberInput::Label(_)) => NodeClass::Label,
            NodeKind::Layer(layer) if layer.is_loss => NodeClass::Loss,
            NodeKind::Layer(layer) if layer.is_sequence() => NodeClass::Sequence,
            NodeKind::Numbers(_) | NodeKind::Layer(_) => NodeClass::Dense,
            NodeKind::Ids(_) => NodeClass::Ids,
            NodeKind::Optimizer(_) => NodeClass::Optimizer,
            NodeKind::Metric(_) => NodeClass::Metric,
        }
    }

    /// Numbers a row or a position, or for ids, bags a row.
    pub fn width(&self) -> usize {
        match &self.kind {
            NodeKind::Numbers(NumberInput::Label(_)) => 1,
            NodeKind::Numbers(NumberInput::Numbers(numbers)) => numbers.columns.len() * numbers.size,
            NodeKind::Ids(ids) => ids.columns,
            NodeKind::Layer(layer) => layer.width,
            NodeKind::Optimizer(_) | NodeKind::Metric(_) => 0,
        }
    }

    pub fn layer(&self) -> Option<&Layer> {
        if let NodeKind::Layer(layer) = &self.kind { Some(layer) } else { None }
    }

    /// Those of a node that gives a sequence.
    pub fn positions(&self) -> Option<Positions> {
        self.layer().filter(|layer| layer.is_sequence())?.positions
    }

    pub fn optimizer(&self) -> Option<Optimizer> {
        if let NodeKind::Optimizer(optimizer) = self.kind { Some(optimizer) } else { None }
    }

    /// False for a layer whose values plainly range beyond 0 to 1.
    pub(super) fn may_be_probability(&self) -> bool {
        self.layer().is_none_or(|layer| layer.may_be_probability)
    }
}

pub(crate) struct IdSource {
    /// A cross names nodes here, where the schema names id inputs.
    pub input: IdInput,
    pub columns: usize,
    /// A fingerprint of each id space that the input draws from.
    pub(super) spaces: Vec<u64>,
}

/// A row has a position for each of the last ids of a list.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Positions {
    /// The node of the id input, whose columns all have lists of one length.
    pub ids: usize,
    pub last: usize,
}

/// A call that the engine runs.
pub(crate) struct Layer {
    pub width: usize,
    /// The nodes whose values the op reads, in the order that it numbers them.
    pub inputs: Vec<usize>,
    pub tensors: Vec<Tensor>,
    pub table: Option<TableUse>,
    /// A second table, of how often each id stands at a position. The engine counts them.
    pub frequencies: Option<TableUse>,
    /// Those of the sequences that it reads or gives.
    pub positions: Option<Positions>,
    pub is_loss: bool,
    pub(super) may_be_probability: bool,
    pub op: Arc<dyn Op>,
}

impl Layer {
    pub(super) fn new(width: usize, inputs: Vec<usize>, op: impl Op + 'static) -> Self {
        let op = Arc::new(op);
        Self {
            width,
            inputs,
            tensors: Vec::new(),
            table: None,
            frequencies: None,
            positions: None,
            is_loss: false,
            may_be_probability: false,
            op,
        }
    }

    pub(super) fn loss(inputs: Vec<usize>, op: impl Op + 'static) -> Self {
        Self { is_loss: true, ..Self::new(1, inputs, op) }
    }

    pub(super) fn with_tensors(self, tensors: Vec<Tensor>) -> Self {
        Self { tensors, ..self }
    }

    pub(super) fn with_table(self, table: TableUse) -> Self {
        Self { table: Some(table), ..self }
    }

    pub(super) fn with_frequencies(self, table: TableUse) -> Self {
        Self { frequencies: Some(table), ..self }
    }

    pub fn tables(&self) -> impl Iterator<Item = &TableUse> {
        self.table.iter().chain(&self.frequencies)
    }

    /// For a layer that gives a sequence without reading one.
    pub(super) fn with_positions(self, positions: Positions) -> Self {
        Self { positions: Some(positions), ..self }
    }

    pub fn is_sequence(&self) -> bool {
        self.positions.is_some() && !self.op.pools()
    }

    pub(super) fn probability_if(self, may_be_probability: bool) -> Self {
        Self { may_be_probability, ..self }
    }

    pub fn has_weights(&self) -> bool {
        !self.tensors.is_empty() || self.table.is_some()
    }
}

#[derive(Clone)]
pub(crate) struct Tensor {
    pub name: String,
    pub shape: Vec<usize>,
    pub init: Init,
    /// The rule of a statistic, which is not learned by gradient. None: that of `minimize`.
    pub optimizer: Option<Optimizer>,
}

#[derive(Clone)]
pub(crate) struct DeclaredTable {
    pub name: String,
    pub dim: usize,
    pub storage: Storage,
    pub init: Init,
    /// None: that of `minimize`.
    pub optimizer: Option<Optimizer>,
    pub min_count: u32,
    pub max_rows: Option<u64>,
    pub ttl_steps: Option<u64>,
}

/// How one layer looks rows up in a table.
#[derive(Clone)]
pub(crate) struct TableUse {
    pub table: DeclaredTable,
    pub ids: Vec<usize>,
    /// Whether each id's weight is divided by the size of its bag.
    pub mean: bool,
}

/// A metric, and the nodes that it reads.
#[derive(Clone, Copy)]
pub(crate) struct MetricNode {
    pub kind: metrics::MetricKind,
    pub slide_steps: usize,
    pub k: usize,
    pub score: usize,
    pub label: usize,
    pub weight: Option<usize>,
    pub group: Option<usize>,
}
