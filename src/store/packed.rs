//! Looking up and updating rows that are not plain floats in memory: those in half precision, with one sum for
//! a whole row, or of a table that spills.

use super::index::{ABSENT, AHEAD};
use super::layout::RowLayout;
use super::shard::Shard;
use super::spill::{ColdRow, SpillFile};
use crate::batch::shard_of;
use crate::error::Result;
use crate::math::{Update, copy_row, prefetch_row, with_avx2};

/// Rows are unpacked in blocks of about this many weights, which stay in the nearest cache.
const BLOCK_WEIGHTS: usize = 1024;
const BLOCK_ROWS: usize = 64;

/// Some keys of a run of shards, and their rows.
#[derive(Clone, Copy)]
pub(super) struct FoundRows<'a> {
    pub first_shard: usize,
    pub keys: &'a [u64],
    /// `ABSENT` for a key that has none.
    pub rows: &'a [u32],
}

#[derive(Default)]
pub(super) struct UnpackedRows {
    weights: Vec<f32>,
    state: [Vec<f32>; 2],
}

impl FoundRows<'_> {
    /// The place of a key's shard, and its row.
    #[inline(always)]
    fn get(self, index: usize) -> Option<(usize, u32)> {
        let row = *self.rows.get(index).filter(|&&row| row != ABSENT)?;
        Some((shard_of(self.keys[index]) - self.first_shard, row))
    }

    /// Those that have rows, as `get` gives them.
    pub fn iter(self) -> impl Iterator<Item = (usize, u32)> {
        (0..self.keys.len()).filter_map(move |index| self.get(index))
    }

    #[inline(always)]
    fn cells(self, shards: &[Shard], index: usize) -> Option<&[f32]> {
        self.get(index).and_then(|(shard, row)| shards[shard].cells(row))
    }

    fn cold(self, shards: &[Shard], file: &SpillFile) -> Vec<ColdRow> {
        let cold = |index| self.get(index).and_then(|(shard, row)| shards[shard].cold_row(row, index, file));
        (0..self.keys.len()).filter_map(cold).collect()
    }

    /// Brings those that are on disk into memory.
    pub fn fetch(self, shards: &mut [Shard], file: &SpillFile) -> Result<()> {
        file.read(&mut self.cold(shards, file), &mut |index, cells| {
            self.get(index).into_iter().for_each(|(shard, row)| shards[shard].cache(row, cells));
        })
    }

    /// Hands over the index and the cells of each that has a row, in any order. Those on disk stay there.
    #[inline(always)]
    pub fn read(
        self,
        shards: &[Shard],
        file: Option<&SpillFile>,
        mut take: impl FnMut(usize, &[f32]),
    ) -> Result<()> {
        for index in 0..self.keys.len() {
            self.cells(shards, index + AHEAD).into_iter().for_each(prefetch_row);
            if let Some(cells) = self.cells(shards, index) {
                take(index, cells);
            }
        }
        file.map_or(Ok(()), |file| file.read(&mut self.cold(shards, file), &mut take))
    }

    /// A key without a row gets zeros.
    pub fn read_weights(
        self,
        shards: &[Shard],
        file: Option<&SpillFile>,
        layout: RowLayout,
        weights: &mut [f32],
    ) -> Result<()> {
        weights.fill(0.0);
        with_avx2(
            #[inline(always)]
            || {
                self.read(
                    shards,
                    file,
                    #[inline(always)]
                    |index, cells| {
                        layout.read_weights(cells, &mut weights[index * layout.dim..][..layout.dim])
                    },
                )
            },
        )
    }

    /// Takes step `now` on rows that are all in memory. Tells whether every result could be stored.
    pub fn update(
        self,
        shards: &mut [Shard],
        layout: RowLayout,
        (update, now): (&Update, u64),
        gradients: &[f32],
        UnpackedRows { weights, state }: &mut UnpackedRows,
    ) -> bool {
        let dim = layout.dim;
        let (block_rows, slot_len) = ((BLOCK_WEIGHTS / dim).clamp(1, BLOCK_ROWS), layout.state_len.min(dim));
        let (slots, mut is_stored) = (layout.state_len / slot_len.max(1), true);
        for (first, gradients) in (0..).step_by(block_rows).zip(gradients.chunks(block_rows * dim)) {
            let count = gradients.len() / dim;
            weights.resize(count * dim, 0.0);
            state.iter_mut().for_each(|slot| slot.resize(count * slot_len, 0.0));
            with_avx2(
                #[inline(always)]
                || {
                    for (at, weights) in weights.chunks_exact_mut(dim).enumerate() {
                        self.cells(shards, first + at + block_rows).into_iter().for_each(prefetch_row);
                        let cells = self.cells(shards, first + at);
                        match cells {
                            Some(cells) => layout.read_weights(cells, weights),
                            None => weights.fill(0.0),
                        }
                        for (slot, floats) in state[..slots].iter_mut().enumerate() {
                            let floats = &mut floats[at * slot_len..][..slot_len];
                            let start = layout.weight_cells() + slot * slot_len;
                            match cells {
                                Some(cells) => copy_row(&cells[start..][..slot_len], floats),
                                None => floats.fill(0.0),
                            }
                        }
                    }
                },
            );
            is_stored &= update.rows(dim, weights, state.each_mut().map(|slot| &mut slot[..]), gradients);
            with_avx2(
                #[inline(always)]
                || {
                    let can_hold_all = layout.can_hold(weights);
                    for (at, weights) in weights.chunks_exact(dim).enumerate() {
                        let Some((shard, row)) = self.get(first + at) else { continue };
                        if !can_hold_all && !layout.can_hold(weights) {
                            is_stored = false;
                            continue;
                        }
                        let (own, own_state) =
                            shards[shard].cells_mut(row).split_at_mut(layout.weight_cells());
                        layout.write_updated_weights(weights, own, self.keys[first + at], now);
                        for (slot, floats) in state[..slots].iter().enumerate() {
                            copy_row(
                                &floats[at * slot_len..][..slot_len],
                                &mut own_state[slot * slot_len..][..slot_len],
                            );
                        }
                    }
                },
            );
        }
        is_stored
    }
}
