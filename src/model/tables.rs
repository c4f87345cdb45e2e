//! The rows of an open model: those in memory, which come before those of a mapped file.

use std::path::{Path, PathBuf};

use crate::batch::Keys;
use crate::error::{Error, Result};
use crate::file::{Block, MappedTables};
use crate::store::{ABSENT, EmbeddingTable, size_text};
use crate::team::Team;

/// A task takes about this many weights: enough to be worth waking a thread for.
const TASK_FLOATS: usize = 16 << 10;
/// Finding a row costs about as much as copying this many weights.
const SEARCH_FLOATS: usize = 15;
/// Fills a row in memory that hides a deleted row of the file. No true weight is NaN.
const DELETED: f32 = f32::NAN;

pub(super) struct Tables {
    path: PathBuf,
    /// Every row of a file that is not mapped. Otherwise only what deltas have changed.
    in_memory: Vec<MemoryTable>,
    pub mapped: Option<MappedTables>,
}

struct MemoryTable {
    rows: EmbeddingTable,
    dim: usize,
    is_used: bool,
    has_deleted_rows: bool,
}

/// What the last lookup found, for each of its tables and keys.
#[derive(Default)]
pub(crate) struct Lookups {
    rows: Vec<Vec<u32>>,
    is_known: Vec<Vec<bool>>,
}

impl Lookups {
    /// Whether a table had no row for the key at this index.
    pub fn is_absent(&self, table: usize, key: usize) -> bool {
        !self.is_known[table][key]
    }
}

/// Some keys of one table.
struct Task<'a> {
    table: usize,
    keys: &'a [u64],
    weights: &'a mut [f32],
    rows: &'a mut [u32],
    is_known: &'a mut [bool],
    outcome: Result<()>,
}

impl Tables {
    pub fn new(path: &Path, dims: Vec<usize>) -> Self {
        let table = |dim| MemoryTable {
            rows: EmbeddingTable::bare(dim),
            dim,
            is_used: false,
            has_deleted_rows: false,
        };
        Self { path: path.into(), in_memory: dims.into_iter().map(table).collect(), mapped: None }
    }

    /// Adds or replaces rows.
    pub fn put(&mut self, table: usize, block: &Block) -> Result<()> {
        self.in_memory[table].is_used = true;
        self.in_memory[table].rows.put(block, 0)
    }

    pub fn remove(&mut self, table: usize, keys: &[u64]) -> Result<()> {
        if self.mapped.is_none() {
            self.in_memory[table].rows.remove(keys);
            return Ok(());
        }
        self.in_memory[table].has_deleted_rows = true;
        let dim = self.in_memory[table].dim;
        keys.chunks(keys_per_task(dim)).try_for_each(|keys| {
            let weights = vec![DELETED; keys.len() * dim];
            self.put(table, &Block { keys: keys.into(), weights, ..Block::default() })
        })
    }

    /// Gives a row for each key of the `selected` tables: zeros for one that the model lacks.
    pub fn look_up(
        &self,
        selected: &[usize],
        team: &Team,
        keys: &Keys,
        weights: &mut Vec<Vec<f32>>,
        lookups: &mut Lookups,
    ) -> Result<()> {
        weights.resize_with(selected.len(), Vec::new);
        lookups.rows.resize_with(selected.len(), Vec::new);
        lookups.is_known.resize_with(selected.len(), Vec::new);
        let (mut tasks, mut work) = (Vec::new(), 0);
        let buffers = weights.iter_mut().zip(&mut lookups.rows).zip(&mut lookups.is_known);
        for ((&table, keys), ((weights, rows), is_known)) in selected.iter().zip(keys).zip(buffers) {
            let dim = self.in_memory[table].dim;
            make_room(weights, keys.len().saturating_mul(dim))?;
            rows.resize(keys.len(), 0);
            is_known.resize(keys.len(), false);
            let len = keys_per_task(dim);
            let buffers =
                weights.chunks_mut(len * dim).zip(rows.chunks_mut(len)).zip(is_known.chunks_mut(len));
            for (keys, ((weights, rows), is_known)) in keys.chunks(len).zip(buffers) {
                tasks.push(Task { table, keys, weights, rows, is_known, outcome: Ok(()) });
            }
            work += keys.len() * (dim + SEARCH_FLOATS);
        }
        let mut run_all = || {
            let run = |task: &mut Task| task.outcome = self.run(task);
            match work {
                ..=TASK_FLOATS => tasks.iter_mut().for_each(run),
                _ => team.each(&mut tasks, |_, task| run(task)),
            }
            tasks.iter().try_for_each(|task| task.outcome.clone())
        };
        match &self.mapped {
            Some(mapped) => mapped.read(run_all).map_err(|error| error.at(self.path.display())),
            None => run_all(),
        }
    }

    fn run(&self, task: &mut Task) -> Result<()> {
        let Task { table, keys, weights, rows, is_known, .. } = task;
        let in_memory = &self.in_memory[*table];
        if in_memory.is_used || self.mapped.is_none() {
            in_memory.rows.look_up(keys, weights, rows);
            is_known.iter_mut().zip(&**rows).for_each(|(is_known, &row)| *is_known = row != ABSENT);
        } else {
            is_known.fill(false);
        }
        if let Some(mapped) = &self.mapped {
            mapped.look_up(*table, keys, weights, is_known)?;
        }
        if in_memory.has_deleted_rows {
            let found = weights.chunks_mut(in_memory.dim).zip(is_known.iter_mut());
            for (row, is_known) in found.filter(|(row, _)| row[0].is_nan()) {
                row.fill(0.0);
                *is_known = false;
            }
        }
        Ok(())
    }
}

fn keys_per_task(dim: usize) -> usize {
    (TASK_FLOATS / (dim + SEARCH_FLOATS)).max(1)
}

fn make_room(weights: &mut Vec<f32>, floats: usize) -> Result<()> {
    weights.try_reserve(floats.saturating_sub(weights.len())).map_err(|_| {
        let size = size_text((floats as u64).saturating_mul(4));
        Error::failure(format!("out of memory: the embeddings of one batch take {size}"))
    })?;
    weights.resize(floats, 0.0);
    Ok(())
}
