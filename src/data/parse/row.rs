//! A row of any format, as the encoder sees it.

use std::ops::Range;

use super::cells::SplitRow;
use crate::data::formats::DataToken;

/// The place of a wanted column that is not the file's own.
pub(super) const ELSEWHERE: usize = usize::MAX;

/// A row's wanted columns, numbered as in `Encoder::columns`.
pub(super) trait RowColumns {
    fn tokens(&self, column: usize) -> impl ExactSizeIterator<Item = DataToken<'_>>;

    fn cells(&self) -> Option<SplitRow<'_>> {
        None
    }

    fn coded(&self) -> Option<CodedRow<'_>> {
        None
    }

    /// Whether the row does not name the column at all.
    fn lacks(&self, _column: usize) -> bool {
        false
    }

    /// Whether the column is the same as in the batch's first row, which has been encoded.
    fn repeats(&self, _column: usize) -> bool {
        false
    }

    fn first_text(&self, column: usize) -> &[u8] {
        self.tokens(column).next().map_or(&[], |token| token.text)
    }
}

/// A table's row, and the place of each wanted column in it.
impl RowColumns for (SplitRow<'_>, &[usize]) {
    #[inline]
    fn tokens(&self, column: usize) -> impl ExactSizeIterator<Item = DataToken<'_>> {
        std::iter::once(DataToken::bare(self.0.cell(self.1[column])))
    }

    #[inline]
    fn cells(&self) -> Option<SplitRow<'_>> {
        Some(self.0)
    }
}

/// For each input, the numbers or keys of some rows, if they were worked out by column.
#[derive(Default)]
pub(super) struct Codes {
    pub numbers: Vec<InputCodes<f32>>,
    pub keys: Vec<InputCodes<u64>>,
}

#[derive(Default)]
pub(super) struct InputCodes<T> {
    items: Vec<T>,
    /// Of a row. 0 if the input has no codes.
    width: usize,
}

impl Codes {
    pub fn resize(&mut self, number_widths: &[usize], id_widths: &[usize], rows: usize) {
        fn resize<T: Copy + Default>(inputs: &mut Vec<InputCodes<T>>, widths: &[usize], rows: usize) {
            inputs.resize_with(widths.len(), InputCodes::default);
            for (input, &width) in inputs.iter_mut().zip(widths) {
                input.items.resize(rows * width, T::default());
                input.width = width;
            }
        }
        resize(&mut self.numbers, number_widths, rows);
        resize(&mut self.keys, id_widths, rows);
    }
}

impl<T> InputCodes<T> {
    /// The items from one cell on, and the step to the next row's.
    pub fn column(&mut self, row: usize, place: usize) -> (&mut [T], usize) {
        (self.items.get_mut(row * self.width + place..).unwrap_or_default(), self.width)
    }

    #[inline]
    pub fn rows(&self, rows: Range<usize>) -> &[T] {
        &self.items[rows.start * self.width..rows.end * self.width]
    }
}

/// One of those rows.
#[derive(Clone, Copy)]
pub(super) struct CodedRow<'a> {
    pub codes: &'a Codes,
    pub at: usize,
}

impl<'a> CodedRow<'a> {
    #[inline]
    pub fn numbers(self, input: usize) -> Option<&'a [f32]> {
        Some(self.codes.numbers[input].rows(self.at..self.at + 1)).filter(|it| !it.is_empty())
    }

    #[inline]
    pub fn keys(self, input: usize) -> Option<&'a [u64]> {
        Some(self.codes.keys[input].rows(self.at..self.at + 1)).filter(|it| !it.is_empty())
    }
}

/// Copies a column's text, with nothing in it that would break a tab-separated line.
pub(super) fn keep(row: &impl RowColumns, column: usize, out: &mut Vec<u8>) {
    for (index, DataToken { text, value, .. }) in row.tokens(column).enumerate() {
        out.extend((index > 0).then_some(b' '));
        out.extend(text.iter().map(|&byte| if matches!(byte, b'\t' | b'\r' | b'\n') { b' ' } else { byte }));
        out.extend(value.iter().flat_map(|value| format!(":{value}").into_bytes()));
    }
    out.push(b'\t');
}
