//! `in_batch_softmax(u, v, scale=)`: the cross-entropy of picking each row's own `v` out of all those in
//! its batch, with the logits `scale × u·v`. The one op whose rows depend on each other.

use std::ops::Range;

use super::prelude::*;
use super::softmax::largest;
use crate::math::exp_each;
use crate::math::gemm::{self, Finish, Matrix, MatrixMut, Packed, SumStart};
use crate::math::scalar::ln;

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
/// Enough to be worth handing to another thread.
const TASK_FLOATS: usize = 16 << 10;

fn build(site: CallSite) -> Built {
    site.same_width("u", "v")?;
    let op = InBatchSoftmax { scale: site.number("scale") };
    let layer = Layer::loss(vec![site.node("u"), site.node("v")], op);
    site.layer(layer)
}

struct InBatchSoftmax {
    scale: f32,
}

impl Op for InBatchSoftmax {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], saved: &mut [f32]) {
        let mut packed = Packed::default();
        for ((group, square), out) in squares(layer, saved).zip(out.chunks_mut(GROUP_ROWS)) {
            let (rows, stride) = (group.len(), group.len() + EXTRA);
            packed.pack_transposed(layer.team, layer.shared.precision, side(layer, 1, &group));
            let products = MatrixMut::new(square, rows, stride).columns(0..rows);
            gemm::multiply(
                layer.team,
                side(layer, 0, &group),
                &packed,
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
        &self,
        layer: &LayerRows,
        gradient: &mut [f32],
        saved: &mut [f32],
        inputs: &mut InputGradients,
    ) {
        for (group, square) in squares(layer, saved) {
            each_row(layer, square, group.len() + EXTRA, |own, exponentials, extra| {
                let factor = self.scale * gradient[group.start + own];
                let share = factor / extra[0];
                exponentials.iter_mut().for_each(|item| *item *= share);
                exponentials[own] -= factor;
            });
        }
        let (team, precision, width) = (layer.team, layer.shared.precision, layer.input_width(0));
        let mut packed = Packed::default();
        for input in 0..2 {
            inputs.write(input, |to| {
                for ((group, square), to) in squares(layer, saved).zip(to.chunks_mut(GROUP_ROWS * width)) {
                    let rows = group.len();
                    let square = Matrix::new(square, rows, rows + EXTRA).columns(0..rows);
                    let (other, to) = (side(layer, 1 - input, &group), MatrixMut::new(to, rows, width));
                    if input == 0 {
                        packed.pack(team, precision, other);
                        gemm::multiply(team, square, &packed, SumStart::Zero, Finish::NONE, to);
                    } else {
                        gemm::multiply_transposed(team, precision, [square, other], to);
                    }
                }
            });
        }
    }

    /// For each group, a square of logits that turn into exponentials, and then into gradients.
    fn saved_width(&self, batch_rows: usize) -> usize {
        batch_rows.min(GROUP_ROWS) + EXTRA
    }

    fn crosses_rows(&self) -> bool {
        true
    }
}

/// Each group's rows, and its part of the saved values.
fn squares<'a>(
    layer: &LayerRows,
    mut saved: &'a mut [f32],
) -> impl Iterator<Item = (Range<usize>, &'a mut [f32])> {
    let rows = layer.len();
    (0..rows).step_by(GROUP_ROWS).map_while(move |start| {
        let group = start..rows.min(start + GROUP_ROWS);
        saved.split_off_mut(..group.len() * (group.len() + EXTRA)).map(|square| (group, square))
    })
}

/// One group's rows of `u` or `v`.
fn side<'a>(layer: &LayerRows<'a>, input: usize, group: &Range<usize>) -> Matrix<'a> {
    layer.input_matrix(input).rows(group.clone())
}

fn each_row(
    layer: &LayerRows,
    square: &mut [f32],
    stride: usize,
    change: impl Fn(usize, &mut [f32], &mut [f32]) + Sync,
) {
    let task_rows = TASK_FLOATS.div_ceil(stride);
    layer.team.chunks(square, task_rows * stride, |task, block| {
        for (at, row) in rows_mut(block, stride) {
            let (items, extra) = row.split_at_mut(stride - EXTRA);
            change(task * task_rows + at, items, extra);
        }
    });
}
