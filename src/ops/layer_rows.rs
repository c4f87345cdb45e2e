//! What an op reads: its inputs for a chunk of rows, and its weights.

use std::ops::Range;

use super::lookup::LayerIds;
use crate::batch::{Batch, BatchWeights};
use crate::math::Precision;
use crate::math::gemm::{Matrix, Packed};
use crate::team::Team;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// All but the pass, which counts from 0, seed dropout.
    Train {
        pass: u64,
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
#[derive(Clone)]
pub(crate) struct LayerPlan {
    pub index: usize,
    pub width: usize,
    pub layout: ValueLayout,
    /// Each with its width.
    pub inputs: Vec<(ValueSource, usize)>,
    /// Each tensor's index, and its place among the dense weights.
    pub tensors: Vec<(usize, Range<usize>)>,
    pub table: Option<TableInputs>,
    pub frequencies: Option<TableInputs>,
    /// If it reads or gives a sequence, which of the batch's `position_starts` are that one's.
    pub positions: Option<usize>,
    /// Whether it gives one.
    pub is_sequence: bool,
    /// For a loss, the number inputs that are 0 in the rows that lack one of its labels.
    pub label_flags: Vec<usize>,
    /// The hash of the layer's name, which tells its random numbers from other layers'.
    pub seed: u64,
    /// Whether `--freeze` names all of its weights.
    pub is_frozen: bool,
}

/// Where a layer's values and their gradient lie: in its own rows, or within those of the layer that joins it.
#[derive(Clone, Copy)]
pub(crate) struct ValueLayout {
    pub layer: usize,
    pub stride: usize,
    pub first_column: usize,
}

#[derive(Clone)]
pub(crate) struct TableInputs {
    pub table: usize,
    pub mean: bool,
    /// For each id input: its index in the batch, its index in the table's lookup, and its columns.
    pub ids: Vec<(usize, usize, Range<usize>)>,
}

/// A tensor of two dimensions, ready for `gemm::multiply`.
#[derive(Default)]
pub(crate) struct PackedTensor {
    pub plain: Packed,
    /// Filled in training, if a layer that uses the tensor has an input that needs a gradient.
    pub transposed: Packed,
}

/// What is the same for every layer and chunk.
#[derive(Clone, Copy)]
pub(crate) struct BatchInputs<'a> {
    pub batch: &'a Batch,
    pub weights: &'a BatchWeights,
    /// For each tensor.
    pub packed: &'a [PackedTensor],
    /// For each list that sequences are made of: where each row's positions start, and where the last row's end.
    pub position_starts: &'a [Vec<usize>],
    pub precision: Precision,
    pub mode: Mode,
}

/// One layer's view of a chunk of rows.
pub(crate) struct LayerRows<'a> {
    pub shared: &'a BatchInputs<'a>,
    pub plan: &'a LayerPlan,
    /// Where the chunk lies in its batch.
    pub rows: Range<usize>,
    /// For each layer that has run, its values in the chunk.
    pub values: &'a [&'a mut [f32]],
    /// Has one thread, unless the chunk is the whole batch.
    pub team: &'a Team,
}

impl<'a> LayerRows<'a> {
    /// How many vectors the layer gives.
    pub fn len(&self) -> usize {
        self.vectors().len()
    }

    /// Where those lie among the batch's.
    pub fn vectors(&self) -> Range<usize> {
        self.plan.vectors(self.shared, &self.rows)
    }

    /// Each row's positions, counted from the chunk's first.
    pub fn sequences(&self) -> impl Iterator<Item = Range<usize>> + use<'a> {
        let starts = &self.position_starts()[self.rows.start..=self.rows.end];
        starts.windows(2).map(|pair| pair[0] - starts[0]..pair[1] - starts[0])
    }

    /// Those of the whole batch.
    pub fn position_starts(&self) -> &'a [usize] {
        &self.shared.position_starts[self.plan.positions.expect("the op meets a sequence")]
    }

    pub fn width(&self) -> usize {
        self.plan.width
    }

    pub fn inputs(&self) -> Range<usize> {
        0..self.plan.inputs.len()
    }

    pub fn input(&self, input: usize) -> &'a [f32] {
        match self.plan.inputs[input] {
            (ValueSource::Numbers(index), width) => {
                &self.shared.batch.numbers[index][self.rows.start * width..self.rows.end * width]
            }
            (ValueSource::Layer(index), _) => self.values[index],
        }
    }

    pub fn input_width(&self, input: usize) -> usize {
        self.plan.inputs[input].1
    }

    pub fn input_matrix(&self, input: usize) -> Matrix<'a> {
        let (values, width) = (self.input(input), self.input_width(input));
        Matrix::new(values, values.len() / width, width)
    }

    /// What `forward` gave.
    pub fn output(&self) -> &'a [f32] {
        self.values[self.plan.index]
    }

    pub fn tensor(&self, tensor: usize) -> &'a [f32] {
        &self.shared.weights.dense[self.plan.tensors[tensor].1.clone()]
    }

    pub fn packed(&self, tensor: usize) -> &'a PackedTensor {
        &self.shared.packed[self.plan.tensors[tensor].0]
    }

    /// One row for each of the table's keys.
    pub fn table(&self) -> &'a [f32] {
        self.plan.table.as_ref().map_or(&[], |table| &self.shared.weights.tables[table.table])
    }

    /// The id inputs. They count rows from the start of the batch, as `self.rows` does.
    pub fn ids(&self) -> impl Iterator<Item = LayerIds<'a>> + use<'a> {
        self.plan.ids(self.shared.batch)
    }

    /// The ids that the layer counts beside its table, and the frequency of each of their keys.
    pub fn frequencies(&self) -> Option<(LayerIds<'a>, &'a [f32])> {
        let table = self.plan.frequencies.as_ref()?;
        Some((table.ids(self.shared.batch).next()?, &self.shared.weights.tables[table.table]))
    }
}

impl LayerPlan {
    /// Which of the vectors that the layer gives for a batch belong to these rows.
    pub fn vectors(&self, shared: &BatchInputs, rows: &Range<usize>) -> Range<usize> {
        if self.is_sequence { self.positions_or_rows(shared, rows) } else { rows.clone() }
    }

    /// The positions of these rows if the layer meets a sequence, and otherwise the rows.
    pub fn positions_or_rows(&self, shared: &BatchInputs, rows: &Range<usize>) -> Range<usize> {
        let starts = self.positions.map(|list| &shared.position_starts[list]);
        starts.map_or(rows.clone(), |starts| starts[rows.start]..starts[rows.end])
    }

    pub fn ids<'a>(&'a self, batch: &'a Batch) -> impl Iterator<Item = LayerIds<'a>> {
        self.table.iter().flat_map(move |table| table.ids(batch))
    }
}

impl TableInputs {
    fn ids<'a>(&'a self, batch: &'a Batch) -> impl Iterator<Item = LayerIds<'a>> {
        self.ids.iter().map(move |(input, lookup, columns)| LayerIds {
            bags: &batch.ids[*input],
            key_indices: &batch.lookups[self.table].key_indices[*lookup],
            first_column: columns.start,
            columns: columns.len(),
            mean: self.mean,
        })
    }
}
