//! The rows of one virtual shard. A row keeps its number for life, and a freed number is used again.

use std::hint::black_box;
use std::ptr::NonNull;

use super::index::{ABSENT, Bucket, RowIndex};
use crate::batch::shard_of;
use crate::error::{Error, Result};
use crate::math::prefetch_row;
use crate::os::{Arena, ArenaSlice};
use crate::team::{Pending, Team, name_task};

/// Rows are allocated in chunks of about this many floats: 32 KiB.
const CHUNK_FLOATS: usize = 8 << 10;
/// Unused, after each chunk. The hottest rows are the first of each shard, and must not share cache sets.
const CHUNK_GAP_FLOATS: usize = 5 * LINE_FLOATS;
const LINE_FLOATS: usize = 16;
const PAGE_FLOATS: usize = 1 << 10;
const KEY_FLOATS: usize = 2;
/// Leaves a few bits of each index entry for the key.
const MAX_ROWS: usize = 1 << 28;

/// The memory that the shards of one table share, so that they lie on huge pages together.
#[derive(Default)]
pub(super) struct TableMemory {
    rows: Arena<f32>,
    /// Apart from the rows, since an index is freed when it grows.
    indexes: Arena<Bucket>,
    next_slab: Option<Pending<Result<ArenaSlice<f32>>>>,
}

impl TableMemory {
    /// Has the system clear the next rows' memory in the background. Within a step, all threads would wait for that.
    pub fn prepare(&mut self, team: &Team) {
        // A lack of memory is reported once a row needs it.
        if let Some(Ok(slab)) = self.next_slab.take().map(Pending::wait) {
            self.rows.set_spare(slab);
        }
        self.next_slab = self.rows.wanted_spare_len().map(|len| {
            team.spawn(move || {
                name_task("clear memory");
                let mut slab = ArenaSlice::new(len)?;
                slab.iter_mut().step_by(PAGE_FLOATS).for_each(|float| *black_box(float) = 0.0);
                Ok(slab)
            })
        });
    }
}

/// A row is its key, its last step if it is stamped, and its cells: one array of floats, so that all of it
/// comes in one fetch. The key and the step are kept as bits.
pub(super) struct Rows {
    index: RowIndex,
    chunks: Vec<ArenaSlice<f32>>,
    /// The floats in a row, and those before its cells.
    stride: usize,
    head: usize,
    /// A chunk holds two to this power rows.
    chunk_shift: u32,
    /// Rows from here on have never been used.
    end: u32,
    len: usize,
    /// The latest freed row. In place of its key, each names the next.
    free: u32,
    shard: u8,
}

