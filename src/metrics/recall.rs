//! The share of rows whose own item is among the best `k` of all the rows' items, by inner product.
//!
//! No trainer sees all items, so the counts are the vectors themselves, and the search runs when they have been
//! merged. Where rows are too many, those with the lowest hashes stay, which no order of merging changes.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use wire::{Codec, Malformed, Reader};

use super::definition::{Definition, Scores};
use crate::math::hash;
use crate::math::nearest::ItemVectorsBuilder;
use crate::team::Team;

pub(super) const RECALL: Definition<Recall> =
    Definition { add: |recall, scores, _| recall.add(scores), value: Recall::value, better: |a, b| a > b };

/// What the rows and the items may take, in floats, with what each takes besides its vector.
const MAX_ROW_FLOATS: usize = 1 << 24;
const MAX_ITEM_FLOATS: usize = 1 << 28;
const ENTRY_FLOATS: usize = 16;
/// The search stays within this many multiplications, a few seconds, since the coordinator makes it.
const MAX_WORK: usize = 1 << 37;
/// Besides its multiplications, a score costs about this many.
const SCORE_WORK: usize = 8;
const RESULTS_AT_ONCE: usize = 1 << 16;
/// Weights are counted in units of 2⁻⁴⁰ and up to 2⁴⁸, as an AUC's are.
const WEIGHT_UNITS: f64 = (1u64 << 40) as f64;
const MAX_WEIGHT: f32 = (1u64 << 48) as f32;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Recall {
    k: usize,
    /// 0 before the first row.
    dim: usize,
    /// By the hash of their query and item, so that equal rows are one.
    rows: BTreeMap<u64, Row>,
    has_dropped_rows: bool,
    /// An item whose rows give it several vectors has the least, by their bits.
    items: BTreeMap<u64, Vec<f32>>,
    has_too_many_items: bool,
}

wire::record! {
    #[derive(Clone, Debug, PartialEq)]
    struct Row {
        query: Vec<f32>,
        item: u64,
        weight: u128,
    }
}

