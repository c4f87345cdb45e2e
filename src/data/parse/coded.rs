//! The fast path for Parquet. Where an input makes one number or key of each cell, whole columns are turned into
//! such codes first, a dictionary's values once for all rows, and a row then only gathers its codes.

use std::ops::Range;

use super::encode_ids::{bucket, pointed_key};
use super::encode_numbers::transform;
use super::encoder::{Encoder, IdColumns, IdEncoding, NumberColumns, NumberEncoding};
use super::fast_path::{id_key, log_of_count};
use super::row::{CodedInputs, CodedRow, ELSEWHERE};
use crate::data::cell::read_number;
use crate::data::formats::DataToken;
use crate::data::parquet::{ColumnCells, Leaf, NULL, Values};
use crate::data::schema::HashedIds;

/// The code of a cell that has none. Its row takes the general path, which also knows what to say of it.
const NO_CODE: u64 = u64::MAX;

/// One column of one input.
#[derive(Clone, Copy)]
enum Use {
    Number { input: usize, place: usize },
    Id { input: usize, place: usize },
}

#[derive(Default)]
pub(super) struct CodePlan {
    pub inputs: CodedInputs,
    /// For each column of the file that is read: its uses, each with its number among all.
    uses: Vec<Vec<(usize, Use)>>,
    count: usize,
    /// The wanted columns that some input, or `keep`, needs as tokens.
    pub token_columns: Vec<usize>,
}

/// The codes of some rows.
#[derive(Default)]
pub(super) struct Codes {
    /// For each use, one for each row.
    codes: Vec<u64>,
    rows: Range<usize>,
    is_uncoded: Vec<bool>,
}

impl Codes {
    /// `None` if one of the row's cells has no code.
    #[inline]
    pub fn row<'a>(&'a self, inputs: &'a CodedInputs, row: usize) -> Option<CodedRow<'a>> {
        let (at, stride) = (row - self.rows.start, self.rows.len());
        (!self.is_uncoded[at]).then(|| CodedRow {
            inputs,
            codes: self.codes.get(at..).unwrap_or_default(),
            stride,
        })
    }
}

impl CodePlan {
    /// `places` gives each wanted column's place among `leaves`, which are those that are read.
    pub fn new(encoder: &Encoder, places: &[usize], leaves: &[Leaf]) -> Self {
        let mut plan = Self {
            uses: vec![Vec::new(); leaves.len()],
            token_columns: encoder.keep.clone(),
            ..Self::default()
        };
        let mut add = |columns: Vec<usize>, has_codes: bool, use_at: &dyn Fn(usize) -> Use| {
            let is_single =
                |&column: &usize| places[column] != ELSEWHERE && !leaves[places[column]].is_list();
            if !has_codes || !columns.iter().all(is_single) {
                plan.token_columns.extend(columns);
                return None;
            }
            for (place, &column) in columns.iter().enumerate() {
                plan.uses[places[column]].push((plan.count + place, use_at(place)));
            }
            plan.count += columns.len();
            Some(plan.count - columns.len()..plan.count)
        };
        let mut inputs = CodedInputs::default();
        for (input, encoding) in encoder.numbers.iter().enumerate() {
            let (columns, has_codes) = match encoding {
                NumberEncoding::Label(column, _) => (vec![*column], true),
                NumberEncoding::Numbers(numbers) => (numbers.columns.clone(), numbers.size == 1),
                NumberEncoding::Weight(weight) => (vec![weight.column], false),
                NumberEncoding::One => (Vec::new(), false),
            };
            inputs.numbers.push(add(columns, has_codes, &|place| Use::Number { input, place }));
        }
        for (input, (encoding, shape)) in encoder.ids.iter().enumerate() {
            let (columns, has_codes) = match encoding {
                IdEncoding::Ids(IdColumns { columns, values, call }) => (
                    columns.iter().map(|it| it.0).chain(values.iter().copied()).collect(),
                    !shape.valued && matches!(call, HashedIds { split: None, ngrams: None, .. }),
                ),
                IdEncoding::Buckets(columns) => (columns.iter().map(|it| it.0).collect(), true),
                IdEncoding::Times(times) => (times.columns.iter().map(|it| it.0).collect(), false),
                IdEncoding::Cross(..) => (Vec::new(), false),
            };
            inputs.ids.push(add(columns, has_codes, &|place| Use::Id { input, place }));
        }
        plan.token_columns.sort_unstable();
        plan.token_columns.dedup();
        Self { inputs, ..plan }
    }

