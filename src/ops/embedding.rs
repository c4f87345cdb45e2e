//! `embedding(ids, dim=)`: for each column, the sum or mean of its ids' table rows; columns side by side.

use super::pooling::Pooling;
use super::prelude::*;
use super::table::{self, MAX_DIM};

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

struct Embedding(Pooling);

impl Op for Embedding {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        let ValueLayout { stride, first_column, .. } = layer.plan.layout;
        if layer.ids().all(|ids| ids.is_plain()) {
            return self.0.copy(layer, out);
        }
        out.chunks_exact_mut(stride).for_each(|out| out[first_column..][..layer.width()].fill(0.0));
        self.0.add(layer, out);
    }

    fn scatter(&self, result: &LayerResult, ids: Occurrences, keys: KeyGradients) {
        self.0.scatter(result, ids, keys);
    }

    fn can_fill_columns(&self) -> bool {
        true
    }
}
