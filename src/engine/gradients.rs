//! The gradients of the weights, which are sums over all rows: those of every layer, in one list of tasks.

use std::cmp::Reverse;
use std::ops::Range;

use super::chunks::RowChunk;
use super::plan::{MIN_TASK_WORK, NetPlan, PlannedTable};
use crate::batch::{Gradients, Lookup};
use crate::math::gemm::{self, Matrix, MatrixMut, TransposedTask};
use crate::math::{Parallel, kernel};
use crate::ops::{
    BatchInputs, KeyGradients, LayerResult, LayerRows, Occurrences, TensorGradient, add_scaled,
    count_positions, sum as sum_of,
};
use crate::team::{Team, name_task};

/// The cost, in multiplications, of adding a value that comes from memory and of counting a row in the metrics.
const ADD_WORK: usize = 16;
const OBSERVE_WORK: usize = 512;
/// Telling whether an id belongs to a run of keys.
const SIFT_WORK: usize = 8;

enum GradientTask<'a> {
    Product(TransposedTask<'a>),
    /// A whole tensor, from the terms of the layers that use it.
    RowSums(&'a [TensorGradient<'a>], &'a mut [f32]),
    /// A run of a table's keys, or all of them.
    TableRows(&'a PlannedTable, Option<Range<u32>>, &'a mut [f32]),
    KeyCounts(&'a Lookup, &'a mut [u32]),
    Observe(&'a mut (dyn FnMut() + Send)),
}

/// Overwrites `gradients`. `observe` reads all rows too, and so runs as one of the tasks.
pub(super) fn sum(
    team: &Team,
    plan: &NetPlan,
    inputs: &BatchInputs,
    whole: &RowChunk,
    gradients: &mut Gradients,
    observe: &mut (dyn FnMut() + Send),
) {
    let (batch, alone) = (inputs.batch, Team::new(1));
    let result = |index: usize| {
        let plan = &plan.layers[index].plan;
        let (own, holder) = (&whole.backward[index], &whole.backward[plan.layout.layer]);
        let layer =
            LayerRows { shared: inputs, plan, rows: 0..batch.rows, values: &whole.values, team: &alone };
        let has_terms = holder.state.is_written && !plan.positions_or_rows(inputs, &layer.rows).is_empty();
        has_terms.then_some(LayerResult { layer, gradient: holder.gradient, saved: own.saved })
    };
    let term = |&(layer, tensor): &(usize, usize)| {
        let (op, saved) = (&plan.layers[layer].op, &*whole.backward[layer].saved);
        op.statistic(saved, tensor).or_else(|| op.tensor_gradient(&result(layer)?, tensor))
    };
    let terms: Vec<Vec<_>> =
        plan.tensors.iter().map(|it| it.users.iter().filter_map(term).collect()).collect();
    let pairs: Vec<Vec<_>> = terms.iter().map(|terms| terms.iter().filter_map(factors).collect()).collect();

    // Each with its work.
    let mut tasks = vec![(batch.rows * OBSERVE_WORK, GradientTask::Observe(observe))];
    gradients.dense.resize(plan.tensors.last().map_or(0, |last| last.range.end), 0.0);
    tensor_tasks(team.threads(), plan, inputs, &terms, &pairs, &mut gradients.dense, &mut tasks);
    gradients.tables.resize_with(plan.tables.len(), Vec::new);
    gradients.counts.resize_with(plan.tables.len(), Vec::new);
    for (index, (sums, counts)) in gradients.tables.iter_mut().zip(&mut gradients.counts).enumerate() {
        let (table, keys) = (&plan.tables[index], batch.keys.get(index).map_or(0, Vec::len));
        let work = plan.id_work(table, batch) + plan.product_work(table, inputs);
        let runs = key_runs(team.threads(), plan, table, inputs);
        let run_len = keys.div_ceil(runs).max(1);
        sums.resize(keys * table.dim, 0.0);
        for (first, sums) in (0..).step_by(run_len).zip(sums.chunks_mut(run_len * table.dim)) {
            let run = (runs > 1).then_some(first..first + run_len as u32);
            tasks.push((work / runs, GradientTask::TableRows(table, run, sums)));
        }
        counts.resize(if table.counts_keys { keys } else { 0 }, 0);
        if !counts.is_empty() {
            tasks.push((work, GradientTask::KeyCounts(&batch.lookups[index], counts)));
        }
    }

    tasks.sort_by_key(|&(work, _)| Reverse(work));
    let is_small = tasks[1..].iter().map(|(work, _)| work).sum::<usize>() < MIN_TASK_WORK;
    (if is_small { &alone } else { team }).for_each(tasks, |(_, task)| match task {
        GradientTask::Product(task) => {
            name_task("matrix gradient");
            task.run();
        }
        GradientTask::RowSums(terms, sums) => sum_rows(terms, sums),
        GradientTask::TableRows(table, keys, sums) => sum_table_rows(plan, table, keys, sums, result),
        GradientTask::KeyCounts(lookup, counts) => {
            counts.fill(0);
            lookup.key_indices.iter().flatten().for_each(|&key| counts[key as usize] += 1);
        }
        GradientTask::Observe(observe) => observe(),
    });
}

/// `terms` and `pairs` have an item for each tensor.
fn tensor_tasks<'a>(
    threads: usize,
    plan: &NetPlan,
    inputs: &BatchInputs,
    terms: &'a [Vec<TensorGradient<'a>>],
    pairs: &'a [Vec<[Matrix<'a>; 2]>],
    mut dense: &'a mut [f32],
    tasks: &mut Vec<(usize, GradientTask<'a>)>,
) {
    let mut outputs: Vec<_> = plan.tensors.iter().map(|it| dense.split_off_mut(..it.range.len())).collect();
    let work = |index: usize| plan.tensors[index].range.len() * pairs[index].len();
    let all_work: usize = (0..pairs.len()).map(work).sum();
    for (index, (tensor, pairs)) in plan.tensors.iter().zip(pairs).enumerate() {
        let (Some([rows, columns]), Some(&(layer, _)), [_, ..]) =
            (tensor.matrix, tensor.users.first(), &pairs[..])
        else {
            continue;
        };
        let Some(output) = outputs[index].take() else { continue };
        // A tensor that sums the rows of the same gradients is a bias, which the product can sum on its way.
        let mut others = plan.layers[layer].plan.tensors.iter().map(|&(other, _)| other);
        let bias =
            others.find(|&other| sums_gradients_of(&terms[other], pairs)).and_then(|it| outputs[it].take());
        let (count, output) = (
            (product_tasks(threads) * work(index) + all_work / 2) / all_work,
            MatrixMut::new(output, rows, columns),
        );
        let cut = TransposedTask::cut(kernel(), inputs.precision, count, pairs, output, bias);
        tasks.extend(cut.into_iter().map(|task| (task.work(), GradientTask::Product(task))));
    }
    for (terms, sums) in terms.iter().zip(outputs).filter_map(|(terms, sums)| Some((terms, sums?))) {
        tasks.push((inputs.batch.rows * sums.len().max(16) * ADD_WORK, GradientTask::RowSums(terms, sums)));
    }
}

