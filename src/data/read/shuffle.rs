//! The shuffle buffer. It is filled, permuted and drained, so its start and a count say where a reader is.

use std::ops::Range;
use std::sync::Arc;

use super::limits::MemoryLimits;
use super::options::ReadOptions;
use super::position::Position;
use super::rows::{RowBlock, RowsSize, needs_no_ends};
use crate::batch::{Bags, Batch};
use crate::data::parse::clear;
use crate::data::schema::Schema;
use crate::error::Result;
use crate::math::{copy_row, prefetch_row, random, with_avx2};

const PREFETCH_ROWS: usize = 16;

#[derive(Default)]
pub(super) struct ShuffleBuffer {
    blocks: Vec<Arc<RowBlock>>,
    /// Each row's block, and its place there.
    order: Vec<(u32, u32)>,
    /// Where each group ends in `order`. Empty unless the schema has a group.
    group_ends: Vec<usize>,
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

    /// The rows since the last call are a group.
    pub fn end_group(&mut self) {
        self.group_ends.push(self.rows());
    }

    pub fn shuffled(mut self, options: &ReadOptions) -> Self {
        if options.shuffle_buffer <= 1 {
            return self;
        }
        let seed = options.seed_for("shuffle", [options.pass, self.start.buffer]);
        if self.group_ends.is_empty() {
            permute(&mut self.order, seed);
            return self;
        }
        let (order, ends) = (std::mem::take(&mut self.order), std::mem::take(&mut self.group_ends));
        let mut groups: Vec<_> =
            [0].iter().chain(&ends).zip(&ends).map(|(&start, &end)| &order[start..end]).collect();
        permute(&mut groups, seed);
        self.order.reserve_exact(order.len());
        for rows in groups {
            self.order.extend_from_slice(rows);
            self.end_group();
        }
        self
    }

    /// Where the batch that starts at a row ends. It takes as many whole groups as fit, and at least one.
    pub fn batch_end(&self, start: usize, batch_size: usize) -> usize {
        let most = self.rows().min(start.saturating_add(batch_size));
        let later = &self.group_ends[self.group_ends.partition_point(|&end| end <= start)..];
        later.get(later.partition_point(|&end| end <= most).saturating_sub(1)).copied().unwrap_or(most)
    }

    /// Passes the memory of a drained buffer on.
    pub fn give_memory_to(mut self, next: &mut Self, spare_rows: &mut Vec<Batch>) {
        spare_rows.extend(self.blocks.drain(..).filter_map(Arc::into_inner).map(|block| block.rows));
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
        let ends = self.group_ends[self.group_ends.partition_point(|&end| end <= rows.start)..].iter();
        batch
            .group_ends
            .extend(ends.take_while(|&&end| end <= rows.end).map(|end| (end - rows.start) as u32));
        let order = &self.order[rows];
        if self.size.ids > limits.batch_ids {
            let size =
                |&(block, row): &(u32, u32)| self.blocks[block as usize].size(row as usize..row as usize + 1);
            limits.check_batch(order.iter().map(|row| size(row).ids).sum())?;
        }
        batch.rows = order.len();
        if !order.is_empty() {
            for (input, out) in batch.numbers.iter_mut().enumerate() {
                self.copy(order, out, |rows| &rows.numbers[input]);
            }
            self.copy(order, &mut batch.sample_weights, |rows| &rows.sample_weights);
            for (input, out) in batch.ids.iter_mut().enumerate() {
                if self.blocks.iter().all(|block| block.needs_no_ends[input]) {
                    self.copy(order, &mut out.keys, |rows| &rows.ids[input].keys);
                    self.copy(order, &mut out.values, |rows| &rows.ids[input].values);
                } else {
                    self.copy_bags(order, input, out);
                    // So a batch's form depends on its own rows alone.
                    if needs_no_ends(out, schema) {
                        out.ends.clear();
                    }
                }
            }
            for &(block, row) in order.iter().filter(|_| !schema.keep.is_empty()) {
                batch.kept.extend_from_slice(self.blocks[block as usize].kept(row as usize));
            }
        }
        batch.find_keys(&schema.tables);
        Ok(())
    }

    /// Copies from an array that has the same number of items for every row.
    fn copy<T: Copy + Default>(
        &self,
        order: &[(u32, u32)],
        out: &mut Vec<T>,
        array: impl Fn(&Batch) -> &Vec<T>,
    ) {
        let width = array(&self.blocks[0].rows).len() / self.blocks[0].rows.rows;
        if width == 0 {
            return;
        }
        out.resize(order.len() * width, T::default());
        let mut rows = [&[][..]; PREFETCH_ROWS];
        // Each round finds and fetches one row, and copies the one that was found `PREFETCH_ROWS` rounds earlier.
        with_avx2(
            #[inline(always)]
            || {
                for at in 0..order.len() + PREFETCH_ROWS {
                    let slot = &mut rows[at % PREFETCH_ROWS];
                    if let Some(place) = at.checked_sub(PREFETCH_ROWS) {
                        copy_row(slot, &mut out[place * width..][..width]);
                    }
                    if let Some(&(block, row)) = order.get(at) {
                        *slot = &array(&self.blocks[block as usize].rows)[row as usize * width..][..width];
                        prefetch_row(slot);
                    }
                }
            },
        );
    }

    fn copy_bags(&self, order: &[(u32, u32)], input: usize, out: &mut Bags) {
        let width = self.blocks[0].rows.ids[input].ends.len() / self.blocks[0].rows.rows;
        for &(block, row) in order {
            let (bags, first) = (&self.blocks[block as usize].rows.ids[input], row as usize * width);
            let (start, ends) =
                (first.checked_sub(1).map_or(0, |before| bags.ends[before]), &bags.ends[first..][..width]);
            let (ids, base) = (start as usize..ends[width - 1] as usize, out.keys.len() as u32);
            out.ends.extend(ends.iter().map(|end| end - start + base));
            out.values.extend_from_slice(bags.values.get(ids.clone()).unwrap_or_default());
            out.keys.extend_from_slice(&bags.keys[ids]);
        }
    }
}

fn permute<T>(items: &mut [T], seed: u64) {
    for at in 1..items.len() {
        items.swap(at, random::below(seed, at as u64, at as u64 + 1) as usize);
    }
}