impl Recall {
    /// `scores` has each row's query, `labels` its item's vector, and `groups` its item.
    fn add(&mut self, Scores { scores, labels, weights, groups, k }: Scores<'_>) {
        let Some(items) = groups.filter(|items| !items.is_empty()) else { return };
        (self.k, self.dim) = (k, scores.len() / items.len());
        let vectors = scores.chunks_exact(self.dim).zip(labels.chunks_exact(self.dim));
        for (row, ((query, vector), &item)) in vectors.zip(items).enumerate() {
            self.add_item(item, vector);
            let weight = weights.map_or(1.0, |weights| weights[row]).min(MAX_WEIGHT);
            let weight = (f64::from(weight) * WEIGHT_UNITS) as u128;
            if weight > 0 {
                let key = bits(query).fold(item, |key, bits| hash::mix(key ^ u64::from(bits)));
                self.add_row(key, query, item, weight);
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        // Only a faulty peer sends vectors of another size.
        if other.dim == 0 || ![0, other.dim].contains(&self.dim) {
            return;
        }
        (self.k, self.dim) = (other.k, other.dim);
        self.has_dropped_rows |= other.has_dropped_rows;
        if other.has_too_many_items {
            (self.has_too_many_items, self.items) = (true, BTreeMap::new());
        }
        other.items.iter().for_each(|(&item, vector)| self.add_item(item, vector));
        other.rows.iter().for_each(|(&key, row)| self.add_row(key, &row.query, row.item, row.weight));
    }

    fn add_item(&mut self, item: u64, vector: &[f32]) {
        match self.items.entry(item) {
            _ if self.has_too_many_items => {}
            Entry::Vacant(place) => _ = place.insert(vector.into()),
            Entry::Occupied(known) if bits(vector).lt(bits(known.get())) => *known.into_mut() = vector.into(),
            Entry::Occupied(_) => {}
        }
        if self.items.len() > self.most(MAX_ITEM_FLOATS) {
            (self.has_too_many_items, self.items) = (true, BTreeMap::new());
        }
    }

    fn add_row(&mut self, key: u64, query: &[f32], item: u64, weight: u128) {
        let row = self.rows.entry(key).or_insert_with(|| Row { query: query.into(), item, weight: 0 });
        row.weight = row.weight.saturating_add(weight);
        if self.rows.len() > self.most(MAX_ROW_FLOATS) {
            self.has_dropped_rows = true;
            self.rows.pop_last();
        }
    }

    fn most(&self, floats: usize) -> usize {
        floats / self.dim.saturating_add(ENTRY_FLOATS)
    }

    /// The rows that the search has time for.
    fn searched_rows(&self) -> usize {
        let row_work = self.items.len().saturating_mul(self.dim.saturating_add(SCORE_WORK));
        self.rows.len().min((MAX_WORK / row_work.max(1)).max(1))
    }

    /// True of a pass of training, whose vectors change from step to step.
    pub fn is_unmeasured(&self) -> bool {
        self.dim == 0
    }

    /// Says so when only some of the rows are counted.
    pub fn note(&self) -> Option<String> {
        let rows = self.searched_rows();
        (self.has_dropped_rows || rows < self.rows.len()).then(|| format!("from a sample of {rows} rows"))
    }

    fn value(&self) -> Result<f64, String> {
        if self.has_too_many_items {
            return Err(format!("more than {} items", self.most(MAX_ITEM_FLOATS)));
        }
        if self.rows.is_empty() {
            return Err("no rows".into());
        }
        let (keys, mut vectors): (Vec<u64>, _) =
            (self.items.keys().copied().collect(), ItemVectorsBuilder::new(self.dim));
        self.items.values().for_each(|vector| vectors.push(vector));
        let (vectors, team) = (vectors.finish(), Team::new(1));
        // The rows of one query share a search.
        let mut rows: Vec<&Row> = self.rows.values().take(self.searched_rows()).collect();
        rows.sort_by(|a, b| bits(&a.query).cmp(bits(&b.query)));
        let queries: Vec<&[&Row]> = rows.chunk_by(|a, b| a.query == b.query).collect();
        let (mut hits, mut all) = (0u128, 0u128);
        for queries in queries.chunks(RESULTS_AT_ONCE.div_ceil(self.k.max(1))) {
            let floats: Vec<f32> = queries.iter().flat_map(|rows| &rows[0].query).copied().collect();
            for (rows, best) in queries.iter().zip(vectors.search(&team, &floats, self.k, &|_, _| false)) {
                for row in *rows {
                    let is_hit = best.iter().any(|found| keys[found.item as usize] == row.item);
                    hits = hits.saturating_add(row.weight * u128::from(is_hit));
                    all = all.saturating_add(row.weight);
                }
            }
        }
        Ok(hits as f64 / all.max(1) as f64)
    }
}

fn bits(vector: &[f32]) -> impl Iterator<Item = u32> {
    vector.iter().map(|value| value.to_bits())
}

impl Codec for Recall {
    fn put(&self, out: &mut Vec<u8>) {
        ((self.k, self.dim), (self.has_dropped_rows, self.has_too_many_items)).put(out);
        put_map(&self.rows, out);
        put_map(&self.items, out);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let ((k, dim), (has_dropped_rows, has_too_many_items)) = reader.take()?;
        let rows: Vec<(u64, Row)> = reader.take()?;
        let items: Vec<(u64, Vec<f32>)> = reader.take()?;
        let mut vectors = rows.iter().map(|(_, row)| &row.query).chain(items.iter().map(|item| &item.1));
        if vectors.any(|vector| vector.is_empty() || vector.len() != dim) {
            return Err(Malformed("the vectors of a recall differ in size"));
        }
        let (rows, items) = (rows.into_iter().collect(), items.into_iter().collect());
        Ok(Self { k, dim, rows, has_dropped_rows, items, has_too_many_items })
    }
}

/// As a list of pairs.
fn put_map<T: Codec>(map: &BTreeMap<u64, T>, out: &mut Vec<u8>) {
    (map.len() as u32).put(out);
    for (key, value) in map {
        key.put(out);
        value.put(out);
    }
}
