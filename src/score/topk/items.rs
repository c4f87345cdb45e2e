//! The items to choose from: their ids and their vectors.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::tower::Tower;
use crate::data::DataSource;
use crate::error::{Error, Result};
use crate::math::hash;
use crate::math::nearest::{ItemVectors, ItemVectorsBuilder};
use crate::os;
use crate::store::size_text;
use crate::team::Team;

/// What an item takes besides its vector and the text of its id.
const ITEM_BYTES: usize = 48;

pub(super) struct Items {
    pub vectors: ItemVectors,
    pub ids: ItemIds,
}

pub(super) struct ItemIds {
    text: Vec<u8>,
    /// Where each id starts in `text`, and where the last ends.
    bounds: Vec<usize>,
    /// By the hash of their text.
    places: HashMap<u64, u32>,
}

impl Items {
    /// Of the rows with one id, the first counts.
    pub fn read(tower: Tower<'_>, source: &DataSource, id: &str, team: &Team) -> Result<Self> {
        let (dim, memory) = (tower.dim(), os::total_memory_bytes().unwrap_or(u64::MAX));
        let mut ids = ItemIds { text: Vec::new(), bounds: vec![0], places: HashMap::new() };
        let (mut vectors, mut repeats) = (ItemVectorsBuilder::new(dim), 0u64);
        tower.read(source, vec![id.into()], team, &mut |batch, cells| {
            let count = ids.places.len() + cells.len();
            let bytes = count as u64 * (dim * size_of::<f32>() + ITEM_BYTES) as u64 + ids.text.len() as u64;
            if bytes > memory / 4 * 3 || count > u32::MAX as usize {
                return Err(Error::input(format!(
                    "the first {count} items take {} of this host's {}; search the items in several parts",
                    size_text(bytes),
                    size_text(memory)
                )));
            }
            for (vector, cell) in batch.chunks_exact(dim).zip(cells) {
                if ids.add(&cell[..cell.len() - 1]) {
                    vectors.push(vector);
                } else {
                    repeats += 1;
                }
            }
            Ok(true)
        })?;
        if ids.places.is_empty() {
            return Err(Error::input("the data has no rows"));
        }
        if repeats > 0 {
            log::info!("{repeats} rows of --items repeat an earlier row's {id:?}, and are left out");
        }
        Ok(Self { vectors: vectors.finish(), ids })
    }
}

impl ItemIds {
    /// Tells whether the id is new.
    fn add(&mut self, id: &[u8]) -> bool {
        let next = self.places.len() as u32;
        let Entry::Vacant(place) = self.places.entry(text_key(id)) else { return false };
        place.insert(next);
        self.text.extend_from_slice(id);
        self.bounds.push(self.text.len());
        true
    }

    pub fn text(&self, item: u32) -> &[u8] {
        &self.text[self.bounds[item as usize]..self.bounds[item as usize + 1]]
    }

    pub fn find(&self, id: &[u8]) -> Option<u32> {
        self.places.get(&text_key(id)).copied()
    }
}

/// Texts are told apart as ids are in a table.
pub(super) fn text_key(text: &[u8]) -> u64 {
    hash::key(0, text)
}
