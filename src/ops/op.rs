//! What an op implements, and what the engine hands it.

use std::ops::Range;

use super::lookup::{KeyGradients, LayerIds, Occurrences};
use super::vector;
use crate::batch::{Batch, BatchWeights};
use crate::math::gemm::Matrix;
use crate::math::{Activation, AlignedFloats, Precision};
use crate::team::Team;

/// A layer at run time. Matrices are row-major, one row of the batch a row.
pub(crate) trait Op: Send + Sync {
    /// Called when the dense weights have changed.
    fn load(&mut self, _team: &Team, _precision: Precision, _plan: &LayerPlan, _dense: &[f32]) {}

    /// Overwrites all of `out`.
    fn forward(&mut self, context: &LayerContext, out: &mut [f32]);

    /// Given the `gradient` of `out`, which it may change, passes on those of its inputs and tensors.
    fn backward(
        &mut self,
        _context: &LayerContext,
        _out: &[f32],
        _gradient: &mut [f32],
        _writer: &mut GradientWriter,
    ) {
    }

    /// For an op that reads a table: adds each id's gradient to its key's row, in order.
    fn scatter(&self, _context: &LayerContext, _gradient: &[f32], _visits: Occurrences, _keys: KeyGradients) {
    }

    /// The activation that ends the op. A sole reader may apply its derivative on the op's behalf.
    fn activation(&self) -> Activation {
        Activation::None
    }

    /// Whether the op only sets its inputs side by side. It leaves alone those that are already in place.
    fn joins(&self) -> bool {
        false
    }

    /// Whether the op can fill a part of each row of a wider `out`, as its plan's `layout` says.
    fn can_fill_columns(&self) -> bool {
        false
    }

    /// How many floats the op holds by itself, for the memory estimate.
    fn scratch_floats(&self, _rows: u64) -> u64 {
        0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// The fields seed dropout.
    Train {
        seed: u64,
        step: u64,
        trainer: usize,
    },
    Score,
}

/// Where a node's values lie.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ValueSource {
    Numbers(usize),
    Layer(usize),
}

/// Where one layer finds what it reads.
pub(crate) struct LayerPlan {
    pub width: usize,
    pub layout: ValueLayout,
    /// Each with its width.
    pub inputs: Vec<(ValueSource, usize)>,
    /// Each tensor's index, and its place among the dense weights.
    pub tensors: Vec<(usize, Range<usize>)>,
    pub table: Option<TableInputs>,
    /// The hash of the layer's name, which tells its random numbers from other layers'.
    pub seed: u64,
}

/// Where a layer's values and their gradient lie: in its own rows, or within those of the layer that joins it.
#[derive(Clone, Copy)]
pub(crate) struct ValueLayout {
    pub layer: usize,
    pub stride: usize,
    pub first_column: usize,
}

pub(crate) struct TableInputs {
    pub table: usize,
    pub mean: bool,
    /// For each id input: its index in the batch, its index in the table's lookup, and its columns.
    pub ids: Vec<(usize, usize, Range<usize>)>,
}

/// One layer's view of one batch.
#[derive(Clone, Copy)]
pub(crate) struct LayerContext<'a> {
    pub team: &'a Team,
    pub batch: &'a Batch,
    pub values: &'a BatchWeights,
    pub mode: Mode,
    pub plan: &'a LayerPlan,
    /// The values of the layers before this one.
    pub earlier: &'a [AlignedFloats],
}

impl<'a> LayerContext<'a> {
    pub fn rows(&self) -> usize {
        self.batch.rows
    }

    pub fn width(&self) -> usize {
        self.plan.width
    }

    pub fn inputs(&self) -> Range<usize> {
        0..self.plan.inputs.len()
    }

