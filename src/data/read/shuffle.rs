//! The shuffle buffer. It is filled, permuted and drained, so its start and a count say where a reader is.

use std::ops::Range;
use std::sync::Arc;

use super::blocks::{BlockReader, RowBlock};
use super::chunks::Polled;
use super::options::ReadOptions;
use super::position::{Position, RowCursor};
use crate::batch::{Bags, Batch};
use crate::data::parse::clear;
use crate::data::schema::Schema;
use crate::error::{Error, Result};
use crate::math::{copy_row, prefetch_row, random, with_avx2};

/// Of the bad rows that are passed over, only the first few are logged.
const LOGGED_BAD_ROWS: u64 = 5;
const PREFETCH_ROWS: usize = 16;

#[derive(Default)]
pub(super) struct ShuffleBuffer {
    blocks: Vec<Arc<RowBlock>>,
    /// Each row's block, and its place there.
    order: Vec<(u32, u32)>,
    pub start: Position,
    pub end: Position,
    pub fractions: Range<f64>,
}

impl ShuffleBuffer {
    pub fn empty_at(position: Position, fraction: f64) -> Self {
        Self { start: position.clone(), end: position, fractions: fraction..fraction, ..Self::default() }
    }

    pub fn rows(&self) -> usize {
        self.order.len()
    }

    /// Copies some of the rows into a batch, and finds their keys.
    pub fn gather(&self, rows: Range<usize>, schema: &Schema, batch: &mut Batch) {
        clear(batch, schema);
        let order = &self.order[rows];
        batch.rows = order.len();
        if !order.is_empty() {
            for (input, out) in batch.numbers.iter_mut().enumerate() {
                self.copy(order, out, |rows| &rows.numbers[input]);
            }
            self.copy(order, &mut batch.sample_weights, |rows| &rows.sample_weights);
            for (input, out) in batch.ids.iter_mut().enumerate() {
                if self.blocks[0].rows.ids[input].ends.is_empty() {
                    self.copy(order, &mut out.keys, |rows| &rows.ids[input].keys);
                    self.copy(order, &mut out.values, |rows| &rows.ids[input].values);
                } else {
                    self.copy_bags(order, input, out);
                }
            }
            for &(block, row) in order.iter().filter(|_| !schema.keep.is_empty()) {
                batch.kept.extend_from_slice(self.blocks[block as usize].kept(row as usize));
            }
        }
        batch.find_keys(&schema.tables);
    }

    /// Copies from an array that has the same number of items for every row.
    fn copy<T: Copy + Default>(
        &self,
        order: &[(u32, u32)],
        out: &mut Vec<T>,
        array: impl Fn(&Batch) -> &Vec<T>,
    ) {
        let width = array(&self.blocks[0].rows).len() / self.blocks[0].rows.rows;
        if width == 0 {
            return;
        }
        out.resize(order.len() * width, T::default());
        let mut rows = [&[][..]; PREFETCH_ROWS];
        // Each round finds and fetches one row, and copies the one that was found `PREFETCH_ROWS` rounds earlier.
        with_avx2(
            #[inline(always)]
            || {
                for at in 0..order.len() + PREFETCH_ROWS {
                    let slot = &mut rows[at % PREFETCH_ROWS];
                    if let Some(place) = at.checked_sub(PREFETCH_ROWS) {
                        copy_row(slot, &mut out[place * width..][..width]);
                    }
                    if let Some(&(block, row)) = order.get(at) {
                        *slot = &array(&self.blocks[block as usize].rows)[row as usize * width..][..width];
                        prefetch_row(slot);
                    }
                }
            },
        );
    }

