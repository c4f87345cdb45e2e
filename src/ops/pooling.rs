//! Sums of table rows, which is what both `embedding` and `linear` give.

use std::ops::Range;

use super::lookup::{KeyGradients, Occurrences};
use super::op::{LayerContext, ValueLayout};
use super::vector::{add_scaled, row};

#[derive(Clone, Copy)]
pub(super) struct Pooling {
    pub dim: usize,
    /// How far apart the sums of two id columns lie: `dim`, or 0 if all go into one.
    pub column_stride: usize,
}

impl Pooling {
    /// Adds the table row of each id in `rows` to its sum.
    pub fn add(self, layer: &LayerContext, rows: Range<usize>, out: &mut [f32]) {
        let (dim, table, ValueLayout { stride, first_column, .. }) =
            (self.dim, layer.table(), layer.plan.layout);
        for ids in layer.ids() {
            for (at, out) in rows.clone().zip(out.chunks_exact_mut(stride)) {
                if (dim, self.column_stride) == (1, 0) {
                    // A local sum stays in a register.
                    let mut sum = out[first_column];
                    ids.for_each(at..at + 1, |id| sum += id.weight * table[id.key as usize]);
                    out[first_column] = sum;
                } else {
                    ids.for_each(at..at + 1, |id| {
                        let to = &mut out[first_column + id.column as usize * self.column_stride..][..dim];
                        add_scaled(to, id.weight, row(table, id.key as usize, dim));
                    });
                }
            }
        }
    }

    pub fn scatter(
        self,
        layer: &LayerContext,
        gradient: &[f32],
        occurrences: Occurrences,
        mut keys: KeyGradients,
    ) {
        let ValueLayout { stride, first_column, .. } = layer.plan.layout;
        let start = |row, column| first_column + row as usize * stride + column as usize * self.column_stride;
        match self.dim {
            1 => occurrences.for_each(|id| *keys.only(id) += id.weight * gradient[start(id.row, id.column)]),
            dim => occurrences.for_each(|id| {
                add_scaled(keys.row(id, dim), id.weight, &gradient[start(id.row, id.column)..][..dim]);
            }),
        }
    }
}
