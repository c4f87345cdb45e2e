//! Runs a graph over a batch. A training step is three parallel loops:
//!
//! 1. `packing`: the weight matrices are laid out for the products.
//! 2. `chunks`: each task takes some rows forward through all layers and back, within its core's cache.
//! 3. `gradients`: each task sums part of a tensor's or a table's gradient over all rows.
//!
//! How the work is cut depends on the number of threads, but no sum's order does.

mod chunks;
mod gradients;
mod observe;
mod packing;
mod partial_product;
mod plan;
mod planner;
mod quantized;
mod shared;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use crate::batch::{Batch, BatchWeights, Gradients, SharedColumns};
use crate::error::{Error, Result};
use crate::math::Precision;
use crate::metrics::{Meter, RowSink};
use crate::net::Graph;
pub(crate) use crate::ops::Mode;
use crate::ops::{BatchInputs, PackedTensor, ValueSource};
use crate::os;
use crate::store::size_text;
use crate::team::Team;
use chunks::LayerBuffers;
use observe::{MetricScratch, Observer, last_column};
use plan::{NetOutput, NetPlan};

/// Its buffers are kept between steps.
#[derive(Default)]
pub(crate) struct Engine {
    plan: NetPlan,
    /// For the last batch whose rows shared some columns.
    shared_plan: Option<(SharedColumns, NetPlan)>,
    precision: Precision,
    /// For each tensor.
    packed: Vec<PackedTensor>,
    /// For each layer.
    buffers: Vec<LayerBuffers>,
    /// For each output, its values, unless they can be lent from their layer.
    output_copies: Vec<Vec<f32>>,
    scratch: MetricScratch,
}

impl Engine {
    /// Batches must be read with `graph.schema()`, and weights laid out as `graph.spec()`.
    pub fn new(graph: &Graph, precision: Precision) -> Self {
        let plan = NetPlan::new(graph);
        Self {
            precision,
            packed: plan.tensors.iter().map(|_| PackedTensor::default()).collect(),
            buffers: plan.layers.iter().map(|_| LayerBuffers::default()).collect(),
            output_copies: vec![Vec::new(); plan.outputs.len()],
            scratch: MetricScratch::default(),
            shared_plan: None,
            plan,
        }
    }

    /// Runs the batch forward and backward, adds it to `meter`, and gives the gradients of its summed loss.
    /// After an error, such as a value that is not finite, the gradients must not be used.
    pub fn train(
        &mut self,
        team: &Team,
        batch: &Batch,
        weights: &BatchWeights,
        mode: Mode,
        meter: &mut Meter,
        gradients: &mut Gradients,
    ) -> Result<()> {
        let position_starts = &self.plan.position_starts(batch);
        self.check_positions(position_starts, batch.rows)?;
        let Self { plan, precision, packed, buffers, scratch, .. } = self;
        packing::pack(team, plan, *precision, &weights.dense, packed, true);
        let inputs = BatchInputs { batch, weights, packed, position_starts, precision: *precision, mode };
        chunks::run(team, plan, &inputs, buffers, true);
        let whole = chunks::whole_batch(buffers);
        let mut outcome = Ok(());
        let mut observe = || {
            outcome =
                Observer { plan, batch, values: &whole.values, is_training: true }.observe(meter, scratch)
        };
        gradients::sum(team, plan, &inputs, &whole, gradients, &mut observe);
        outcome
    }

    /// Call whenever the dense weights have changed, before `forward`.
    pub fn pack_weights(&mut self, team: &Team, dense: &[f32]) {
        packing::pack(team, &self.plan, self.precision, dense, &mut self.packed, false);
        self.shared_plan = None;
    }

    /// From here on, large products are in integers, with these weights for good. Only for scoring.
    pub fn use_integers(&mut self, dense: &[f32]) {
        quantized::use_integers(&mut self.plan, dense);
    }