fn sums_gradients_of(terms: &[TensorGradient], pairs: &[[Matrix; 2]]) -> bool {
    let is_same = |(term, pair): (&TensorGradient, &[Matrix; 2])| matches!(term, TensorGradient::RowSum(rows) if rows.is_same(pair[1]));
    terms.len() == pairs.len() && terms.iter().zip(pairs).all(is_same)
}

/// Every task packs its operands again, so there are only enough to let the threads finish together.
fn product_tasks(threads: usize) -> usize {
    match threads {
        1 => 1,
        _ => threads + 4,
    }
}

fn factors<'a>(term: &TensorGradient<'a>) -> Option<[Matrix<'a>; 2]> {
    if let TensorGradient::Product { inputs, gradients } = *term { Some([inputs, gradients]) } else { None }
}

fn sum_rows(terms: &[TensorGradient], sums: &mut [f32]) {
    name_task("row sums");
    sums.fill(0.0);
    for term in terms {
        match *term {
            TensorGradient::RowSum(rows) => gemm::add_rows(rows, sums),
            TensorGradient::BlockedRowSum(rows) => add_scaled(sums, 1.0, &blocked_sum(rows)),
            TensorGradient::IndexedRowSum { rows, indices } => {
                for (row, &index) in indices.iter().enumerate() {
                    add_scaled(&mut sums[index as usize * rows.shape()[1]..], 1.0, rows.row(row));
                }
            }
            TensorGradient::Product { .. } => unreachable!("only a matrix has a product for its gradient"),
        }
    }
}

fn blocked_sum(matrix: Matrix) -> Vec<f32> {
    const BLOCK_ROWS: usize = 64;
    let [rows, width] = matrix.shape();
    let (mut total, mut block) = (vec![0.0; width], vec![0.0; width]);
    for start in (0..rows).step_by(BLOCK_ROWS) {
        let rows = start..rows.min(start + BLOCK_ROWS);
        if let [total] = &mut total[..] {
            let column: [f32; BLOCK_ROWS] =
                std::array::from_fn(|at| matrix.row((start + at).min(rows.end - 1))[0]);
            *total += sum_of(&column[..rows.len()]);
        } else {
            block.fill(0.0);
            gemm::add_rows(matrix.rows(rows), &mut block);
            add_scaled(&mut total, 1.0, &block);
        }
    }
    total
}

/// Into how many runs of keys a table's gradient is cut: as many as its share of the work deserves threads.
/// But each run's task sifts all the ids, which together may cost no more than summing them.
fn key_runs(threads: usize, plan: &NetPlan, table: &PlannedTable, inputs: &BatchInputs) -> usize {
    let batch = inputs.batch;
    let id_work = |table| plan.id_work(table, batch);
    let all_work = plan.layer_work(inputs) + plan.tables.iter().map(id_work).sum::<usize>();
    let products = plan.product_work(table, inputs);
    let work = id_work(table) + products;
    let wanted = work / (all_work / (2 * threads)).max(MIN_TASK_WORK);
    let most = work / (SIFT_WORK * plan.id_count(table, batch)).max(1);
    // A second thread does better to read the next batches.
    if threads == 1 || (threads == 2 && products == 0) { 1 } else { wanted.min(most).max(1) }
}

/// A key's terms are always added in one order: by layer, by id input, by row.
/// `result` gives each layer that has a gradient.
fn sum_table_rows<'a>(
    plan: &NetPlan,
    table: &PlannedTable,
    keys: Option<Range<u32>>,
    sums: &mut [f32],
    result: impl Fn(usize) -> Option<LayerResult<'a>>,
) {
    name_task("table gradient");
    sums.fill(0.0);
    let first_key = keys.as_ref().map_or(0, |keys| keys.start as usize);
    if let Some(result) = table.counter.and_then(&result) {
        count_positions(&result.layer, KeyGradients { first_key, gradients: sums });
    }
    for result in table.readers.iter().filter_map(|&reader| result(reader)) {
        for ids in result.layer.ids() {
            let ids = Occurrences { ids, rows: result.layer.rows.len(), keys: keys.clone() };
            plan.layers[result.layer.plan.index].op.scatter(
                &result,
                ids,
                KeyGradients { first_key, gradients: sums },
            );
        }
    }
}