    fn copy_bags(&self, order: &[(u32, u32)], input: usize, out: &mut Bags) {
        let width = self.blocks[0].rows.ids[input].ends.len() / self.blocks[0].rows.rows;
        for &(block, row) in order {
            let (bags, first) = (&self.blocks[block as usize].rows.ids[input], row as usize * width);
            let (start, ends) =
                (first.checked_sub(1).map_or(0, |before| bags.ends[before]), &bags.ends[first..][..width]);
            let (ids, base) = (start as usize..ends[width - 1] as usize, out.keys.len() as u32);
            out.ends.extend(ends.iter().map(|end| end - start + base));
            out.values.extend_from_slice(bags.values.get(ids.clone()).unwrap_or_default());
            out.keys.extend_from_slice(&bags.keys[ids]);
        }
    }
}

/// What keeps a buffer from taking more rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FillState {
    /// It has as many as were asked for, and room for more.
    Enough,
    Full,
    Quiet,
    End,
}

/// A block that is partly used.
struct PartlyUsedBlock {
    block: Arc<RowBlock>,
    used: usize,
    /// The rows before the bad row that is one too many, or all.
    usable: usize,
    fraction_before: f64,
}

/// Fills one buffer after another.
pub(super) struct BufferFiller {
    blocks: BlockReader,
    options: ReadOptions,
    max_bad_rows: u64,
    capacity: usize,
    buffer: ShuffleBuffer,
    /// The place after the buffer's last row.
    row_cursor: RowCursor,
    /// Rows after the cursor that an earlier reader used.
    rows_to_skip: usize,
    current: Option<PartlyUsedBlock>,
    bad_rows: u64,
    fraction: Option<f64>,
    /// Why the buffer takes no more. An error waits here until the rows before it are used.
    stop: Option<Result<FillState>>,
}

impl BufferFiller {
    pub fn new(blocks: BlockReader, options: ReadOptions, max_bad_rows: u64, position: &Position) -> Self {
        let capacity =
            options.shuffle_buffer.max(1).div_ceil(options.batch_size).saturating_mul(options.batch_size);
        Self {
            blocks,
            options,
            max_bad_rows,
            capacity,
            buffer: ShuffleBuffer::empty_at(Position { taken: 0, ..position.clone() }, 0.0),
            row_cursor: position.start.clone(),
            rows_to_skip: position.start.rows,
            current: None,
            bad_rows: position.start.bad_rows,
            fraction: None,
            stop: None,
        }
    }

    pub fn rows(&self) -> usize {
        self.buffer.rows()
    }

    /// Adds rows until the buffer has this many, or something stops it.
    pub fn fill(&mut self, rows: usize) -> Result<FillState> {
        while self.stop.is_none() && self.rows() < rows {
            match self.current.take() {
                Some(current) => self.take_rows(current, rows.min(self.capacity) - self.rows()),
                None => match self.blocks.next() {
                    Ok(Polled::Ready(block)) => self.current = Some(self.begin_block(block)),
                    Ok(Polled::Quiet) => return Ok(FillState::Quiet),
                    Ok(Polled::End) => self.stop = Some(Ok(FillState::End)),
                    Err(error) => self.stop = Some(Err(error)),
                },
            }
        }
        self.stop.clone().unwrap_or(Ok(FillState::Enough))
    }

    fn begin_block(&mut self, block: RowBlock) -> PartlyUsedBlock {
        self.row_cursor = RowCursor { cursor: block.place.start.clone(), rows: 0, bad_rows: self.bad_rows };
        if self.rows() == 0
            && self.rows_to_skip == 0
            && self.buffer.start.start.cursor.name != self.row_cursor.cursor.name
        {
            // Names the followed file, so that a restart finds the same one first.
            self.buffer.start.start = self.row_cursor.clone();
        }
        let mut usable = block.rows.rows;
        for bad in &block.bad_rows {
            if self.bad_rows >= self.max_bad_rows {
                usable = bad.after;
                break;
            }
            self.bad_rows += 1;
            if self.bad_rows <= LOGGED_BAD_ROWS && self.options.pass == 0 {
                let rest =
                    if self.bad_rows == LOGGED_BAD_ROWS { " (further ones are only counted)" } else { "" };
                let line = block.place.file.describe_line(bad.line);
                log::warn!("skipped a bad row: {line}: {}{rest}", bad.fault);
            }
        }
        let used = self.rows_to_skip.min(usable);
        self.rows_to_skip -= used;
        let first_fraction = if block.place.end.offset.is_some() { block.place.fraction } else { 0.0 };
        let fraction_before = *self.fraction.get_or_insert(first_fraction);
        PartlyUsedBlock { block: Arc::new(block), used, usable, fraction_before }
    }

