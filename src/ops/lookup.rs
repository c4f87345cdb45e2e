//! Walks over the ids of a batch, for the ops that read a table.

use std::ops::Range;

use crate::batch::Bags;

/// One occurrence of an id.
#[derive(Clone, Copy, Default)]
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

    #[inline(always)]
    fn bag_start(&self, bag: usize) -> usize {
        if self.bags.ends.is_empty() || bag == 0 { bag } else { self.bags.ends[bag - 1] as usize }
    }
}

/// Occurrences of ids, in row order.
pub(crate) enum Occurrences<'a> {
    /// All those of an input, in this many rows.
    All(LayerIds<'a>, usize),
    Listed(&'a [Occurrence]),
}

impl Occurrences<'_> {
    #[inline(always)]
    pub fn for_each(self, visit: impl FnMut(Occurrence)) {
        match self {
            Self::All(ids, rows) => ids.for_each(0..rows, visit),
            Self::Listed(occurrences) => occurrences.iter().copied().for_each(visit),
        }
    }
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
