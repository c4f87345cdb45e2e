//! The store itself: pulling weights from it, and applying gradients to it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use super::dense::DenseSlice;
use super::sparse::TrainedTable;
use super::spec::{Partition, Spec, TableSpec, size_text};
use super::step::{Handles, PushedGradients, keys_per_task, run_tasks};
use super::table::{EmbeddingTable, SortedKeys};
use crate::batch::{BatchWeights, Gradients, Keys, SHARDS, shard_of};
use crate::error::{Error, Result};
use crate::team::Team;

pub(crate) struct Store {
    pub(super) spec: Spec,
    pub(super) part: Partition,
    pub(super) step: u64,
    version: u64,
    pub(super) dense: DenseSlice,
    pub(super) tables: Vec<TrainedTable>,
    pub(super) sorted: Mutex<SortedKeys>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PullMode {
    /// An unseen id gets the values that its row will start from, or zeros if it awaits admission.
    Train,
    /// An unseen id gets zeros.
    Score,
}

wire::record! {
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(crate) struct StoreSizes {
        /// For each table.
        pub rows: Vec<u64>,
        /// The memory of everything in the store.
        pub bytes: u64,
    }
}

impl Store {
    pub fn new(spec: &Spec, part: Partition) -> Result<Self> {
        if part.index >= part.count || part.count > SHARDS {
            let Partition { index, count } = part;
            return Err(Error::input(format!(
                "there is no server {index} of {count}: a job has 1 to {SHARDS}"
            )));
        }
        spec.check()?;
        let dense = DenseSlice::new(spec, part)?;
        let tables =
            spec.tables.iter().map(|table| TrainedTable::new(table, spec.seed, part.shards())).collect();
        Ok(Self {
            spec: spec.clone(),
            part,
            step: 0,
            version: new_version(),
            dense,
            tables,
            sorted: Mutex::default(),
        })
    }

    /// How many updates the weights have had, also before a warm start.
    pub fn step(&self) -> u64 {
        self.step
    }

    pub fn sizes(&self) -> StoreSizes {
        let bytes = self.tables.iter().map(|table| table.rows.bytes() + table.counters.bytes()).sum::<u64>();
        let rows = self.tables.iter().map(|table| table.rows.len()).collect();
        StoreSizes { rows, bytes: bytes + self.dense.bytes() }
    }

    /// Gives this partition's dense weights, and a row for each key. Changes nothing.
    pub fn pull(
        &self,
        team: &Team,
        keys: &Keys,
        purpose: PullMode,
        values: &mut BatchWeights,
        handles: &mut Handles,
    ) -> Result<()> {
        self.check_keys(keys)?;
        handles.version = self.version;
        self.dense.pull(team, &mut values.dense);
        let tables = self.tables.iter().map(|table| &table.rows);
        look_up(team, tables, keys, values, handles, |table, keys, weights, rows| {
            if purpose == PullMode::Train {
                self.tables[table].fill_unseen(keys, weights, rows);
            }
        })
    }

    /// Takes one step with the pushes' sum, added in slice order and divided by `rows`.
    /// After an error other than a misshapen push, the step is half done, though every weight is finite.
    pub fn apply(&mut self, team: &Team, pushes: &[PushedGradients], rows: u64) -> Result<()> {
        pushes.iter().try_for_each(|push| self.check_push(push))?;
        let are_fresh = pushes.iter().all(|push| push.handles.version == self.version);
        self.changed();
        let (now, scale) = (self.step.wrapping_add(1), 1.0 / rows.max(1) as f32);
        if !pushes.is_empty() {
            self.dense.apply(team, &self.spec, pushes, now, scale)?;
        }
        let (mut tasks, mut work) = (Vec::new(), 0.0);
        for (index, table) in self.tables.iter_mut().enumerate() {
            let keys = pushes.iter().map(|push| push.keys[index].len()).sum();
            work += keys as f32 / keys_per_task(table.spec.dim) as f32;
            let update = table.spec.optimizer.prepare(now, scale);
            tasks.extend(table.tasks(index, keys, update));
        }
        run_tasks(team, work <= 1.0, &mut tasks, |task| task.run(pushes, are_fresh, now));
        tasks.into_iter().try_for_each(|task| task.outcome)?;
        self.step = now;
        Ok(())
    }

