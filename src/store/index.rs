//! One shard's map from keys to row numbers: open addressing over buckets of one cache line.
//!
//! An entry is 32 bits: the row number plus one, under as many bits of the key as still fit. The key
//! itself lies only in the row, which the caller is about to touch anyway.

use crate::error::Result;
use crate::math::prefetch;
use crate::os::{Arena, ArenaSlice};

const BUCKET_LEN: usize = 16;
/// Fuller than this, too many keys spill out of their own bucket.
const MAX_USED_PER_BUCKET: usize = 13;
/// Up to here an index doubles. From here on it grows by half.
const SMALL_BUCKETS: usize = 64;
/// From here on, the indexes of a table's shards fill a huge page together.
const POOLED_BUCKETS: usize = 128;

/// Entries fill a bucket from its start. Zero is a free one.
pub(super) type Bucket = [u32; BUCKET_LEN];

/// How many keys ahead a bucket is fetched before its row, and a row before its use.
pub(super) const AHEAD: usize = 16;

/// No row.
pub(crate) const ABSENT: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct RowIndex {
    buckets: ArenaSlice<Bucket>,
    /// The bits of an entry that hold the row number.
    row_mask: u32,
    /// Entries that are not free, tombstones among them.
    used: usize,
}

impl RowIndex {
    /// An empty index to follow this one, for this many rows.
    pub fn successor(&self, shard: usize, rows: usize, arena: &Arena<Bucket>) -> Result<Self> {
        let mut len = self.buckets.len().max(1);
        // The spare eighth spaces out the rebuilds that only clear tombstones.
        while len * MAX_USED_PER_BUCKET * 7 / 8 < rows {
            len = match 2 * len {
                ..SMALL_BUCKETS => 2 * len,
                // Shards fill evenly. Starting them apart makes them grow in turn, which evens out both
                // the pauses and the memory, and frees slabs in the order in which they were taken.
                SMALL_BUCKETS => SMALL_BUCKETS + shard / 8,
                _ => len + len / 2,
            };
        }
        let buckets = if len < POOLED_BUCKETS { ArenaSlice::new(len) } else { arena.take(len) }?;
        let row_mask = u32::MAX >> ((len * MAX_USED_PER_BUCKET) as u32).leading_zeros();
        Ok(Self { buckets, row_mask, used: 0 })
    }

    pub fn has_room(&self, more: usize) -> bool {
        self.used + more <= self.buckets.len() * MAX_USED_PER_BUCKET
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.buckets)
    }

    #[inline(always)]
    pub fn prefetch(&self, key: u64) {
        if let Some(bucket) = self.buckets.get(self.home(key)) {
            prefetch(bucket);
        }
    }

    /// The key's row, found without touching any row. `ABSENT` is certain; any other answer is nearly
    /// always right, but may be another key's row or none at all.
    #[inline(always)]
    pub fn guess(&self, key: u64) -> u32 {
        let (mut place, tag) = (self.home(key), self.tag(key));
        while let Some(bucket) = self.buckets.get(place) {
            // No branch, so that this compiles to a few vector instructions.
            let matching = |entry: u32| if entry & !self.row_mask == tag { entry } else { 0 };
            let found = bucket.iter().fold(0, |found, &entry| found | matching(entry)) & self.row_mask;
            if (found != 0) | (bucket[BUCKET_LEN - 1] == 0) {
                return found.wrapping_sub(1);
            }
            place = self.after(place);
        }
        ABSENT
    }

    /// The first row that may be the key's and that `is_match` accepts, or `ABSENT`.
    pub fn find(&self, key: u64, is_match: impl Fn(u32) -> bool) -> u32 {
        let (mut place, tag) = (self.home(key), self.tag(key));
        while let Some(bucket) = self.buckets.get(place) {
            for entry in bucket {
                let row = (entry ^ tag).wrapping_sub(1);
                if row < self.row_mask && is_match(row) {
                    return row;
                }
            }
            if bucket[BUCKET_LEN - 1] == 0 {
                break;
            }
            place = self.after(place);
        }
        ABSENT
    }

    /// There must be room, and the key must be new.
    #[inline(always)]
    pub fn insert(&mut self, key: u64, row: u32) {
        let (mut place, entry) = (self.home(key), self.tag(key) | (row + 1));
        while self.buckets[place][BUCKET_LEN - 1] != 0 {
            place = self.after(place);
        }
        let bucket = &mut self.buckets[place];
        bucket[used_entries(bucket)] = entry;
        self.used += 1;
    }

    /// `insert` for an empty index. Counting each bucket's entries spares a search of it.
    pub fn fill(&mut self, keys: impl Iterator<Item = (u64, u32)>) {
        let mut lens = vec![0u8; self.buckets.len()];
        for (key, row) in keys {
            let mut place = self.home(key);
            while usize::from(lens[place]) == BUCKET_LEN {
                place = self.after(place);
            }
            self.buckets[place][usize::from(lens[place])] = self.tag(key) | (row + 1);
            lens[place] += 1;
            self.used += 1;
        }
    }

    /// The key must be there, with this row.
    pub fn remove(&mut self, key: u64, row: u32) {
        let (mut place, entry) = (self.home(key), self.tag(key) | (row + 1));
        while !self.buckets[place].contains(&entry) {
            place = self.after(place);
        }
        let bucket = &mut self.buckets[place];
        let last = used_entries(bucket) - 1;
        // A full bucket must stay full, or the keys that spilled from it would be lost.
        let is_full = last == BUCKET_LEN - 1;
        let replacement = if is_full { !self.row_mask } else { bucket[last] };
        *bucket = bucket.map(|other| if other == entry { replacement } else { other });
        if !is_full {
            bucket[last] = 0;
            self.used -= 1;
        }
    }

    /// Files list keys in rising order. Unscrambled, they would all crowd one end of a growing index.
    #[inline(always)]
    fn home(&self, key: u64) -> usize {
        let scrambled = key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        ((scrambled * self.buckets.len() as u64) >> 32) as usize
    }

    #[inline(always)]
    fn tag(&self, key: u64) -> u32 {
        key as u32 & !self.row_mask
    }

    #[inline(always)]
    fn after(&self, place: usize) -> usize {
        if place + 1 == self.buckets.len() { 0 } else { place + 1 }
    }
}

#[inline(always)]
fn used_entries(bucket: &Bucket) -> usize {
    bucket.iter().map(|&entry| u32::from(entry != 0)).sum::<u32>() as usize
}
