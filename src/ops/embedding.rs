//! `embedding(ids, dim=)`: for each column, the sum or mean of its ids' table rows; columns side by side.

use super::lookup::{KeyRun, Visits};
use super::node::Layer;
use super::op::{Op, Place, Step};
use super::signature::{ArgumentKind, Parameter, Signature};
use super::site::{Built, CallSite};
use super::table::{self, IDS, INIT, MAX_DIM, MAX_ROWS, MIN_COUNT, OPTIMIZER, TABLE, TTL_STEPS};
use super::vector::{add_scaled, row};
use crate::math::copy_row;

pub(super) static CALL: Signature = Signature {
    name: "embedding",
    parameters: &[
        IDS,
        Parameter::new("dim", ArgumentKind::Whole(1, MAX_DIM)),
        Parameter::choice("pool", &["sum", "mean"]),
        TABLE,
        INIT,
        OPTIMIZER,
        MIN_COUNT,
        MAX_ROWS,
        TTL_STEPS,
    ],
    build,
};

const DEFAULT_INIT: f64 = 0.01;

fn build(mut site: CallSite) -> Built {
    let dim = site.size("dim");
    let layer = Layer::new(site.total_width("ids", dim)?, Vec::new(), Embedding { dim });
    let table = table::declare(&mut site, dim, DEFAULT_INIT)?;
    site.layer(layer.with_table(table))
}

#[derive(Clone)]
struct Embedding {
    dim: usize,
}

impl Op for Embedding {
    fn forward(&mut self, step: &Step, out: &mut [f32]) {
        let (dim, table, Place { stride, first_column, .. }) = (self.dim, step.table(), step.wiring.place);
        step.blocks(out, step.width() + step.ids_per_row() * (dim + 8), |rows, out| {
            for ids in step.ids() {
                for (at, out) in rows.clone().zip(out.chunks_exact_mut(stride)) {
                    let out = &mut out[first_column..];
                    let is_plain = ids.is_plain();
                    if !is_plain {
                        out[ids.first_column * dim..][..ids.columns * dim].fill(0.0);
                    }
                    ids.visit(at..at + 1, |visit| {
                        let to = &mut out[visit.column as usize * dim..][..dim];
                        let from = row(table, visit.place as usize, dim);
                        if is_plain { copy_row(from, to) } else { add_scaled(to, visit.weight, from) }
                    });
                }
            }
        });
    }

    fn scatter(&self, step: &Step, gradient: &[f32], visits: Visits, mut keys: KeyRun) {
        let (dim, Place { stride, first_column, .. }) = (self.dim, step.wiring.place);
        let gradient = &gradient[first_column..];
        visits.for_each(|visit| {
            let from = &gradient[visit.row as usize * stride + visit.column as usize * dim..][..dim];
            add_scaled(keys.row(visit, dim), visit.weight, from);
        });
    }

    fn can_lodge(&self) -> bool {
        true
    }
}
