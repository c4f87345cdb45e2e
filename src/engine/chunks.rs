//! Takes chunks of rows through the layers, forward and then backward, without a barrier between two layers.
//!
//! A layer's buffers hold the whole batch, and each chunk borrows its rows of them. So an op that crosses rows,
//! and the sums that follow the backward pass, see plain matrices.

use std::ops::Range;

use super::plan::{LossTerm, MIN_TASK_WORK, NetPlan, PlannedLayer, Sharing};
use crate::math::{AlignedFloats, kernel};
use crate::ops::{BackwardRows, BatchInputs, GradientState, InputGradients, LayerRows, ValueSource};
use crate::team::{Team, name_task};

/// A chunk reads all the weights, so it needs this many rows or positions to be worth that.
const MIN_ROWS: usize = 24;

#[derive(Default)]
pub(super) struct LayerBuffers {
    pub values: AlignedFloats,
    gradient: AlignedFloats,
    saved: AlignedFloats,
    state: GradientState,
}

/// How many floats a row or a position has in each of a layer's buffers.
pub(super) fn widths(
    PlannedLayer { op, plan, gradient, .. }: &PlannedLayer,
    rows: usize,
    is_training: bool,
) -> [usize; 3] {
    let width_if = |is_needed: bool| if is_needed { plan.width } else { 0 };
    [
        width_if(plan.layout.layer == plan.index),
        width_if(is_training && gradient.is_needed),
        op.saved_width(rows),
    ]
}

/// How many floats these rows have in each of a layer's buffers.
fn lens(layer: &PlannedLayer, widths: [usize; 3], inputs: &BatchInputs, rows: &Range<usize>) -> [usize; 3] {
    let (given, met) = (layer.plan.vectors(inputs, rows), layer.plan.positions_or_rows(inputs, rows));
    [given.len() * widths[0], given.len() * widths[1], met.len() * widths[2]]
}

/// Some rows of every layer's buffers.
pub(super) struct RowChunk<'a> {
    rows: Range<usize>,
    pub values: Vec<&'a mut [f32]>,
    pub backward: Vec<BackwardRows<'a>>,
}

#[derive(Clone, Copy)]
enum Action {
    Forward(usize),
    /// Gives each loss its gradient, which is its weight.
    BeginBackward,
    Backward(usize),
}

/// Runs the forward pass. In training the backward pass follows.
pub(super) fn run(
    team: &Team,
    plan: &NetPlan,
    inputs: &BatchInputs,
    buffers: &mut [LayerBuffers],
    is_training: bool,
) {
    let (rows, layers) = (inputs.batch.rows, 0..plan.layers.len());
    let widths: Vec<_> = plan.layers.iter().map(|layer| widths(layer, rows, is_training)).collect();
    let lens = |rows: Range<usize>| {
        plan.layers.iter().zip(&widths).map(move |(layer, &widths)| lens(layer, widths, inputs, &rows))
    };
    for ((layer, buffers), [values, gradient, saved]) in
        plan.layers.iter().zip(&mut *buffers).zip(lens(0..rows))
    {
        buffers.values.resize(values);
        buffers.gradient.resize(gradient);
        buffers.saved.resize(saved);
        buffers.state = layer.gradient;
    }
    let chunk_rows = cut(team.threads(), plan, inputs, is_training);
    if rows == 0 {
        return;
    }
    let forward = |are_shared: bool| {
        let chosen =
            layers.clone().filter(|&layer| (plan.layers[layer].sharing != Sharing::None) == are_shared);
        chosen.map(Action::Forward).collect::<Vec<_>>()
    };
    if inputs.batch.shared.is_some() {
        whole_batch(buffers).split_off(0..1, lens(0..1)).run(team, plan, inputs, &forward(true));
        copy_first_rows(plan, rows, buffers);
    }
    let mut actions = forward(false);
    if is_training {
        actions.extend([Action::BeginBackward].into_iter().chain(layers.rev().map(Action::Backward)));
    }
    let crosses_rows = |action: &Action| match *action {
        Action::Forward(layer) | Action::Backward(layer) => plan.layers[layer].op.crosses_rows(),
        Action::BeginBackward => false,
    };
    for stage in actions.chunk_by(|a, b| crosses_rows(a) == crosses_rows(b)) {
        let all_rows = 0..rows;
        let chunk_rows = if crosses_rows(&stage[0]) { std::slice::from_ref(&all_rows) } else { &chunk_rows };
        let (mut rest, alone) = (whole_batch(buffers), Team::new(1));
        let mut chunks: Vec<_> =
            chunk_rows.iter().map(|rows| rest.split_off(rows.clone(), lens(rows.clone()))).collect();
        let op_team = if chunk_rows.len() == 1 { team } else { &alone };
        team.each(&mut chunks, |_, chunk| {
            name_task("rows");
            chunk.run(op_team, plan, inputs, stage);
        });
        let states: Vec<_> = chunks[0].backward.iter().map(|layer| layer.state).collect();
        buffers.iter_mut().zip(states).for_each(|(buffers, state)| buffers.state = state);
    }
}

fn copy_first_rows(plan: &NetPlan, rows: usize, buffers: &mut [LayerBuffers]) {
    for PlannedLayer { plan, .. } in plan.layers.iter().filter(|it| it.sharing == Sharing::CopiedToEveryRow) {
        let (values, start) = (&mut buffers[plan.layout.layer].values, plan.layout.first_column);
        let stride = values.len() / rows;
        let columns = start..start + if plan.is_sequence { stride } else { plan.width };
        (1..rows).for_each(|row| values.copy_within(columns.clone(), row * stride + start));
    }
}

