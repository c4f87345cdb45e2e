//! Turns one row's columns into the numbers and keys that a schema asks for.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::cells::Row;
use super::label::LabelReader;
use super::number::{Commas, Number, read_number, short_whole};
use super::tokens::Token;
use super::{Fault, quoted};
use crate::batch::{Bags, Batch};
use crate::data::{IdInput, Ids, NumberInput, Numbers, Schema};
use crate::math::{hash, scalar};

const MAX_CROSSED_IDS: usize = 1 << 16;

/// Counts are mostly small, and a look-up is several times faster than the logarithm.
static SMALL_LOGS: LazyLock<Vec<f32>> =
    LazyLock::new(|| (0..1 << 15).map(|count| scalar::log1p(count as f32)).collect());

/// A row's wanted columns, numbered as in `Encoder::columns`.
pub(super) trait Columns {
    /// Whether each column has exactly one token, its cell.
    const TABLE: bool;

    fn tokens(&self, column: usize) -> impl ExactSizeIterator<Item = Token<'_>>;

    /// A cell of at most 8 bytes: they and what follows them, and the cell's length.
    fn short(&self, _column: usize) -> Option<([u8; 8], usize)> {
        None
    }
}

/// A table's row, and the place of each wanted column in it.
impl Columns for (Row<'_>, &[usize]) {
    const TABLE: bool = true;

    #[inline]
    fn tokens(&self, column: usize) -> impl ExactSizeIterator<Item = Token<'_>> {
        std::iter::once(Token { text: self.0.cell(self.1[column]), value: None })
    }

    #[inline(always)]
    fn short(&self, column: usize) -> Option<([u8; 8], usize)> {
        let (start, length) = self.0.span(self.1[column]);
        let bytes = self.0.text.get(start..start + 8).filter(|_| length <= 8)?;
        Some((*bytes.first_chunk()?, length))
    }
}

enum NumberStep {
    Label(usize, LabelReader),
    /// The columns, and each number's mean and deviation.
    Numbers {
        columns: Vec<usize>,
        size: usize,
        log1p: bool,
        scales: Vec<(f32, f32)>,
    },
}

enum IdStep {
    /// Each column with its space, and the columns of their values.
    Ids {
        columns: Vec<(usize, u64)>,
        values: Vec<usize>,
        split: Option<String>,
        buckets: Option<u64>,
    },
    /// Each column with its edges and keys: one for each bucket, then one for a missing number.
    Buckets(Vec<(usize, Vec<f64>, Vec<u64>)>),
    Cross(usize, usize),
}

/// What an id input's `Bags` hold. It depends on the net alone, never on the rows of a batch.
#[derive(Clone, Copy)]
struct Shape {
    bags: usize,
    ragged: bool,
    valued: bool,
}

