//! The engine: forward layer by layer, then backward.

use std::ops::Range;

use super::sparse::{TableGradient, TableReader, backward_tables};
use crate::batch::{Batch, BatchWeights, Gradients};
use crate::math::{AlignedFloats, Precision};
use crate::metrics::MetricKind;
use crate::ops::{GradientWriter, LayerContext, LayerGradient, LayerPlan, Mode, Op, ValueSource};
use crate::team::Team;

pub(crate) struct Engine {
    pub(super) precision: Precision,
    /// That of the last forward pass.
    pub(super) mode: Mode,
    pub(super) layers: Vec<PlannedLayer>,
    /// For each layer.
    pub(super) values: Vec<AlignedFloats>,
    pub(super) gradients: Vec<LayerGradient>,
    /// Each tensor's place among the dense weights, and whether this step has given it a gradient.
    pub(super) tensors: Vec<Range<usize>>,
    pub(super) written_tensors: Vec<bool>,
    pub(super) tables: Vec<TableGradient>,
    pub(super) losses: Vec<LossTerm>,
    pub(super) metrics: Vec<MetricInputs>,
    pub(super) outputs: Vec<NetOutput>,
    /// The name of each number input.
    pub(super) inputs: Vec<String>,
    /// Holds a gradient that is to be added to an earlier one.
    pub(super) spare: Vec<f32>,
    pub(super) scratch: MetricScratch,
}

pub(super) struct PlannedLayer {
    pub name: String,
    pub op: Box<dyn Op>,
    pub plan: LayerPlan,
}

pub(super) struct NetOutput {
    pub source: ValueSource,
    pub width: usize,
    /// A two-class softmax gives only its positive class.
    pub is_pair: bool,
    /// The values, unless they can be lent from their layer.
    pub copy: Vec<f32>,
}

/// One term of `minimize`.
pub(super) struct LossTerm {
    pub layer: usize,
    pub factor: f32,
    pub weight: Option<ValueSource>,
}

/// What one metric reads.
pub(super) struct MetricInputs {
    pub kind: MetricKind,
    pub score: ValueSource,
    pub width: usize,
    pub label: ValueSource,
    pub weight: Option<ValueSource>,
    /// An index among the id inputs.
    pub group: Option<usize>,
}

#[derive(Default)]
pub(super) struct MetricScratch {
    pub weights: Vec<f32>,
    pub scores: Vec<f32>,
    pub groups: Vec<u64>,
}

impl Engine {
    /// Call whenever the dense weights have changed, before `forward`.
    pub fn load(&mut self, team: &Team, dense: &[f32]) {
        for layer in &mut self.layers {
            layer.op.load(team, self.precision, &layer.plan, dense);
        }
    }

    pub fn forward(&mut self, team: &Team, batch: &Batch, values: &BatchWeights, mode: Mode) {
        self.mode = mode;
        if batch.rows == 0 {
            self.outputs.iter_mut().for_each(|output| output.copy.clear());
            return self.values.iter_mut().for_each(|values| values.resize(0));
        }
        for (index, PlannedLayer { op, plan, .. }) in self.layers.iter_mut().enumerate() {
            let (earlier, later) = self.values.split_at_mut(index);
            let out = &mut later[plan.layout.layer - index];
            out.resize(batch.rows * plan.layout.stride);
            op.forward(&LayerContext { team, batch, values, mode, plan, earlier }, out);
        }
        for NetOutput { source, is_pair, copy, .. } in &mut self.outputs {
            match *source {
                ValueSource::Numbers(input) => copy.clone_from(&batch.numbers[input]),
                ValueSource::Layer(layer) if *is_pair => last_column(&self.values[layer], 2, copy),
                ValueSource::Layer(_) => {}
            }
        }
    }

    /// The values of output number `index` in the last forward pass, and how many there are a row.
    pub fn output(&self, index: usize) -> (&[f32], usize) {
        match &self.outputs[index] {
            NetOutput { is_pair: true, copy, .. } => (copy, 1),
            NetOutput { source: ValueSource::Numbers(_), copy, width, .. } => (copy, *width),
            NetOutput { source: ValueSource::Layer(layer), width, .. } => (&self.values[*layer], *width),
        }
    }

