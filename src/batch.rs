//! The plain data that passes between the reader, the engine and the store.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use crate::math::counts_to_starts;

/// Keys are spread over this many virtual shards, whatever the number of servers.
pub(crate) const SHARDS: usize = 256;

/// A key is a hash, so its top byte spreads evenly, and key order is also shard order.
#[inline]
pub(crate) fn shard_of(key: u64) -> usize {
    (key >> 56) as usize
}

/// Parsed rows, laid out as the `data::Schema` that they were read with.
#[derive(Default)]
pub(crate) struct Batch {
    pub rows: usize,
    /// For each number input, `rows × width` values after their transform.
    pub numbers: Vec<Vec<f32>>,
    /// For each id input, its bags.
    pub ids: Vec<Bags>,
    /// What `sample` multiplies each row's weight by. Empty when the net does not sample.
    pub sample_weights: Vec<f32>,
    /// Where the rows of each group end. Empty unless the schema has a group.
    pub group_ends: Vec<u32>,
    /// The text of the kept columns: a tab after each cell, a line feed after each row.
    pub kept: Vec<u8>,
    /// The distinct keys that the rows use.
    pub keys: Keys,
    /// For each table, where its ids stand in `keys`.
    pub lookups: Vec<Lookup>,
    /// Set when the rows are one request's, and have a context.
    pub shared: Option<SharedColumns>,
}

/// What is known to be the same in every row of a batch.
#[derive(Clone, PartialEq)]
pub(crate) struct SharedColumns {
    /// For each number input, an item for each of a row's values.
    pub numbers: Vec<Vec<bool>>,
    /// For each id input, an item for each of a row's bags.
    pub ids: Vec<Vec<bool>>,
}

/// The hashed ids of one input: a bag for each row and column, in row-major order.
#[derive(Default)]
pub(crate) struct Bags {
    pub keys: Vec<u64>,
    /// Where each bag ends in `keys`. Empty when every bag holds exactly one id.
    pub ends: Vec<u32>,
    /// What each id's row is multiplied by. Empty when that is always 1.
    pub values: Vec<f32>,
}

impl Bags {
    /// Where a bag's ids lie in `keys`.
    pub fn range(&self, bag: usize) -> Range<usize> {
        match self.ends.get(bag) {
            Some(&end) => bag.checked_sub(1).map_or(0, |before| self.ends[before] as usize)..end as usize,
            None => bag..bag + 1,
        }
    }

    /// Appends a copy of one of its bags.
    pub fn repeat(&mut self, bag: usize) {
        let ids = self.range(bag);
        self.keys.extend_from_within(ids.clone());
        if !self.values.is_empty() {
            self.values.extend_from_within(ids);
        }
        if !self.ends.is_empty() {
            self.ends.push(self.keys.len() as u32);
        }
    }
}

/// How one table's ids map to its distinct keys.
#[derive(Default)]
pub(crate) struct Lookup {
    /// For each id input that reads the table, in `Schema::tables` order: each id's index among the keys.
    pub key_indices: Vec<Vec<u32>>,
}

/// For each table, distinct keys grouped by rising shard, so that a server's share is one range.
pub(crate) type Keys = Vec<Vec<u64>>;

/// The weights that one batch needs.
#[derive(Default)]
pub(crate) struct BatchWeights {
    /// Every dense tensor, end to end, in `store::Spec` order.
    pub dense: Vec<f32>,
    /// For each table, one row for each key.
    pub tables: Vec<Vec<f32>>,
}

/// Gradients summed over a batch's rows, not yet divided by their number. Shaped like `BatchWeights`.
#[derive(Default)]
pub(crate) struct Gradients {
    pub dense: Vec<f32>,
    pub tables: Vec<Vec<f32>>,
    /// For each table, how often each key occurred. Empty for a table without `min_count`.
    pub counts: Vec<Vec<u32>>,
}

impl Batch {
    /// Fills `keys` and `lookups`, given the id inputs of each table.
    /// Within a shard, keys stand in the order in which they first occur.
    pub fn find_keys(&mut self, tables: &[Vec<usize>]) {
        thread_local! {
            // One a thread rather than one a batch, so that it stays in that core's cache.
            static FINDER: RefCell<KeyFinder> = RefCell::new(KeyFinder::new());
        }
        self.keys.resize_with(tables.len(), Vec::new);
        self.lookups.resize_with(tables.len(), Lookup::default);
        for (table, inputs) in tables.iter().enumerate() {
            let (earlier_keys, keys) = self.keys.split_at_mut(table);
            let (earlier_lookups, lookups) = self.lookups.split_at_mut(table);
            let (keys, indices) = (&mut keys[0], &mut lookups[0].key_indices);
            if let Some(twin) = tables[..table].iter().position(|other| other == inputs) {
                keys.clone_from(&earlier_keys[twin]);
                indices.clone_from(&earlier_lookups[twin].key_indices);
                continue;
            }
            indices.resize_with(inputs.len(), Vec::new);
            let ids = inputs.iter().map(|&input| self.ids.get(input).map_or(&[][..], |bags| &bags.keys));
            FINDER.with_borrow_mut(|finder| finder.find(ids, keys, indices));
        }
    }
}

