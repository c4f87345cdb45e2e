//! A table's rows in the order of their keys, as files want them. Only one shard is sorted at a time.

use super::index::{ABSENT, AHEAD};
use super::layout::RowLayout;
use super::packed::FoundRows;
use super::shard::Shard;
use super::table::EmbeddingTable;
use crate::batch::shard_of;
use crate::error::Result;
use crate::file::{Array, ArrayRole, Block};

/// Rows that may be on disk are read ahead, in this many bytes or in this share of the memory for rows.
/// The more are read together, the fewer times a page is.
const LEAST_WINDOW_BYTES: usize = 16 << 20;
const WINDOW_SHARE: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Selection {
    All,
    /// Since the last publish.
    Changed,
    /// Keys alone: those of the last publish that have no row now.
    Deleted,
}

/// One shard's keys in order, kept between reads: a large shard takes many pieces.
#[derive(Default)]
pub(super) struct SortedRows {
    /// The parameter, the shard, and which of its rows.
    source: Option<(usize, usize, Selection)>,
    keys: Vec<(u64, u32)>,
    /// In a table that spills, the cells of some keys in a row, and the place of the first.
    window: Vec<f32>,
    window_start: usize,
}

impl Selection {
    pub fn keys(self, shard: &Shard) -> impl Iterator<Item = (u64, u32)> {
        let changes = |wanted| shard.changes.as_deref().filter(|_| self == wanted).into_iter();
        let changed = changes(Self::Changed).flat_map(|it| it.rows()).filter(|&row| shard.is_live(row));
        let deleted =
            changes(Self::Deleted).flat_map(|it| &it.deleted).filter(|&&key| shard.find(key) == ABSENT);
        let all = (self == Self::All).then(|| shard.keys()).into_iter().flatten();
        all.chain(changed.map(|row| (shard.key(row), row))).chain(deleted.map(|&key| (key, ABSENT)))
    }
}

impl SortedRows {
    /// Fills a block of `array`, from the key `from` on. Gives the key that the next begins with.
    pub fn read(
        &mut self,
        table: &EmbeddingTable,
        selection: Selection,
        (from, now): (u64, u64),
        array: &Array,
        block: &mut Block,
    ) -> Result<Option<u64>> {
        let (limit, layout) = (array.items_per_block(), table.layout);
        for (number, shard) in (table.first_shard..).zip(&table.shards).filter(|it| it.0 >= shard_of(from)) {
            let source = Some((block.array, number, selection));
            if std::mem::replace(&mut self.source, source) != source {
                self.keys.clear();
                self.window.clear();
                selection.keys(shard).for_each(|key| self.keys.push(key));
                self.keys.sort_unstable_by_key(|&(key, _)| key);
            }
            let start = self.keys.partition_point(|&(key, _)| key < from);
            let end = self.keys.len().min(start + limit - block.keys.len());
            block.keys.extend(self.keys[start..end].iter().map(|&(key, _)| key));
            for place in (start..end).filter(|_| selection != Selection::Deleted) {
                if let Some(&(_, later)) = self.keys.get(place + AHEAD) {
                    shard.prefetch(later, shard.cells_len());
                }
                let row = self.keys[place].1;
                block.ages.extend(array.has_ages.then(|| shard.age(row, now)));
                match shard.cells(row).filter(|_| table.spill.is_none()) {
                    Some(cells) => append(cells, layout, array, block),
                    None => append(self.windowed(table, place)?, layout, array, block),
                }
            }
            if let Some(&(next, _)) = self.keys.get(end) {
                return Ok(Some(next));
            }
        }
        *self = Self::default();
        Ok(None)
    }

    fn windowed(&mut self, table: &EmbeddingTable, place: usize) -> Result<&[f32]> {
        let cells = table.layout.cells();
        if place < self.window_start || (place - self.window_start) * cells >= self.window.len() {
            let cached = table.spill.as_ref().map_or(0, |file| file.cached_rows) * table.shards.len();
            let count = (cached / WINDOW_SHARE).max(LEAST_WINDOW_BYTES / (4 * cells));
            let (keys, rows): (Vec<_>, Vec<_>) = self.keys[place..].iter().take(count).copied().unzip();
            let mut window = std::mem::take(&mut self.window);
            window.resize(keys.len() * cells, 0.0);
            let found = FoundRows { first_shard: table.first_shard, keys: &keys, rows: &rows };
            found.read(&table.shards, table.spill.as_ref(), |index, read| {
                window[index * cells..][..cells].copy_from_slice(read);
            })?;
            (self.window, self.window_start) = (window, place);
        }
        Ok(&self.window[(place - self.window_start) * cells..][..cells])
    }
}

#[inline(always)]
fn append(cells: &[f32], layout: RowLayout, array: &Array, block: &mut Block) {
    let start = block.weights.len();
    block.weights.resize(start + layout.dim, 0.0);
    layout.read_weights(cells, &mut block.weights[start..]);
    if array.role == ArrayRole::Counters {
        block.counts.push(cells[0].to_bits());
    } else if array.slots > 0 {
        block.state.extend_from_slice(&cells[layout.weight_cells()..]);
    }
}
