//! `batch_norm(x)`: each column brought to mean 0 and variance 1, then a learned gain and bias.
//!
//! Training takes the mean and the variance from its batch. Scoring takes their moving averages, which are
//! tensors, so a row's score does not depend on other rows.

use super::node::Tensor;
use super::prelude::*;
use crate::math::gemm::Matrix;
use crate::math::{Optimizer, Rule};

pub(super) static CALL: Signature = Signature {
    name: "batch_norm",
    parameters: &[Parameter::dense("x"), Parameter::number("momentum", Bounds::Share, 0.1)],
    build,
};

const EPSILON: f32 = 1e-5;
/// Sums over rows are taken in blocks of this many, and then block by block.
const BLOCK_ROWS: usize = 64;

// The tensors. `saved` starts with a row for each, which holds what the batch gives to its update.
const GAIN: usize = 0;
const BIAS: usize = 1;
const MEAN: usize = 2;
const VARIANCE: usize = 3;
// The mean and the inverse of the deviation that were applied follow them.
const CENTER: usize = 4;
const INVERSE: usize = 5;
const SAVED_ROWS: usize = 6;

fn build(mut site: CallSite) -> Built {
    let (width, owner) = (site.width("x"), site.name.clone());
    // Given minus a statistic as its gradient, this is w += momentum × (statistic − w).
    let average = Some(Optimizer { l2: 1.0, ..Optimizer::plain(Rule::Sgd, site.number("momentum")) });
    let mut tensors = Vec::new();
    for (part, first, optimizer) in
        [("gain", 1.0, None), ("bias", 0.0, None), ("mean", 0.0, average), ("variance", 1.0, average)]
    {
        tensors.push(Tensor { optimizer, ..site.tensor(&owner, part, &[width], Init::Constant(first))? });
    }
    let layer = Layer::new(width, vec![site.node("x")], BatchNorm { width });
    site.layer(layer.with_tensors(tensors))
}

struct BatchNorm {
    width: usize,
}

