//! Runs a graph over a batch: forward layer by layer, then backward. Buffers are kept between steps.

mod observe;
mod plan;
mod sparse;
#[cfg(test)]
mod tests;

use std::ops::Range;

use crate::batch::{Batch, BatchWeights, Gradients};
use crate::math::Precision;
use crate::net::Graph;
pub(crate) use crate::ops::Mode;
use crate::ops::{Buffer, Gradient, Op, Sinks, Source, Step, Wiring};
use crate::team::Team;
use observe::{Loss, Reading, Scratch};
use sparse::TableGradient;

pub(crate) struct Engine {
    precision: Precision,
    /// That of the last forward pass.
    mode: Mode,
    layers: Vec<Layer>,
    /// For each layer.
    values: Vec<Buffer>,
    gradients: Vec<Gradient>,
    /// Each tensor's place among the dense weights, and whether this step has given it a gradient.
    tensors: Vec<Range<usize>>,
    written_tensors: Vec<bool>,
    tables: Vec<TableGradient>,
    losses: Vec<Loss>,
    readings: Vec<Reading>,
    outputs: Vec<Output>,
    /// The name of each number input.
    inputs: Vec<String>,
    /// Holds a gradient that is to be added to an earlier one.
    spare: Vec<f32>,
    scratch: Scratch,
}

struct Layer {
    name: String,
    op: Box<dyn Op>,
    wiring: Wiring,
}

struct Output {
    source: Source,
    width: usize,
    /// A two-class softmax gives only its positive class.
    is_pair: bool,
    /// The values, unless they can be lent from their layer.
    copy: Vec<f32>,
}

impl Engine {
    /// Batches must be read with `graph.schema()`, and weights laid out as `graph.spec()`.
    pub fn new(graph: &Graph, precision: Precision) -> Self {
        plan::engine(graph, precision)
    }

    /// Call whenever the dense weights have changed, before `forward`.
    pub fn load(&mut self, team: &Team, dense: &[f32]) {
        for layer in &mut self.layers {
            layer.op.load(team, self.precision, &layer.wiring, dense);
        }
    }

    pub fn forward(&mut self, team: &Team, batch: &Batch, values: &BatchWeights, mode: Mode) {
        self.mode = mode;
        if batch.rows == 0 {
            self.outputs.iter_mut().for_each(|output| output.copy.clear());
            return self.values.iter_mut().for_each(|values| values.resize(0));
        }
        for (index, Layer { op, wiring, .. }) in self.layers.iter_mut().enumerate() {
            let (earlier, later) = self.values.split_at_mut(index);
            let out = &mut later[wiring.place.layer - index];
            out.resize(batch.rows * wiring.place.stride);
            op.forward(&Step { team, batch, values, mode, wiring, earlier }, out);
        }
        for Output { source, is_pair, copy, .. } in &mut self.outputs {
            match *source {
                Source::Numbers(input) => copy.clone_from(&batch.numbers[input]),
                Source::Layer(layer) if *is_pair => last_column(&self.values[layer], 2, copy),
                Source::Layer(_) => {}
            }
        }
    }

    /// The values of output number `index` in the last forward pass, and how many there are a row.
    pub fn output(&self, index: usize) -> (&[f32], usize) {
        match &self.outputs[index] {
            Output { is_pair: true, copy, .. } => (copy, 1),
            Output { source: Source::Numbers(_), copy, width, .. } => (copy, *width),
            Output { source: Source::Layer(layer), width, .. } => (&self.values[*layer], *width),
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
        self.backward_tables(team, batch, values, gradients);
    }

    fn seed_losses(&mut self, batch: &Batch) {
        for loss in &self.losses {
            let gradient = &mut self.gradients[loss.layer];
            if !std::mem::replace(&mut gradient.is_written, true) {
                gradient.values.resize(batch.rows);
                gradient.values.fill(0.0);
            }
            let weights = observe::row_weights(loss.weight, batch, &self.values, &mut self.scratch.weights);
            for (row, gradient) in gradient.values.iter_mut().enumerate() {
                *gradient += weights.map_or(loss.factor, |weights| loss.factor * weights[row]);
            }
        }
    }

    fn backward_layers(&mut self, team: &Team, batch: &Batch, values: &BatchWeights, dense: &mut [f32]) {
        for (index, Layer { op, wiring, .. }) in self.layers.iter_mut().enumerate().rev() {
            let (earlier, own) = self.gradients.split_at_mut(index);
            let own = &mut own[0];
            if !own.is_written {
                continue;
            }
            let step = Step { team, batch, values, mode: self.mode, wiring, earlier: &self.values };
            let mut sinks = Sinks {
                team,
                wiring,
                rows: batch.rows,
                earlier,
                dense,
                written_tensors: &mut self.written_tensors,
                spare: &mut self.spare,
                is_before_activation: own.is_before_activation,
            };
            op.backward(&step, &self.values[index], &mut own.values, &mut sinks);
        }
    }

    /// About how many bytes the engine comes to hold for batches of `rows`, besides the caller's buffers.
    pub fn memory_bytes(&self, rows: usize, is_training: bool) -> u64 {
        let floats = self.layers.iter().zip(&self.gradients).enumerate().map(|(index, (layer, gradient))| {
            let buffers =
                u64::from(layer.wiring.place.layer == index) + u64::from(is_training && gradient.is_needed);
            let values = (rows as u64).saturating_mul(layer.wiring.width as u64 * buffers);
            values.saturating_add(layer.op.scratch_floats(rows as u64))
        });
        floats.fold(0, u64::saturating_add).saturating_mul(size_of::<f32>() as u64)
    }
}

fn read<'a>(source: Source, batch: &'a Batch, values: &'a [Buffer]) -> &'a [f32] {
    match source {
        Source::Numbers(input) => &batch.numbers[input],
        Source::Layer(layer) => &values[layer],
    }
}

fn last_column(matrix: &[f32], width: usize, column: &mut Vec<f32>) {
    column.clear();
    column.extend(matrix.chunks_exact(width).map(|row| row[width - 1]));
}
