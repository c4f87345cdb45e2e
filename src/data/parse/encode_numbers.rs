//! Labels, weights and numbers, from one row's columns.

use super::encoder::{Encoder, NumberColumns, NumberEncoding, WeightColumn};
use super::fast_path::AdjacentCells;
use super::label::LabelReader;
use super::row::RowColumns;
use crate::data::cell::{Number, NumberStyle, read_number, vector_items};
use crate::data::formats::DataToken;
use crate::data::message::{RowError, quoted};
use crate::data::reading::Reading;
use crate::math::scalar;

impl Encoder {
    #[inline]
    pub(super) fn encode_numbers(
        &self,
        row: &impl RowColumns,
        encoding: &NumberEncoding,
        spans: &[AdjacentCells],
        out: &mut Vec<f32>,
    ) -> Result<(), RowError> {
        match encoding {
            NumberEncoding::Label(column, label) => {
                out.push(self.label(row, *column, label).map_err(self.at(*column))?);
            }
            NumberEncoding::Weight(weight) => {
                out.push(self.weight(row, weight).map_err(self.at(weight.column))?)
            }
            NumberEncoding::One => out.push(1.0),
            NumberEncoding::Numbers(NumberColumns { columns, size, log1p, scales }) => {
                let start = out.len();
                out.resize(start + scales.len(), 0.0);
                let (earlier_rows, out) = out.split_at_mut(start);
                let read = |index: usize, out: &mut [f32]| {
                    let (column, scales) = (columns[index], &scales[index * size..][..*size]);
                    let out = &mut out[index * size..][..*size];
                    if row.repeats(column) {
                        out.copy_from_slice(&earlier_rows[index * size..][..*size]);
                        return Ok(());
                    }
                    if self.is_zero_when_absent(row, column) {
                        out.iter_mut().zip(scales).for_each(|(out, (mean, std))| *out = (0.0 - mean) / std);
                    } else {
                        out.fill(0.0);
                    }
                    let put = |at: usize, value| out[at] = transform(value, *log1p, scales[at]);
                    self.numbers(row, column, *size, put).map_err(self.at(column))
                };
                let Some(cells) = row.cells().filter(|_| !spans.is_empty()) else {
                    return (0..columns.len()).try_for_each(|index| read(index, out));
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
        Ok(())
    }

    /// Sparse formats leave zeros out. A number that is written as missing stays so.
    #[inline]
    pub(super) fn is_zero_when_absent(&self, row: &impl RowColumns, column: usize) -> bool {
        row.cells().is_none() && self.omits_zeros && row.tokens(column).all(|token| token.value.is_some())
    }

    /// A program that has a type for numbers writes them in one way, whatever the net says of text.
    #[inline]
    pub(super) fn style_of(&self, token: DataToken<'_>) -> NumberStyle {
        if token.is_typed { NumberStyle::default() } else { self.style }
    }

    #[inline]
    fn label(&self, row: &impl RowColumns, column: usize, label: &LabelReader) -> Result<f32, RowError> {
        let mut tokens = row.tokens(column);
        match (tokens.next(), tokens.next()) {
            (Some(token), None) => label.read(token.text, self.style_of(token)),
            (Some(first), Some(second)) => {
                Err(format!("the label has two values, {} and {}", quoted(first.text), quoted(second.text)))
            }
            (None, _) if label.may_be_missing() => Ok(0.0),
            (None, _) if self.indexed => {
                Err("the row has no label; if it starts with label:weight, write data(label_weight=true)"
                    .into())
            }
            (None, _) => Err("the row has no label; check the net's data(...) and label(...)".into()),
        }
    }

    fn weight(&self, row: &impl RowColumns, weight: &WeightColumn) -> Result<f32, RowError> {
        let mut found = None;
        self.numbers(row, weight.column, 1, |_, value| {
            found = Some(transform(value, weight.log1p, weight.scale))
        })?;
        let text = || quoted(row.first_text(weight.column));
        match found {
            Some(0.0..) => Ok(found.unwrap_or_default()),
            Some(_) => Err(format!("{} gives the row a negative weight; weight= must be 0 or more", text())),
            None if weight.is_optional && row.lacks(weight.column) => Ok(1.0),
            None if self.style.reading == Reading::First => Ok(0.0),
            None => Err(format!(
                "the weight is missing ({}); write 1 to count the row, or 0 to leave it out",
                text()
            )),
        }
    }

    /// Gives `put` the place and value of each of a column's `size` numbers that is not missing.
    pub(super) fn numbers(
        &self,
        row: &impl RowColumns,
        column: usize,
        size: usize,
        mut put: impl FnMut(usize, f64),
    ) -> Result<(), RowError> {
        if self.indexed && row.tokens(column).any(|token| token.value.is_some()) {
            for DataToken { text, value, .. } in row.tokens(column) {
                let index = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
                let beyond =
                    || format!("the index {} is not below size={size}; raise the size", quoted(text));
                put(index.filter(|&index| index < size).ok_or_else(beyond)?, value.unwrap_or(1.0));
            }
            return Ok(());
        }
        let mut count = 0;
        let mut add = |text: &[u8], value: Option<f64>, style| {
            let value = if value.is_some() { value } else { read_number(text, style).or_error(text)? };
            value.filter(|_| count < size).into_iter().for_each(|value| put(count, value));
            count += 1;
            Ok::<_, RowError>(())
        };
        let is_alone = row.tokens(column).len() == 1;
        for token in row.tokens(column) {
            let style = self.style_of(token);
            if size == 1 || !self.has_cells || !is_alone {
                add(token.text, token.value, style)?;
            } else if read_number(token.text, style) != Number::Missing {
                vector_items(token.text, style.reading)
                    .try_for_each(|item| add(item, None, style.of_item(item)))?;
            }
        }
        if count == 0 || count == size {
            return Ok(());
        }
        let first = quoted(row.first_text(column));
        Err(format!("it holds {count} numbers, starting with {first}, but the net reads {size}; check size="))
    }
}

/// What `numbers(...)` makes of a cell's value.
#[inline]
pub(crate) fn transform(value: f64, log1p: bool, (mean, std): (f32, f32)) -> f32 {
    let value = value as f32;
    (if log1p { scalar::log1p(value.abs()).copysign(value) } else { value } - mean) / std
}