impl Op for BatchNorm {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], saved: &mut [f32]) {
        let (width, x, rows) = (self.width, layer.input(0), layer.len() as f32);
        let (mut mean, mut variance) = (layer.tensor(MEAN).to_vec(), layer.tensor(VARIANCE).to_vec());
        let mut unbiased = 1.0;
        if uses_the_batch(layer) {
            mean = column_sums(layer, &|at, sums| add_scaled(sums, 1.0, row(x, at, width)));
            mean.iter_mut().for_each(|sum| *sum /= rows);
            variance = column_sums(layer, &|at, sums| {
                let deviations = row(x, at, width).iter().zip(&mean).map(|(x, mean)| x - mean);
                sums.iter_mut().zip(deviations).for_each(|(sum, deviation)| *sum += deviation * deviation);
            });
            variance.iter_mut().for_each(|sum| *sum /= rows);
            unbiased = rows / (rows - 1.0);
        }
        let inverse: Vec<f32> = variance.iter().map(|variance| 1.0 / (variance + EPSILON).sqrt()).collect();
        // The servers divide by the rows of all trainers, which makes these their weighted mean.
        set_scaled(&mut saved[MEAN * width..][..width], -rows, &mean);
        set_scaled(&mut saved[VARIANCE * width..][..width], -rows * unbiased, &variance);
        saved[CENTER * width..][..width].copy_from_slice(&mean);
        saved[INVERSE * width..][..width].copy_from_slice(&inverse);
        let mut factors = inverse;
        combine(&mut factors, layer.tensor(GAIN), |inverse, gain| inverse * gain);
        each_row(layer, out, &|at, out| {
            let terms = row(x, at, width).iter().zip(&mean).zip(factors.iter().zip(layer.tensor(BIAS)));
            for (out, ((x, mean), (factor, bias))) in out.iter_mut().zip(terms) {
                *out = (x - mean) * factor + bias;
            }
        });
    }

    fn backward(
        &self,
        layer: &LayerRows,
        gradient: &mut [f32],
        saved: &mut [f32],
        inputs: &mut InputGradients,
    ) {
        let (width, x, gradient) = (self.width, layer.input(0), &*gradient);
        let (updates, applied) = saved.split_at_mut(CENTER * width);
        let (mean, inverse) = (row(applied, 0, width), row(applied, INVERSE - CENTER, width));
        let mut of_bias = column_sums(layer, &|at, sums| add_scaled(sums, 1.0, row(gradient, at, width)));
        let mut of_gain = column_sums(layer, &|at, sums| {
            let terms = row(x, at, width).iter().zip(mean).zip(row(gradient, at, width));
            sums.iter_mut().zip(terms).for_each(|(sum, ((x, mean), gradient))| *sum += gradient * (x - mean));
        });
        combine(&mut of_gain, inverse, |sum, inverse| sum * inverse);
        updates[GAIN * width..][..width].copy_from_slice(&of_gain);
        updates[BIAS * width..][..width].copy_from_slice(&of_bias);
        // Each row also moves the batch's mean and variance.
        let share = if uses_the_batch(layer) { 1.0 / layer.len() as f32 } else { 0.0 };
        of_bias.iter_mut().for_each(|sum| *sum *= share);
        combine(&mut of_gain, inverse, |sum, inverse| sum * share * inverse);
        let factors: Vec<f32> = inverse.iter().zip(layer.tensor(GAIN)).map(|(a, b)| a * b).collect();
        inputs.write(0, |to| {
            each_row(layer, to, &|at, to| {
                let own = row(gradient, at, width).iter().zip(row(x, at, width).iter().zip(mean));
                let shared = of_bias.iter().zip(&of_gain).zip(&factors);
                for (to, ((gradient, (x, mean)), ((shift, slope), factor))) in
                    to.iter_mut().zip(own.zip(shared))
                {
                    *to = (gradient - shift - (x - mean) * slope) * factor;
                }
            });
        });
    }

    fn tensor_gradient<'a>(&self, result: &LayerResult<'a>, tensor: usize) -> Option<TensorGradient<'a>> {
        (result.layer.len() > 0).then(|| self.update(result.saved, tensor))
    }

    fn statistic<'a>(&self, saved: &'a [f32], tensor: usize) -> Option<TensorGradient<'a>> {
        (tensor >= MEAN && !saved.is_empty()).then(|| self.update(saved, tensor))
    }

    fn saved_width(&self, batch_rows: usize) -> usize {
        (SAVED_ROWS * self.width).div_ceil(batch_rows.max(1))
    }

    fn crosses_rows(&self) -> bool {
        true
    }
}

impl BatchNorm {
    fn update<'a>(&self, saved: &'a [f32], tensor: usize) -> TensorGradient<'a> {
        TensorGradient::RowSum(Matrix::new(row(saved, tensor, self.width), 1, self.width))
    }
}

/// One row has no variance, and a frozen layer must give the layers above it what scoring will.
fn uses_the_batch(layer: &LayerRows) -> bool {
    layer.shared.mode != Mode::Score && layer.len() > 1 && !layer.plan.is_frozen
}

/// `add` adds one row's terms to the sums.
fn column_sums(layer: &LayerRows, add: &(dyn Fn(usize, &mut [f32]) + Sync)) -> Vec<f32> {
    let (rows, width) = (layer.len(), layer.width());
    let mut blocks = vec![0.0; rows.div_ceil(BLOCK_ROWS) * width];
    layer.team.chunks(&mut blocks, width, |block, sums| {
        (block * BLOCK_ROWS..rows.min((block + 1) * BLOCK_ROWS)).for_each(|at| add(at, sums));
    });
    let mut total = vec![0.0; width];
    blocks.chunks_exact(width).for_each(|block| add_scaled(&mut total, 1.0, block));
    total
}

fn each_row(layer: &LayerRows, matrix: &mut [f32], write: &(dyn Fn(usize, &mut [f32]) + Sync)) {
    let width = layer.width();
    layer.team.chunks(matrix, BLOCK_ROWS * width, |block, matrix| {
        rows_mut(matrix, width).for_each(|(at, row)| write(block * BLOCK_ROWS + at, row));
    });
}
