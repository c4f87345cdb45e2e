//! What the engine knows of a net before it sees a batch.

use std::ops::Range;
use std::sync::Arc;

use crate::batch::Batch;
use crate::metrics::MetricKind;
use crate::ops::{BatchInputs, GradientState, LayerPlan, Op, ValueSource};

/// A few microseconds, in multiplications. Less is done before another core could start on it.
pub(super) const MIN_TASK_WORK: usize = 200_000;

#[derive(Clone, Default)]
pub(super) struct NetPlan {
    pub layers: Vec<PlannedLayer>,
    pub tensors: Vec<PlannedTensor>,
    pub tables: Vec<PlannedTable>,
    /// The lists that sequences are made of.
    pub lists: Vec<PlannedList>,
    pub losses: Vec<LossTerm>,
    pub metrics: Vec<MetricInputs>,
    pub outputs: Vec<NetOutput>,
    /// The name of each number input.
    pub inputs: Vec<String>,
    /// Roughly how many multiplications' time a row's forward pass takes, without its ids and positions.
    pub row_work: usize,
    pub has_integer_layers: bool,
}

impl NetPlan {
    /// What a batch's forward pass takes, without its ids.
    pub fn layer_work(&self, inputs: &BatchInputs) -> usize {
        let rows = inputs.batch.rows;
        let lists = self.lists.iter().zip(inputs.position_starts);
        let of_positions = lists.map(|(list, starts)| list.position_work.saturating_mul(starts[rows]));
        of_positions.fold(self.row_work.saturating_mul(rows), usize::saturating_add)
    }

    /// For each list, where each row's positions start, and where the last row's end.
    pub fn position_starts(&self, batch: &Batch) -> Vec<Vec<usize>> {
        let starts = |list: &PlannedList| {
            let len = |row| batch.ids[list.input].range(row * list.columns).len().min(list.last);
            let ends = (0..batch.rows).scan(0, |end, row| {
                *end += len(row);
                Some(*end)
            });
            [0].into_iter().chain(ends).collect()
        };
        self.lists.iter().map(starts).collect()
    }

    /// How many ids the layers look up in a table.
    pub fn id_count(&self, table: &PlannedTable, batch: &Batch) -> usize {
        let readers = table.readers.iter().filter(|_| batch.rows > 0);
        readers.flat_map(|&layer| self.layers[layer].plan.ids(batch)).map(|ids| ids.key_indices.len()).sum()
    }

    /// What they spend on products with its rows, in either direction.
    pub fn product_work(&self, table: &PlannedTable, inputs: &BatchInputs) -> usize {
        let work = |&layer: &usize| {
            let PlannedLayer { op, plan, .. } = &self.layers[layer];
            op.table_work().saturating_mul(plan.positions_or_rows(inputs, &(0..inputs.batch.rows)).len())
        };
        table.readers.iter().map(work).fold(0, usize::saturating_add)
    }

    /// What they spend on the ids in either direction, in multiplications' time.
    pub fn id_work(&self, table: &PlannedTable, batch: &Batch) -> usize {
        self.id_count(table, batch) * if table.dim == 1 { 80 } else { 256 + 24 * table.dim }
    }
}

#[derive(Clone)]
pub(super) struct PlannedLayer {
    pub name: String,
    pub op: Arc<dyn Op>,
    pub plan: LayerPlan,
    /// Before the backward pass.
    pub gradient: GradientState,
    pub sharing: Sharing,
}

/// Whether a layer is the same in every row, and so runs for the first alone.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sharing {
    None,
    /// Only other such layers read it.
    FirstRowOnly,
    CopiedToEveryRow,
}

#[derive(Clone)]
pub(super) struct PlannedTensor {
    /// Where it lies among the dense weights.
    pub range: Range<usize>,
    /// The shape of a tensor of two dimensions that some layer uses.
    pub matrix: Option<[usize; 2]>,
    /// Whether such a layer has an input that needs a gradient.
    pub needs_transpose: bool,
    /// Each layer that uses it, the last first, with its number among that layer's tensors.
    pub users: Vec<(usize, usize)>,
}

#[derive(Clone)]
pub(super) struct PlannedTable {
    pub dim: usize,
    pub counts_keys: bool,
    /// The layers that read it.
    pub readers: Vec<usize>,
    /// The layer whose `frequencies` it holds.
    pub counter: Option<usize>,
}

/// A row has a position for each of the `last` ids in the first column of an id input.
#[derive(Clone)]
pub(super) struct PlannedList {
    pub input: usize,
    pub columns: usize,
    pub last: usize,
    /// Like `row_work`, for a position.
    pub position_work: usize,
}

#[derive(Clone)]
pub(super) struct NetOutput {
    pub source: ValueSource,
    pub width: usize,
    /// A two-class softmax gives only its positive class.
    pub is_pair: bool,
}

/// One term of `minimize`.
#[derive(Clone)]
pub(super) struct LossTerm {
    pub layer: usize,
    pub factor: f32,
    pub weight: Option<ValueSource>,
}

/// What one metric reads.
#[derive(Clone)]
pub(super) struct MetricInputs {
    pub kind: MetricKind,
    pub score: ValueSource,
    pub width: usize,
    pub k: usize,
    pub label: ValueSource,
    pub weight: Option<ValueSource>,
    /// An index among the id inputs.
    pub group: Option<usize>,
    /// The number inputs that are 0 in the rows that lack one of its labels.
    pub label_flags: Vec<usize>,
}