/// Scratch memory for deduplication.
struct KeyFinder {
    /// Random, so that no choice of ids makes probing slow. The result does not depend on it.
    multiplier: u64,
    /// An open-addressed set of indices into `distinct`.
    slots: Vec<u32>,
    distinct: Vec<u64>,
    /// Where each of `distinct` stands once grouped by shard.
    ranks: Vec<u32>,
}

impl KeyFinder {
    const EMPTY: u32 = u32::MAX;

    fn new() -> Self {
        let multiplier = RandomState::new().hash_one(0) | 1;
        Self { multiplier, slots: Vec::new(), distinct: Vec::new(), ranks: Vec::new() }
    }

    fn find<'a>(
        &mut self,
        inputs: impl Iterator<Item = &'a [u64]> + Clone,
        keys: &mut Vec<u64>,
        indices: &mut [Vec<u32>],
    ) {
        let total: usize = inputs.clone().map(<[u64]>::len).sum();
        self.slots.clear();
        self.slots.resize((2 * total).next_power_of_two().max(2), Self::EMPTY);
        self.distinct.resize(total, 0);
        let mut count = 0;
        for (ids, indices) in inputs.zip(&mut *indices) {
            indices.resize(ids.len(), 0);
            count = self.number(ids, indices, count);
        }
        self.group_by_shard(count as usize, keys);
        let ranks = &self.ranks[..];
        for indices in indices {
            indices.iter_mut().for_each(|found| *found = ranks[*found as usize]);
        }
    }

    /// Numbers ids by first occurrence, going on from `count`, and returns the new count.
    fn number(&mut self, ids: &[u64], indices: &mut [u32], mut count: u32) -> u32 {
        let (slots, distinct, multiplier) = (&mut self.slots[..], &mut self.distinct[..], self.multiplier);
        let (mask, shift) = (slots.len() - 1, 64 - slots.len().trailing_zeros());
        for (&key, found) in ids.iter().zip(indices) {
            // Whether an id is new cannot be predicted, so both cases take one path:
            // the key is written down in advance, and an empty slot leads to that copy.
            distinct[count as usize] = key;
            let mut at = (key.wrapping_mul(multiplier) >> shift) as usize;
            loop {
                let slot = slots[at];
                let index = slot.min(count);
                if distinct[index as usize] == key {
                    (slots[at], *found) = (index, index);
                    count += u32::from(slot == Self::EMPTY);
                    break;
                }
                at = (at + 1) & mask;
            }
        }
        count
    }

    fn group_by_shard(&mut self, count: usize, keys: &mut Vec<u64>) {
        let distinct = &self.distinct[..count];
        let mut next = [0; SHARDS];
        distinct.iter().for_each(|&key| next[shard_of(key)] += 1);
        counts_to_starts(&mut next);
        keys.resize(count, 0);
        self.ranks.resize(count, 0);
        for (&key, rank) in distinct.iter().zip(&mut self.ranks) {
            *rank = next[shard_of(key)];
            next[shard_of(key)] += 1;
            keys[*rank as usize] = key;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand_xoshiro::SplitMix64;
    use rand_xoshiro::rand_core::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn keys_are_distinct_grouped_by_shard_and_found_again() {
        let tables = [vec![0, 2], vec![1], vec![0, 2]];
        let mut random = SplitMix64::seed_from_u64(1);
        let mut batch = Batch::default();
        for (ids, vocabulary) in [(3000, 700), (0, 1), (1, 1), (64, 1), (257, 100_000)] {
            let mut id = || (random.next_u64() % vocabulary).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let mut bags = || Bags { keys: (0..ids).map(|_| id()).collect(), ..Bags::default() };
            batch.ids = vec![bags(), bags(), bags()];
            batch.find_keys(&tables);
            for ((inputs, keys), lookup) in tables.iter().zip(&batch.keys).zip(&batch.lookups) {
                let mut seen = std::collections::HashSet::new();
                let all = inputs.iter().flat_map(|&input| batch.ids[input].keys.iter().copied());
                let mut expected: Vec<u64> = all.filter(|&key| seen.insert(key)).collect();
                expected.sort_by_key(|&key| shard_of(key));
                assert_eq!(*keys, expected);
                for (&input, indices) in inputs.iter().zip(&lookup.key_indices) {
                    let found: Vec<u64> = indices.iter().map(|&found| keys[found as usize]).collect();
                    assert_eq!(found, batch.ids[input].keys);
                }
            }
        }
    }
}
