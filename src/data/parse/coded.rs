//! The fast path for Parquet. Where an input makes one number or key of each cell, such codes are worked out by column,
//! a dictionary's values once for all rows, and put in the order in which a batch holds them.

use std::ops::Range;

use super::encoder::{Encoder, IdColumns, IdEncoding, NumberEncoding};
use super::row::{Codes, ELSEWHERE};
use super::value_codes::{Cells, NO_CODE, Use};
use crate::data::parquet::{ColumnCells, Leaf, NULL, Values};
use crate::data::schema::HashedIds;
use crate::math::prefetch;

/// The codes that are worked out at once take about this much, so that they stay in cache until they are copied.
const CODES_BYTES: usize = 128 << 10;
/// Fewer would not be worth a look at each column.
const LEAST_CODED_ROWS: usize = 64;
/// A larger dictionary is likely to have left the cache since its last use.
const CACHED_CODES: usize = 1024;

pub(super) struct CodePlan {
    /// For each input, its codes a row, or 0 if it has none.
    number_widths: Vec<usize>,
    id_widths: Vec<usize>,
    /// For each column of the file that is read.
    uses: Vec<Vec<Use>>,
    rows_at_once: usize,
    /// The wanted columns that some input, a join or `keep` needs as tokens.
    pub token_columns: Vec<usize>,
}

/// The codes of some of a chunk's rows.
#[derive(Default)]
pub(super) struct CodedRows {
    pub codes: Codes,
    pub rows: Range<usize>,
    /// No row from here on will be asked for.
    pub last_end: usize,
    /// For each row, whether one of its cells has no code.
    pub is_uncoded: Vec<bool>,
    of_page: Vec<u64>,
}

impl CodePlan {
    /// `places` gives each wanted column's place among `leaves`, which are those that are read.
    pub fn new(encoder: &Encoder, places: &[usize], leaves: &[Leaf], join_keys: &[usize]) -> Self {
        let (mut uses, mut token_columns) =
            (vec![Vec::new(); leaves.len()], [&encoder.keep, join_keys].concat());
        let mut add = |columns: Vec<usize>, has_codes: bool, use_at: &dyn Fn(usize) -> Use| {
            let is_single =
                |&column: &usize| places[column] != ELSEWHERE && !leaves[places[column]].is_list();
            if !has_codes || !columns.iter().all(is_single) {
                token_columns.extend(columns);
                return 0;
            }
            columns.iter().enumerate().for_each(|(place, &column)| uses[places[column]].push(use_at(place)));
            columns.len()
        };
        let (mut number_widths, mut id_widths) = (Vec::new(), Vec::new());
        for (input, encoding) in encoder.numbers.iter().enumerate() {
            let (columns, has_codes) = match encoding {
                NumberEncoding::Label(column, _) => (vec![*column], true),
                NumberEncoding::Numbers(numbers) => (numbers.columns.clone(), numbers.size == 1),
                NumberEncoding::Weight(weight) => (vec![weight.column], false),
                NumberEncoding::One => (Vec::new(), false),
            };
            number_widths.push(add(columns, has_codes, &|place| Use::Number { input, place }));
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
            id_widths.push(add(columns, has_codes, &|place| Use::Id { input, place }));
        }
        token_columns.sort_unstable();
        token_columns.dedup();
        let rows_at_once = (CODES_BYTES / encoder.least_row_bytes().max(1)).max(LEAST_CODED_ROWS);
        Self { number_widths, id_widths, uses, rows_at_once, token_columns }
    }

    /// Whether a row is nothing but its codes.
    pub fn covers_rows(&self) -> bool {
        self.token_columns.is_empty() && !self.number_widths.contains(&0) && !self.id_widths.contains(&0)
    }

    /// Codes the first of these rows, and some after it.
    /// `turn` differs between the jobs that run side by side, so that they begin with different dictionaries.
    pub fn encode(
        &self,
        encoder: &Encoder,
        (leaves, columns): (&[Leaf], &[ColumnCells]),
        rows: Range<usize>,
        turn: usize,
        out: &mut CodedRows,
    ) {
        let count = rows.len().min(self.rows_at_once);
        out.rows = rows.start..rows.start + count;
        out.codes.resize(&self.number_widths, &self.id_widths, count);
        out.is_uncoded.clear();
        out.is_uncoded.resize(count, false);
        let first = turn % leaves.len().max(1);
        for column in (first..leaves.len()).chain(0..first) {
            let mut row = 0;
            for (entries, values) in columns[column].pieces(out.rows.clone()) {
                out.encode_piece(encoder, (&leaves[column], &self.uses[column]), (entries, values), row);
                row += entries.len();
            }
        }
    }
}

impl CodedRows {
    /// Codes entries of one column that have one source, and start at this row.
    fn encode_piece(
        &mut self,
        encoder: &Encoder,
        (leaf, uses): (&Leaf, &[Use]),
        (entries, values): (&[u32], &Values),
        row: usize,
    ) {
        let code_dictionary = || {
            let mut all = vec![Vec::new(); uses.len()];
            for (&usage, out) in uses.iter().zip(&mut all) {
                encoder.code(usage, Cells { leaf, values, indices: 0..values.count(), out });
            }
            all
        };
        for (nth, &usage) in uses.iter().enumerate() {
            // The code of a null, and then those of the values from index `first`.
            let (known, first) = if let Some(known) = &values.codes {
                (&known.get_or_init(code_dictionary)[nth][..], 0)
            } else {
                let indices = indices_in_page(entries);
                encoder.code(usage, Cells { leaf, values, indices: indices.clone(), out: &mut self.of_page });
                (&self.of_page[..], indices.start as u32)
            };
            if values.codes.is_some() && known.len() > CACHED_CODES {
                entries.iter().filter_map(|&entry| known.get(entry as usize)).for_each(prefetch);
            }
            let codes = entries.iter().map(move |entry| known[entry.saturating_sub(first) as usize]);
            let lacks_one = match usage {
                Use::Number { input, place } => {
                    let number = |code| f32::from_bits(code as u32);
                    scatter(codes.clone(), number, self.codes.numbers[input].column(row, place))
                }
                Use::Id { input, place } => {
                    scatter(codes.clone(), |key| key, self.codes.keys[input].column(row, place))
                }
            };
            if lacks_one {
                self.is_uncoded[row..].iter_mut().zip(codes).for_each(|(is, code)| *is |= code == NO_CODE);
            }
        }
    }
}

/// A page's own values are used in order.
fn indices_in_page(entries: &[u32]) -> Range<usize> {
    let mut used = entries.iter().filter(|&&entry| entry != NULL).map(|&entry| entry as usize);
    used.next().map_or(0..0, |first| first - 1..used.next_back().unwrap_or(first))
}

/// Writes every `stride`th item, and tells whether any cell has no code.
#[inline(never)]
fn scatter<T>(
    codes: impl Iterator<Item = u64>,
    item: impl Fn(u64) -> T,
    (out, stride): (&mut [T], usize),
) -> bool {
    let (mut lacks_one, mut at) = (false, 0);
    for code in codes {
        out[at] = item(code);
        (lacks_one, at) = (lacks_one | (code == NO_CODE), at + stride);
    }
    lacks_one
}
