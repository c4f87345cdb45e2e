//! A block of parsed rows, laid out for being picked out at random.

use std::ops::Range;

use byteorder::{ByteOrder, NativeEndian};

use crate::batch::{Bags, Batch};
use crate::error::{Error, Result};
use crate::math::scan;
use crate::os::{Arena, ArenaSlice};

/// Rows that take less than this get memory of their own, and not a part of a huge page.
const MIN_ARENA_BYTES: usize = 64 << 10;

/// Whatever has the same size in every row stands together, row by row, on huge pages where the system has them.
/// A row then costs one walk of the page tables and a few cache lines, however many inputs it has.
#[derive(Default)]
pub(super) struct RowBlock {
    pub rows: usize,
    row_bytes: usize,
    packed: ArenaSlice<u8>,
    /// How many bytes each of `fixed_arrays` has in a row.
    widths: Vec<usize>,
    /// For each id input, its bags if they vary in length, or else nothing.
    pub ragged: Vec<Bags>,
    fixed_ids_a_row: usize,
    kept: Vec<u8>,
    /// Where each row's kept text starts, and where the last ends.
    kept_bounds: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct RowsSize {
    pub ids: u64,
    pub bytes: u64,
}

enum BatchArray<'a> {
    Numbers(&'a mut Vec<f32>),
    Keys(&'a mut Vec<u64>),
}

/// The arrays of a batch that can have the same number of items for every row.
fn fixed_arrays(batch: &mut Batch) -> impl Iterator<Item = BatchArray<'_>> {
    let numbers = batch.numbers.iter_mut().chain([&mut batch.sample_weights]).map(BatchArray::Numbers);
    let ids = batch.ids.iter_mut();
    numbers
        .chain(ids.flat_map(|bags| [BatchArray::Keys(&mut bags.keys), BatchArray::Numbers(&mut bags.values)]))
}

impl RowBlock {
    /// Replaces the rows with those of a batch, and leaves that in no useful state.
    pub fn pack(&mut self, batch: &mut Batch, arena: &Arena<u8>) -> Result<()> {
        self.rows = batch.rows;
        self.ragged.resize_with(batch.ids.len(), Bags::default);
        for (from, to) in batch.ids.iter_mut().zip(&mut self.ragged) {
            if from.ends.is_empty() {
                *to = Bags::default();
            } else {
                move_items(&mut from.keys, &mut to.keys);
                move_items(&mut from.ends, &mut to.ends);
                move_items(&mut from.values, &mut to.values);
            }
        }
        move_items(&mut batch.kept, &mut self.kept);
        self.kept_bounds.clear();
        self.kept_bounds
            .extend([0].into_iter().chain(scan::positions(&self.kept, *b"\n").map(|end| end + 1)));

        let rows = self.rows.max(1);
        self.fixed_ids_a_row = count_ids(batch) / rows;
        self.widths.clear();
        self.widths.extend(fixed_arrays(batch).map(|array| match array {
            BatchArray::Numbers(numbers) => size_of_val(&numbers[..]) / rows,
            BatchArray::Keys(keys) => size_of_val(&keys[..]) / rows,
        }));
        self.row_bytes = self.widths.iter().sum();
        let bytes = self.rows * self.row_bytes;
        if self.packed.len() < bytes {
            let memory =
                if bytes < MIN_ARENA_BYTES { ArenaSlice::new(bytes) } else { arena.take(bytes + bytes / 32) };
            self.packed = memory
                .map_err(|_| Error::failure("out of memory for parsed rows; lower --shuffle-buffer"))?;
        }
        let mut start = 0;
        for (array, &width) in fixed_arrays(batch).zip(&self.widths).filter(|(_, width)| **width > 0) {
            let places = self.packed[..bytes]
                .chunks_exact_mut(self.row_bytes)
                .map(|row| &mut row[start..start + width]);
            match array {
                BatchArray::Numbers(numbers) if width == size_of::<f32>() => {
                    places.zip(numbers).for_each(|(to, number)| NativeEndian::write_f32(to, *number));
                }
                BatchArray::Numbers(numbers) => {
                    let rows = numbers.chunks_exact(width / size_of::<f32>());
                    places.zip(rows).for_each(|(to, row)| NativeEndian::write_f32_into(row, to));
                }
                BatchArray::Keys(keys) => {
                    let rows = keys.chunks_exact(width / size_of::<u64>());
                    places.zip(rows).for_each(|(to, row)| NativeEndian::write_u64_into(row, to));
                }
            }
            start += width;
        }
        Ok(())
    }

    #[inline]
    pub fn packed_row(&self, row: usize) -> &[u8] {
        &self.packed[row * self.row_bytes..][..self.row_bytes]
    }

    /// Appends packed rows, of this block or of others of its schema, to a batch.
    pub fn unpack(&self, rows: &[&[u8]], batch: &mut Batch) {
        let mut start = 0;
        for (array, &width) in fixed_arrays(batch).zip(&self.widths).filter(|(_, width)| **width > 0) {
            let cells = rows.iter().map(|row| &row[start..start + width]);
            match array {
                BatchArray::Numbers(numbers) if width == size_of::<f32>() => {
                    numbers.extend(cells.map(NativeEndian::read_f32));
                }
                BatchArray::Numbers(numbers) => cells.for_each(|cell| {
                    numbers.extend(cell.as_chunks().0.iter().map(|&bytes| f32::from_ne_bytes(bytes)));
                }),
                BatchArray::Keys(keys) => cells.for_each(|cell| {
                    keys.extend(cell.as_chunks().0.iter().map(|&bytes| u64::from_ne_bytes(bytes)));
                }),
            }
            start += width;
        }
    }

    pub fn kept(&self, row: usize) -> &[u8] {
        &self.kept[self.kept_bounds[row]..self.kept_bounds[row + 1]]
    }

    /// It depends on these rows alone, so that where a buffer ends does not depend on where blocks do.
    pub fn size(&self, rows: Range<usize>) -> RowsSize {
        let (mut ids, mut bytes) = (rows.len() * self.fixed_ids_a_row, rows.len() * self.row_bytes);
        for bags in self.ragged.iter().filter(|bags| !bags.ends.is_empty()) {
            let bags_a_row = bags.ends.len() / self.rows;
            let ids_before =
                |row: usize| (row * bags_a_row).checked_sub(1).map_or(0, |bag| bags.ends[bag] as usize);
            let count = ids_before(rows.end) - ids_before(rows.start);
            let id_bytes = size_of::<u64>() + if bags.values.is_empty() { 0 } else { size_of::<f32>() };
            ids += count;
            bytes += count * id_bytes + rows.len() * bags_a_row * size_of::<u32>();
        }
        bytes += self.kept_bounds.get(rows.end).map_or(0, |end| end - self.kept_bounds[rows.start]);
        RowsSize { ids: ids as u64, bytes: bytes as u64 }
    }
}

/// Leaves little room to spare, since a shuffle buffer holds many blocks.
fn move_items<T>(from: &mut Vec<T>, to: &mut Vec<T>) {
    if !(from.len()..=2 * from.len()).contains(&to.capacity()) {
        *to = Vec::with_capacity(from.len() + from.len() / 16);
    }
    to.clear();
    to.append(from);
}

pub(super) fn count_ids(rows: &Batch) -> usize {
    rows.ids.iter().map(|bags| bags.keys.len()).sum()
}
