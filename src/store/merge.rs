//! Sums several trainers' gradients for a range of shards, in trainer order.

use std::ops::Range;

use super::spec::keys_in;
use super::step::PushedGradients;
use crate::batch::shard_of;

/// One table's part of a push: distinct keys grouped by rising shard, and what goes with each.
#[derive(Clone, Copy)]
pub(super) struct TablePush<'a> {
    pub keys: &'a [u64],
    /// The rows that the keys had when they were pulled.
    pub handles: &'a [u32],
    pub gradients: &'a [f32],
    /// Empty when the table admits every id.
    pub counts: &'a [u32],
}

impl<'a> TablePush<'a> {
    pub fn of(push: &PushedGradients<'a>, table: usize) -> Self {
        Self {
            keys: &push.keys[table],
            handles: &push.handles.rows[table],
            gradients: push.tables[table],
            counts: push.counts.get(table).map_or(&[], |counts| counts),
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
pub(super) struct PushMerger {
    keys: Vec<u64>,
    handles: Vec<u32>,
    gradients: Vec<f32>,
    counts: Vec<u32>,
    /// An open-addressed map from keys to their places in `keys`, plus one.
    places: Vec<u32>,
}

impl PushMerger {
    pub fn merge<'a>(&'a mut self, pushes: impl Iterator<Item = TablePush<'a>>, dim: usize) -> TablePush<'a> {
        // Each push, with how much of it is done.
        let mut pushes: Vec<_> =
            pushes.filter(|pushed| !pushed.keys.is_empty()).map(|pushed| (pushed, 0)).collect();
        if let [(only, _)] = pushes[..] {
            return only;
        }
        self.keys.clear();
        self.handles.clear();
        self.gradients.clear();
        self.counts.clear();
        let total: usize = pushes.iter().map(|(pushed, _)| pushed.keys.len()).sum();
        self.places.clear();
        self.places.resize((4 * total).next_power_of_two().max(2), 0);
        let next_shard =
            |&(pushed, done): &(TablePush, usize)| pushed.keys.get(done).map(|&key| shard_of(key));
        while let Some(shard) = pushes.iter().filter_map(next_shard).min() {
            for (pushed, done) in &mut pushes {
                while next_shard(&(*pushed, *done)) == Some(shard) {
                    match dim {
                        1 => self.add(pushed, *done, 1),
                        _ => self.add(pushed, *done, dim),
                    }
                    *done += 1;
                }
            }
        }
        TablePush {
            keys: &self.keys,
            handles: &self.handles,
            gradients: &self.gradients,
            counts: &self.counts,
        }
    }

    #[inline(always)]
    fn add(&mut self, pushed: &TablePush, item: usize, dim: usize) {
        let (key, gradient) = (pushed.keys[item], &pushed.gradients[item * dim..][..dim]);
        let mask = self.places.len() - 1;
        let mut slot = (key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as usize & mask;
        while let Some(place) = (self.places[slot] as usize).checked_sub(1) {
            if self.keys[place] == key {
                let sums = &mut self.gradients[place * dim..][..dim];
                sums.iter_mut().zip(gradient).for_each(|(sum, term)| *sum += term);
                if let Some(&count) = pushed.counts.get(item) {
                    self.counts[place] = self.counts[place].saturating_add(count);
                }
                return;
            }
            slot = (slot + 1) & mask;
        }
        self.keys.push(key);
        self.handles.push(pushed.handles[item]);
        self.gradients.extend_from_slice(gradient);
        self.counts.extend(pushed.counts.get(item));
        self.places[slot] = self.keys.len() as u32;
    }
}