    pub fn input(&self, input: usize) -> &'a [f32] {
        match self.plan.inputs[input].0 {
            ValueSource::Numbers(index) => &self.batch.numbers[index],
            ValueSource::Layer(index) => &self.earlier[index],
        }
    }

    pub fn input_width(&self, input: usize) -> usize {
        self.plan.inputs[input].1
    }

    pub fn input_matrix(&self, input: usize) -> Matrix<'a> {
        Matrix::new(self.input(input), self.rows(), self.input_width(input))
    }

    pub fn input_rows(&self, input: usize, rows: &Range<usize>) -> &'a [f32] {
        let width = self.input_width(input);
        &self.input(input)[rows.start * width..rows.end * width]
    }

    pub fn tensor(&self, tensor: usize) -> &'a [f32] {
        &self.values.dense[self.plan.tensors[tensor].1.clone()]
    }

    /// One row for each of the table's keys.
    pub fn table(&self) -> &'a [f32] {
        self.plan.table.as_ref().map_or(&[], |table| &self.values.tables[table.table])
    }

    pub fn ids(&self) -> impl Iterator<Item = LayerIds<'a>> + use<'a> {
        let batch = self.batch;
        self.plan.table.iter().flat_map(move |table| {
            table.ids.iter().map(move |(input, lookup, columns)| LayerIds {
                bags: &batch.ids[*input],
                key_indices: &batch.lookups[table.table].key_indices[*lookup],
                first_column: columns.start,
                columns: columns.len(),
                mean: table.mean,
            })
        })
    }

    /// How many ids a row has, on average.
    pub fn ids_per_row(&self) -> usize {
        self.ids().map(|ids| ids.key_indices.len()).sum::<usize>().div_ceil(self.rows())
    }

    /// Fills `out` in blocks of rows, over the team. `cost` is the work of a row, in simple operations.
    pub fn blocks(&self, out: &mut [f32], cost: usize, fill: impl Fn(Range<usize>, &mut [f32]) + Sync) {
        fill_in_parallel(self.team, out, out.len() / self.rows(), cost, fill);
    }

    /// Like `blocks`, one row at a time.
    pub fn each_row(&self, out: &mut [f32], cost: usize, fill: impl Fn(usize, &mut [f32]) + Sync) {
        let width = out.len() / self.rows();
        self.blocks(out, cost, |rows, out| {
            rows.zip(out.chunks_exact_mut(width)).for_each(|(row, out)| fill(row, out))
        });
    }

    /// Sets `total` to a sum over all rows, where `add` adds the terms of some rows to a partial sum.
    /// The chunks are fixed and combined in order, so the team's size changes no bit.
    pub fn sum_rows(
        &self,
        partials: &mut Vec<f32>,
        total: &mut [f32],
        add: impl Fn(Range<usize>, &mut [f32]) + Sync,
    ) {
        const CHUNK_ROWS: usize = 64;
        let (rows, width) = (self.rows(), total.len());
        partials.resize(rows.div_ceil(CHUNK_ROWS) * width, 0.0);
        fill_in_parallel(self.team, partials, width, CHUNK_ROWS * width, |chunks, partials| {
            partials.fill(0.0);
            for (chunk, partial) in chunks.zip(partials.chunks_exact_mut(width)) {
                add(chunk * CHUNK_ROWS..rows.min((chunk + 1) * CHUNK_ROWS), partial);
            }
        });
        fill_in_parallel(self.team, total, 1, rows.div_ceil(CHUNK_ROWS), |columns, total| {
            total.fill(0.0);
            for partial in partials.chunks_exact(width) {
                vector::add_scaled(total, 1.0, &partial[columns.clone()]);
            }
        });
    }

    /// Sets `total` to the sum of a matrix's rows.
    pub fn sum_columns(&self, partials: &mut Vec<f32>, total: &mut [f32], matrix: &[f32]) {
        self.sum_rows(partials, total, |rows, partial| match partial {
            [sum] => *sum = vector::sum(&matrix[rows]),
            _ => {
                rows.for_each(|row| vector::add_scaled(partial, 1.0, vector::row(matrix, row, partial.len())))
            }
        });
    }
}

/// How many of `items`, each of which takes `cost` simple operations, one task should take.
pub(crate) fn task_len(team: &Team, items: usize, cost: usize) -> usize {
    /// Less work than this is done before another core could start on it.
    const MIN_TASK_COST: usize = 1 << 15;
    /// Enough that a thread which was held up leaves its share to the others.
    const TASKS_PER_THREAD: usize = 4;
    match team.threads() {
        1 => items,
        threads => items.div_ceil(threads * TASKS_PER_THREAD).max(MIN_TASK_COST.div_ceil(cost.max(1))),
    }
}

