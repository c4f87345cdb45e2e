//! A store's tables, under the lock that they share with the writer of a checkpoint.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::shard::Shard;
use super::sparse::TrainedTable;
use super::spill::fair_share;
use super::table::EmbeddingTable;

pub(super) struct SharedTables {
    tables: Mutex<Tables>,
    /// Told whenever the writer has taken copies, or the cut has ended.
    pub copies_taken: Condvar,
}

pub(super) struct Tables {
    pub list: Vec<TrainedTable>,
    /// The checkpoint whose rows are being copied.
    pub cut: Option<CutState>,
}

pub(super) struct CutState {
    pub number: u64,
    /// Once the writer is at work, no step begins while copies of more than this wait for it.
    pub limit_bytes: usize,
    pub is_being_written: bool,
}

impl SharedTables {
    pub fn new(list: Vec<TrainedTable>) -> Self {
        Self { tables: Mutex::new(Tables { list, cut: None }), copies_taken: Condvar::new() }
    }

    pub fn lock(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for a checkpoint's writer that has fallen behind.
    pub fn lock_for_step(&self) -> MutexGuard<'_, Tables> {
        let is_behind = |tables: &mut Tables| {
            let limit = tables.cut.as_ref().filter(|cut| cut.is_being_written).map(|cut| cut.limit_bytes);
            limit
                .is_some_and(|limit| tables.shards().map(|shard| shard.copied_bytes()).sum::<usize>() > limit)
        };
        self.copies_taken.wait_while(self.lock(), is_behind).unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends the cut of this number, or any.
    pub fn end_cut(&self, number: Option<u64>) {
        let mut tables = self.lock();
        if tables.cut.take_if(|cut| number.is_none_or(|number| number == cut.number)).is_some() {
            tables.shards().for_each(|shard| drop(shard.end_cut()));
            self.copies_taken.notify_all();
        }
    }
}

impl Tables {
    /// Each table's rows and then its counters, as among a store's parameters.
    pub fn parameters(&mut self) -> impl Iterator<Item = &mut EmbeddingTable> {
        self.list.iter_mut().flat_map(|table| [&mut table.rows, &mut table.counters])
    }

    pub fn shards(&mut self) -> impl Iterator<Item = &mut Shard> {
        self.parameters().flat_map(|table| &mut table.shards)
    }

    /// Divides the memory for rows among the tables, as they are now.
    pub fn share_memory(&mut self, bytes: u64) {
        let need = |table: &TrainedTable| {
            Some(table.rows.len() * table.rows.spill.as_ref()?.cached_row_bytes() as u64)
        };
        let share = fair_share(self.list.iter().filter_map(need).collect(), bytes);
        for EmbeddingTable { spill, shards, .. } in self.parameters() {
            spill.iter_mut().for_each(|file| file.set_share((share / shards.len() as u64) as usize));
        }
    }
}
