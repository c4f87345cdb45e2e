//! Sums several trainers' gradients for a range of shards, in trainer order.

use std::ops::Range;

use super::PushedGradients;
use super::spec::keys_in;
use crate::batch::shard_of;

/// One table's share of a push: distinct keys grouped by rising shard, and what goes with each.
#[derive(Clone, Copy)]
pub(super) struct Share<'a> {
    pub keys: &'a [u64],
    /// The rows that the keys had when they were pulled.
    pub handles: &'a [u32],
    pub gradients: &'a [f32],
    /// Empty when the table admits every id.
    pub counts: &'a [u32],
}

impl<'a> Share<'a> {
    pub fn of(push: &PushedGradients<'a>, table: usize) -> Self {
        Self {
            keys: &push.keys[table],
            handles: &push.handles.rows[table],
            gradients: &push.gradients.tables[table],
            counts: push.gradients.counts.get(table).map_or(&[], |counts| counts),
        }
    }

    pub fn within(self, shards: Range<usize>, dim: usize) -> Self {
        let range = keys_in(shards, self.keys);
        Self {
            keys: &self.keys[range.clone()],
            handles: &self.handles[range.clone()],
            gradients: &self.gradients[range.start * dim..range.end * dim],
            counts: self.counts.get(range).unwrap_or_default(),
        }
    }
}

#[derive(Default)]
pub(super) struct Merger {
    keys: Vec<u64>,
    handles: Vec<u32>,
    gradients: Vec<f32>,
    counts: Vec<u32>,
    /// An open-addressed map from keys to their places in `keys`, plus one.
    places: Vec<u32>,
}

impl Merger {
    pub fn merge<'a>(&'a mut self, shares: impl Iterator<Item = Share<'a>>, dim: usize) -> Share<'a> {
        // Each share, with how much of it is done.
        let mut shares: Vec<_> =
            shares.filter(|share| !share.keys.is_empty()).map(|share| (share, 0)).collect();
        if let [(only, _)] = shares[..] {
            return only;
        }
        self.keys.clear();
        self.handles.clear();
        self.gradients.clear();
        self.counts.clear();
        let total: usize = shares.iter().map(|(share, _)| share.keys.len()).sum();
        self.places.clear();
        self.places.resize((4 * total).next_power_of_two().max(2), 0);
        let next_shard = |&(share, done): &(Share, usize)| share.keys.get(done).map(|&key| shard_of(key));
        while let Some(shard) = shares.iter().filter_map(next_shard).min() {
            for (share, done) in &mut shares {
                while next_shard(&(*share, *done)) == Some(shard) {
                    match dim {
                        1 => self.add(share, *done, 1),
                        _ => self.add(share, *done, dim),
                    }
                    *done += 1;
                }
            }
        }
        Share { keys: &self.keys, handles: &self.handles, gradients: &self.gradients, counts: &self.counts }
    }

    #[inline(always)]
    fn add(&mut self, share: &Share, item: usize, dim: usize) {
        let (key, gradient) = (share.keys[item], &share.gradients[item * dim..][..dim]);
        let mask = self.places.len() - 1;
        let mut slot = (key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as usize & mask;
        while let Some(place) = (self.places[slot] as usize).checked_sub(1) {
            if self.keys[place] == key {
                let sums = &mut self.gradients[place * dim..][..dim];
                sums.iter_mut().zip(gradient).for_each(|(sum, term)| *sum += term);
                if let Some(&count) = share.counts.get(item) {
                    self.counts[place] = self.counts[place].saturating_add(count);
                }
                return;
            }
            slot = (slot + 1) & mask;
        }
        self.keys.push(key);
        self.handles.push(share.handles[item]);
        self.gradients.extend_from_slice(gradient);
        self.counts.extend(share.counts.get(item));
        self.places[slot] = self.keys.len() as u32;
    }
}