    pub(super) fn changed(&mut self) {
        self.version = new_version();
        *self.sorted.get_mut().unwrap_or_else(PoisonError::into_inner) = SortedKeys::default();
    }

    fn check_keys(&self, keys: &Keys) -> Result<()> {
        let own = self.part.shards();
        let are_sound = |keys: &Vec<u64>| {
            let pairs = keys.iter().zip(keys.get(1..).unwrap_or_default());
            // Without a branch or a 64-bit comparison, this vectorizes on every processor.
            let falls = pairs.fold(0, |falls, (&a, &b)| falls | (b >> 56).wrapping_sub(a >> 56)) >> 63;
            falls == 0 && keys.first().into_iter().chain(keys.last()).all(|&key| own.contains(&shard_of(key)))
        };
        if keys.len() == self.tables.len() && keys.iter().all(are_sound) {
            return Ok(());
        }
        Err(Error::failure("a trainer's keys are not this server's, or not in the order of their shards"))
    }

    fn check_push(&self, push: &PushedGradients) -> Result<()> {
        self.check_keys(push.keys)?;
        let Gradients { dense, tables, counts } = push.gradients;
        let fits = |(index, (table, keys)): (usize, (&TableSpec, &Vec<u64>))| {
            tables.get(index).map(Vec::len) == keys.len().checked_mul(table.dim)
                && push.handles.rows.get(index).map(Vec::len) == Some(keys.len())
                && counts.get(index).map_or(0, Vec::len) == if table.counts_ids() { keys.len() } else { 0 }
        };
        if dense.len() == self.dense.len() && self.spec.tables.iter().zip(push.keys).enumerate().all(fits) {
            return Ok(());
        }
        Err(Error::failure("a trainer's gradients do not have the shape of the weights that it pulled"))
    }
}

/// Fills `values.tables` from one table for each list of keys. `then` sees each task's table number, keys,
/// weights and rows while they are still in its cache.
pub(crate) fn look_up<'a>(
    team: &Team,
    tables: impl ExactSizeIterator<Item = &'a EmbeddingTable>,
    keys: &Keys,
    values: &mut BatchWeights,
    handles: &mut Handles,
    then: impl Fn(usize, &[u64], &mut [f32], &[u32]) + Sync,
) -> Result<()> {
    values.tables.resize_with(tables.len(), Vec::new);
    handles.rows.resize_with(tables.len(), Vec::new);
    let (mut tasks, mut work) = (Vec::new(), 0.0);
    let outputs = values.tables.iter_mut().zip(&mut handles.rows);
    for (index, ((table, keys), (weights, rows))) in tables.zip(keys).zip(outputs).enumerate() {
        let (floats, len) = (keys.len().saturating_mul(table.dim), keys_per_task(table.dim));
        weights.try_reserve(floats.saturating_sub(weights.len())).map_err(|_| {
            let size = size_text((floats as u64).saturating_mul(4));
            Error::failure(format!("out of memory: one batch's rows take {size}. Use a smaller --batch-size"))
        })?;
        weights.resize(floats, 0.0);
        rows.resize(keys.len(), 0);
        work += keys.len() as f32 / len as f32;
        let runs = keys.chunks(len).zip(weights.chunks_mut(len * table.dim)).zip(rows.chunks_mut(len));
        tasks.extend(runs.map(|((keys, weights), rows)| (index, table, keys, weights, rows)));
    }
    run_tasks(team, work <= 1.0, &mut tasks, |(index, table, keys, weights, rows)| {
        table.look_up(keys, weights, rows);
        then(*index, keys, weights, rows);
    });
    Ok(())
}

/// Never zero, and never the same twice, even for another store.
fn new_version() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
