//! `in_batch_softmax(u, v, scale=)`: the cross-entropy of picking each row's own `v` out of all those in
//! its batch, with the logits `scale × u·v`. The one op whose rows depend on each other.

use super::node::Layer;
use super::op::{Op, Sinks, Step, Wiring};
use super::signature::{Bounds, Parameter, Signature, WEIGHT};
use super::site::{Built, CallSite};
use super::softmax::largest;
use super::vector::{row, sum};
use crate::math::gemm::{self, Finish, Matrix, MatrixMut, Packed, Start};
use crate::math::scalar::ln;
use crate::math::{Precision, exp_each};
use crate::team::Team;

pub(super) static CALL: Signature = Signature {
    name: "in_batch_softmax",
    parameters: &[
        Parameter::dense("u"),
        Parameter::dense("v"),
        Parameter::number("scale", Bounds::Positive, 1.0),
        WEIGHT,
    ],
    build,
};

/// A larger batch is cut into groups of this many rows, since time and memory grow with the square.
const GROUP_ROWS: usize = 8192;
/// After a row's exponentials stand their sum, and its own logit less the largest.
const EXTRA: usize = 2;

fn build(site: CallSite) -> Built {
    site.same_width("u", "v")?;
    let scale = site.number("scale");
    let make = move || InBatchSoftmax {
        scale,
        precision: Precision::F32,
        groups: Vec::new(),
        packed: Packed::default(),
    };
    let layer = Layer::made_by(1, vec![site.node("u"), site.node("v")], make);
    site.layer(layer.into_loss())
}

struct InBatchSoftmax {
    scale: f32,
    precision: Precision,
    /// For each group, a square of logits that turn into exponentials, and then into gradients.
    groups: Vec<Vec<f32>>,
    packed: Packed,
}

impl Op for InBatchSoftmax {
    fn load(&mut self, _team: &Team, precision: Precision, _wiring: &Wiring, _dense: &[f32]) {
        self.precision = precision;
    }

    fn forward(&mut self, step: &Step, out: &mut [f32]) {
        self.groups.resize_with(step.rows().div_ceil(GROUP_ROWS), Vec::new);
        for (group, (square, out)) in self.groups.iter_mut().zip(out.chunks_mut(GROUP_ROWS)).enumerate() {
            let (rows, stride) = (out.len(), out.len() + EXTRA);
            square.resize(rows * stride, 0.0);
            self.packed.pack_transposed(step.team, self.precision, side(step, 1, group));
            let products = MatrixMut::new(square, rows, stride).columns(0..rows);
            gemm::multiply(
                step.team,
                side(step, 0, group),
                &self.packed,
                Start::Zero,
                Finish::NONE,
                products,
            );
            each_row(step, square, stride, |own, logits, extra| {
                let largest = largest(logits);
                logits.iter_mut().for_each(|logit| *logit = self.scale * (*logit - largest));
                extra[1] = logits[own];
                exp_each(logits);
                extra[0] = sum(logits);
            });
            for (own, out) in out.iter_mut().enumerate() {
                let extra = &row(square, own, stride)[rows..];
                *out = ln(extra[0]) - extra[1];
            }
        }
    }

    fn backward(&mut self, step: &Step, _out: &[f32], gradient: &mut [f32], sinks: &mut Sinks) {
        for (square, gradient) in self.groups.iter_mut().zip(gradient.chunks(GROUP_ROWS)) {
            each_row(step, square, gradient.len() + EXTRA, |own, exponentials, extra| {
                let factor = self.scale * gradient[own];
                let share = factor / extra[0];
                exponentials.iter_mut().for_each(|item| *item *= share);
                exponentials[own] -= factor;
            });
        }
        let width = step.input_width(0);
        for input in 0..2 {
            sinks.input(input, |to| {
                for (group, (square, to)) in
                    self.groups.iter().zip(to.chunks_mut(GROUP_ROWS * width)).enumerate()
                {
                    let rows = to.len() / width;
                    let square = Matrix::new(square, rows, rows + EXTRA).columns(0..rows);
                    let (other, to) = (side(step, 1 - input, group), MatrixMut::new(to, rows, width));
                    if input == 0 {
                        self.packed.pack(step.team, self.precision, other);
                        gemm::multiply(step.team, square, &self.packed, Start::Zero, Finish::NONE, to);
                    } else {
                        gemm::weight_gradients(step.team, self.precision, square, other, false, to, None);
                    }
                }
            });
        }
    }

    fn scratch_floats(&self, rows: u64) -> u64 {
        rows.saturating_mul(rows.min(GROUP_ROWS as u64))
    }
}

/// One group's rows of `u` or `v`.
fn side<'a>(step: &Step<'a>, input: usize, group: usize) -> Matrix<'a> {
    let rows = group * GROUP_ROWS..step.rows().min((group + 1) * GROUP_ROWS);
    Matrix::new(step.input_rows(input, &rows), rows.len(), step.input_width(input))
}

fn each_row(
    step: &Step,
    square: &mut [f32],
    stride: usize,
    change: impl Fn(usize, &mut [f32], &mut [f32]) + Sync,
) {
    super::op::spread(step.team, square, stride, 4 * stride, |rows, block| {
        for (own, row) in rows.zip(block.chunks_exact_mut(stride)) {
            let (items, extra) = row.split_at_mut(stride - EXTRA);
            change(own, items, extra);
        }
    });
}
