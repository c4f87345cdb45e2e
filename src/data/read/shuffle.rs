//! The shuffle buffer. It is filled, permuted and drained, so its start and a count say where a reader is.

use std::ops::Range;
use std::sync::Arc;

use super::limits::MemoryLimits;
use super::options::ReadOptions;
use super::position::Position;
use super::rows::{RowBlock, RowsSize};
use crate::batch::{Bags, Batch};
use crate::data::parse::clear;
use crate::data::schema::Schema;
use crate::error::Result;
use crate::math::{prefetch_row, random};

const PREFETCH_ROWS: usize = 8;

#[derive(Default)]
pub(super) struct ShuffleBuffer {
    blocks: Vec<Arc<RowBlock>>,
    /// Each row's block, and its place there.
    order: Vec<(u32, u32)>,
    pub size: RowsSize,
    pub start: Position,
    pub end: Position,
    pub fractions: Range<f64>,
}

impl ShuffleBuffer {
    pub fn empty_at(position: Position, fraction: f64) -> Self {
        Self { start: position.clone(), end: position, fractions: fraction..fraction, ..Self::default() }
    }

    pub fn rows(&self) -> usize {
        self.order.len()
    }

    pub fn push(&mut self, block: &Arc<RowBlock>, rows: Range<usize>, size: RowsSize) {
        if !rows.is_empty() && self.blocks.last().is_none_or(|last| !Arc::ptr_eq(last, block)) {
            self.blocks.push(block.clone());
        }
        let blocks = self.blocks.len() as u32;
        self.order.extend(rows.map(|row| (blocks - 1, row as u32)));
        self.size.ids += size.ids;
        self.size.bytes += size.bytes;
    }

    pub fn shuffled(mut self, options: &ReadOptions) -> Self {
        if options.shuffle_buffer > 1 {
            let seed = options.seed_for("shuffle", [options.pass, self.start.buffer]);
            for at in 1..self.rows() {
                self.order.swap(at, random::below(seed, at as u64, at as u64 + 1) as usize);
            }
        }
        self
    }

    /// Passes the memory of a drained buffer on.
    pub fn give_memory_to(mut self, next: &mut Self, spare_blocks: &mut Vec<RowBlock>) {
        spare_blocks.extend(self.blocks.drain(..).filter_map(Arc::into_inner));
        if next.order.capacity() < self.order.capacity() {
            self.order.clone_from(&next.order);
            next.order = self.order;
        }
    }

    /// Copies some of the rows into a batch, and finds their keys.
    pub fn gather(
        &self,
        rows: Range<usize>,
        schema: &Schema,
        limits: &MemoryLimits,
        batch: &mut Batch,
    ) -> Result<()> {
        clear(batch, schema);
        let order = &self.order[rows];
        if self.size.ids > limits.batch_ids {
            let size =
                |&(block, row): &(u32, u32)| self.blocks[block as usize].size(row as usize..row as usize + 1);
            limits.check_batch(order.iter().map(|row| size(row).ids).sum())?;
        }
        batch.rows = order.len();
        if let Some(first) = self.blocks.first() {
            self.copy_packed(first, order, batch);
            for (input, out) in batch.ids.iter_mut().enumerate() {
                if !first.ragged[input].ends.is_empty() {
                    self.copy_bags(order, input, out);
                }
            }
            for &(block, row) in order.iter().filter(|_| !schema.keep.is_empty()) {
                batch.kept.extend_from_slice(self.blocks[block as usize].kept(row as usize));
            }
        }
        batch.find_keys(&schema.tables);
        Ok(())
    }

    /// Fetches each group of rows from memory while it copies the group before.
    fn copy_packed(&self, any_block: &RowBlock, order: &[(u32, u32)], batch: &mut Batch) {
        let (mut fetched, mut count) = ([&[][..]; PREFETCH_ROWS], 0);
        for group in order.chunks(PREFETCH_ROWS) {
            let before = fetched;
            for (&(block, row), slot) in group.iter().zip(&mut fetched) {
                *slot = self.blocks[block as usize].packed_row(row as usize);
                prefetch_row(slot);
            }
            any_block.unpack(&before[..count], batch);
            count = group.len();
        }
        any_block.unpack(&fetched[..count], batch);
    }

    fn copy_bags(&self, order: &[(u32, u32)], input: usize, out: &mut Bags) {
        let width = self.blocks[0].ragged[input].ends.len() / self.blocks[0].rows;
        for &(block, row) in order {
            let (bags, first) = (&self.blocks[block as usize].ragged[input], row as usize * width);
            let (start, ends) =
                (first.checked_sub(1).map_or(0, |before| bags.ends[before]), &bags.ends[first..][..width]);
            let (ids, base) = (start as usize..ends[width - 1] as usize, out.keys.len() as u32);
            out.ends.extend(ends.iter().map(|end| end - start + base));
            out.values.extend_from_slice(bags.values.get(ids.clone()).unwrap_or_default());
            out.keys.extend_from_slice(&bags.keys[ids]);
        }
    }
}
