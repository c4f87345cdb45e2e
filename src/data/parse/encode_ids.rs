//! Keys and their values, from one row's columns.

use std::io::Write;

use super::cross::cross;
use super::encode_numbers::transform;
use super::encoder::{BagShape, Encoder, IdColumns, IdEncoding, TimeColumns};
use super::fast_path::{AdjacentCells, id_key};
use super::row::RowColumns;
use crate::batch::{Bags, Batch};
use crate::data::cell::{ListSyntax, Number, each_word, is_comma_fraction, read_number};
use crate::data::formats::DataToken;
use crate::data::message::{RowError, quoted};
use crate::data::reading::Reading;
use crate::data::schema::HashedIds;
use crate::math::hash;

impl Encoder {
    #[inline]
    pub(super) fn encode_ids(
        &self,
        row: &impl RowColumns,
        input: usize,
        batch: &mut Batch,
    ) -> Result<(), RowError> {
        let ((encoding, shape), (earlier, rest)) = (&self.ids[input], batch.ids.split_at_mut(input));
        let bags = &mut rest[0];
        if let Some(keys) = row.coded().and_then(|coded| coded.keys(input)) {
            push_single_ids(keys, *shape, bags);
            return Ok(());
        }
        match encoding {
            IdEncoding::Ids(ids) => self.ids(row, ids, *shape, &self.id_spans[input], bags)?,
            IdEncoding::Buckets(columns) => {
                for (bag, (column, edges, keys)) in columns.iter().enumerate() {
                    if row.repeats(*column) {
                        bags.repeat(bag);
                        continue;
                    }
                    let place = |value| edges.partition_point(|&edge| edge <= value);
                    let mut bucket =
                        if self.is_zero_when_absent(row, *column) { place(0.0) } else { keys.len() - 1 };
                    self.numbers(row, *column, 1, |_, value| bucket = place(value))
                        .map_err(self.at(*column))?;
                    bags.keys.push(keys[bucket]);
                }
            }
            IdEncoding::Times(times) => {
                for (place, (column, spaces)) in times.columns.iter().enumerate() {
                    if row.repeats(*column) {
                        bags.keys.extend_from_within(place * spaces.len()..(place + 1) * spaces.len());
                        continue;
                    }
                    time_keys(row, *column, times, spaces, &mut bags.keys).map_err(self.at(*column))?;
                }
            }
            &IdEncoding::Cross(left, right) => {
                let inputs = [left, right].map(|input| (&earlier[input], self.ids[input].1.bags));
                cross(inputs, batch.rows, *shape, bags)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn ids(
        &self,
        row: &impl RowColumns,
        IdColumns { columns, values, call }: &IdColumns,
        shape: BagShape,
        spans: &[AdjacentCells],
        bags: &mut Bags,
    ) -> Result<(), RowError> {
        if let Some(cells) = row.cells().filter(|_| !spans.is_empty()) {
            let start = bags.keys.len();
            spans.iter().for_each(|span| span.keys(cells, columns, &mut bags.keys));
            let keys = &mut bags.keys[start..];
            if cells.has_commas && self.points_ids() {
                spans.iter().for_each(|span| span.mend_fractions(cells, columns, keys, pointed_key));
            }
            if let Some(buckets) = call.buckets {
                keys.iter_mut()
                    .zip(columns)
                    .for_each(|(key, &(_, space))| *key = bucket(space, *key, buckets));
            }
            return Ok(());
        }
        for (place, &(column, space)) in columns.iter().enumerate() {
            if row.repeats(column) && values.get(place).is_none_or(|&source| row.repeats(source)) {
                bags.repeat(place);
                continue;
            }
            let start = bags.keys.len();
            self.bag(row, column, space, call, shape, bags).map_err(self.at(column))?;
            if let Some(buckets) = call.buckets {
                bags.keys[start..].iter_mut().for_each(|key| *key = bucket(space, *key, buckets));
            }
            if let Some(&source) = values.get(place) {
                self.weigh(row, source, call, &mut bags.values[start..]).map_err(self.at(source))?;
            }
            if call.log1p {
                bags.values[start..]
                    .iter_mut()
                    .for_each(|it| *it = transform((*it).into(), true, (0.0, 1.0)));
            }
            bags.ends.extend(shape.ragged.then_some(bags.keys.len() as u32));
        }
        Ok(())
    }

    /// Whether the id `3,9` is the id `3.9`.
    #[inline]
    pub(super) fn points_ids(&self) -> bool {
        self.has_cells && (self.style.decimal_comma || self.style.reading != Reading::First)
    }

    fn list_syntax<'a>(&self, call: &'a HashedIds) -> ListSyntax<'a> {
        let (split, value_after) = (call.split.as_deref(), call.value_after.as_deref());
        ListSyntax { split, value_after, reading: self.style.reading }
    }

    /// Appends one column's ids.
    #[inline]
    fn bag(
        &self,
        row: &impl RowColumns,
        column: usize,
        space: u64,
        call: &HashedIds,
        shape: BagShape,
        bags: &mut Bags,
    ) -> Result<(), RowError> {
        let (start, list, points_ids) = (bags.keys.len(), self.list_syntax(call), self.points_ids());
        // A zero would still count in a mean, and make a row in the table.
        let drops_zeros = self.omits_zeros && call.values.is_empty();
        for token @ DataToken { text, value, is_item, .. } in row.tokens(column) {
            if (is_item && text.is_empty()) || (drops_zeros && value == Some(0.0)) {
                continue;
            }
            match call {
                HashedIds { ngrams: Some(longest), .. } => word_keys(text, space, *longest, &mut bags.keys),
                HashedIds { value_after: Some(_), .. } => self.valued_items(token, space, list, bags)?,
                HashedIds { split: Some(_), .. } if !is_item => {
                    list.each_item(text, |id, _| bags.keys.push(id_key(space, id)));
                }
                _ => bags.keys.push(cell_key(space, text, points_ids)),
            }
            if shape.valued {
                bags.values.resize(bags.keys.len(), value.unwrap_or(1.0) as f32);
            }
        }
        match bags.keys.len() - start {
            count if count == 1 || shape.ragged => Ok(()),
            count => Err(format!("it is a list of {count} items, but the net reads one id")),
        }
    }

    /// Items such as `a:0.3`. One without a value has 1, and one whose value is missing 0.
    fn valued_items(
        &self,
        token: DataToken<'_>,
        space: u64,
        list: ListSyntax<'_>,
        bags: &mut Bags,
    ) -> Result<(), RowError> {
        let mut result = Ok(());
        let mut add = |id: &[u8], value: Option<&[u8]>| {
            let read = |text| read_number(text, self.style.of_item(text)).or_error(text);
            match value.map_or(Ok(Some(1.0)), read) {
                Ok(value) => {
                    bags.keys.push(id_key(space, id));
                    bags.values.push((value.unwrap_or(0.0) * token.value.unwrap_or(1.0)) as f32);
                }
                Err(error) => result = Err(format!("the value of {}: {error}", quoted(id))),
            }
        };
        if token.is_item || list.split.is_none() {
            let (id, value) = list.split_value(token.text);
            add(id, value);
        } else {
            list.each_item(token.text, add);
        }
        result
    }

    /// Multiplies a bag's values by the numbers of another column.
    fn weigh(
        &self,
        row: &impl RowColumns,
        column: usize,
        call: &HashedIds,
        values: &mut [f32],
    ) -> Result<(), RowError> {
        let (mut count, mut result) = (0, Ok(()));
        let mut add = |text: &[u8], given: Option<f64>, style| {
            match given.map_or_else(|| read_number(text, style), Number::Value).or_error(text) {
                Ok(number) if count < values.len() => values[count] *= number.unwrap_or(0.0) as f32,
                Ok(_) => {}
                Err(error) => result = Err(error),
            }
            count += 1;
        };
        let list = ListSyntax { value_after: None, ..self.list_syntax(call) };
        let is_alone = row.tokens(column).len() == 1;
        for token @ DataToken { text, value, is_item, .. } in row.tokens(column) {
            if list.split.is_some() && !is_item {
                list.each_item(text, |item, _| add(item, value, self.style.of_item(item)));
            } else if !(is_item && is_alone && text.is_empty()) {
                add(text, value, self.style_of(token));
            }
        }
        if count != values.len() {
            let first = quoted(row.first_text(column));
            return Err(format!("it holds {count} values, starting with {first}, for {} ids", values.len()));
        }
        result
    }
}

/// Each key is a bag.
#[inline]
pub(super) fn push_single_ids(keys: &[u64], shape: BagShape, bags: &mut Bags) {
    let start = bags.keys.len() as u32;
    bags.keys.extend_from_slice(keys);
    if shape.ragged {
        bags.ends.extend(start + 1..bags.keys.len() as u32 + 1);
    }
}

/// The key of a cell that is one id. With `points_ids`, `3,9` is `3.9`.
#[inline]
pub(super) fn cell_key(space: u64, id: &[u8], points_ids: bool) -> u64 {
    points_ids.then(|| pointed_key(space, id)).flatten().unwrap_or_else(|| id_key(space, id))
}

/// The key of a fraction that is written with a comma, which is that of the same digits with a point.
#[inline]
fn pointed_key(space: u64, id: &[u8]) -> Option<u64> {
    let pointed = || id.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect::<Vec<u8>>();
    is_comma_fraction(id).then(|| id_key(space, &pointed()))
}

/// Each word, and after it each run of up to `longest` words that it ends.
fn word_keys(text: &[u8], space: u64, longest: usize, keys: &mut Vec<u64>) {
    let mut runs_before = 0;
    each_word(&String::from_utf8_lossy(text), |word| {
        let (key, start) = (hash::key(space, word.as_bytes()), keys.len());
        keys.push(key);
        for run in (start - runs_before..start).take(longest - 1) {
            keys.push(hash::combine(keys[run], key));
        }
        runs_before = keys.len() - start;
    });
}

/// One key for each part. Its id is the part's number as text, or empty for a missing time.
fn time_keys(
    row: &impl RowColumns,
    column: usize,
    times: &TimeColumns,
    spaces: &[u64],
    keys: &mut Vec<u64>,
) -> Result<(), RowError> {
    let (text, count) = (row.first_text(column), row.tokens(column).len());
    if count > 1 {
        return Err(format!("it holds {count} items, but the net reads one time"));
    }
    let (moment, mut id) = (times.call.format.read(text)?, Vec::new());
    for (part, &space) in times.call.parts.iter().zip(spaces) {
        id.clear();
        if let Some(moment) = moment {
            let lacking = || format!("{} has no date to take the {} from", quoted(text), part.name());
            _ = write!(id, "{}", part.of(moment).ok_or_else(lacking)?);
        }
        keys.push(hash::key(space, &id));
    }
    Ok(())
}

/// The key that an id has when its space is folded into so many buckets.
pub(super) fn bucket(space: u64, key: u64, buckets: u64) -> u64 {
    hash::combine(space, key % buckets)
}