    /// The gradients of the last forward pass's loss, summed over its rows.
    pub fn backward(&mut self, team: &Team, batch: &Batch, values: &BatchWeights, gradients: &mut Gradients) {
        gradients.dense.resize(self.tensors.last().map_or(0, |last| last.end), 0.0);
        self.written_tensors.fill(false);
        for gradient in &mut self.gradients {
            (gradient.is_written, gradient.is_before_activation) = (false, false);
        }
        if batch.rows > 0 {
            self.seed_losses(batch);
            self.backward_layers(team, batch, values, &mut gradients.dense);
        }
        for (place, _) in
            self.tensors.iter().zip(&self.written_tensors).filter(|(_, is_written)| !**is_written)
        {
            gradients.dense[place.clone()].fill(0.0);
        }
        let reader = |layer: usize| {
            let plan = &self.layers[layer].plan;
            let gradient = &self.gradients[plan.layout.layer];
            let context = LayerContext { team, batch, values, mode: self.mode, plan, earlier: &self.values };
            gradient.is_written.then_some(TableReader {
                op: &*self.layers[layer].op,
                context,
                gradient: &gradient.values,
            })
        };
        backward_tables(team, batch, &mut self.tables, gradients, reader);
    }

    fn seed_losses(&mut self, batch: &Batch) {
        for loss in &self.losses {
            let gradient = &mut self.gradients[loss.layer];
            if !std::mem::replace(&mut gradient.is_written, true) {
                gradient.values.resize(batch.rows);
                gradient.values.fill(0.0);
            }
            let weights = row_weights(loss.weight, batch, &self.values, &mut self.scratch.weights);
            for (row, gradient) in gradient.values.iter_mut().enumerate() {
                *gradient += weights.map_or(loss.factor, |weights| loss.factor * weights[row]);
            }
        }
    }

    fn backward_layers(&mut self, team: &Team, batch: &Batch, values: &BatchWeights, dense: &mut [f32]) {
        for (index, PlannedLayer { op, plan, .. }) in self.layers.iter_mut().enumerate().rev() {
            let (earlier, own) = self.gradients.split_at_mut(index);
            let own = &mut own[0];
            if !own.is_written {
                continue;
            }
            let context = LayerContext { team, batch, values, mode: self.mode, plan, earlier: &self.values };
            let mut writer = GradientWriter {
                team,
                plan,
                rows: batch.rows,
                earlier,
                dense,
                written_tensors: &mut self.written_tensors,
                spare: &mut self.spare,
                is_before_activation: own.is_before_activation,
            };
            op.backward(&context, &self.values[index], &mut own.values, &mut writer);
        }
    }

    /// About how many bytes the engine comes to hold for batches of `rows`, besides the caller's buffers.
    pub fn memory_bytes(&self, rows: usize, is_training: bool) -> u64 {
        let floats = self.layers.iter().zip(&self.gradients).enumerate().map(|(index, (layer, gradient))| {
            let buffers =
                u64::from(layer.plan.layout.layer == index) + u64::from(is_training && gradient.is_needed);
            let values = (rows as u64).saturating_mul(layer.plan.width as u64 * buffers);
            values.saturating_add(layer.op.scratch_floats(rows as u64))
        });
        floats.fold(0, u64::saturating_add).saturating_mul(size_of::<f32>() as u64)
    }
}

pub(super) fn read<'a>(source: ValueSource, batch: &'a Batch, values: &'a [AlignedFloats]) -> &'a [f32] {
    match source {
        ValueSource::Numbers(input) => &batch.numbers[input],
        ValueSource::Layer(layer) => &values[layer],
    }
}

pub(super) fn last_column(matrix: &[f32], width: usize, column: &mut Vec<f32>) {
    column.clear();
    column.extend(matrix.chunks_exact(width).map(|row| row[width - 1]));
}

/// Each row's `weight=` times its weight from `sample`. None if that is 1 for every row.
pub(super) fn row_weights<'a>(
    weight: Option<ValueSource>,
    batch: &'a Batch,
    values: &'a [AlignedFloats],
    product: &'a mut Vec<f32>,
) -> Option<&'a [f32]> {
    let sampled = Some(&batch.sample_weights[..]).filter(|weights| !weights.is_empty());
    match (weight.map(|weight| read(weight, batch, values)), sampled) {
        (Some(own), Some(sampled)) => {
            product.clear();
            product.extend(own.iter().zip(sampled).map(|(own, sampled)| own * sampled));
            Some(product)
        }
        (own, sampled) => own.or(sampled),
    }
}
