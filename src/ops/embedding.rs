//! `embedding(ids, dim=)`: for each column, the sum or mean of its ids' table rows; columns side by side.

use super::pooling::Pooling;
use super::prelude::*;
use super::table::{self, MAX_DIM};
use crate::math::copy_row;

pub(super) static CALL: Signature = Signature {
    name: "embedding",
    parameters: &table::parameters(Parameter::new("dim", ArgumentKind::Whole(1, MAX_DIM))),
    build,
};

const DEFAULT_INIT: f64 = 0.01;

fn build(mut site: CallSite) -> Built {
    let dim = site.size("dim");
    let layer =
        Layer::new(site.total_width("ids", dim)?, Vec::new(), Embedding(Pooling { dim, column_stride: dim }));
    let table = table::declare(&mut site, dim, DEFAULT_INIT)?;
    site.layer(layer.with_table(table))
}

#[derive(Clone)]
struct Embedding(Pooling);

impl Op for Embedding {
    fn forward(&mut self, layer: &LayerContext, out: &mut [f32]) {
        let (dim, table, ValueLayout { stride, first_column, .. }) =
            (self.0.dim, layer.table(), layer.plan.layout);
        let are_plain = layer.ids().all(|ids| ids.is_plain());
        layer.blocks(out, layer.width() + layer.ids_per_row() * (dim + 8), |rows, out| {
            let own_rows = out.chunks_exact_mut(stride).map(|out| &mut out[first_column..][..layer.width()]);
            if !are_plain {
                own_rows.for_each(|out| out.fill(0.0));
                return self.0.add(layer, rows, out);
            }
            // A sum of one table row is a copy of it.
            for (at, out) in rows.zip(own_rows) {
                for ids in layer.ids() {
                    ids.for_each(at..at + 1, |id| {
                        copy_row(
                            row(table, id.key as usize, dim),
                            &mut out[id.column as usize * dim..][..dim],
                        );
                    });
                }
            }
        });
    }

    fn scatter(&self, layer: &LayerContext, gradient: &[f32], occurrences: Occurrences, keys: KeyGradients) {
        self.0.scatter(layer, gradient, occurrences, keys);
    }

    fn can_fill_columns(&self) -> bool {
        true
    }
}
