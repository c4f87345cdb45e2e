//! `linear(ids)`: a bias plus one weight for each id. With `size=`, that many such sums.

use super::lookup::{KeyRun, Visits};
use super::node::Layer;
use super::op::{Op, Sinks, Step};
use super::signature::{ArgumentKind, Fallback, Parameter, Signature};
use super::site::{Built, CallSite};
use super::table::{self, IDS, INIT, MAX_DIM, MAX_ROWS, MIN_COUNT, OPTIMIZER, TABLE, TTL_STEPS};
use super::vector::{add_scaled, row};
use crate::store::Init;

pub(super) static CALL: Signature = Signature {
    name: "linear",
    parameters: &[
        IDS,
        Parameter::new("size", ArgumentKind::Whole(1, MAX_DIM)).or(Fallback::Whole(1)),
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

const BIAS: usize = 0;

fn build(mut site: CallSite) -> Built {
    let size = site.size("size");
    site.total_width("ids", 1)?;
    let table = table::declare(&mut site, size, 0.0)?;
    let bias = site.tensor(&table.table.name, "bias", &[size], Init::Constant(0.0))?;
    site.layer(Layer::new(size, Vec::new(), Linear::default()).with_table(table).with_tensors(vec![bias]))
}

#[derive(Clone, Default)]
struct Linear {
    partials: Vec<f32>,
}

impl Op for Linear {
    fn forward(&mut self, step: &Step, out: &mut [f32]) {
        let (size, table, bias) = (step.width(), step.table(), step.tensor(BIAS));
        step.blocks(out, step.ids_per_row() * (size + 3), |rows, out| {
            out.iter_mut().zip(bias.iter().cycle()).for_each(|(out, &bias)| *out = bias);
            for ids in step.ids() {
                for (at, out) in rows.clone().zip(out.chunks_exact_mut(size)) {
                    if let [out] = out {
                        // A local sum stays in a register.
                        let mut sum = *out;
                        ids.visit(at..at + 1, |visit| sum += visit.weight * table[visit.place as usize]);
                        *out = sum;
                    } else {
                        ids.visit(at..at + 1, |visit| {
                            add_scaled(out, visit.weight, row(table, visit.place as usize, size))
                        });
                    }
                }
            }
        });
    }

    fn backward(&mut self, step: &Step, _out: &[f32], gradient: &mut [f32], sinks: &mut Sinks) {
        sinks.tensor(BIAS, |to| step.sum_columns(&mut self.partials, to, gradient));
    }

    fn scatter(&self, step: &Step, gradient: &[f32], visits: Visits, mut keys: KeyRun) {
        match step.width() {
            1 => visits.for_each(|visit| *keys.only(visit) += visit.weight * gradient[visit.row as usize]),
            size => visits.for_each(|visit| {
                add_scaled(keys.row(visit, size), visit.weight, row(gradient, visit.row as usize, size));
            }),
        }
    }
}
