//! One column's cells for a run of rows.

use std::ops::Range;
use std::sync::Arc;

use super::leaf::Leaf;
use super::values::Values;
use crate::data::formats::DataToken;

/// An entry is one of these, or else 1 more than an index into its source.
pub(crate) const NULL: u32 = 0;
/// An empty list, or a null within a list.
pub(super) const EMPTY_ITEM: u32 = u32::MAX;

#[derive(Default)]
pub(crate) struct ColumnCells {
    pub(super) entries: Vec<u32>,
    /// Where each row's entries start. Empty unless the column is a list, since each row then has one.
    pub(super) row_starts: Vec<u32>,
    /// The pages or dictionaries that entries point into, each with the first entry that does.
    pub(super) sources: Vec<(usize, Arc<Values>)>,
}

impl ColumnCells {
    /// The entries that come next point into these values.
    pub(super) fn use_source(&mut self, values: &Arc<Values>) {
        if self.sources.last().is_none_or(|(_, last)| !Arc::ptr_eq(last, values)) {
            self.sources.push((self.entries.len(), values.clone()));
        }
    }

    /// A range of entries, in pieces that each have one source.
    pub fn pieces(&self, range: Range<usize>) -> impl Iterator<Item = (&[u32], &Values)> {
        let first = self.sources.partition_point(|source| source.0 <= range.start).saturating_sub(1);
        (first..self.sources.len()).map_while(move |at| {
            let (start, values) = &self.sources[at];
            let end = self.sources.get(at + 1).map_or(range.end, |next| next.0.min(range.end));
            Some((self.entries.get(range.start.max(*start)..end)?, &**values))
        })
    }

    /// Gives a row's tokens as JSON Lines would: at least one, and all items of nested lists as one list.
    pub fn each_token(
        &self,
        leaf: &Leaf,
        row: usize,
        scratch: &mut Vec<u8>,
        mut emit: impl FnMut(DataToken<'_>),
    ) {
        let range = match self.row_starts.get(row) {
            Some(&start) => {
                start as usize..self.row_starts.get(row + 1).map_or(self.entries.len(), |&end| end as usize)
            }
            None => row..row + 1,
        };
        let (is_item, is_typed) = (leaf.is_list(), leaf.is_typed());
        for (entries, values) in self.pieces(range) {
            for &entry in entries {
                emit(match entry {
                    NULL => DataToken::bare(b""),
                    EMPTY_ITEM => DataToken { is_item, ..DataToken::bare(b"") },
                    _ => {
                        let text = leaf.text(values.get(entry as usize - 1), scratch);
                        DataToken { text, value: None, is_item, is_typed }
                    }
                });
            }
        }
    }
}
