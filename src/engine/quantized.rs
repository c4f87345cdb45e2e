//! Scores the large matrix products of a quantized model in integers.
//!
//! Each run of input columns that come from one kind of layer gets a scale of its own, since a count of
//! 10 would otherwise drown an embedding's 0.01. A row's own numbers have no common scale, and stay floats.

use std::ops::Range;
use std::sync::Arc;

use super::partial_product::{BIAS, PartialProduct, matrix_of};
use super::plan::NetPlan;
use crate::math::Activation;
use crate::math::int8::{self, Int8Weights, MAX_DEPTH};
use crate::ops::{LayerRows, Op, ValueSource};

/// A narrower product gains less than quantizing its inputs costs.
const MIN_SIDE: usize = 32;

/// Neighbouring input columns of the same origin share a scale.
#[derive(Clone, Copy, PartialEq)]
enum ColumnOrigin {
    Numbers,
    Embeddings,
    Layer(usize),
}

pub(super) fn use_integers(plan: &mut NetPlan, dense: &[f32]) {
    for index in 0..plan.layers.len() {
        let (layer, width) = (&plan.layers[index], plan.layers[index].plan.width);
        let Some(matrix) = matrix_of(layer, dense).filter(|_| width >= MIN_SIDE) else { continue };
        let (mut runs, mut floats, mut integers) = (Vec::new(), Vec::new(), Vec::new());
        add_runs(plan, layer.plan.inputs[0], &mut runs);
        for (origin, run) in runs {
            if origin == ColumnOrigin::Numbers || run.len() < MIN_SIDE {
                floats.push(run);
            } else {
                integers.extend(
                    run.clone().step_by(MAX_DEPTH).map(|start| start..run.end.min(start + MAX_DEPTH)),
                );
            }
        }
        if !integers.is_empty() {
            plan.layers[index].op = Arc::new(QuantizedProduct {
                floats: PartialProduct::new(matrix, width, floats),
                integers: Int8Weights::of_rows(matrix, width, &integers).into_iter().zip(integers).collect(),
                activation: layer.op.activation(),
            });
            plan.has_integer_layers = true;
        }
    }
}

fn add_runs(
    plan: &NetPlan,
    (source, width): (ValueSource, usize),
    runs: &mut Vec<(ColumnOrigin, Range<usize>)>,
) {
    let origin = match source {
        ValueSource::Numbers(_) => ColumnOrigin::Numbers,
        ValueSource::Layer(index) => match &plan.layers[index] {
            layer if layer.op.joins() => {
                return layer.plan.inputs.iter().for_each(|&input| add_runs(plan, input, runs));
            }
            layer if layer.op.can_fill_columns() => ColumnOrigin::Embeddings,
            _ => ColumnOrigin::Layer(index),
        },
    };
    let start = runs.last().map_or(0, |(_, run)| run.end);
    match runs.last_mut() {
        Some((last, run)) if *last == origin => run.end += width,
        _ => runs.push((origin, start..start + width)),
    }
}

struct QuantizedProduct {
    floats: PartialProduct,
    integers: Vec<(Int8Weights, Range<usize>)>,
    activation: Activation,
}

impl Op for QuantizedProduct {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        self.floats.compute(layer, layer.tensor(BIAS), Activation::None, out);
        for (weights, columns) in &self.integers {
            int8::add_product(layer.input(0), columns.clone(), weights, out);
        }
        self.activation.apply(out);
    }
}
