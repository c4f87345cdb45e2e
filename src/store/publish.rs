//! What a store's tables have gone through since they were last published.

use wire::protocol::TableStatus;

use super::parameters::Store;
use super::piece::Piece;
use super::sorted::Selection;
use crate::error::{Error, Result};
use crate::file::{Array, ArrayRole};

impl Store {
    /// The weights as they are now are published under this name. Before the first, no change is noted.
    pub fn mark_published(&mut self, mark: Vec<u8>) {
        self.mark = mark;
        self.forget_sorted_rows();
        let mut tables = self.tables.lock();
        tables
            .list
            .iter_mut()
            .flat_map(|table| &mut table.rows.shards)
            .for_each(|shard| shard.mark_published());
    }

    pub(super) fn drop_mark(&mut self) {
        if !std::mem::take(&mut self.mark).is_empty() {
            self.tables.lock().shards().for_each(|shard| shard.changes = None);
        }
    }

    pub fn table_status(&self) -> TableStatus {
        let mut status = TableStatus {
            mark: Some(self.mark.clone()).filter(|it| !it.is_empty()),
            ..TableStatus::default()
        };
        for table in &self.tables.lock().list {
            let shards = &table.rows.shards;
            status.rows.push(table.rows.len());
            status.changed.push(shards.iter().flat_map(|it| &it.changes).map(|it| it.len() as u64).sum());
            status.deleted.push(shards.iter().map(|it| Selection::Deleted.keys(it).count() as u64).sum());
        }
        status
    }

    /// As `read` without state, but a table gives only its rows that changed since the mark. In place of its
    /// counters come the keys that it had then, and has no more.
    pub fn read_changes(&self, parameter: usize, from: u64) -> Result<(Piece, Option<u64>)> {
        if self.mark.is_empty() {
            return Err(Error::failure("changes were asked for, but nothing has been published"));
        }
        match self.spec.array(parameter) {
            Some(array) if array.role == ArrayRole::Table => {
                self.read_rows(parameter, &array.stripped(), Selection::Changed, from)
            }
            Some(array) if array.role == ArrayRole::Counters => self.read_rows(
                parameter,
                &Array::bare(&array.name, ArrayRole::Deletions, &[]),
                Selection::Deleted,
                from,
            ),
            _ => self.read(parameter, from, false),
        }
    }
}
