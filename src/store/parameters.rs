//! The store itself: pulling weights from it, and applying gradients to it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::dense::{DenseSlice, DenseTask};
use super::sorted::SortedRows;
use super::sparse::{TableTask, TrainedTable, fill_unseen};
use super::spec::{Partition, Spec, TableSpec};
use super::spill::{SpillFile, SpillOptions};
use super::step::{
    Handles, Pull, PulledRows, PushedGradients, TASK_FLOATS, check_order, foreign_keys, keys_per_task,
    run_tasks,
};
use super::table::EmbeddingTable;
use super::tables::SharedTables;
use crate::batch::{BatchWeights, Keys, SHARDS};
use crate::error::{Error, Result};
use crate::team::Team;

pub(crate) struct Store {
    pub(super) spec: Spec,
    pub(super) part: Partition,
    pub(super) step: u64,
    version: u64,
    pub(super) dense: DenseSlice,
    pub(super) tables: Arc<SharedTables>,
    pub(super) sorted: Mutex<SortedRows>,
    /// The name of the last publish, or empty.
    pub(super) mark: Vec<u8>,
    /// The memory for rows, if the rest are on disk.
    row_memory_bytes: Option<u64>,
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

enum UpdateTask<'a> {
    Table(TableTask<'a>),
    Dense(DenseTask<'a>),
}

impl Store {
    pub fn new(spec: &Spec, part: Partition, spill: Option<&SpillOptions>) -> Result<Self> {
        if part.index >= part.count || part.count > SHARDS {
            let Partition { index, count } = part;
            return Err(Error::input(format!(
                "there is no server {index} of {count}: a job has 1 to {SHARDS}"
            )));
        }
        spec.check()?;
        let dense = DenseSlice::new(spec, part)?;
        let table = |table: &TableSpec| {
            let create = |spill: &SpillOptions| {
                let share = spill.memory_bytes / (spec.tables.len() * part.shards().len()) as u64;
                SpillFile::create(&spill.folder, table.layout().cells(), share as usize)
            };
            Ok(TrainedTable::new(table, spec.seed, part.shards(), spill.map(create).transpose()?))
        };
        let tables = Arc::new(SharedTables::new(spec.tables.iter().map(table).collect::<Result<_>>()?));
        Ok(Self {
            spec: spec.clone(),
            part,
            step: 0,
            version: new_version(),
            dense,
            tables,
            sorted: Mutex::default(),
            mark: Vec::new(),
            row_memory_bytes: spill.map(|spill| spill.memory_bytes),
        })
    }

    /// How many updates the weights have had, also before a warm start.
    pub fn step(&self) -> u64 {
        self.step
    }

    pub fn sizes(&self) -> StoreSizes {
        let tables = &self.tables.lock().list;
        let bytes = tables.iter().map(|table| table.rows.bytes() + table.counters.bytes()).sum::<u64>();
        let rows = tables.iter().map(|table| table.rows.len()).collect();
        StoreSizes { rows, bytes: bytes + self.dense.bytes() }
    }

    /// About the size of its checkpoint.
    pub fn saved_bytes(&self) -> u64 {
        let bytes = |table: &TrainedTable| table.rows.len() * table.spec.row_bytes() + table.counters.bytes();
        self.tables.lock().list.iter().map(bytes).sum::<u64>() + self.dense.bytes()
    }

    /// Gives this partition's dense weights, and a row for each key. Changes nothing.
    pub fn pull(&self, team: &Team, pull: &mut Pull, mode: PullMode) -> Result<()> {
        self.check_keys(pull.keys)?;
        pull.handles.version = self.version;
        if pull.with_dense {
            self.dense.pull(team, &mut pull.weights.dense);
        }
        let tables = &self.tables.lock().list;
        let rows = tables.iter().map(|table| &table.rows);
        look_up(team, rows, pull.keys, pull.weights, pull.handles, |table, keys, weights, rows| {
            if mode == PullMode::Train {
                fill_unseen(&tables[table].spec, tables[table].first, keys, weights, rows);
            }
        })
    }

    /// Takes one step with the pushes' sum, added in slice order and divided by `rows`, and then serves `pulls`
    /// as `pull` does in training. With no rows it takes no step.
    /// After an error other than a misshapen push, the step is half done, though every weight is finite.
    pub fn apply(
        &mut self,
        team: &Team,
        pushes: &[PushedGradients],
        rows: u64,
        pulls: &mut [Pull],
    ) -> Result<()> {
        if rows == 0 {
            return pulls.iter_mut().try_for_each(|pull| self.pull(team, pull, PullMode::Train));
        }
        pushes.iter().try_for_each(|push| self.check_push(push))?;
        let are_fresh = pushes.iter().all(|push| push.handles.version == self.version);
        self.changed();
        let (now, scale) = (self.step.wrapping_add(1), 1.0 / rows as f32);
        let (mut copies, mut pulled) = (Vec::new(), Vec::new());
        for Pull { keys, weights, handles, with_dense } in pulls {
            if keys.len() != self.spec.tables.len() {
                return Err(foreign_keys());
            }
            handles.version = self.version;
            if *with_dense {
                weights.dense.resize(self.dense.len(), 0.0);
                copies.push(&mut weights.dense[..]);
            }
            let dims = self.spec.tables.iter().map(|table| table.dim);
            pulled.push(make_room(dims, keys, &mut weights.tables, handles)?.into_iter());
        }
        let mut tables = self.tables.lock_for_step();
        self.row_memory_bytes.into_iter().for_each(|bytes| tables.share_memory(bytes));
        let is_watched = tables.cut.is_some() || !self.mark.is_empty();
        let (mut tasks, mut work) = (Vec::new(), self.dense.len() as f32 / TASK_FLOATS as f32);
        for (index, table) in tables.list.iter_mut().enumerate() {
            // With few threads, none is idle meanwhile.
            if team.threads() > 2 {
                table.rows.memory.prepare(team);
            }
            let pulls: Vec<_> = pulled.iter_mut().filter_map(Iterator::next).collect();
            let pushed_keys: usize = pushes.iter().map(|push| push.keys[index].len()).sum();
            let keys = pushed_keys.max(pulls.iter().map(|pull| pull.keys.len()).sum());
            work += keys as f32 / keys_per_task(table.spec.dim) as f32;
            // Tasks may be down to a quarter of their size, so that every thread has one.
            let full = keys_per_task(table.spec.dim);
            let count = keys.div_ceil(full).max(team.threads().min(4 * keys / full));
            let update = table.spec.optimizer.prepare(now, scale);
            tasks.extend(table.tasks(index, count, update, is_watched, pulls).map(UpdateTask::Table));
        }
        let table_tasks = tasks.len();
        tasks.extend(self.dense.tasks(&self.spec, now, scale, copies).into_iter().map(UpdateTask::Dense));
        let mut tasks: Vec<_> = tasks.into_iter().map(|task| (task, Ok(()))).collect();
        run_tasks(team, work <= 1.0, &mut tasks, |(task, outcome)| {
            *outcome = match task {
                UpdateTask::Table(task) => task.run(pushes, are_fresh, now),
                UpdateTask::Dense(task) => task.run(pushes, now),
            };
        });
        // A tensor is named before a table, whose fault it is more often the cause of.
        tasks[table_tasks..].iter().chain(&tasks).try_for_each(|(_, outcome)| outcome.clone())?;
        self.step = now;
        Ok(())
    }

    pub(super) fn changed(&mut self) {
        self.version = new_version();
        self.forget_sorted_rows();
    }

    pub(super) fn forget_sorted_rows(&mut self) {
        *self.sorted.get_mut().unwrap_or_else(PoisonError::into_inner) = SortedRows::default();
    }

    fn check_keys(&self, keys: &Keys) -> Result<()> {
        if keys.len() != self.spec.tables.len() {
            return Err(foreign_keys());
        }
        keys.iter().try_for_each(|keys| check_order(keys, &self.part.shards()))
    }

    fn check_push(&self, push: &PushedGradients) -> Result<()> {
        self.check_keys(push.keys)?;
        let PushedGradients { dense, tables, counts, .. } = push;
        let fits = |(index, (table, keys)): (usize, (&TableSpec, &Vec<u64>))| {
            tables.get(index).map(|rows| rows.len()) == keys.len().checked_mul(table.dim)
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
fn look_up<'a>(
    team: &Team,
    tables: impl ExactSizeIterator<Item = &'a EmbeddingTable> + Clone,
    keys: &Keys,
    values: &mut BatchWeights,
    handles: &mut Handles,
    then: impl Fn(usize, &[u64], &mut [f32], &[u32]) + Sync,
) -> Result<()> {
    let pulled = make_room(tables.clone().map(|table| table.layout.dim), keys, &mut values.tables, handles)?;
    let (mut tasks, mut work) = (Vec::new(), 0.0);
    for (index, (table, mut rest)) in tables.zip(pulled).enumerate() {
        let (dim, len) = (table.layout.dim, keys_per_task(table.layout.dim));
        work += rest.keys.len() as f32 / len as f32;
        while !rest.keys.is_empty() {
            tasks.push((index, table, rest.split_off(len.min(rest.keys.len()), dim), Ok(())));
        }
    }
    run_tasks(
        team,
        work <= 1.0,
        &mut tasks,
        |(index, table, PulledRows { keys, weights, handles }, outcome)| {
            *outcome = table.read_weights(keys, weights, handles);
            then(*index, keys, weights, handles);
        },
    );
    tasks.into_iter().try_for_each(|(.., outcome)| outcome)
}

/// Sizes a pull's buffers, for tables with rows of these lengths.
fn make_room<'a>(
    dims: impl ExactSizeIterator<Item = usize>,
    keys: &'a Keys,
    weights: &'a mut Vec<Vec<f32>>,
    handles: &'a mut Handles,
) -> Result<Vec<PulledRows<'a>>> {
    weights.resize_with(dims.len(), Vec::new);
    handles.rows.resize_with(dims.len(), Vec::new);
    let tables = keys.iter().zip(dims).zip(weights.iter_mut().zip(&mut handles.rows));
    tables.map(|((keys, dim), (weights, handles))| PulledRows::new(keys, dim, weights, handles)).collect()
}

/// Never zero, and never the same twice, even for another store.
pub(super) fn new_version() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