/// Fills `out`, a list of items of `width` floats each, over the team.
pub(crate) fn fill_in_parallel(
    team: &Team,
    out: &mut [f32],
    width: usize,
    cost: usize,
    fill: impl Fn(Range<usize>, &mut [f32]) + Sync,
) {
    let len = task_len(team, out.len() / width, cost);
    team.chunks(out, len * width, |task, out| fill(task * len..task * len + out.len() / width, out));
}

/// The gradient of one layer's values.
#[derive(Default)]
pub(crate) struct LayerGradient {
    pub values: AlignedFloats,
    /// False for a layer with no weights at or before it, and for one that lies within another.
    pub is_needed: bool,
    /// Whether a reader has written it in this step.
    pub is_written: bool,
    /// Set if the layer has one reader, and ends in an activation.
    pub activation: Option<Activation>,
    /// Whether the reader has applied that activation's derivative.
    pub is_before_activation: bool,
}

/// Where an op puts gradients. It always overwrites; what several readers write is added up here.
pub(crate) struct GradientWriter<'a> {
    pub team: &'a Team,
    pub plan: &'a LayerPlan,
    pub rows: usize,
    pub earlier: &'a mut [LayerGradient],
    pub dense: &'a mut [f32],
    pub written_tensors: &'a mut [bool],
    pub spare: &'a mut Vec<f32>,
    /// Whether the op's own gradient has passed back through its activation already.
    pub is_before_activation: bool,
}

impl GradientWriter<'_> {
    /// Calls `write` only if the input needs a gradient.
    pub fn input(&mut self, input: usize, write: impl FnOnce(&mut [f32])) {
        let (ValueSource::Layer(layer), width) = self.plan.inputs[input] else { return };
        let LayerGradient { values, is_needed: true, is_written, .. } = &mut self.earlier[layer] else {
            return;
        };
        values.resize(self.rows * width);
        deliver(self.team, values, is_written, self.spare, write);
    }

    /// Like `input`, for an op that also applies the derivative of the activation that it is told.
    pub fn input_before_activation(&mut self, input: usize, write: impl FnOnce(Activation, &mut [f32])) {
        let (ValueSource::Layer(layer), _) = self.plan.inputs[input] else { return };
        let activation = self.earlier[layer].activation;
        self.earlier[layer].is_before_activation = activation.is_some();
        self.input(input, |gradient| write(activation.unwrap_or(Activation::None), gradient));
    }

    pub fn tensor(&mut self, tensor: usize, write: impl FnOnce(&mut [f32])) {
        let (index, place) = self.plan.tensors[tensor].clone();
        deliver(self.team, &mut self.dense[place], &mut self.written_tensors[index], self.spare, write);
    }

    /// For an op that can add to a gradient by itself: the tensors' gradients, and whether it must.
    pub fn tensors<const N: usize>(&mut self, tensors: [usize; N]) -> ([&mut [f32]; N], bool) {
        let tensors = tensors.map(|tensor| &self.plan.tensors[tensor]);
        let must_add = tensors.iter().any(|(index, _)| self.written_tensors[*index]);
        for (index, place) in tensors {
            if !std::mem::replace(&mut self.written_tensors[*index], true) && must_add {
                self.dense[place.clone()].fill(0.0);
            }
        }
        let gradients = self.dense.get_disjoint_mut(tensors.map(|(_, place)| place.clone()));
        (gradients.expect("a layer's tensors are distinct"), must_add)
    }
}

fn deliver(
    team: &Team,
    target: &mut [f32],
    is_written: &mut bool,
    spare: &mut Vec<f32>,
    write: impl FnOnce(&mut [f32]),
) {
    if !std::mem::replace(is_written, true) {
        return write(target);
    }
    spare.resize(spare.len().max(target.len()), 0.0);
    write(&mut spare[..target.len()]);
    fill_in_parallel(team, target, 1, 1, |items, target| vector::add_scaled(target, 1.0, &spare[items]));
}
