//! A block of parsed rows, and how much memory a run of them takes.

use std::ops::Range;

use crate::batch::{Bags, Batch};
use crate::data::schema::{Format, Schema};
use crate::math::scan;

pub(super) struct RowBlock {
    pub rows: Batch,
    /// Where each row's kept text starts, and where the last ends.
    kept_bounds: Vec<usize>,
    /// For each id input, whether a batch of these rows needs no ends for its bags.
    pub needs_no_ends: Vec<bool>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct RowsSize {
    pub ids: u64,
    pub bytes: u64,
}

impl RowBlock {
    pub fn new(rows: Batch, schema: &Schema) -> Self {
        let ends = scan::positions(&rows.kept, *b"\n").map(|end| end + 1);
        let needs_no_ends = rows.ids.iter().map(|bags| needs_no_ends(bags, schema)).collect();
        Self { kept_bounds: [0].into_iter().chain(ends).collect(), needs_no_ends, rows }
    }

    pub fn kept(&self, row: usize) -> &[u8] {
        &self.rows.kept[self.kept_bounds[row]..self.kept_bounds[row + 1]]
    }

    /// It depends on these rows alone, so that where a buffer ends does not depend on where blocks do.
    pub fn size(&self, rows: Range<usize>) -> RowsSize {
        if rows.is_empty() {
            return RowsSize::default();
        }
        let width = |items: usize| items / self.rows.rows;
        let numbers: usize = self.rows.numbers.iter().map(|numbers| width(numbers.len())).sum();
        let (mut ids, mut bytes) = (0, rows.len() * numbers * size_of::<f32>());
        for bags in &self.rows.ids {
            let bags_a_row = width(bags.ends.len());
            let ids_before = |row: usize| match (row * bags_a_row).checked_sub(1) {
                Some(bag) => bags.ends[bag] as usize,
                None => row * width(bags.keys.len()),
            };
            let count = ids_before(rows.end) - ids_before(rows.start);
            let id_bytes = size_of::<u64>() + if bags.values.is_empty() { 0 } else { size_of::<f32>() };
            ids += count;
            bytes += count * id_bytes + rows.len() * bags_a_row * size_of::<u32>();
        }
        bytes += self.kept_bounds.get(rows.end).map_or(0, |end| end - self.kept_bounds[rows.start]);
        RowsSize { ids: ids as u64, bytes: bytes as u64 }
    }
}

/// Any column of Parquet may be a list, but most are none, and a step is much quicker with bags of one id.
pub(super) fn needs_no_ends(bags: &Bags, schema: &Schema) -> bool {
    let are_single = || bags.ends.iter().zip(1..).fold(true, |all, (&end, bags)| all & (end == bags));
    bags.ends.is_empty() || (schema.layout.format == Format::Parquet && are_single())
}

pub(super) fn count_ids(rows: &Batch) -> usize {
    rows.ids.iter().map(|bags| bags.keys.len()).sum()
}
