//! What has happened to a shard since the last publish.

use super::row_set::RowSet;
use crate::file::RowChange;

/// The sets may hold freed rows. A number that is used again is an added row's, and so is in both.
#[derive(Default)]
pub(super) struct Changes {
    changed: RowSet,
    added: RowSet,
    /// The live rows in `changed`.
    len: usize,
    /// The published keys that were evicted, so never more than were published. Some may be back.
    pub deleted: Vec<u64>,
}

impl Changes {
    #[inline(always)]
    pub fn note_update(&mut self, row: u32) {
        self.len += usize::from(self.changed.insert(row));
    }

    pub fn note_addition(&mut self, row: u32) {
        self.changed.insert(row);
        self.added.insert(row);
        self.len += 1;
    }

    pub fn note_removal(&mut self, row: u32, key: u64) {
        self.len -= usize::from(self.changed.contains(row));
        if !self.added.contains(row) {
            self.deleted.push(key);
        }
    }

    #[inline(always)]
    pub fn of(&self, row: u32) -> RowChange {
        match self.changed.contains(row) {
            false => RowChange::None,
            true if self.added.contains(row) => RowChange::Added,
            true => RowChange::Updated,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Freed rows among them.
    pub fn rows(&self) -> impl Iterator<Item = u32> {
        self.changed.iter()
    }

    pub fn clear(&mut self) {
        self.changed.clear();
        self.added.clear();
        (self.len, self.deleted) = (0, Vec::new());
    }
}