pub(super) struct Encoder {
    /// The columns that are read, each once.
    pub columns: Vec<String>,
    pub commas: Commas,
    numbers: Vec<NumberStep>,
    ids: Vec<(IdStep, Shape)>,
    keep: Vec<usize>,
    /// Whether `numbers(...)` reads a token's text as its place, as in libsvm.
    indexed: bool,
}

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
    pub fn new(schema: &Schema) -> Self {
        let (mut columns, mut known) = (Vec::new(), HashMap::new());
        let mut number = |name| {
            *known.entry(name).or_insert_with(|| {
                columns.push(String::clone(name));
                columns.len() - 1
            })
        };
        let numbers = schema.numbers.iter().map(|input| match input {
            NumberInput::Label(label) => NumberStep::Label(number(&label.column), LabelReader::new(label)),
            NumberInput::Numbers(Numbers { columns, size, log1p, mean, std }) => {
                let scale =
                    |at: usize| (mean.get(at).copied().unwrap_or(0.0), std.get(at).copied().unwrap_or(1.0));
                let scales = (0..columns.len() * size).map(scale).collect();
                NumberStep::Numbers {
                    columns: columns.iter().map(&mut number).collect(),
                    size: *size,
                    log1p: *log1p,
                    scales,
                }
            }
        });
        let numbers = numbers.collect();
        let format = schema.layout.format;
        let mut ids: Vec<(IdStep, Shape)> = Vec::new();
        for input in &schema.ids {
            ids.push(match input {
                IdInput::Ids(Ids { columns, split, space, buckets, values }) => {
                    let ragged = split.is_some() || !format.is_table();
                    let shape = Shape {
                        bags: columns.len(),
                        ragged,
                        valued: !values.is_empty() || format.has_values(),
                    };
                    let columns = columns
                        .iter()
                        .map(|name| (number(name), hash::space(space.as_ref().unwrap_or(name))))
                        .collect();
                    let values = values.iter().map(&mut number).collect();
                    (IdStep::Ids { columns, values, split: split.clone(), buckets: *buckets }, shape)
                }
                IdInput::Buckets { columns, edges } => {
                    let step = columns.iter().zip(edges).map(|(name, edges)| {
                        let ids = (0..=edges.len()).map(|bucket| bucket.to_string()).chain([String::new()]);
                        (
                            number(name),
                            edges.clone(),
                            ids.map(|id| hash::key(hash::space(name), id.as_bytes())).collect(),
                        )
                    });
                    (
                        IdStep::Buckets(step.collect()),
                        Shape { bags: columns.len(), ragged: false, valued: false },
                    )
                }
                &IdInput::Cross(left, right) => {
                    let (a, b) = (ids[left].1, ids[right].1);
                    (
                        IdStep::Cross(left, right),
                        Shape {
                            bags: a.bags * b.bags,
                            ragged: a.ragged || b.ragged,
                            valued: a.valued || b.valued,
                        },
                    )
                }
            });
        }
        let keep = schema.keep.iter().map(&mut number).collect();
        Self {
            columns,
            commas: Commas::Unknown,
            numbers,
            ids,
            keep,
            indexed: format == crate::data::Format::Libsvm,
        }
    }

    /// The columns whose cells hold one number each.
    pub fn number_columns(&self) -> Vec<usize> {
        let numbers = self.numbers.iter().flat_map(|step| match step {
            NumberStep::Label(column, _) => std::slice::from_ref(column),
            NumberStep::Numbers { columns, size: 1, .. } => columns,
            NumberStep::Numbers { .. } => &[],
        });
        let bucketed = self.ids.iter().flat_map(|(step, _)| match step {
            IdStep::Buckets(columns) => columns.iter().map(|column| column.0).collect(),
            IdStep::Ids { values, split: None, .. } => values.clone(),
            _ => Vec::new(),
        });
        numbers.copied().chain(bucketed).collect()
    }

    /// Adds a row. After a fault the batch is as it was.
    #[inline]
    pub fn push(&self, row: &impl Columns, batch: &mut Batch) -> Result<(), Fault> {
        let (rows, kept) = (batch.rows, batch.kept.len());
        self.encode(row, batch).inspect_err(|_| self.truncate(batch, rows, kept))
    }

    /// Keeps the first rows, whose kept text has this length.
    pub fn truncate(&self, batch: &mut Batch, rows: usize, kept: usize) {
        for (step, numbers) in self.numbers.iter().zip(&mut batch.numbers) {
            numbers.truncate(
                rows * if let NumberStep::Numbers { scales, .. } = step { scales.len() } else { 1 },
            );
        }
        for ((_, shape), bags) in self.ids.iter().zip(&mut batch.ids) {
            bags.ends.truncate(rows * shape.bags);
            bags.keys.truncate(if shape.ragged {
                bags.ends.last().map_or(0, |&end| end as usize)
            } else {
                rows * shape.bags
            });
            bags.values.truncate(bags.keys.len());
        }
        batch.kept.truncate(kept);
        batch.rows = rows;
    }

    #[inline]
    fn encode<C: Columns>(&self, row: &C, batch: &mut Batch) -> Result<(), Fault> {
        for (step, out) in self.numbers.iter().zip(&mut batch.numbers) {
            match step {
                NumberStep::Label(column, label) => {
                    out.push(self.label(row, *column, label).map_err(self.at(*column))?)
                }
                NumberStep::Numbers { columns, size, log1p, scales } => {
                    let start = out.len();
                    out.resize(start + scales.len(), 0.0);
                    if C::TABLE && *size == 1 {
                        self.single_numbers(row, columns, *log1p, scales, &mut out[start..])?;
                        continue;
                    }
                    for ((&column, scales), out) in
                        columns.iter().zip(scales.chunks(*size)).zip(out[start..].chunks_mut(*size))
                    {
                        let put = |at: usize, value| out[at] = transform(value, *log1p, scales[at]);
                        self.numbers(row, column, *size, put).map_err(self.at(column))?;
                    }
                }
            }
        }
        for (index, (step, shape)) in self.ids.iter().enumerate() {
            let (earlier, rest) = batch.ids.split_at_mut(index);
            let bags = &mut rest[0];
            match step {
                IdStep::Ids { columns, buckets: None, .. }
                    if !shape.ragged && !shape.valued && self.commas == Commas::Unknown =>
                {
                    bags.keys.extend(columns.iter().map(|&(column, space)| match row.short(column) {
                        Some((bytes, length)) => hash::short_key(space, bytes, length),
                        None => hash::key(space, row.tokens(column).next().map_or(&[], |cell| cell.text)),
                    }));
                }
                IdStep::Ids { columns, values, split, buckets } => {
                    for (place, &(column, space)) in columns.iter().enumerate() {
                        let start = bags.keys.len();
                        self.bag(row, column, space, split.as_deref(), shape.valued, bags);
                        if let Some(buckets) = buckets {
                            bags.keys[start..]
                                .iter_mut()
                                .for_each(|key| *key = hash::combine(space, *key % buckets));
                        }
                        if let Some(&source) = values.get(place) {
                            self.weigh(row, source, split.as_deref(), &mut bags.values[start..])
                                .map_err(self.at(source))?;
                        }
                        bags.ends.extend(shape.ragged.then_some(bags.keys.len() as u32));
                    }
                }
                IdStep::Buckets(columns) => {
                    for (column, edges, keys) in columns {
                        let mut bucket = keys.len() - 1;
                        let put = |_, value| bucket = edges.partition_point(|&edge| edge <= value);
                        self.numbers(row, *column, 1, put).map_err(self.at(*column))?;
                        bags.keys.push(keys[bucket]);
                    }
                }
                &IdStep::Cross(left, right) => {
                    cross(
                        [left, right].map(|input| (&earlier[input], self.ids[input].1.bags)),
                        batch.rows,
                        *shape,
                        bags,
                    )?;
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

    fn at(&self, column: usize) -> impl Fn(Fault) -> Fault {
        move |fault| format!("column {}: {fault}", quoted(self.columns[column].as_bytes()))
    }

    #[inline]
    fn label(&self, row: &impl Columns, column: usize, label: &LabelReader) -> Result<f32, Fault> {
        let mut tokens = row.tokens(column);
        match (tokens.next(), tokens.next()) {
            (Some(token), None) => label.read(token.text, self.commas),
            (Some(first), Some(second)) => {
                Err(format!("the label has two values, {} and {}", quoted(first.text), quoted(second.text)))
            }
            (None, _) => Err("the row has no label; check the net's data(...) and label(...)".into()),
        }
    }

    #[inline]
    fn single_numbers(
        &self,
        row: &impl Columns,
        columns: &[usize],
        log1p: bool,
        scales: &[(f32, f32)],
        out: &mut [f32],
    ) -> Result<(), Fault> {
        let logs = if log1p { &SMALL_LOGS[..] } else { &[] };
        for ((&column, &(mean, std)), out) in columns.iter().zip(scales).zip(out) {
            if let Some((bytes, length)) = row.short(column)
                && let Some(whole) = short_whole(bytes, length)
                && let Some(value) =
                    if log1p { logs.get(whole as usize).copied() } else { Some(whole as f32) }
            {
                // Empty cells come at random, so they are masked and not branched on.
                *out =
                    f32::from_bits(((value - mean) / std).to_bits() & u32::from(length > 0).wrapping_neg());
            } else {
                self.numbers(row, column, 1, |_, value| *out = transform(value, log1p, (mean, std)))
                    .map_err(self.at(column))?;
            }
        }
        Ok(())
    }

    /// Gives `put` the place and value of each of a column's `size` numbers that is not missing.
    fn numbers<C: Columns>(
        &self,
        row: &C,
        column: usize,
        size: usize,
        mut put: impl FnMut(usize, f64),
    ) -> Result<(), Fault> {
        let mut count = 0;
        let mut add = |text: &[u8], value: Option<f64>| {
            let value =
                if value.is_some() { value } else { read_number(text, self.commas).or_fault(text)? };
            value.filter(|_| count < size).into_iter().for_each(|value| put(count, value));
            count += 1;
            Ok::<_, Fault>(())
        };
        if self.indexed && row.tokens(column).any(|token| token.value.is_some()) {
            for Token { text, value } in row.tokens(column) {
                let index = str::from_utf8(text)
                    .ok()
                    .and_then(|text| text.parse().ok())
                    .filter(|&index| index < size);
                put(
                    index.ok_or_else(|| {
                        format!("the index {} is not below size={size}; raise the size", quoted(text))
                    })?,
                    value.unwrap_or(1.0),
                );
            }
            return Ok(());
        }
        for Token { text, value } in row.tokens(column) {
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
        row: &impl Columns,
        column: usize,
        space: u64,
        split: Option<&str>,
        valued: bool,
        bags: &mut Bags,
    ) {
        for Token { text, value } in row.tokens(column) {
            match split {
                Some(split) => each_item(text, split, |id| bags.keys.push(hash::key(space, id))),
                None if self.commas == Commas::Decimal && is_fraction(text) => {
                    let pointed: Vec<u8> =
                        text.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect();
                    bags.keys.push(hash::key(space, &pointed));
                }
                None => bags.keys.push(hash::key(space, text)),
            }
            if valued {
                bags.values.resize(bags.keys.len(), value.unwrap_or(1.0) as f32);
            }
        }
    }

    /// Multiplies a bag's values by the numbers of another column.
    fn weigh(
        &self,
        row: &impl Columns,
        column: usize,
        split: Option<&str>,
        values: &mut [f32],
    ) -> Result<(), Fault> {
        let (mut count, mut result) = (0, Ok(()));
        let mut add = |text: &[u8], given: Option<f64>| {
            match given.map_or_else(|| read_number(text, self.commas), Number::Value).or_fault(text) {
                Ok(number) => values
                    .iter_mut()
                    .skip(count)
                    .take(1)
                    .for_each(|value| *value *= number.unwrap_or(0.0) as f32),
                Err(fault) => result = Err(fault),
            }
            count += 1;
        };
        for Token { text, value } in row.tokens(column) {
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

/// The numbers of a cell such as `1 2 3`, `1,,3` or `[1, 2, 3]`.
fn vector_items(cell: &[u8]) -> impl Iterator<Item = &[u8]> {
    let cell = cell.strip_prefix(b"[").and_then(|rest| rest.strip_suffix(b"]")).unwrap_or(cell);
    let mark = b";|^,".iter().find(|mark| cell.contains(mark)).copied();
    let items = cell.split(move |byte| mark.map_or(byte.is_ascii_whitespace(), |mark| *byte == mark));
    items.map(<[u8]>::trim_ascii).filter(move |item| mark.is_some() || !item.is_empty())
}

/// The trimmed items between the marks that are not empty.
fn each_item(mut text: &[u8], mark: &str, mut each: impl FnMut(&[u8])) {
    let mark = mark.as_bytes();
    while !text.is_empty() {
        let end = match mark {
            [] => None,
            [byte] => text.iter().position(|each| each == byte),
            _ => text.windows(mark.len()).position(|window| window == mark),
        };
        let item = text[..end.unwrap_or(text.len())].trim_ascii();
        if !item.is_empty() {
            each(item);
        }
        text = end.map_or(&[], |end| &text[end + mark.len()..]);
    }
}

/// Crosses one row of two inputs, each given with its bags a row.
fn cross(
    [(left, lefts), (right, rights)]: [(&Bags, usize); 2],
    row: usize,
    shape: Shape,
    out: &mut Bags,
) -> Result<(), Fault> {
    let ids = |bags: &Bags, bag: usize| match bags.ends.get(bag) {
        Some(&end) => bag.checked_sub(1).map_or(0, |before| bags.ends[before] as usize)..end as usize,
        None => bag..bag + 1,
    };
    let value = |bags: &Bags, id: usize| bags.values.get(id).copied().unwrap_or(1.0);
    for left_ids in (0..lefts).map(|bag| ids(left, row * lefts + bag)) {
        for right_ids in (0..rights).map(|bag| ids(right, row * rights + bag)) {
            if left_ids.len().saturating_mul(right_ids.len()) > MAX_CROSSED_IDS {
                let (a, b) = (left_ids.len(), right_ids.len());
                return Err(format!(
                    "cross_ids of {a} ids with {b} ids passes the limit of {MAX_CROSSED_IDS} pairs; shorten the lists"
                ));
            }
            for (a, b) in left_ids.clone().flat_map(|a| right_ids.clone().map(move |b| (a, b))) {
                out.keys.push(hash::combine(left.keys[a], right.keys[b]));
                out.values.extend(shape.valued.then(|| value(left, a) * value(right, b)));
            }
            out.ends.extend(shape.ragged.then_some(out.keys.len() as u32));
        }
    }
    Ok(())
}

/// Copies a column's text, with nothing in it that would break a tab-separated line.
fn keep(row: &impl Columns, column: usize, out: &mut Vec<u8>) {
    for (index, Token { text, value }) in row.tokens(column).enumerate() {
        out.extend((index > 0).then_some(b' '));
        out.extend(text.iter().map(|&byte| if matches!(byte, b'\t' | b'\r' | b'\n') { b' ' } else { byte }));
        out.extend(value.iter().flat_map(|value| format!(":{value}").into_bytes()));
    }
    out.push(b'\t');
}
