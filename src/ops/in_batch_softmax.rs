//! `in_batch_softmax(u, v, scale=, item=)`: the cross-entropy of picking each row's own `v` out of all those in
//! its batch, with the logits `scale × u·v`.
//!
//! A common item is a negative more often than a rare one. With `item`, each logit is lowered by the logarithm of
//! its item's frequency, which undoes that, and the other rows with a row's own item are no negatives.

use std::ops::Range;

use super::frequencies;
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
        Parameter::node("item", NodeClass::Ids).optional(),
    ],
    build,
};

/// A larger batch is cut into groups of this many rows, since time and memory grow with the square.
const GROUP_ROWS: usize = 8192;
/// After a row's exponentials stand their sum, and its own logit less the largest.
const EXTRA: usize = 2;
/// Enough to be worth handing to another thread.
const TASK_FLOATS: usize = 16 << 10;

fn build(mut site: CallSite) -> Built {
    site.same_width("u", "v")?;
    let op = InBatchSoftmax { scale: site.number("scale") };
    let mut layer = Layer::loss(vec![site.node("u"), site.node("v")], op);
    if let Some(item) = site.get("item").node() {
        site.require_one_number("item")?;
        let ids = &site.nodes[item];
        if ids.call == "words" || *ids.arguments.get("split") != Value::Absent {
            return refuse("item", format!("item= needs one id a row, but `{}` is a bag of them", ids.name));
        }
        layer = layer.with_table(frequencies::declare(&mut site, item)?);
    }
    site.layer(layer)
}

struct InBatchSoftmax {
    scale: f32,
}

impl Op for InBatchSoftmax {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], saved: &mut [f32]) {
        let (mut packed, logarithms) = (Packed::default(), frequencies::logarithms(layer.table()));
        for ((group, square), out) in squares(layer, saved).zip(out.chunks_mut(GROUP_ROWS)) {
            let (rows, stride) = (group.len(), group.len() + EXTRA);
            packed.pack_transposed(layer.team, layer.shared.precision, side(layer, 1, &group));
            let products = MatrixMut::new(square, rows, stride).columns(0..rows);
            let items = layer.plan.table.is_some().then(|| Items::of(layer, &group, &logarithms, self.scale));
            gemm::multiply(
                layer.team,
                side(layer, 0, &group),
                &packed,
                items.as_ref().map_or(SumStart::Zero, |items| SumStart::Bias(&items.corrections)),
                Finish::NONE,
                products,
            );
            each_row(layer, square, stride, |own, logits, extra| {
                items.iter().for_each(|items| items.join_repeats(own, logits, self.scale));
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

    fn scatter(&self, _: &LayerResult, ids: Occurrences, keys: KeyGradients) {
        frequencies::count(ids, keys);
    }

    /// For each group, a square of logits that turn into exponentials, and then into gradients.
    fn saved_width(&self, batch_rows: usize) -> usize {
        batch_rows.min(GROUP_ROWS) + EXTRA
    }

    fn crosses_rows(&self) -> bool {
        true
    }
}

/// What `item=` tells of each row of a group.
struct Items {
    /// What is added to the row's column of inner products.
    corrections: Vec<f32>,
    /// The rows that have one item form a ring.
    next_alike: Vec<usize>,
}

impl Items {
    /// `logarithms` has an item for each key. Of a list in JSON, the first id counts.
    fn of(layer: &LayerRows, group: &Range<usize>, logarithms: &[f32], scale: f32) -> Self {
        let mut keys = vec![None; group.len()];
        for ids in layer.ids() {
            ids.for_each(group.clone(), |id| _ = keys[id.row as usize - group.start].get_or_insert(id.key));
        }
        // Only differences count, and small numbers round less.
        let commonest = largest(logarithms);
        let correction =
            |key: &Option<u32>| key.map_or(0.0, |key| (commonest - logarithms[key as usize]) / scale);
        let (mut next_alike, mut firsts): (Vec<usize>, _) =
            ((0..group.len()).collect(), vec![None; logarithms.len()]);
        for (at, key) in keys.iter().enumerate() {
            if let Some(key) = key {
                next_alike.swap(at, *firsts[*key as usize].get_or_insert(at));
            }
        }
        Self { corrections: keys.iter().map(correction).collect(), next_alike }
    }

    /// The row's own column stands for all that have its item. Were they only left out, a common item would have
    /// too little weight in its own rows' sums, and would learn too high a score.
    fn join_repeats(&self, own: usize, products: &mut [f32], scale: f32) {
        let (mut other, mut count) = (self.next_alike[own], 1.0);
        while other != own {
            (products[other], other, count) = (f32::NEG_INFINITY, self.next_alike[other], count + 1.0);
        }
        if count > 1.0 {
            products[own] += ln(count) / scale;
        }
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
