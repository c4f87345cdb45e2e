//! `in_batch_softmax(u, v, scale=)`: the cross-entropy of picking each row's own `v` out of all those in
//! its batch, with the logits `scale × u·v`. The one op whose rows depend on each other.

use super::prelude::*;
use super::softmax::largest;
use crate::math::gemm::{self, Finish, Matrix, MatrixMut, Packed, SumStart};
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
    fn load(&mut self, _team: &Team, precision: Precision, _plan: &LayerPlan, _dense: &[f32]) {
        self.precision = precision;
    }

    fn forward(&mut self, layer: &LayerContext, out: &mut [f32]) {
        self.groups.resize_with(layer.rows().div_ceil(GROUP_ROWS), Vec::new);
        for (group, (square, out)) in self.groups.iter_mut().zip(out.chunks_mut(GROUP_ROWS)).enumerate() {
            let (rows, stride) = (out.len(), out.len() + EXTRA);
            square.resize(rows * stride, 0.0);
            self.packed.pack_transposed(layer.team, self.precision, side(layer, 1, group));
            let products = MatrixMut::new(square, rows, stride).columns(0..rows);
            gemm::multiply(
                layer.team,
                side(layer, 0, group),
                &self.packed,
                SumStart::Zero,
                Finish::NONE,
                products,
            );
            each_row(layer, square, stride, |own, logits, extra| {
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

    fn backward(
        &mut self,
        layer: &LayerContext,
        _out: &[f32],
        gradient: &mut [f32],
        writer: &mut GradientWriter,
    ) {
        for (square, gradient) in self.groups.iter_mut().zip(gradient.chunks(GROUP_ROWS)) {
            each_row(layer, square, gradient.len() + EXTRA, |own, exponentials, extra| {
                let factor = self.scale * gradient[own];
                let share = factor / extra[0];
                exponentials.iter_mut().for_each(|item| *item *= share);
                exponentials[own] -= factor;
            });
        }
        let width = layer.input_width(0);
        for input in 0..2 {
            writer.input(input, |to| {
                for (group, (square, to)) in
                    self.groups.iter().zip(to.chunks_mut(GROUP_ROWS * width)).enumerate()
                {
                    let rows = to.len() / width;
                    let square = Matrix::new(square, rows, rows + EXTRA).columns(0..rows);
                    let (other, to) = (side(layer, 1 - input, group), MatrixMut::new(to, rows, width));
                    if input == 0 {
                        self.packed.pack(layer.team, self.precision, other);
                        gemm::multiply(layer.team, square, &self.packed, SumStart::Zero, Finish::NONE, to);
                    } else {
                        gemm::weight_gradients(layer.team, self.precision, square, other, false, to, None);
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
fn side<'a>(layer: &LayerContext<'a>, input: usize, group: usize) -> Matrix<'a> {
    let rows = group * GROUP_ROWS..layer.rows().min((group + 1) * GROUP_ROWS);
    Matrix::new(layer.input_rows(input, &rows), rows.len(), layer.input_width(input))
}

fn each_row(
    layer: &LayerContext,
    square: &mut [f32],
    stride: usize,
    change: impl Fn(usize, &mut [f32], &mut [f32]) + Sync,
) {
    super::op::fill_in_parallel(layer.team, square, stride, 4 * stride, |rows, block| {
        for (own, row) in rows.zip(block.chunks_exact_mut(stride)) {
            let (items, extra) = row.split_at_mut(stride - EXTRA);
            change(own, items, extra);
        }
    });
}
