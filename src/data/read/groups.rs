//! Keeps the adjacent rows of a group together, for a loss that compares them. A group ends with its file.

use std::ops::Range;
use std::sync::Arc;

use super::position::RowCursor;
use super::rows::{RowBlock, RowsSize};
use crate::batch::Batch;

/// Scores do not depend on where a batch ends, so one to be scored grows to hold a group of up to so many rows.
pub(super) const MAX_SCORED_GROUP_ROWS: usize = 1 << 16;
/// After so many groups it shows whether the data is in their order.
const CHECKED_GROUPS: usize = 1000;
const FEWEST_CHECKED_GROUPS: usize = 20;

/// Adjacent records of one group in a block. It has no rows if they are another reader's, but still ends the group before it.
pub(super) struct GroupRun {
    pub key: u64,
    /// That of its first record.
    pub line: u64,
    /// Where its rows end in the block.
    pub end: usize,
}

/// The group of the row that was parsed last: the first id of this input. Empty bags form one group.
pub(super) fn last_group(rows: &Batch, input: usize) -> u64 {
    let (bags, row) = (&rows.ids[input], rows.rows - 1);
    let start = if bags.ends.is_empty() || row == 0 { row } else { bags.ends[row - 1] as usize };
    bags.keys.get(start).copied().unwrap_or(0)
}

/// Notes that a record of a group has been parsed, after which the block has so many rows.
pub(super) fn note_record(runs: &mut Vec<GroupRun>, key: u64, line: u64, end: usize) {
    match runs.last_mut() {
        Some(run) if run.key == key => run.end = end,
        _ => runs.push(GroupRun { key, line, end }),
    }
}

/// The rows of a group that may go on in the next block, or that the last buffer had no room for.
#[derive(Default)]
pub(super) struct OpenGroup {
    pub key: u64,
    pub line: u64,
    /// The place before its first row.
    pub start: RowCursor,
    pub rows: usize,
    pub parts: Vec<(Arc<RowBlock>, Range<usize>, RowsSize)>,
}

impl OpenGroup {
    /// `cursor` is the place before `rows`.
    pub fn extend(&mut self, run: &GroupRun, block: &Arc<RowBlock>, rows: Range<usize>, cursor: &RowCursor) {
        if rows.is_empty() {
            return;
        }
        if self.rows == 0 {
            (self.key, self.line, self.start) = (run.key, run.line, cursor.clone());
        }
        self.rows += rows.len();
        self.parts.push((block.clone(), rows.clone(), block.size(rows)));
    }
}

/// Warns once if nearly every group is a single row, from which such a loss learns nothing.
#[derive(Default)]
pub(super) struct OrderCheck {
    groups: usize,
    rows: usize,
    is_done: bool,
}

impl OrderCheck {
    pub fn add(&mut self, rows: usize) {
        (self.groups, self.rows) = (self.groups + 1, self.rows + rows);
        if self.groups == CHECKED_GROUPS {
            self.finish();
        }
    }

    pub fn finish(&mut self) {
        let Self { groups, rows, .. } = *self;
        if !std::mem::replace(&mut self.is_done, true)
            && groups >= FEWEST_CHECKED_GROUPS
            && 4 * rows < 5 * groups
        {
            log::warn!(
                "the first {rows} rows form {groups} groups, and rank_loss learns nothing from a group of one row. \
                 It compares only adjacent rows, so sort the data by the group's column"
            );
        }
    }
}