impl Rows {
    pub fn new(shard: usize, cells: usize, stamped: bool) -> Self {
        let head = KEY_FLOATS + usize::from(stamped);
        let (stride, index, chunks) = (head + cells, RowIndex::default(), Vec::new());
        let chunk_shift = (CHUNK_FLOATS / stride).max(1).ilog2();
        Self { index, chunks, stride, head, chunk_shift, end: 0, len: 0, free: ABSENT, shard: shard as u8 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The most rows that it has ever held, which is what a walk over them costs.
    pub fn peak_len(&self) -> usize {
        self.end as usize
    }

    /// The floats in a row.
    pub fn stride(&self) -> usize {
        self.stride
    }

    #[inline(always)]
    pub fn cells_len(&self) -> usize {
        self.stride - self.head
    }

    pub fn bytes(&self) -> usize {
        4 * self.stride * self.peak_len() + self.index.bytes()
    }

    #[inline(always)]
    pub fn index(&self) -> &RowIndex {
        &self.index
    }

    /// Each key with its row, in no useful order.
    pub fn keys(&self) -> impl Iterator<Item = (u64, u32)> {
        let chunks =
            self.chunks.iter().map(|chunk| chunk.chunks_exact(self.stride).take(1 << self.chunk_shift));
        let rows = chunks.flatten().take(self.end as usize).map(key_of).zip(0..);
        rows.filter(|&(key, _)| shard_of(key) == usize::from(self.shard))
    }

    #[inline(always)]
    pub fn key(&self, row: u32) -> u64 {
        key_of(self.floats(row))
    }

    pub fn is_live(&self, row: u32) -> bool {
        shard_of(self.key(row)) == usize::from(self.shard)
    }

    /// Its key, and its last step if it is stamped.
    #[inline(always)]
    pub fn head(&self, row: u32) -> &[f32] {
        &self.floats(row)[..self.head]
    }

    #[inline(always)]
    pub fn cells(&self, row: u32) -> &[f32] {
        &self.floats(row)[self.head..]
    }

    #[inline(always)]
    pub fn cells_mut(&mut self, row: u32) -> &mut [f32] {
        let head = self.head;
        &mut self.floats_mut(row)[head..]
    }

    /// Stays valid until the rows are used in another way.
    #[inline(always)]
    pub fn cells_pointer(&mut self, row: u32) -> NonNull<[f32]> {
        let (chunk, start) = self.place(row);
        self.chunks[chunk].pointer(start + self.head, self.stride - self.head)
    }

    /// How many steps ago the row was stamped, modulo 2³².
    #[inline(always)]
    pub fn age(&self, row: u32, now: u64) -> u32 {
        (now as u32).wrapping_sub(self.floats(row)[KEY_FLOATS].to_bits())
    }

    #[inline(always)]
    pub fn stamp(&mut self, row: u32, step: u64) {
        self.floats_mut(row)[KEY_FLOATS] = f32::from_bits(step as u32);
    }

    /// Starts fetching a row's key and first `cells` cells. Any number will do for `row`.
    #[inline(always)]
    pub fn prefetch(&self, row: u32, cells: usize) {
        // An absent row fetches the last one instead, which spares a branch that nobody could predict.
        let (chunk, start) = self.place(row.min(self.end.wrapping_sub(1)));
        if let Some(floats) = self.chunks.get(chunk).and_then(|all| all.get(start..start + self.head + cells))
        {
            prefetch_row(floats);
        }
    }

    /// The row's cells, if it is this key's. Any number will do for `row`.
    #[inline(always)]
    pub fn cells_if(&self, row: u32, key: u64) -> Option<&[f32]> {
        let floats = (row < self.end).then(|| self.floats(row))?;
        (key_of(floats) == key).then(|| &floats[self.head..])
    }

    /// The key's row, or `ABSENT`.
    #[inline(always)]
    pub fn find(&self, key: u64) -> u32 {
        match self.index.guess(key) {
            row if row == ABSENT || self.cells_if(row, key).is_some() => row,
            _ => self.index.find(key, |row| self.key(row) == key),
        }
    }

    /// Like `find`, but quicker when the key still has the row that it once had.
    #[inline(always)]
    pub fn find_again(&self, key: u64, row: u32) -> u32 {
        if self.cells_if(row, key).is_some() { row } else { self.find(key) }
    }

    /// Makes room in the index for this many more rows.
    #[inline(always)]
    pub fn reserve(&mut self, more: usize, memory: &TableMemory) -> Result<()> {
        if self.index.has_room(more) { Ok(()) } else { self.rebuild_index(self.len + more, memory) }
    }

    /// Adds a row of zeros for a key that has none.
    #[inline(always)]
    pub fn insert(&mut self, key: u64, memory: &TableMemory) -> Result<u32> {
        self.reserve(1, memory)?;
        let row = if self.free == ABSENT {
            let (chunk, start) = self.place(self.end);
            if self.chunks.get(chunk).is_none_or(|floats| floats.len() == start) {
                self.grow(memory)?;
            }
            self.end += 1;
            self.end - 1
        } else {
            let row = self.free;
            self.free = self.key(row) as u32;
            self.floats_mut(row).fill(0.0);
            row
        };
        self.set_key(row, key);
        self.index.insert(key, row);
        self.len += 1;
        Ok(row)
    }

    pub fn remove(&mut self, row: u32) {
        self.index.remove(self.key(row), row);
        // Another shard's top byte: no key that is looked up here can match it.
        self.set_key(row, u64::from(!self.shard) << 56 | u64::from(self.free));
        self.free = row;
        self.len -= 1;
    }

    #[cold]
    fn rebuild_index(&mut self, rows: usize, memory: &TableMemory) -> Result<()> {
        if rows > MAX_ROWS {
            return Err(Error::failure("a virtual shard has reached its 2^28 rows; set max_rows"));
        }
        let mut index = self.index.successor(self.shard.into(), rows, &memory.indexes)?;
        index.fill(self.keys());
        self.index = index;
        Ok(())
    }

    /// The first chunk starts small and is copied as it grows, so that a small table is cheap.
    #[cold]
    fn grow(&mut self, memory: &TableMemory) -> Result<()> {
        let (used, full) = (self.end as usize, 1 << self.chunk_shift);
        let rows = (2 * used).max(2).min(full);
        let mut chunk = match rows * self.stride {
            floats if rows < full => ArenaSlice::new(floats),
            floats => memory.rows.take(floats.next_multiple_of(LINE_FLOATS) + CHUNK_GAP_FLOATS),
        }?;
        if used < full
            && let Some(small) = self.chunks.pop()
        {
            chunk[..small.len()].copy_from_slice(&small);
        }
        self.chunks.push(chunk);
        Ok(())
    }

    #[inline(always)]
    fn place(&self, row: u32) -> (usize, usize) {
        let chunk = row >> self.chunk_shift;
        (chunk as usize, (row - (chunk << self.chunk_shift)) as usize * self.stride)
    }

    #[inline(always)]
    fn floats(&self, row: u32) -> &[f32] {
        let (chunk, start) = self.place(row);
        &self.chunks[chunk][start..start + self.stride]
    }

    #[inline(always)]
    fn floats_mut(&mut self, row: u32) -> &mut [f32] {
        let (chunk, start) = self.place(row);
        &mut self.chunks[chunk][start..start + self.stride]
    }

    #[inline(always)]
    fn set_key(&mut self, row: u32, key: u64) {
        let halves = [key as u32, (key >> 32) as u32].map(f32::from_bits);
        self.floats_mut(row)[..KEY_FLOATS].copy_from_slice(&halves);
    }
}

#[inline(always)]
fn key_of(floats: &[f32]) -> u64 {
    let halves = &floats[..KEY_FLOATS];
    u64::from(halves[0].to_bits()) | u64::from(halves[1].to_bits()) << 32
}