    /// `turn` differs between the jobs that run side by side, so that they begin with different dictionaries.
    pub fn encode(
        &self,
        encoder: &Encoder,
        (leaves, columns): (&[Leaf], &[ColumnCells]),
        rows: Range<usize>,
        turn: usize,
        out: &mut Codes,
    ) {
        out.codes.resize(self.count * rows.len(), 0);
        out.is_uncoded.clear();
        out.is_uncoded.resize(rows.len(), false);
        out.rows = rows.clone();
        for column in (0..leaves.len()).map(|at| (at + turn % leaves.len()) % leaves.len()) {
            let (uses, leaf) = (&self.uses[column], &leaves[column]);
            let code_all = |values: &Values, usage| {
                let entries: Vec<u32> = (0..=values.count() as u32).collect();
                let mut codes = vec![0; entries.len()];
                encoder.code(usage, leaf, values, &entries, &mut codes);
                codes
            };
            for (nth, &(number, usage)) in uses.iter().enumerate() {
                let (codes, mut start) = (&mut out.codes[number * rows.len()..][..rows.len()], 0);
                for (entries, values) in columns[column].pieces(rows.clone()) {
                    let piece = &mut codes[start..start + entries.len()];
                    start += entries.len();
                    let Some(known) = &values.codes else {
                        encoder.code(usage, leaf, values, entries, piece);
                        continue;
                    };
                    let known =
                        &known.get_or_init(|| uses.iter().map(|it| code_all(values, it.1)).collect())[nth];
                    piece.iter_mut().zip(entries).for_each(|(code, &entry)| *code = known[entry as usize]);
                }
                if codes.contains(&NO_CODE) {
                    out.is_uncoded.iter_mut().zip(codes).for_each(|(is, code)| *is |= *code == NO_CODE);
                }
            }
        }
    }
}

impl Encoder {
    /// Each code is what the general path makes of the cell's text: a key, or the bits of a number.
    fn code(&self, usage: Use, leaf: &Leaf, values: &Values, entries: &[u32], out: &mut [u64]) {
        let style = self.style_of(DataToken { is_typed: leaf.is_typed(), ..DataToken::bare(b"") });
        let number = |text: &[u8]| read_number(text, style).or_error(text).ok();
        let bits = |number: f32| u64::from(number.to_bits());
        let cells = Cells { leaf, values, entries, out };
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
                    cells.by_text(|text| {
                        let pointed = points_ids.then(|| pointed_key(space, text)).flatten();
                        let key = pointed.unwrap_or_else(|| id_key(space, text));
                        Some(call.buckets.map_or(key, |buckets| bucket(space, key, buckets)))
                    });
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

/// Entries of a column, and room for their codes.
struct Cells<'a> {
    leaf: &'a Leaf,
    values: &'a Values,
    entries: &'a [u32],
    out: &'a mut [u64],
}

impl Cells<'_> {
    fn by_text(self, of_text: impl Fn(&[u8]) -> Option<u64>) {
        self.by_number(|_| None, of_text);
    }

    /// `of_number` spares writing and reading a number's text, where it can.
    fn by_number(self, of_number: impl Fn(f64) -> Option<u64>, of_text: impl Fn(&[u8]) -> Option<u64>) {
        let (empty, mut scratch) = (of_text(b"").unwrap_or(NO_CODE), Vec::new());
        for (&entry, code) in self.entries.iter().zip(self.out) {
            if entry == NULL {
                *code = empty;
                continue;
            }
            let value = self.values.get(entry as usize - 1);
            *code = self.leaf.number(value).and_then(&of_number).unwrap_or_else(|| {
                let text = self.leaf.text(value, &mut scratch);
                let is_utf8 = text.is_ascii() || str::from_utf8(text).is_ok();
                is_utf8.then(|| of_text(text)).flatten().unwrap_or(NO_CODE)
            });
        }
    }
}
