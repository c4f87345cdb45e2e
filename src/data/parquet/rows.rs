//! Reads some columns of a file in slices of rows, on any number of threads.
//!
//! A column can only be decoded in order. So each job decodes the next slice of every column, whichever that is by
//! then, and begins with the columns that no other job is at. Once N jobs have ended, the first N slices are there.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::cells::ColumnCells;
use super::column::ColumnReader;
use super::fault::Fault;
use super::file::ParquetFile;
use crate::data::lock::lock;
use crate::error::Result;

/// A slice is about this large, so that it stays in cache until it is parsed.
const SLICE_BYTES: f64 = (512 << 10) as f64;
/// Each column of a slice has a fixed cost, which a wide table must not pay for every row.
const LEAST_COLUMN_BYTES: usize = 512;
/// No power of two, which would put the same row of every column in one set of the cache.
const MAX_SLICE_ROWS: u64 = 8000;

pub(crate) struct RowReader {
    pub file: Arc<ParquetFile>,
    /// The columns that are read.
    pub leaves: Vec<usize>,
    columns: Vec<Column>,
    plan: Mutex<SlicePlan>,
}

#[derive(Default)]
struct SlicePlan {
    /// The rows of the slices from number `taken` on.
    slices: VecDeque<std::ops::Range<u64>>,
    taken: usize,
}

#[derive(Default)]
struct Column {
    cursor: Mutex<Cursor>,
    decoded: Mutex<VecDeque<Result<ColumnCells, Fault>>>,
}

#[derive(Default)]
struct Cursor {
    next_slice: usize,
    /// A row group, its reader, and the row that this is at.
    open: Option<(usize, ColumnReader, u64)>,
}

impl RowReader {
    pub fn new(file: Arc<ParquetFile>, leaves: Vec<usize>) -> Self {
        let columns = leaves.iter().map(|_| Column::default()).collect();
        Self { file, leaves, columns, plan: Mutex::default() }
    }

    /// Asks for a slice from `start`, which is not before the last one's end, up to at most `end`. Gives its end.
    pub fn plan_slice(&self, start: u64, end: u64) -> u64 {
        let mut slice = start..start;
        if start < end {
            let (group, rows) = self.file.group_of(start);
            let row_bytes = self.file.group_bytes(group, &self.leaves) / (rows.end - rows.start) as f64;
            let bytes = SLICE_BYTES.max((LEAST_COLUMN_BYTES * self.leaves.len()) as f64);
            let count = ((bytes / row_bytes) as u64).clamp(1, MAX_SLICE_ROWS);
            slice.end = end.min(rows.end).min(start + count);
        }
        lock(&self.plan).slices.push_back(slice.clone());
        slice.end
    }

    /// To be called once for each slice that was planned.
    pub fn decode_slice(&self) {
        let mut busy = Vec::new();
        for (at, column) in self.columns.iter().enumerate() {
            match column.cursor.try_lock() {
                Ok(mut cursor) => self.decode_column(at, &mut cursor),
                Err(_) => busy.push(at),
            }
        }
        busy.into_iter().for_each(|at| self.decode_column(at, &mut lock(&self.columns[at].cursor)));
    }

    /// The next slice, once `decode_slice` has ended for it and for all before it.
    pub fn take_slice(&self) -> Result<Vec<ColumnCells>> {
        let mut plan = lock(&self.plan);
        plan.slices.pop_front();
        plan.taken += 1;
        drop(plan);
        let take = |(column, &leaf): (&Column, &usize)| {
            let cells = lock(&column.decoded).pop_front().expect("a slice is decoded before it is taken");
            cells.map_err(|fault| fault.at(&self.file.place_of(leaf)))
        };
        self.columns.iter().zip(&self.leaves).map(take).collect()
    }

    /// One slice on this thread, and its end.
    pub fn read_slice(&self, start: u64, end: u64) -> Result<(Vec<ColumnCells>, u64)> {
        let end = self.plan_slice(start, end);
        self.decode_slice();
        Ok((self.take_slice()?, end))
    }

    fn decode_column(&self, at: usize, cursor: &mut Cursor) {
        let plan = lock(&self.plan);
        let slice = plan.slices[cursor.next_slice - plan.taken].clone();
        drop(plan);
        cursor.next_slice += 1;
        let mut decode = || {
            if slice.is_empty() {
                return Ok(ColumnCells::default());
            }
            let (group, rows) = self.file.group_of(slice.start);
            let (mut reader, row) = match cursor.open.take().filter(|open| open.0 == group) {
                Some((_, reader, row)) => (reader, row),
                None => (self.file.column(group, self.leaves[at])?, rows.start),
            };
            reader.skip(slice.start - row)?;
            let cells = reader.read((slice.end - slice.start) as usize)?;
            cursor.open = (slice.end < rows.end).then_some((group, reader, slice.end));
            Ok(cells)
        };
        let cells = decode();
        lock(&self.columns[at].decoded).push_back(cells);
    }
}
