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
    let op = Fm { dim: table.table.dim, sums: Vec::new() };
    site.layer(Layer::new(1, Vec::new(), op).with_table(TableUse { mean: false, ..table }))
}

#[derive(Clone)]
struct Fm {
    dim: usize,
    /// For each row, the sum of its ids' vectors, then the sum of their pairs' item-wise products.
    sums: Vec<f32>,
}

impl Op for Fm {
    fn forward(&mut self, layer: &LayerContext, out: &mut [f32]) {
        let (dim, table) = (self.dim, layer.table());
        self.sums.resize(layer.rows() * 2 * dim, 0.0);
        layer.each_row(&mut self.sums, layer.ids_per_row() * (2 * dim + 8), |at, sums| {
            sums.fill(0.0);
            let (vectors, pairs) = sums.split_at_mut(dim);
            // Each id meets the sum of those before it, so nothing cancels as in (Σv)² − Σv².
            for ids in layer.ids() {
                ids.for_each(at..at + 1, |id| {
                    for ((sum, pair), item) in
                        vectors.iter_mut().zip(&mut *pairs).zip(row(table, id.key as usize, dim))
                    {
                        let item = id.weight * item;
                        *pair += item * *sum;
                        *sum += item;
                    }
                });
            }
        });
        layer.each_row(out, dim, |at, out| out[0] = sum(row(&self.sums, 2 * at + 1, dim)));
    }

    fn scatter(
        &self,
        layer: &LayerContext,
        gradient: &[f32],
        occurrences: Occurrences,
        mut keys: KeyGradients,
    ) {
        let (dim, table) = (self.dim, layer.table());
        occurrences.for_each(|id| {
            let factor = gradient[id.row as usize] * id.weight;
            let terms =
                row(&self.sums, 2 * id.row as usize, dim).iter().zip(row(table, id.key as usize, dim));
            for (to, (sum, own)) in keys.row(id, dim).iter_mut().zip(terms) {
                *to += factor * (sum - id.weight * own);
            }
        });
    }

    fn scratch_floats(&self, rows: u64) -> u64 {
        rows.saturating_mul(2 * self.dim as u64)
    }
}
