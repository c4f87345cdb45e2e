//! A table's rows over a range of shards: looking them up, and taking in blocks.

use std::ops::Range;

use super::index::ABSENT;
use super::rows::{Rows, TableMemory};
use crate::batch::shard_of;
use crate::error::Result;
use crate::file::Block;
use crate::math::{copy_row, with_avx2};

/// How many keys ahead a bucket is fetched before its row, and a row before its use.
pub(super) const AHEAD: usize = 16;

pub(crate) struct EmbeddingTable {
    pub(super) shards: Vec<Rows>,
    pub(super) first_shard: usize,
    pub(super) memory: TableMemory,
    /// The first so many cells of a row are its weights.
    pub(super) dim: usize,
}

/// One shard's keys in order, kept between reads: a large shard takes many pieces.
#[derive(Default)]
pub(super) struct SortedKeys {
    pub parameter_and_shard: Option<(usize, usize)>,
    pub keys: Vec<(u64, u32)>,
}

impl EmbeddingTable {
    /// A whole table of weights alone, for scoring.
    pub fn bare(dim: usize) -> Self {
        Self::new(0..crate::batch::SHARDS, dim, dim, false)
    }

    pub(super) fn new(shards: Range<usize>, dim: usize, cells: usize, stamped: bool) -> Self {
        let first_shard = shards.start;
        let shards = shards.map(|shard| Rows::new(shard, cells, stamped)).collect();
        Self { shards, first_shard, memory: TableMemory::default(), dim }
    }

    pub fn len(&self) -> u64 {
        self.shards.iter().map(|rows| rows.len() as u64).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.shards.iter().map(|rows| rows.bytes() as u64).sum()
    }

    pub fn look_up(&self, keys: &[u64], weights: &mut [f32], rows: &mut [u32]) {
        look_up_in(&self.shards, self.first_shard, self.dim, keys, weights, rows);
    }

    /// Adds or replaces the rows of a sound block that has the table's own columns. `now` dates its ages.
    pub fn put(&mut self, block: &Block, now: u64) -> Result<()> {
        let (dim, state_len) = (self.dim, block.state.len() / block.items().max(1));
        let mut item = 0;
        for keys in block.keys.chunk_by(|&a, &b| shard_of(a) == shard_of(b)) {
            let rows = &mut self.shards[shard_of(keys[0]) - self.first_shard];
            if rows.len() == 0 {
                rows.reserve(keys.len(), &self.memory)?;
            }
            for (place, &key) in keys.iter().enumerate() {
                if let Some(&later) = keys.get(place + AHEAD) {
                    rows.index().prefetch(later);
                }
                let row = match rows.find(key) {
                    ABSENT => rows.insert(key, &self.memory)?,
                    row => row,
                };
                if let Some(&age) = block.ages.get(item) {
                    rows.stamp(row, now.wrapping_sub(age.into()));
                }
                let (weights, rest) = rows.cells_mut(row).split_at_mut(dim);
                weights.copy_from_slice(&block.weights[item * dim..][..dim]);
                match block.counts.get(item) {
                    Some(&count) => rest[0] = f32::from_bits(count),
                    None => rest.copy_from_slice(&block.state[item * state_len..][..state_len]),
                }
                item += 1;
            }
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
    shards: &[Rows],
    first_shard: usize,
    dim: usize,
    keys: &[u64],
    weights: &mut [f32],
    rows: &mut [u32],
) {
    with_avx2(
        #[inline(always)]
        || match dim {
            1 => look_up_with(shards, first_shard, 1, keys, weights, rows),
            dim => look_up_with(shards, first_shard, dim, keys, weights, rows),
        },
    );
}

/// A key costs two cache misses, its bucket and then its row. Three stages keep many of both in flight.
#[inline(always)]
fn look_up_with(
    shards: &[Rows],
    first_shard: usize,
    dim: usize,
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
            shard(key).prefetch(rows[second], dim);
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
