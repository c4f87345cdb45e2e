//! The share that some of its input columns have in a layer's matrix product.

use std::ops::Range;

use super::plan::PlannedLayer;
use crate::math::gemm::{self, Finish, Matrix, MatrixMut, Packed, SumStart};
use crate::math::{Activation, Precision};
use crate::ops::LayerRows;
use crate::team::Team;

/// The tensors of an op that `is_product`.
const WEIGHT: usize = 0;
pub(super) const BIAS: usize = 1;

pub(super) struct PartialProduct {
    columns: Vec<Range<usize>>,
    depth: usize,
    weights: Packed,
}

/// The matrix of a layer that is a product.
pub(super) fn matrix_of<'a>(layer: &PlannedLayer, dense: &'a [f32]) -> Option<&'a [f32]> {
    layer.op.is_product().then(|| &dense[layer.plan.tensors[WEIGHT].1.clone()])
}

impl PartialProduct {
    /// `matrix` has rows of this `width`, one for each input column.
    pub fn new(matrix: &[f32], width: usize, columns: Vec<Range<usize>>) -> Self {
        let rows = columns.iter().flat_map(|rows| &matrix[rows.start * width..rows.end * width]);
        let (rows, mut weights): (Vec<f32>, _) = (rows.copied().collect(), Packed::default());
        let depth = rows.len() / width;
        if depth > 0 {
            weights.pack(&Team::new(1), Precision::F32, Matrix::new(&rows, depth, width));
        }
        Self { columns, depth, weights }
    }

    /// `out = activation(start + this share)`, for as many of the chunk's first rows as `out` has.
    pub fn compute(&self, layer: &LayerRows, start: &[f32], activation: Activation, out: &mut [f32]) {
        let (rows, mut gathered) = (out.len() / layer.width(), Vec::new());
        let inputs = match &self.columns[..] {
            [] => {
                out.chunks_exact_mut(start.len()).for_each(|out| out.copy_from_slice(start));
                return activation.apply(out);
            }
            [only] => layer.input_matrix(0).rows(0..rows).columns(only.clone()),
            several => {
                gathered.reserve(rows * self.depth);
                for row in layer.input(0).chunks_exact(layer.input_width(0)).take(rows) {
                    several.iter().for_each(|columns| gathered.extend_from_slice(&row[columns.clone()]));
                }
                Matrix::new(&gathered, rows, self.depth)
            }
        };
        let (start, out) = (SumStart::Bias(start), MatrixMut::new(out, rows, layer.width()));
        gemm::multiply(layer.team, inputs, &self.weights, start, Finish::Apply(activation), out);
    }
}
