//! Turns one row's columns into the numbers and keys that a schema asks for.

use std::ops::Range;

use super::encode_ids::push_single_ids;
use super::encoder::Encoder;
use super::row::{Codes, RowColumns, keep};
use crate::batch::{Bags, Batch};
use crate::data::message::{RowError, quoted};
use crate::data::schema::Schema;

/// Empties a batch for rows of this schema, and keeps its memory.
pub(crate) fn clear(batch: &mut Batch, schema: &Schema) {
    batch.rows = 0;
    batch.numbers.resize_with(schema.numbers.len(), Vec::new);
    batch.numbers.iter_mut().for_each(Vec::clear);
    batch.ids.resize_with(schema.ids.len(), Bags::default);
    for Bags { keys, ends, values } in &mut batch.ids {
        keys.clear();
        ends.clear();
        values.clear();
    }
    batch.sample_weights.clear();
    batch.group_ends.clear();
    batch.kept.clear();
    batch.shared = None;
}

impl Encoder {
    /// Adds a row. After an error the batch is as it was.
    #[inline]
    pub fn push(
        &self,
        row: &impl RowColumns,
        has_invalid_utf8: bool,
        batch: &mut Batch,
    ) -> Result<(), RowError> {
        if has_invalid_utf8 {
            self.check_encoding(row)?;
        }
        let (rows, kept) = (batch.rows, batch.kept.len());
        self.encode(row, batch).inspect_err(|_| self.truncate(batch, rows, kept))
    }

    /// Adds rows that are nothing but their codes. Lists of one id each need no check or cut for a sequence.
    pub fn push_codes(&self, codes: &Codes, rows: Range<usize>, batch: &mut Batch) {
        for (numbers, out) in codes.numbers.iter().zip(&mut batch.numbers) {
            out.extend_from_slice(numbers.rows(rows.clone()));
        }
        for ((keys, (_, shape)), bags) in codes.keys.iter().zip(&self.ids).zip(&mut batch.ids) {
            push_single_ids(keys.rows(rows.clone()), *shape, bags);
        }
        batch.rows += rows.len();
    }

    /// The same word in another encoding would silently be another id.
    #[cold]
    fn check_encoding(&self, row: &impl RowColumns) -> Result<(), RowError> {
        for column in 0..self.columns.len() {
            if let Some(token) = row.tokens(column).find(|token| str::from_utf8(token.text).is_err()) {
                let advice = "save the file as UTF-8, or convert it with --pipe-command and iconv";
                return Err(self.at(column)(format!("{} is not UTF-8; {advice}", quoted(token.text))));
            }
        }
        Ok(())
    }

    /// Makes room in an empty batch. Growing by doubling would leave holes all over a shuffle buffer.
    pub fn reserve(&self, batch: &mut Batch, rows: usize) {
        fn reserve<T>(items: &mut Vec<T>, count: usize) {
            if items.capacity() < count {
                *items = Vec::with_capacity(count + count / 16);
            }
        }
        for (encoding, numbers) in self.numbers.iter().zip(&mut batch.numbers) {
            reserve(numbers, rows * encoding.width());
        }
        for ((_, shape), bags) in self.ids.iter().zip(&mut batch.ids) {
            reserve(&mut bags.keys, rows * shape.bags);
        }
    }

    /// Keeps the first rows, whose kept text has this length.
    pub fn truncate(&self, batch: &mut Batch, rows: usize, kept: usize) {
        for (encoding, numbers) in self.numbers.iter().zip(&mut batch.numbers) {
            numbers.truncate(rows * encoding.width());
        }
        for ((_, shape), bags) in self.ids.iter().zip(&mut batch.ids) {
            bags.ends.truncate(rows * shape.bags);
            let last_end = bags.ends.last().map_or(0, |&end| end as usize);
            bags.keys.truncate(if shape.ragged { last_end } else { rows * shape.bags });
            bags.values.truncate(bags.keys.len());
        }
        batch.kept.truncate(kept);
        batch.rows = rows;
    }

    #[inline]
    fn encode(&self, row: &impl RowColumns, batch: &mut Batch) -> Result<(), RowError> {
        let inputs = self.numbers.iter().zip(&self.number_spans).zip(&mut batch.numbers);
        for (input, ((encoding, spans), out)) in inputs.enumerate() {
            match row.coded().and_then(|coded| coded.numbers(input)) {
                Some(numbers) => out.extend_from_slice(numbers),
                None => self.encode_numbers(row, encoding, spans, out)?,
            }
        }
        for input in 0..self.ids.len() {
            self.encode_ids(row, input, batch)?;
        }
        if !self.sequences.equally_long.is_empty() {
            self.finish_sequences(batch)?;
        }
        if !self.keep.is_empty() {
            self.keep.iter().for_each(|&column| keep(row, column, &mut batch.kept));
            batch.kept.push(b'\n');
        }
        batch.rows += 1;
        Ok(())
    }
}
