//! Plans the scoring of rows that share some columns, such as one user's, so that what depends only on those
//! is computed once: whole layers, and their share in the first product that also reads other columns.

use std::ops::Range;
use std::sync::Arc;

use super::partial_product::{BIAS, PartialProduct, matrix_of};
use super::plan::{NetPlan, PlannedLayer, Sharing};
use crate::batch::SharedColumns;
use crate::math::Activation;
use crate::ops::{LayerRows, Op, ValueSource};

/// A product is split if that spares each row this many multiplications.
const MIN_SAVED_WORK: usize = 2048;

pub(super) fn plan_for(plan: &NetPlan, shared: &SharedColumns, dense: &[f32]) -> NetPlan {
    let mut plan = plan.clone();
    // For each layer, whether each of its columns is the same in every row.
    let mut masks: Vec<Vec<bool>> = Vec::new();
    for index in 0..plan.layers.len() {
        let layer = &plan.layers[index];
        let inputs = layer.plan.inputs.iter().flat_map(|&(source, _)| match source {
            ValueSource::Numbers(input) => &shared.numbers[input],
            ValueSource::Layer(input) => &masks[input],
        });
        let inputs: Vec<bool> = inputs.copied().collect();
        let mask = mask_of(&plan, layer, shared, &inputs);
        if !mask.contains(&false) {
            plan.layers[index].sharing = Sharing::FirstRowOnly;
        } else {
            // A change in the last digit would let a later integer layer round the other way.
            if let Some(op) = split(layer, &inputs, dense).filter(|_| !plan.has_integer_layers) {
                plan.layers[index].op = Arc::new(op);
            }
            for (source, _) in plan.layers[index].plan.inputs.clone() {
                fill_every_row(&mut plan, source);
            }
        }
        masks.push(mask);
    }
    for index in 0..plan.outputs.len() {
        let source = plan.outputs[index].source;
        fill_every_row(&mut plan, source);
    }
    plan
}

/// `inputs` is the mask of all the layer's inputs, end to end.
fn mask_of(plan: &NetPlan, layer: &PlannedLayer, shared: &SharedColumns, inputs: &[bool]) -> Vec<bool> {
    let PlannedLayer { op, plan: own, .. } = layer;
    let id_inputs = own.table.iter().flat_map(|table| &table.ids);
    let ids: Vec<bool> = id_inputs.flat_map(|(input, ..)| &shared.ids[*input]).copied().collect();
    match own.positions {
        None if op.joins() => inputs.into(),
        None if op.can_fill_columns() => ids.iter().flat_map(|&it| vec![it; own.width / ids.len()]).collect(),
        positions => {
            let has_own_list = positions.is_some_and(|list| !shared.ids[plan.lists[list].input][0]);
            let differs =
                has_own_list || inputs.contains(&false) || ids.contains(&false) || op.crosses_rows();
            vec![!differs; own.width]
        }
    }
}

fn fill_every_row(plan: &mut NetPlan, source: ValueSource) {
    if let ValueSource::Layer(layer) = source
        && plan.layers[layer].sharing == Sharing::FirstRowOnly
    {
        plan.layers[layer].sharing = Sharing::CopiedToEveryRow;
    }
}

fn split(layer: &PlannedLayer, inputs: &[bool], dense: &[f32]) -> Option<SplitProduct> {
    let (matrix, width) = (matrix_of(layer, dense)?, layer.plan.width);
    let part = |is_shared| PartialProduct::new(matrix, width, runs_of(inputs, is_shared));
    let saved_work = width * inputs.iter().filter(|&&is_shared| is_shared).count();
    (saved_work >= MIN_SAVED_WORK && !layer.plan.is_sequence).then(|| SplitProduct {
        shared: part(true),
        own: part(false),
        activation: layer.op.activation(),
    })
}

fn runs_of(mask: &[bool], wanted: bool) -> Vec<Range<usize>> {
    let runs = mask.chunk_by(|a, b| a == b).scan(0, |end, run| {
        *end += run.len();
        Some((run[0], *end - run.len()..*end))
    });
    runs.filter_map(|(value, run)| (value == wanted).then_some(run)).collect()
}

struct SplitProduct {
    shared: PartialProduct,
    own: PartialProduct,
    activation: Activation,
}

impl Op for SplitProduct {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        let mut start = vec![0.0; layer.width()];
        self.shared.compute(layer, layer.tensor(BIAS), Activation::None, &mut start);
        self.own.compute(layer, &start, self.activation, out);
    }
}
