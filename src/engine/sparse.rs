//! Sorts the ids of a batch by runs of keys, so that several threads can sum one table's gradient.
//!
//! A key's terms are always added in one order: by layer, by id input, by row. One task walks the ids as they
//! stand. For several, each chunk sorts its own ids by run, which keeps that order within a run.

use std::ops::Range;

use super::plan::{MIN_TASK_WORK, NetPlan, PlannedTable};
use crate::batch::Batch;
use crate::math::counts_to_starts;
use crate::ops::{LayerIds, Occurrence};

/// Sorting costs more than summing, so it does not pay for fewer runs.
const MIN_RUNS: usize = 6;

/// What the layers spend on a table's ids in either direction, in multiplications.
pub(super) fn id_work(plan: &NetPlan, table: &PlannedTable, batch: &Batch) -> usize {
    let ids = inputs(plan, table, batch).map(|ids| ids.key_indices.len()).sum::<usize>();
    ids * if table.dim == 1 { 48 } else { 96 + 4 * table.dim }
}

/// The id inputs of each layer that reads the table.
fn inputs<'a>(
    plan: &'a NetPlan,
    table: &'a PlannedTable,
    batch: &'a Batch,
) -> impl Iterator<Item = LayerIds<'a>> {
    table.readers.iter().filter(|_| batch.rows > 0).flat_map(|&layer| plan.layers[layer].plan.ids(batch))
}

/// How a table's keys are cut among tasks.
#[derive(Clone, Copy)]
pub(super) struct KeyRuns {
    /// A power of two.
    pub len: usize,
    pub count: usize,
    /// Where the table's lists begin among those of a chunk. It has none if there is only one run.
    first_list: usize,
}

#[derive(Default)]
pub(super) struct SortedIds {
    /// For each table.
    pub runs: Vec<KeyRuns>,
    /// For each chunk, a list for each id input of each reader of each table.
    lists: Vec<IdsByRun>,
    lists_per_chunk: usize,
}

impl SortedIds {
    /// Gives each table as many runs as its share of the work deserves threads.
    pub fn prepare(&mut self, threads: usize, plan: &NetPlan, batch: &Batch, chunks: usize) {
        let table_work = plan.tables.iter().map(|table| id_work(plan, table, batch));
        let all_work = batch.rows * plan.row_work + table_work.clone().sum::<usize>();
        let task_work = (all_work / (2 * threads)).max(MIN_TASK_WORK);
        self.runs.clear();
        self.lists_per_chunk = 0;
        for (index, (table, work)) in plan.tables.iter().zip(table_work).enumerate() {
            let (keys, wanted) = (batch.keys.get(index).map_or(0, Vec::len), work / task_work);
            let len = keys.div_ceil(if wanted < MIN_RUNS { 1 } else { wanted }).next_power_of_two();
            self.runs.push(KeyRuns { len, count: keys.div_ceil(len), first_list: self.lists_per_chunk });
            self.lists_per_chunk += if keys > len { inputs(plan, table, batch).count() } else { 0 };
        }
        self.lists.resize_with(chunks * self.lists_per_chunk, IdsByRun::default);
    }

    pub fn chunks_mut(&mut self) -> impl Iterator<Item = ChunkIds<'_>> {
        self.lists.chunks_mut(self.lists_per_chunk.max(1)).map(|lists| ChunkIds { runs: &self.runs, lists })
    }

    /// Chunk by chunk, the ids that a table's input number `input` has in a run.
    pub fn run(&self, table: usize, input: usize, run: usize) -> impl Iterator<Item = &[Occurrence]> {
        let lists = self.lists[self.runs[table].first_list + input..].iter().step_by(self.lists_per_chunk);
        lists.map(move |IdsByRun { ids, ends }| {
            &ids[run.checked_sub(1).map_or(0, |before| ends[before]) as usize..ends[run] as usize]
        })
    }
}

/// One chunk's part of `SortedIds`.
pub(super) struct ChunkIds<'a> {
    runs: &'a [KeyRuns],
    lists: &'a mut [IdsByRun],
}

impl ChunkIds<'_> {
    pub fn sort(self, plan: &NetPlan, batch: &Batch, rows: Range<usize>) {
        for (table, runs) in plan.tables.iter().zip(self.runs).filter(|(_, runs)| runs.count > 1) {
            for (ids, list) in inputs(plan, table, batch).zip(&mut self.lists[runs.first_list..]) {
                list.sort(ids, rows.clone(), *runs);
            }
        }
    }
}

/// The ids of one input in one chunk, grouped by run of keys and otherwise in their order.
#[derive(Default)]
struct IdsByRun {
    ids: Vec<Occurrence>,
    /// Where each run's ids end.
    ends: Vec<u32>,
}

impl IdsByRun {
    fn sort(&mut self, ids: LayerIds, rows: Range<usize>, runs: KeyRuns) {
        let (keys, shift) = (ids.key_indices_of(rows.clone()), runs.len.trailing_zeros());
        self.ends.clear();
        self.ends.resize(runs.count, 0);
        self.ids.resize(keys.len(), Occurrence::default());
        let (next, sorted) = (&mut self.ends[..], &mut self.ids[..]);
        keys.iter().for_each(|&key| next[key as usize >> shift] += 1);
        counts_to_starts(next);
        ids.for_each(rows, |id| {
            let next = &mut next[id.key as usize >> shift];
            sorted[*next as usize] = id;
            *next += 1;
        });
    }
}
