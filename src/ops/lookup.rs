//! Walks over the ids of a batch, for the ops that read a table.

use std::ops::Range;

use crate::batch::Bags;
use crate::math::{scan, with_avx2};

/// How many ids are sifted before those that passed are visited.
const SIFTED_IDS: usize = 1024;

/// One occurrence of an id.
#[derive(Clone, Copy)]
pub(crate) struct Occurrence {
    /// The id's index among its table's keys.
    pub key: u32,
    pub row: u32,
    /// Counted over all of the layer's id inputs.
    pub column: u32,
    /// What the id's table row is multiplied by.
    pub weight: f32,
}

/// One id input, as a layer reads it.
#[derive(Clone, Copy)]
pub(crate) struct LayerIds<'a> {
    pub bags: &'a Bags,
    pub key_indices: &'a [u32],
    pub first_column: usize,
    pub columns: usize,
    pub mean: bool,
}

impl LayerIds<'_> {
    /// Whether every bag is one id with the value 1.
    pub fn is_plain(&self) -> bool {
        self.bags.ends.is_empty() && self.bags.values.is_empty()
    }

    /// The key indices of the ids in `rows`.
    pub fn key_indices_of(&self, rows: Range<usize>) -> &[u32] {
        &self.key_indices[self.bag_start(rows.start * self.columns)..self.bag_start(rows.end * self.columns)]
    }

    #[inline(always)]
    pub fn for_each(&self, rows: Range<usize>, mut visit: impl FnMut(Occurrence)) {
        for row in rows {
            let first_bag = row * self.columns;
            let mut found = |column: usize, key, weight| {
                visit(Occurrence {
                    key,
                    row: row as u32,
                    column: (self.first_column + column) as u32,
                    weight,
                });
            };
            if self.is_plain() {
                for (column, &key) in self.key_indices[first_bag..][..self.columns].iter().enumerate() {
                    found(column, key, 1.0);
                }
                continue;
            }
            for column in 0..self.columns {
                let bag = self.bag_start(first_bag + column)..self.bag_start(first_bag + column + 1);
                let share = if self.mean { 1.0 / bag.len() as f32 } else { 1.0 };
                for id in bag {
                    found(
                        column,
                        self.key_indices[id],
                        self.bags.values.get(id).map_or(share, |value| value * share),
                    );
                }
            }
        }
    }

    /// Visits the ids that stand in sequences, each with its position. `sequences` are those of some rows.
    #[inline(always)]
    pub fn for_each_position(
        &self,
        first_row: usize,
        sequences: impl Iterator<Item = Range<usize>>,
        mut visit: impl FnMut(usize, Occurrence),
    ) {
        for (row, positions) in (first_row..).zip(sequences) {
            for column in 0..self.columns {
                for position in positions.clone() {
                    visit(position, self.before_end(row, column, positions.end - position));
                }
            }
        }
    }

    /// The id that stands so far before the end of a bag: 1 for its last.
    #[inline(always)]
    pub fn before_end(&self, row: usize, column: usize, distance: usize) -> Occurrence {
        let id = self.bag_start(row * self.columns + column + 1) - distance;
        Occurrence {
            key: self.key_indices[id],
            row: row as u32,
            column: (self.first_column + column) as u32,
            weight: self.bags.values.get(id).copied().unwrap_or(1.0),
        }
    }

    #[inline(always)]
    fn bag_start(&self, bag: usize) -> usize {
        if self.bags.ends.is_empty() || bag == 0 { bag } else { self.bags.ends[bag - 1] as usize }
    }
}

/// The occurrences of one input's ids in a batch.
pub(crate) struct Occurrences<'a> {
    pub ids: LayerIds<'a>,
    pub rows: usize,
    /// Only those of this run of keys, if it is given.
    pub keys: Option<Range<u32>>,
}

impl Occurrences<'_> {
    #[inline(always)]
    pub fn includes(&self, id: Occurrence) -> bool {
        self.keys.as_ref().is_none_or(|keys| keys.contains(&id.key))
    }

    /// In row order.
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(Occurrence)) {
        let Self { ids, rows, keys } = self;
        let Some(keys) = keys else { return ids.for_each(0..rows, visit) };
        let (columns, ends, mut bag) = (ids.columns as u32, &ids.bags.ends[..], 0);
        let mut found = [0; SIFTED_IDS];
        for (first, block) in (0..).step_by(SIFTED_IDS).zip(ids.key_indices.chunks(SIFTED_IDS)) {
            for id in sift(block, &keys, &mut found).iter().map(|&at| first + u32::from(at)) {
                let mut weight = 1.0;
                if ends.is_empty() {
                    bag = id;
                } else {
                    while ends[bag as usize] <= id {
                        bag += 1;
                    }
                    if ids.mean {
                        weight /= (ends[bag as usize] as usize - ids.bag_start(bag as usize)) as f32;
                    }
                }
                weight = ids.bags.values.get(id as usize).map_or(weight, |value| value * weight);
                let (key, column) = (ids.key_indices[id as usize], ids.first_column as u32 + bag % columns);
                visit(Occurrence { key, row: bag / columns, column, weight });
            }
        }
    }
}

/// Where in `keys` those stand that are `wanted`. Which they are cannot be predicted, so 64 are tested at once.
fn sift<'a>(keys: &[u32], wanted: &Range<u32>, found: &'a mut [u16; SIFTED_IDS]) -> &'a [u16] {
    let (start, len) = (wanted.start, wanted.end - wanted.start);
    let ((whole, rest), mut last) = (keys.as_chunks::<64>(), [u32::MAX; 64]);
    last[..rest.len()].copy_from_slice(rest);
    let count = with_avx2(
        #[inline(always)]
        || {
            let mut count = 0;
            for block in 0..keys.len().div_ceil(64) {
                let (keys, mut flags) = (whole.get(block).unwrap_or(&last), [0; 64]);
                for at in 0..64 {
                    flags[at] = if keys[at].wrapping_sub(start) < len { u8::MAX } else { 0 };
                }
                let mut mask = scan::mask(&flags, u8::MAX);
                let end = count + mask.count_ones() as usize;
                // Eight at a time, so that the loop's end can mostly be predicted. The surplus is overwritten.
                while count < end {
                    for found in &mut found[count..count + 8] {
                        *found = (64 * block) as u16 + mask.trailing_zeros() as u16;
                        mask &= mask.wrapping_sub(1);
                    }
                    count += 8;
                }
                count = end;
            }
            count
        },
    );
    &found[..count]
}

/// The gradients of a run of a table's keys.
pub(crate) struct KeyGradients<'a> {
    pub first_key: usize,
    pub gradients: &'a mut [f32],
}

impl KeyGradients<'_> {
    #[inline(always)]
    pub fn row(&mut self, id: Occurrence, dim: usize) -> &mut [f32] {
        &mut self.gradients[(id.key as usize - self.first_key) * dim..][..dim]
    }

    /// For a table with one weight a key.
    #[inline(always)]
    pub fn only(&mut self, id: Occurrence) -> &mut f32 {
        &mut self.gradients[id.key as usize - self.first_key]
    }
}
