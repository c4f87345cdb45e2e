//! `fm(e)`: the sum of the inner products of every pair of ids in an embedding, before pooling.

use super::prelude::*;

pub(super) static CALL: Signature =
    Signature { name: "fm", parameters: &[Parameter::dense("embedding")], build };

fn build(site: CallSite) -> Built {
    let node = &site.nodes[site.node("embedding")];
    let table = node.layer().and_then(|layer| layer.table.clone());
    let Some(table) = table.filter(|_| node.call == super::embedding::CALL.name) else {
        let hint = "one embedding can span several inputs, as in embedding([a, b], dim=8)";
        return refuse(
            "embedding",
            format!("fm takes an embedding, but `{}` is {}(...); {hint}", node.name, node.call),
        );
    };
    let op = Fm { dim: table.table.dim };
    site.layer(Layer::new(1, Vec::new(), op).with_table(TableUse { mean: false, ..table }))
}

struct Fm {
    dim: usize,
}

impl Op for Fm {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], saved: &mut [f32]) {
        let (dim, table) = (self.dim, layer.table());
        saved.fill(0.0);
        for ((at, saved), out) in layer.rows.clone().zip(saved.chunks_exact_mut(2 * dim)).zip(out) {
            let (vectors, pairs) = saved.split_at_mut(dim);
            // Each id meets the sum of those before it, so nothing cancels as in (Σv)² − Σv².
            for ids in layer.ids() {
                ids.for_each(at..at + 1, |id| {
                    let vector = row(table, id.key as usize, dim);
                    for ((sum, pair), item) in vectors.iter_mut().zip(&mut *pairs).zip(vector) {
                        let item = id.weight * item;
                        *pair += item * *sum;
                        *sum += item;
                    }
                });
            }
            *out = sum(pairs);
        }
    }

    fn scatter(&self, result: &LayerResult, ids: Occurrences, mut keys: KeyGradients) {
        let (dim, table) = (self.dim, result.layer.table());
        ids.for_each(|id| {
            let factor = result.gradient[id.row as usize] * id.weight;
            let (sums, own) = (row(result.saved, 2 * id.row as usize, dim), row(table, id.key as usize, dim));
            for (to, (sum, own)) in keys.row(id, dim).iter_mut().zip(sums.iter().zip(own)) {
                *to += factor * (sum - id.weight * own);
            }
        });
    }

    /// The sum of a row's vectors, then the sum of their pairs' item-wise products.
    fn saved_width(&self, _: usize) -> usize {
        2 * self.dim
    }
}
