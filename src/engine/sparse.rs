//! The gradients of table rows.
//!
//! A key's terms are always added in one order: by layer, by id input, by row. One thread walks the
//! ids as they stand. Several threads first sort them into runs of keys, which keeps that order.

use std::mem;
use std::ops::Range;

use crate::batch::{Batch, Gradients, Lookup};
use crate::math::counts_to_starts;
use crate::ops::{KeyGradients, LayerContext, LayerIds, Occurrence, Occurrences, Op, task_len};
use crate::store::TableSpec;
use crate::team::Team;

/// What sorting one id costs, in simple operations.
const SORT_COST: usize = 24;

pub(super) struct TableGradient {
    dim: usize,
    counts_keys: bool,
    /// The layers that read the table.
    readers: Vec<usize>,
    /// The caller's buffers, held during a step.
    rows: Vec<f32>,
    counts: Vec<u32>,
    /// For each reader and each of its id inputs, one list for each block of rows.
    sorted: Vec<SortedIds>,
}

/// A layer whose gradient is to be added to the table's.
pub(super) struct TableReader<'a> {
    pub op: &'a dyn Op,
    pub context: LayerContext<'a>,
    pub gradient: &'a [f32],
}

/// Fills the tables' part of `gradients`. `reader` gives each layer that has a gradient.
pub(super) fn backward_tables<'a>(
    team: &Team,
    batch: &Batch,
    tables: &mut [TableGradient],
    gradients: &mut Gradients,
    reader: impl Fn(usize) -> Option<TableReader<'a>> + Sync,
) {
    gradients.tables.resize_with(tables.len(), Vec::new);
    gradients.counts.resize_with(tables.len(), Vec::new);
    swap_buffers(tables, gradients);
    let costs = tables.iter().zip(&batch.lookups).map(|(table, lookup)| id_count(lookup) * table.id_cost());
    let mean_cost = costs.sum::<usize>() / tables.len().max(1);
    let len = task_len(team, tables.len(), mean_cost);
    team.chunks(tables, len, |task, tables| {
        for (index, table) in (task * len..).zip(tables) {
            let none = Lookup::default();
            let (keys, lookup) =
                (batch.keys.get(index).map_or(0, Vec::len), batch.lookups.get(index).unwrap_or(&none));
            table.count(keys, lookup);
            table.sum(team, keys, id_count(lookup), &reader);
        }
    });
    swap_buffers(tables, gradients);
}

fn swap_buffers(tables: &mut [TableGradient], gradients: &mut Gradients) {
    for ((table, rows), counts) in tables.iter_mut().zip(&mut gradients.tables).zip(&mut gradients.counts) {
        mem::swap(&mut table.rows, rows);
        mem::swap(&mut table.counts, counts);
    }
}

fn id_count(lookup: &Lookup) -> usize {
    lookup.key_indices.iter().map(Vec::len).sum()
}

impl TableGradient {
    pub fn new(table: &TableSpec, readers: Vec<usize>) -> Self {
        let counts_keys = table.counts_ids();
        Self {
            dim: table.dim,
            counts_keys,
            readers,
            rows: Vec::new(),
            counts: Vec::new(),
            sorted: Vec::new(),
        }
    }

    /// What adding one id's gradient costs, in simple operations.
    fn id_cost(&self) -> usize {
        self.dim + if self.dim == 1 { 3 } else { 12 }
    }

    fn count(&mut self, keys: usize, lookup: &Lookup) {
        self.counts.clear();
        if self.counts_keys {
            self.counts.resize(keys, 0);
            lookup.key_indices.iter().flatten().for_each(|&place| self.counts[place as usize] += 1);
        }
    }

    fn sum<'a>(
        &mut self,
        team: &Team,
        keys: usize,
        ids: usize,
        reader: impl Fn(usize) -> Option<TableReader<'a>> + Sync,
    ) {
        let (dim, id_cost) = (self.dim, self.id_cost());
        self.rows.resize(keys * dim, 0.0);
        let readers = || self.readers.iter().filter_map(|&layer| reader(layer));
        let tasks = ids.div_ceil(task_len(team, ids, id_cost).max(1));
        let blocks = tasks.min(team.threads());
        if blocks * id_cost <= id_cost + SORT_COST {
            self.rows.fill(0.0);
            for TableReader { op, context, gradient } in readers() {
                for ids in context.ids() {
                    let run = KeyGradients { first_key: 0, gradients: &mut self.rows };
                    op.scatter(&context, gradient, Occurrences::All(ids, context.rows()), run);
                }
            }
            return;
        }

        let run_len = keys.div_ceil(tasks).next_power_of_two();
        let inputs =
            || readers().flat_map(|reader| reader.context.ids().map(move |ids| (ids, reader.context.rows())));
        self.sorted.resize_with(inputs().count() * blocks, SortedIds::default);
        team.each(&mut self.sorted, |index, list| {
            if let Some((ids, rows)) = inputs().nth(index / blocks) {
                let block = index % blocks;
                list.sort(
                    ids,
                    block * rows / blocks..(block + 1) * rows / blocks,
                    run_len,
                    keys.div_ceil(run_len),
                );
            }
        });
        team.chunks(&mut self.rows, run_len * dim, |run, gradients| {
            gradients.fill(0.0);
            let mut sorted = self.sorted.iter();
            for TableReader { op, context, gradient } in readers() {
                for list in sorted.by_ref().take(context.ids().count() * blocks) {
                    op.scatter(
                        &context,
                        gradient,
                        Occurrences::Listed(list.run(run)),
                        KeyGradients { first_key: run * run_len, gradients },
                    );
                }
            }
        });
    }
}

/// The ids of one block of rows, grouped by run of keys and otherwise in their order.
#[derive(Default)]
struct SortedIds {
    occurrences: Vec<Occurrence>,
    /// Where each run's occurrences end.
    ends: Vec<u32>,
}

impl SortedIds {
    /// `run_len` is a power of two.
    fn sort(&mut self, ids: LayerIds, rows: Range<usize>, run_len: usize, runs: usize) {
        let (places, shift) = (ids.key_indices_of(rows.clone()), run_len.trailing_zeros());
        self.ends.clear();
        self.ends.resize(runs, 0);
        self.occurrences.resize(places.len(), Occurrence::default());
        let (next, occurrences) = (&mut self.ends[..], &mut self.occurrences[..]);
        places.iter().for_each(|&place| next[place as usize >> shift] += 1);
        counts_to_starts(next);
        ids.for_each(rows, |id| {
            let next = &mut next[id.key as usize >> shift];
            occurrences[*next as usize] = id;
            *next += 1;
        });
    }

    fn run(&self, run: usize) -> &[Occurrence] {
        let start = run.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.occurrences[start as usize..self.ends[run] as usize]
    }
}
