//! Turns one row's columns into the numbers and keys that a schema asks for.

use super::encoder::{Encoder, IdEncoding, NumberEncoding};
use super::fast_path::id_key;
use super::label::LabelReader;
use super::lists::{cross, each_item, vector_items};
use super::row::{RowColumns, keep};
use crate::batch::{Bags, Batch};
use crate::data::formats::DataToken;
use crate::data::message::{RowError, quoted};
use crate::data::number::{Commas, Number, read_number};
use crate::data::schema::{HashedIds, Schema};
use crate::math::{hash, scalar};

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
    batch.kept.clear();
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
    fn encode<C: RowColumns>(&self, row: &C, batch: &mut Batch) -> Result<(), RowError> {
        for ((encoding, spans), out) in self.numbers.iter().zip(&self.number_spans).zip(&mut batch.numbers) {
            match encoding {
                NumberEncoding::Label(column, label) => {
                    out.push(self.label(row, *column, label).map_err(self.at(*column))?)
                }
                NumberEncoding::Numbers { columns, size, log1p, scales } => {
                    let start = out.len();
                    out.resize(start + scales.len(), 0.0);
                    let read = |index: usize, out: &mut [f32]| {
                        let (column, scales, out) =
                            (columns[index], &scales[index * size..], &mut out[index * size..][..*size]);
                        out.fill(0.0);
                        let put = |at: usize, value| out[at] = transform(value, *log1p, scales[at]);
                        self.numbers(row, column, *size, put).map_err(self.at(column))
                    };
                    let out = &mut out[start..];
                    let Some(cells) = row.cells().filter(|_| !spans.is_empty()) else {
                        (0..columns.len()).try_for_each(|index| read(index, out))?;
                        continue;
                    };
                    for span in spans {
                        let mut others = span.counts(cells, *log1p, scales, out);
                        while others != 0 {
                            read(span.first + others.trailing_zeros() as usize, out)?;
                            others &= others - 1;
                        }
                    }
                }
            }
        }
        for (index, ((encoding, shape), spans)) in self.ids.iter().zip(&self.id_spans).enumerate() {
            let (earlier, rest) = batch.ids.split_at_mut(index);
            let bags = &mut rest[0];
            match encoding {
                IdEncoding::Ids { columns, call, .. }
                    if let Some(cells) = row.cells().filter(|_| !spans.is_empty()) =>
                {
                    let start = bags.keys.len();
                    spans.iter().for_each(|span| span.keys(cells, columns, &mut bags.keys));
                    if let Some(buckets) = call.buckets {
                        for (key, &(_, space)) in bags.keys[start..].iter_mut().zip(columns) {
                            *key = bucket(space, *key, buckets);
                        }
                    }
                }
                IdEncoding::Ids { columns, values, call: HashedIds { split, buckets, log1p, .. } } => {
                    for (place, &(column, space)) in columns.iter().enumerate() {
                        let start = bags.keys.len();
                        self.bag(row, column, space, split.as_deref(), shape.valued, bags);
                        if let Some(buckets) = buckets {
                            bags.keys[start..]
                                .iter_mut()
                                .for_each(|key| *key = bucket(space, *key, *buckets));
                        }
                        if let Some(&source) = values.get(place) {
                            self.weigh(row, source, split.as_deref(), &mut bags.values[start..])
                                .map_err(self.at(source))?;
                        }
                        if *log1p {
                            bags.values[start..]
                                .iter_mut()
                                .for_each(|value| *value = transform((*value).into(), true, (0.0, 1.0)));
                        }
                        bags.ends.extend(shape.ragged.then_some(bags.keys.len() as u32));
                    }
                }
                IdEncoding::Buckets(columns) => {
                    for (column, edges, keys) in columns {
                        let mut bucket = keys.len() - 1;
                        let put = |_, value| bucket = edges.partition_point(|&edge| edge <= value);
                        self.numbers(row, *column, 1, put).map_err(self.at(*column))?;
                        bags.keys.push(keys[bucket]);
                    }
                }
                &IdEncoding::Cross(left, right) => {
                    let inputs = [left, right].map(|input| (&earlier[input], self.ids[input].1.bags));
                    cross(inputs, batch.rows, *shape, bags)?;
                }
            }
        }
        if !self.keep.is_empty() {
            self.keep.iter().for_each(|&column| keep(row, column, &mut batch.kept));
            batch.kept.push(b'\n');
        }
        batch.rows += 1;
        Ok(())
    }

    fn at(&self, column: usize) -> impl Fn(RowError) -> RowError {
        move |error| format!("column {}: {error}", quoted(self.columns[column].as_bytes()))
    }

    #[inline]
    fn label(&self, row: &impl RowColumns, column: usize, label: &LabelReader) -> Result<f32, RowError> {
        let mut tokens = row.tokens(column);
        match (tokens.next(), tokens.next()) {
            (Some(token), None) => label.read(token.text, self.commas),
            (Some(first), Some(second)) => {
                Err(format!("the label has two values, {} and {}", quoted(first.text), quoted(second.text)))
            }
            (None, _) => Err("the row has no label; check the net's data(...) and label(...)".into()),
        }
    }

    /// Gives `put` the place and value of each of a column's `size` numbers that is not missing.
    fn numbers<C: RowColumns>(
        &self,
        row: &C,
        column: usize,
        size: usize,
        mut put: impl FnMut(usize, f64),
    ) -> Result<(), RowError> {
        let mut count = 0;
        let mut add = |text: &[u8], value: Option<f64>| {
            let value =
                if value.is_some() { value } else { read_number(text, self.commas).or_error(text)? };
            value.filter(|_| count < size).into_iter().for_each(|value| put(count, value));
            count += 1;
            Ok::<_, RowError>(())
        };
        if self.indexed && row.tokens(column).any(|token| token.value.is_some()) {
            for DataToken { text, value } in row.tokens(column) {
                let index = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
                let beyond =
                    || format!("the index {} is not below size={size}; raise the size", quoted(text));
                put(index.filter(|&index| index < size).ok_or_else(beyond)?, value.unwrap_or(1.0));
            }
            return Ok(());
        }
        for DataToken { text, value } in row.tokens(column) {
            if !C::TABLE || size == 1 {
                add(text, value)?;
            } else if read_number(text, self.commas) != Number::Missing {
                vector_items(text).try_for_each(|item| add(item, None))?;
            }
        }
        if count == 0 || count == size {
            return Ok(());
        }
        let first = quoted(row.tokens(column).next().map_or(&[], |token| token.text));
        Err(format!("it holds {count} numbers, starting with {first}, but the net reads {size}; check size="))
    }

    fn bag(
        &self,
        row: &impl RowColumns,
        column: usize,
        space: u64,
        split: Option<&str>,
        valued: bool,
        bags: &mut Bags,
    ) {
        for DataToken { text, value } in row.tokens(column) {
            match split {
                Some(split) => each_item(text, split, |id| bags.keys.push(id_key(space, id))),
                None if self.commas == Commas::Decimal && is_fraction(text) => {
                    let pointed: Vec<u8> =
                        text.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect();
                    bags.keys.push(id_key(space, &pointed));
                }
                None => bags.keys.push(id_key(space, text)),
            }
            if valued {
                bags.values.resize(bags.keys.len(), value.unwrap_or(1.0) as f32);
            }
        }
    }

    /// Multiplies a bag's values by the numbers of another column.
    fn weigh(
        &self,
        row: &impl RowColumns,
        column: usize,
        split: Option<&str>,
        values: &mut [f32],
    ) -> Result<(), RowError> {
        let (mut count, mut result) = (0, Ok(()));
        let mut add = |text: &[u8], given: Option<f64>| {
            match given.map_or_else(|| read_number(text, self.commas), Number::Value).or_error(text) {
                Ok(number) if count < values.len() => values[count] *= number.unwrap_or(0.0) as f32,
                Ok(_) => {}
                Err(error) => result = Err(error),
            }
            count += 1;
        };
        for DataToken { text, value } in row.tokens(column) {
            match split {
                Some(split) => each_item(text, split, |item| add(item, value)),
                None => add(text, value),
            }
        }
        if count != values.len() {
            let first = quoted(row.tokens(column).next().map_or(&[], |token| token.text));
            return Err(format!("it holds {count} values, starting with {first}, for {} ids", values.len()));
        }
        result
    }
}

fn is_fraction(text: &[u8]) -> bool {
    text.contains(&b',') && matches!(read_number(text, Commas::Decimal), Number::Value(_))
}

#[inline]
fn transform(value: f64, log1p: bool, (mean, std): (f32, f32)) -> f32 {
    let value = value as f32;
    (if log1p { scalar::log1p(value.abs()).copysign(value) } else { value } - mean) / std
}

/// The key that an id has when its space is folded into so many buckets.
fn bucket(space: u64, key: u64, buckets: u64) -> u64 {
    hash::combine(space, key % buckets)
}
