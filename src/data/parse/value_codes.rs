//! The number or key that an input makes of each value of a Parquet page or dictionary.

use std::ops::Range;

use super::encode_ids::{bucket, cell_key};
use super::encode_numbers::transform;
use super::encoder::{Encoder, IdColumns, IdEncoding, NumberColumns, NumberEncoding};
use super::fast_path::{log_of_count, plain_key};
use crate::data::cell::read_number;
use crate::data::formats::DataToken;
use crate::data::parquet::{Leaf, Values};

/// The code of a cell that has none. Its row takes the general path, which also knows what to say of it.
pub(super) const NO_CODE: u64 = u64::MAX;

/// One column of one input.
#[derive(Clone, Copy)]
pub(super) enum Use {
    Number { input: usize, place: usize },
    Id { input: usize, place: usize },
}

impl Encoder {
    /// Each code is what the general path makes of the cell's text: a key, or the bits of a number.
    pub(super) fn code(&self, usage: Use, cells: Cells<'_>) {
        let style = self.style_of(DataToken { is_typed: cells.leaf.is_typed(), ..DataToken::bare(b"") });
        let number = |text: &[u8]| read_number(text, style).or_error(text).ok();
        let bits = |number: f32| u64::from(number.to_bits());
        match usage {
            Use::Number { input, place } => match &self.numbers[input] {
                NumberEncoding::Label(_, label) => {
                    cells.by_text(|text| label.read(text, style).ok().map(bits))
                }
                NumberEncoding::Numbers(NumberColumns { log1p, scales, .. }) => {
                    let code = |value: f64| match log1p.then(|| log_of_count(value)).flatten() {
                        Some(log) => bits(transform(log.into(), false, scales[place])),
                        None => bits(transform(value, *log1p, scales[place])),
                    };
                    cells.by_number(|value| Some(code(value)), |text| Some(number(text)?.map_or(0, code)));
                }
                NumberEncoding::Weight(_) | NumberEncoding::One => cells.by_text(|_| None),
            },
            Use::Id { input, place } => match &self.ids[input].0 {
                IdEncoding::Ids(IdColumns { columns, call, .. }) => {
                    let (space, points_ids) = (columns[place].1, self.points_ids());
                    let limited = |key| call.buckets.map_or(key, |buckets| bucket(space, key, buckets));
                    let (values, is_text) = (cells.values, cells.leaf.is_text());
                    let of_index = |index| {
                        let (bytes, length) = values.short(index).filter(|_| is_text)?;
                        plain_key(space, bytes, length).map(limited)
                    };
                    cells.by_index(of_index, |text| Some(limited(cell_key(space, text, points_ids))));
                }
                IdEncoding::Buckets(columns) => {
                    let (_, edges, keys) = &columns[place];
                    // The text of an `f32` is not quite its value, which matters only at an edge.
                    let off_edges = |value: f64| {
                        let place = edges.partition_point(|&edge| edge as f32 <= value as f32);
                        (place == 0 || edges[place - 1] as f32 != value as f32).then(|| keys[place])
                    };
                    let place = |value| edges.partition_point(|&edge| edge <= value);
                    cells
                        .by_number(off_edges, |text| Some(keys[number(text)?.map_or(keys.len() - 1, place)]));
                }
                IdEncoding::Times(_) | IdEncoding::Cross(..) => cells.by_text(|_| None),
            },
        }
    }
}

/// Some values of a column, and where their codes go, after that of a null.
pub(super) struct Cells<'a> {
    pub leaf: &'a Leaf,
    pub values: &'a Values,
    pub indices: Range<usize>,
    pub out: &'a mut Vec<u64>,
}

impl Cells<'_> {
    fn by_text(self, of_text: impl Fn(&[u8]) -> Option<u64>) {
        self.by_index(|_| None, of_text);
    }

    fn by_number(self, of_number: impl Fn(f64) -> Option<u64>, of_text: impl Fn(&[u8]) -> Option<u64>) {
        let Self { leaf, values, .. } = self;
        self.by_index(|index| leaf.number(values.get(index)).and_then(&of_number), of_text);
    }

    /// `of_index` spares writing and reading a value's text, where it can.
    fn by_index(self, of_index: impl Fn(usize) -> Option<u64>, of_text: impl Fn(&[u8]) -> Option<u64>) {
        let (Self { leaf, values, indices, out }, mut scratch) = (self, Vec::new());
        out.resize(1 + indices.len(), 0);
        out[0] = of_text(b"").unwrap_or(NO_CODE);
        for (code, index) in out[1..].iter_mut().zip(indices) {
            *code = of_index(index).unwrap_or_else(|| {
                let text = leaf.text(values.get(index), &mut scratch);
                let is_utf8 = text.is_ascii() || str::from_utf8(text).is_ok();
                is_utf8.then(|| of_text(text)).flatten().unwrap_or(NO_CODE)
            });
        }
    }
}
