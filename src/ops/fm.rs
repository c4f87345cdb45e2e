//! `fm(e)`: the sum of the inner products of every pair of ids in an embedding, before pooling.

use super::lookup::{KeyRun, Visits};
use super::node::{Layer, TableUse};
use super::op::{Op, Step};
use super::signature::{Parameter, Signature};
use super::site::{Built, CallSite, refuse};
use super::vector::{row, sum};

pub(super) static CALL: Signature =
    Signature { name: "fm", parameters: &[Parameter::dense("embedding")], build };

fn build(site: CallSite) -> Built {
    let node = &site.nodes[site.node("embedding")];
    let table = node.layer().and_then(|layer| layer.table.clone());
    let Some(table) = table.filter(|_| std::ptr::eq(node.call, &super::embedding::CALL)) else {
        let hint = "one embedding can span several inputs, as in embedding([a, b], dim=8)";
        return refuse(
            "embedding",
            format!("fm takes an embedding, but `{}` is {}(...); {hint}", node.name, node.call.name),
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
    fn forward(&mut self, step: &Step, out: &mut [f32]) {
        let (dim, table) = (self.dim, step.table());
        self.sums.resize(step.rows() * 2 * dim, 0.0);
        step.each_row(&mut self.sums, step.ids_per_row() * (2 * dim + 8), |at, sums| {
            sums.fill(0.0);
            let (vectors, pairs) = sums.split_at_mut(dim);
            // Each id meets the sum of those before it, so nothing cancels as in (Σv)² − Σv².
            for ids in step.ids() {
                ids.visit(at..at + 1, |visit| {
                    for ((sum, pair), item) in
                        vectors.iter_mut().zip(&mut *pairs).zip(row(table, visit.place as usize, dim))
                    {
                        let item = visit.weight * item;
                        *pair += item * *sum;
                        *sum += item;
                    }
                });
            }
        });
        step.each_row(out, dim, |at, out| out[0] = sum(row(&self.sums, 2 * at + 1, dim)));
    }

    fn scatter(&self, step: &Step, gradient: &[f32], visits: Visits, mut keys: KeyRun) {
        let (dim, table) = (self.dim, step.table());
        visits.for_each(|visit| {
            let factor = gradient[visit.row as usize] * visit.weight;
            let terms = row(&self.sums, 2 * visit.row as usize, dim).iter().zip(row(
                table,
                visit.place as usize,
                dim,
            ));
            for (to, (sum, own)) in keys.row(visit, dim).iter_mut().zip(terms) {
                *to += factor * (sum - visit.weight * own);
            }
        });
    }

    fn scratch_floats(&self, rows: u64) -> u64 {
        rows.saturating_mul(2 * self.dim as u64)
    }
}
