//! A table's rows over a range of shards: looking them up, and taking in blocks.

use std::ops::Range;

use super::index::{ABSENT, AHEAD};
use super::layout::{RowLayout, Storage};
use super::packed::FoundRows;
use super::rows::TableMemory;
use super::shard::Shard;
use super::spill::SpillFile;
use crate::batch::shard_of;
use crate::error::{Error, Result};
use crate::file::{Block, RowChange};
use crate::math::{copy_row, f16, with_avx2};

pub(crate) struct EmbeddingTable {
    pub(super) shards: Vec<Shard>,
    pub(super) first_shard: usize,
    pub(super) memory: TableMemory,
    pub(super) layout: RowLayout,
    pub(super) spill: Option<SpillFile>,
}

impl EmbeddingTable {
    /// A whole table of weights alone, for scoring.
    pub fn bare(dim: usize) -> Self {
        Self::new(0..crate::batch::SHARDS, RowLayout::of_f32(dim, 0), false, None)
    }

    pub(super) fn new(
        shards: Range<usize>,
        layout: RowLayout,
        stamped: bool,
        spill: Option<SpillFile>,
    ) -> Self {
        let first_shard = shards.start;
        let shards =
            shards.map(|shard| Shard::new(shard, layout.cells(), stamped, spill.is_some())).collect();
        Self { shards, first_shard, memory: TableMemory::default(), layout, spill }
    }

    pub fn len(&self) -> u64 {
        self.shards.iter().map(|rows| rows.len() as u64).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.shards.iter().map(|rows| rows.bytes() as u64).sum()
    }

    pub(super) fn owns(&self, keys: &[u64]) -> bool {
        keys.iter().all(|&key| shard_of(key).wrapping_sub(self.first_shard) < self.shards.len())
    }

    /// For a `bare` table.
    pub fn look_up(&self, keys: &[u64], weights: &mut [f32], rows: &mut [u32]) {
        look_up_in(&self.shards, self.first_shard, self.layout.dim, keys, weights, rows);
    }

    /// As `look_up`, for any table.
    pub(super) fn read_weights(&self, keys: &[u64], weights: &mut [f32], rows: &mut [u32]) -> Result<()> {
        if self.layout.storage == Storage::F32 && self.spill.is_none() {
            self.look_up(keys, weights, rows);
            return Ok(());
        }
        find_in(&self.shards, self.first_shard, keys, rows);
        let found = FoundRows { first_shard: self.first_shard, keys, rows };
        found.read_weights(&self.shards, self.spill.as_ref(), self.layout, weights)
    }

    /// Adds or replaces the rows of a sound block that has the table's own columns. `now` dates its ages.
    pub fn put(&mut self, block: &Block, now: u64) -> Result<()> {
        self.put_with_changes(block, now, &[])
    }

    /// `changes` is empty, or tells what has happened to each row since the last publish.
    pub(super) fn put_with_changes(&mut self, block: &Block, now: u64, changes: &[RowChange]) -> Result<()> {
        let (layout, mut item) = (self.layout, 0);
        if !layout.can_hold(&block.weights) {
            return Err(Error::input(format!("a weight is beyond ±{}; use storage=f32", f16::MAX)));
        }
        for keys in block.keys.chunk_by(|&a, &b| shard_of(a) == shard_of(b)) {
            let index = shard_of(keys[0]) - self.first_shard;
            // Shards fill evenly, and an index that never grows leaves no freed ones behind.
            let expected = index.checked_sub(1).map_or(0, |before| self.shards[before].len());
            let shard = &mut self.shards[index];
            if shard.index().bytes() == 0 {
                shard.reserve(keys.len().max(expected), &self.memory)?;
            }
            // Loading is no change of its own.
            let mut noted = shard.changes.take();
            for (place, &key) in keys.iter().enumerate() {
                if let Some(&later) = keys.get(place + AHEAD) {
                    shard.index().prefetch(later);
                }
                let mut row = shard.find(key);
                if row != ABSENT && shard.cells(row).is_none() {
                    shard.remove(std::mem::replace(&mut row, ABSENT));
                }
                if row == ABSENT {
                    row = shard.insert(key, &self.memory)?;
                }
                if let Some(&age) = block.ages.get(item) {
                    shard.stamp(row, now.wrapping_sub(age.into()));
                }
                let (weights, rest) = shard.cells_mut(row).split_at_mut(layout.weight_cells());
                layout.write_weights(&block.weights[item * layout.dim..][..layout.dim], weights);
                match block.counts.get(item) {
                    Some(&count) => rest[0] = f32::from_bits(count),
                    None => copy_row(&block.state[item * layout.state_len..][..layout.state_len], rest),
                }
                match (&mut noted, changes.get(item)) {
                    (Some(noted), Some(RowChange::Updated)) => noted.note_update(row),
                    (Some(noted), Some(RowChange::Added)) => noted.note_addition(row),
                    _ => {}
                }
                item += 1;
            }
            shard.changes = noted;
            self.spill.iter().try_for_each(|file| shard.spill(file))?;
        }
        Ok(())
    }

    pub fn remove(&mut self, keys: &[u64]) {
        for &key in keys {
            let rows = &mut self.shards[shard_of(key) - self.first_shard];
            match rows.find(key) {
                ABSENT => {}
                row => rows.remove(row),
            }
        }
    }
}

/// Writes each key's weights and its row number, or zeros and `ABSENT`. The keys must be of these shards.
pub(super) fn look_up_in(
    shards: &[Shard],
    first_shard: usize,
    dim: usize,
    keys: &[u64],
    weights: &mut [f32],
    rows: &mut [u32],
) {
    with_avx2(
        #[inline(always)]
        || match dim {
            1 => look_up_with(shards, first_shard, (1, 1), keys, weights, rows),
            dim => look_up_with(shards, first_shard, (dim, dim), keys, weights, rows),
        },
    );
}

/// As `look_up_in`, but only starts fetching the rows.
pub(super) fn find_in(shards: &[Shard], first_shard: usize, keys: &[u64], rows: &mut [u32]) {
    let fetched = shards.first().map_or(0, |shard| shard.cells_len());
    with_avx2(
        #[inline(always)]
        || look_up_with(shards, first_shard, (0, fetched), keys, &mut [], rows),
    );
}

/// A key costs two cache misses, its bucket and then its row. Three stages keep many of both in flight.
#[inline(always)]
fn look_up_with(
    shards: &[Shard],
    first_shard: usize,
    (dim, fetched): (usize, usize),
    keys: &[u64],
    weights: &mut [f32],
    rows: &mut [u32],
) {
    let shard = |key| &shards[shard_of(key) - first_shard];
    let rows = &mut rows[..keys.len()];
    for at in 0..keys.len() + 2 * AHEAD {
        if let Some(&key) = keys.get(at) {
            shard(key).index().prefetch(key);
        }
        let second = at.wrapping_sub(AHEAD);
        if let Some(&key) = keys.get(second) {
            rows[second] = shard(key).index().guess(key);
            shard(key).prefetch(rows[second], fetched);
        }
        let third = at.wrapping_sub(2 * AHEAD);
        if let Some(&key) = keys.get(third) {
            let (shard, row) = (shard(key), &mut rows[third]);
            let mut cells = shard.cells_if(*row, key);
            if cells.is_none() && *row != ABSENT {
                *row = shard.find(key);
                cells = shard.cells_if(*row, key);
            }
            let weights = &mut weights[third * dim..][..dim];
            match cells {
                Some(cells) => copy_row(&cells[..dim], weights),
                None => weights.fill(0.0),
            }
        }
    }
}
