//! The gradients of table rows.
//!
//! A key's terms are always added in one order: by layer, by id input, by row. One thread walks the
//! ids as they stand. Several threads first deal them into runs of keys, which keeps that order.

use std::mem;
use std::ops::Range;

use super::Engine;
use crate::batch::{Batch, BatchWeights, Gradients, Lookup};
use crate::math::counts_to_starts;
use crate::ops::{Ids, KeyRun, Op, Step, Visit, Visits, task_len};
use crate::store::TableSpec;
use crate::team::Team;

/// What dealing one id costs, in simple operations.
const DEAL_COST: usize = 24;

pub(super) struct TableGradient {
    dim: usize,
    counts_keys: bool,
    /// The layers that read the table.
    readers: Vec<usize>,
    /// The caller's buffers, on loan during a step.
    rows: Vec<f32>,
    counts: Vec<u32>,
    /// For each reader and each of its id inputs, one hand for each block of rows.
    hands: Vec<Hand>,
}

/// A layer whose gradient is to be added to the table's.
struct Reader<'a> {
    op: &'a dyn Op,
    step: Step<'a>,
    gradient: &'a [f32],
}

impl Engine {
    pub(super) fn backward_tables(
        &mut self,
        team: &Team,
        batch: &Batch,
        values: &BatchWeights,
        gradients: &mut Gradients,
    ) {
        gradients.tables.resize_with(self.tables.len(), Vec::new);
        gradients.counts.resize_with(self.tables.len(), Vec::new);
        self.swap_table_buffers(gradients);
        let reader = |layer: usize| {
            let wiring = &self.layers[layer].wiring;
            let gradient = &self.gradients[wiring.place.layer];
            let step = Step { team, batch, values, mode: self.mode, wiring, earlier: &self.values };
            gradient.is_written.then_some(Reader {
                op: &*self.layers[layer].op,
                step,
                gradient: &gradient.values,
            })
        };
        let costs =
            self.tables.iter().zip(&batch.lookups).map(|(table, lookup)| id_count(lookup) * table.id_cost());
        let mean_cost = costs.sum::<usize>() / self.tables.len().max(1);
        let len = task_len(team, self.tables.len(), mean_cost);
        team.chunks(&mut self.tables, len, |task, tables| {
            for (index, table) in (task * len..).zip(tables) {
                let none = Lookup::default();
                let (keys, lookup) =
                    (batch.keys.get(index).map_or(0, Vec::len), batch.lookups.get(index).unwrap_or(&none));
                table.count(keys, lookup);
                table.sum(team, keys, id_count(lookup), reader);
            }
        });
        self.swap_table_buffers(gradients);
    }

    fn swap_table_buffers(&mut self, gradients: &mut Gradients) {
        for ((table, rows), counts) in
            self.tables.iter_mut().zip(&mut gradients.tables).zip(&mut gradients.counts)
        {
            mem::swap(&mut table.rows, rows);
            mem::swap(&mut table.counts, counts);
        }
    }
}

fn id_count(lookup: &Lookup) -> usize {
    lookup.key_indices.iter().map(Vec::len).sum()
}

impl TableGradient {
    pub fn new(table: &TableSpec, readers: Vec<usize>) -> Self {
        let counts_keys = table.counts_ids();
        Self { dim: table.dim, counts_keys, readers, rows: Vec::new(), counts: Vec::new(), hands: Vec::new() }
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
        reader: impl Fn(usize) -> Option<Reader<'a>> + Sync,
    ) {
        let (dim, id_cost) = (self.dim, self.id_cost());
        self.rows.resize(keys * dim, 0.0);
        let readers = || self.readers.iter().filter_map(|&layer| reader(layer));
        let tasks = ids.div_ceil(task_len(team, ids, id_cost).max(1));
        let blocks = tasks.min(team.threads());
        if blocks * id_cost <= id_cost + DEAL_COST {
            self.rows.fill(0.0);
            for Reader { op, step, gradient } in readers() {
                for ids in step.ids() {
                    let run = KeyRun { first_place: 0, gradients: &mut self.rows };
                    op.scatter(&step, gradient, Visits::All(ids, step.rows()), run);
                }
            }
            return;
        }

        let run_len = keys.div_ceil(tasks).next_power_of_two();
        let inputs =
            || readers().flat_map(|reader| reader.step.ids().map(move |ids| (ids, reader.step.rows())));
        self.hands.resize_with(inputs().count() * blocks, Hand::default);
        team.each(&mut self.hands, |hand_index, hand| {
            if let Some((ids, rows)) = inputs().nth(hand_index / blocks) {
                let block = hand_index % blocks;
                hand.deal(
                    ids,
                    block * rows / blocks..(block + 1) * rows / blocks,
                    run_len,
                    keys.div_ceil(run_len),
                );
            }
        });
        team.chunks(&mut self.rows, run_len * dim, |run, gradients| {
            gradients.fill(0.0);
            let mut hands = self.hands.iter();
            for Reader { op, step, gradient } in readers() {
                for hand in hands.by_ref().take(step.ids().count() * blocks) {
                    op.scatter(
                        &step,
                        gradient,
                        Visits::Listed(hand.run(run)),
                        KeyRun { first_place: run * run_len, gradients },
                    );
                }
            }
        });
    }
}

/// The ids of one block of rows, grouped by run of keys and otherwise in their order.
#[derive(Default)]
struct Hand {
    visits: Vec<Visit>,
    /// Where each run's visits end.
    ends: Vec<u32>,
}

impl Hand {
    /// `run_len` is a power of two.
    fn deal(&mut self, ids: Ids, rows: Range<usize>, run_len: usize, runs: usize) {
        let (places, shift) = (ids.places_of(rows.clone()), run_len.trailing_zeros());
        self.ends.clear();
        self.ends.resize(runs, 0);
        self.visits.resize(places.len(), Visit::default());
        let (next, visits) = (&mut self.ends[..], &mut self.visits[..]);
        places.iter().for_each(|&place| next[place as usize >> shift] += 1);
        counts_to_starts(next);
        ids.visit(rows, |visit| {
            let next = &mut next[visit.place as usize >> shift];
            visits[*next as usize] = visit;
            *next += 1;
        });
    }

    fn run(&self, run: usize) -> &[Visit] {
        let start = run.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.visits[start as usize..self.ends[run] as usize]
    }
}