    pub fn forward(&mut self, team: &Team, batch: &Batch, weights: &BatchWeights, mode: Mode) {
        let (packed, position_starts) = (&self.packed, &self.plan.position_starts(batch));
        let inputs = BatchInputs { batch, weights, packed, position_starts, precision: self.precision, mode };
        let plan = batch.shared.as_ref().map_or(&self.plan, |shared| {
            self.shared_plan.take_if(|(columns, _)| columns != shared);
            let plan_for_batch = || (shared.clone(), shared::plan_for(&self.plan, shared, &weights.dense));
            &self.shared_plan.get_or_insert_with(plan_for_batch).1
        });
        chunks::run(team, plan, &inputs, &mut self.buffers, false);
        for (output, copy) in self.plan.outputs.iter().zip(&mut self.output_copies) {
            match output.source {
                _ if batch.rows == 0 => copy.clear(),
                ValueSource::Numbers(input) => copy.clone_from(&batch.numbers[input]),
                ValueSource::Layer(layer) if output.is_pair => {
                    last_column(&self.buffers[layer].values, 2, copy)
                }
                ValueSource::Layer(_) => {}
            }
        }
    }

    /// The values of output number `index` in the last `forward`, and how many there are a row.
    pub fn output(&self, index: usize) -> (&[f32], usize) {
        match self.plan.outputs[index] {
            NetOutput { is_pair: true, .. } => (&self.output_copies[index], 1),
            NetOutput { source: ValueSource::Numbers(_), width, .. } => (&self.output_copies[index], width),
            NetOutput { source: ValueSource::Layer(layer), width, .. } => {
                (&self.buffers[layer].values, width)
            }
        }
    }

    /// Adds the last `forward` to `meter`, which was made from the graph's metrics.
    pub fn observe(&mut self, batch: &Batch, meter: &mut dyn RowSink) -> Result<()> {
        let values = chunks::whole_batch(&mut self.buffers).values;
        Observer { plan: &self.plan, batch, values: &values, is_training: false }
            .observe(meter, &mut self.scratch)
    }

    /// About how many bytes the engine comes to hold for batches of `rows`, besides the caller's buffers.
    /// Each sequence counts as one position.
    pub fn memory_bytes(&self, rows: usize, is_training: bool) -> u64 {
        let widths = self.plan.layers.iter().flat_map(|layer| chunks::widths(layer, rows, is_training));
        let values = widths.map(|width| (width as u64).saturating_mul(rows as u64));
        let matrices = self.plan.tensors.iter().filter(|tensor| tensor.matrix.is_some());
        let floats = values.chain(matrices.map(|tensor| 2 * tensor.range.len() as u64));
        floats.fold(0, u64::saturating_add).saturating_mul(size_of::<f32>() as u64)
    }

    /// What each further position takes. 0 for a net without sequences.
    pub fn position_bytes(&self, is_training: bool) -> u64 {
        (0..self.plan.lists.len()).map(|list| self.position_bytes_of(list, is_training)).sum()
    }

    fn position_bytes_of(&self, list: usize, is_training: bool) -> u64 {
        let layers = self.plan.layers.iter().filter(|layer| layer.plan.positions == Some(list));
        let widths = layers.flat_map(|layer| chunks::widths(layer, 1, is_training));
        widths.map(|width| (width * size_of::<f32>()) as u64).sum()
    }

    /// Only the rows themselves show how much memory their sequences take.
    fn check_positions(&self, position_starts: &[Vec<usize>], rows: usize) -> Result<()> {
        static MEMORY_BYTES: LazyLock<u64> = LazyLock::new(|| os::total_memory_bytes().unwrap_or(u64::MAX));
        let counts = position_starts.iter().map(|starts| starts[rows] as u64);
        let bytes = |(list, count): (usize, u64)| count.saturating_mul(self.position_bytes_of(list, true));
        let needed = counts.clone().enumerate().map(bytes).fold(0, u64::saturating_add);
        if needed <= *MEMORY_BYTES / 4 * 3 {
            return Ok(());
        }
        Err(Error::input(format!(
            "the sequences of a batch of {rows} rows have {} positions and would take {}, which is more than a \
             step has memory for on this host; lower --batch-size, or last= of sequence(...)",
            counts.sum::<u64>(),
            size_text(needed)
        )))
    }
}