/// The chunks' rows. They shrink towards the end, so that the threads finish together.
fn cut(threads: usize, plan: &NetPlan, inputs: &BatchInputs, is_training: bool) -> Vec<Range<usize>> {
    let (rows, best) = (inputs.batch.rows, kernel().best_sizes());
    let id_work: usize = plan.tables.iter().map(|table| plan.id_work(table, inputs.batch)).sum();
    let per_row = |total: usize| (total / rows.max(1)).max(1);
    let row_work = per_row(plan.layer_work(inputs)) * (1 + usize::from(is_training)) + id_work / rows.max(1);
    let vectors = |layer: &PlannedLayer| per_row(layer.plan.vectors(inputs, &(0..rows)).len());
    let widest = plan.layers.iter().map(|layer| layer.plan.width * vectors(layer)).max().unwrap_or(1);
    let min_rows = MIN_ROWS.div_ceil(plan.layers.iter().map(vectors).max().unwrap_or(1));
    let fewest = MIN_TASK_WORK.div_ceil(row_work).max(min_rows);
    let most = (best.chunk_floats / widest).max(4 * min_rows).max(fewest);
    let (mut chunks, mut start) = (Vec::new(), 0);
    while start < rows {
        let left = rows - start;
        let len = if threads == 1 {
            left.div_ceil(left.div_ceil(most))
        } else {
            (left / (2 * threads)).clamp(fewest, most)
        };
        let len = len.next_multiple_of(best.tile_rows);
        let end = if left < len + fewest / 2 { rows } else { start + len };
        chunks.push(std::mem::replace(&mut start, end)..end);
    }
    chunks
}

pub(super) fn whole_batch(buffers: &mut [LayerBuffers]) -> RowChunk<'_> {
    let parts = buffers.iter_mut().map(|LayerBuffers { values, gradient, saved, state }| {
        (&mut values[..], BackwardRows { gradient, saved, state: *state })
    });
    let (values, backward) = parts.unzip();
    RowChunk { rows: 0..0, values, backward }
}

impl<'a> RowChunk<'a> {
    /// Gives away its first rows, which are these of the batch.
    fn split_off(&mut self, rows: Range<usize>, lens: impl Iterator<Item = [usize; 3]>) -> Self {
        let take = |floats: &mut &'a mut [f32], len: usize| {
            floats.split_off_mut(..len).expect("the chunks' rows add up to the batch")
        };
        let parts = self.values.iter_mut().zip(&mut self.backward).zip(lens).map(|((values, rest), lens)| {
            let (gradient, saved) = (take(&mut rest.gradient, lens[1]), take(&mut rest.saved, lens[2]));
            (take(values, lens[0]), BackwardRows { gradient, saved, state: rest.state })
        });
        let (values, backward) = parts.unzip();
        Self { rows, values, backward }
    }

    fn run(&mut self, team: &Team, net: &NetPlan, shared: &BatchInputs, stage: &[Action]) {
        for &action in stage {
            let rows = self.rows.clone();
            match action {
                Action::Forward(index) => {
                    let PlannedLayer { op, plan, .. } = &net.layers[index];
                    let (values, later) = self.values.split_at_mut(index);
                    let layer = LayerRows { shared, plan, rows, values, team };
                    op.forward(&layer, later[plan.layout.layer - index], self.backward[index].saved);
                }
                Action::BeginBackward => {
                    net.losses.iter().for_each(|loss| self.weigh_loss(net, loss, shared));
                }
                Action::Backward(index) => {
                    let PlannedLayer { op, plan, .. } = &net.layers[index];
                    let (earlier, later) = self.backward.split_at_mut(index);
                    let BackwardRows { gradient, saved, state } = &mut later[0];
                    if state.is_written {
                        let layer = LayerRows { shared, plan, rows, values: &self.values, team };
                        let is_before_activation = state.is_before_activation;
                        op.backward(
                            &layer,
                            gradient,
                            saved,
                            &mut InputGradients { plan, earlier, is_before_activation },
                        );
                    }
                }
            }
        }
    }

    /// Adds to the loss's gradient each row's `weight=`, times its weight from `sample`, if it has its labels.
    fn weigh_loss(&mut self, net: &NetPlan, loss: &LossTerm, shared: &BatchInputs) {
        let BackwardRows { gradient, state, .. } = &mut self.backward[loss.layer];
        if !state.is_needed {
            return;
        }
        if !std::mem::replace(&mut state.is_written, true) {
            gradient.fill(0.0);
        }
        let sampled = shared.batch.sample_weights.get(self.rows.clone());
        let own = loss.weight.map(|source| match source {
            ValueSource::Numbers(input) => &shared.batch.numbers[input][self.rows.clone()],
            ValueSource::Layer(layer) => &*self.values[layer],
        });
        for (row, gradient) in gradient.iter_mut().enumerate() {
            *gradient += loss.factor * (own.map_or(1.0, |own| own[row]) * sampled.map_or(1.0, |it| it[row]));
        }
        for &input in &net.layers[loss.layer].plan.label_flags {
            let flags = &shared.batch.numbers[input][self.rows.clone()];
            gradient.iter_mut().zip(flags).for_each(|(gradient, flag)| *gradient *= flag);
        }
    }
}
