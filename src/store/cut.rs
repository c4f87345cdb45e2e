//! A shard's rows as they were when a checkpoint began. Each is copied once: before it next changes, or when
//! the checkpoint's writer comes to it.

use super::changes::Changes;
use super::row_set::RowSet;
use crate::file::RowRun;

pub(super) struct Cut {
    /// The rows that the writer has yet to come to.
    pub ahead: std::ops::Range<u32>,
    /// How many of the shard's pages on disk it has come to.
    pub pages_read: usize,
    copied: RowSet,
    /// Those that it has not taken yet.
    pub copies: RowRun,
    /// Copies that lack their cells, which are on disk: where in `copies` those go, the row and its place.
    pub unread: Vec<(usize, u32, u32)>,
    /// How many keys had been deleted since the last publish. None if nothing had been published.
    deleted_len: Option<usize>,
    /// The shard's changes, once a later publish has ended them.
    pub ended_changes: Option<Box<Changes>>,
}

impl Cut {
    pub fn new(rows: usize, changes: Option<&Changes>) -> Self {
        Self {
            ahead: 0..rows as u32,
            pages_read: 0,
            copied: RowSet::default(),
            copies: RowRun::default(),
            unread: Vec::new(),
            deleted_len: changes.map(|changes| changes.deleted.len()),
            ended_changes: None,
        }
    }

    /// Tells whether the row needs a copy, which it does not from then on.
    #[inline(always)]
    pub fn claim(&mut self, row: u32) -> bool {
        self.ahead.contains(&row) && self.copied.insert(row)
    }

    /// The next row that needs a copy, if it is live.
    #[inline(always)]
    pub fn claim_next(&mut self) -> Option<u32> {
        self.ahead.find(|&row| !self.copied.contains(row))
    }

    /// `head` is the row's key and last step. `current` are the shard's changes.
    #[inline(always)]
    pub fn copy(&mut self, row: u32, head: &[f32], cells: &[f32], current: Option<&Changes>) {
        for floats in [head, cells] {
            self.copies.words.extend(floats.iter().map(|float| float.to_bits()));
        }
        if let Some(changes) =
            self.ended_changes.as_deref().or(current).filter(|_| self.deleted_len.is_some())
        {
            self.copies.changes.push(changes.of(row));
        }
    }

    pub fn deleted_keys(&self, current: Option<&Changes>) -> Vec<u64> {
        let changes = self.ended_changes.as_deref().or(current);
        changes
            .zip(self.deleted_len)
            .map(|(changes, len)| changes.deleted[..len].to_vec())
            .unwrap_or_default()
    }

    pub fn bytes(&self) -> usize {
        4 * self.copies.words.len()
    }
}