    fn take_rows(&mut self, mut current: PartlyUsedBlock, most: usize) {
        let (ShuffleBuffer { blocks, order, .. }, block) = (&mut self.buffer, &current.block);
        let rows = current.used..current.used + most.min(current.usable - current.used);
        if !rows.is_empty() && blocks.last().is_none_or(|last| !Arc::ptr_eq(last, block)) {
            blocks.push(block.clone());
        }
        order.extend(rows.clone().map(|row| (blocks.len() as u32 - 1, row as u32)));
        (current.used, self.row_cursor.rows) = (rows.end, rows.end);
        let share = if block.rows.rows > 0 { rows.end as f64 / block.rows.rows as f64 } else { 1.0 };
        self.fraction =
            Some(current.fraction_before + share * (block.place.fraction - current.fraction_before));
        let full = order.len() == self.capacity;
        let excess = block.bad_rows.get((self.bad_rows - self.row_cursor.bad_rows) as usize);
        if rows.end < current.usable || (full && excess.is_some()) {
            self.current = Some(current);
        } else if let Some(bad) = excess {
            let advice = match self.max_bad_rows {
                0 => "--max-bad-rows N skips up to N bad rows".into(),
                most => format!("that is more bad rows than --max-bad-rows {most}"),
            };
            let error = Error::input(format!("{} ({advice})", bad.fault))
                .at(block.place.file.describe_line(bad.line));
            self.stop = Some(Err(block.place.file.origin.explain(error)));
        } else {
            self.row_cursor = RowCursor { cursor: block.place.end.clone(), rows: 0, bad_rows: self.bad_rows };
            self.stop = block.place.ends_buffer.then_some(Ok(FillState::Full));
            self.blocks.spare_rows.extend(Arc::into_inner(current.block).map(|block| block.rows));
        }
        if full {
            self.stop = Some(Ok(FillState::Full));
        }
    }

    /// Shuffles the buffer and hands it over, and begins the next.
    pub fn finish(&mut self) -> ShuffleBuffer {
        self.stop.take_if(|stop| *stop == Ok(FillState::Full));
        if self.options.shuffle_buffer > 1 {
            let seed = self.options.seed_for("shuffle", [self.options.pass, self.buffer.start.buffer]);
            for at in 1..self.rows() {
                self.buffer.order.swap(at, random::below(seed, at as u64, at as u64 + 1) as usize);
            }
        }
        let number = self.buffer.start.buffer + u64::from(self.rows() > 0);
        let start = self.row_cursor.clone();
        let end = Position { start, buffer: number, taken: 0, skipped_rows: self.bad_rows };
        let fraction = self.fraction.unwrap_or(1.0);
        let buffer = std::mem::replace(&mut self.buffer, ShuffleBuffer::empty_at(end.clone(), fraction));
        ShuffleBuffer { end, fractions: buffer.fractions.start..fraction, ..buffer }
    }

    /// Takes back a drained buffer's memory, unless a job still reads it.
    pub fn recycle(&mut self, buffer: Arc<ShuffleBuffer>) {
        let Some(ShuffleBuffer { mut blocks, mut order, .. }) = Arc::into_inner(buffer) else { return };
        self.blocks.spare_rows.extend(blocks.drain(..).filter_map(Arc::into_inner).map(|block| block.rows));
        if self.buffer.order.capacity() == 0 {
            order.clear();
            (self.buffer.blocks, self.buffer.order) = (blocks, order);
        }
    }
}
