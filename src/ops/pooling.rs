//! Sums of table rows, which is what both `embedding` and `linear` give.

use super::layer_rows::{LayerRows, ValueLayout};
use super::lookup::{KeyGradients, Occurrences};
use super::op::LayerResult;
use super::vector::row;
use crate::math::{add_to_row, copy_row};

#[derive(Clone, Copy)]
pub(super) struct Pooling {
    pub dim: usize,
    /// How far apart the sums of two id columns lie: `dim`, or 0 if all go into one.
    pub column_stride: usize,
}

impl Pooling {
    /// Adds the table row of each id to its sum.
    pub fn add(self, layer: &LayerRows, out: &mut [f32]) {
        let (dim, table) = (self.dim, layer.table());
        let ValueLayout { stride, first_column, .. } = layer.plan.layout;
        for ids in layer.ids() {
            for (at, out) in layer.rows.clone().zip(out.chunks_exact_mut(stride)) {
                if (dim, self.column_stride) == (1, 0) {
                    // A local sum stays in a register.
                    let mut sum = out[first_column];
                    ids.for_each(at..at + 1, |id| sum += id.weight * table[id.key as usize]);
                    out[first_column] = sum;
                } else {
                    ids.for_each(at..at + 1, |id| {
                        let to = &mut out[first_column + id.column as usize * self.column_stride..][..dim];
                        add_to_row(to, id.weight, row(table, id.key as usize, dim));
                    });
                }
            }
        }
    }

    /// For plain ids, whose sums each have one term.
    pub fn copy(self, layer: &LayerRows, out: &mut [f32]) {
        let (dim, table) = (self.dim, layer.table());
        let ValueLayout { stride, first_column, .. } = layer.plan.layout;
        for ids in layer.ids() {
            let keys = ids.key_indices_of(layer.rows.clone()).chunks_exact(ids.columns);
            for (keys, out) in keys.zip(out.chunks_exact_mut(stride)) {
                let sums = out[first_column + ids.first_column * dim..].chunks_exact_mut(dim);
                keys.iter().zip(sums).for_each(|(&key, to)| copy_row(row(table, key as usize, dim), to));
            }
        }
    }

    pub fn scatter(self, result: &LayerResult, ids: Occurrences, mut keys: KeyGradients) {
        let (gradient, ValueLayout { stride, first_column, .. }) =
            (result.gradient, result.layer.plan.layout);
        let start = |row, column| first_column + row as usize * stride + column as usize * self.column_stride;
        match (self.dim, self.column_stride) {
            (1, 0) => ids.for_each(|id| *keys.only(id) += id.weight * gradient[start(id.row, 0)]),
            (dim, _) => ids.for_each(|id| {
                add_to_row(keys.row(id, dim), id.weight, &gradient[start(id.row, id.column)..][..dim]);
            }),
        }
    }
}
