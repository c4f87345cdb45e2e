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

/// For each input, where its numbers or keys stand among a row's codes, if they do.
#[derive(Default)]
pub(super) struct CodedInputs {
    pub numbers: Vec<Option<Range<usize>>>,
    pub ids: Vec<Option<Range<usize>>>,
}

/// A row's numbers and keys that were worked out by column.
#[derive(Clone, Copy)]
pub(super) struct CodedRow<'a> {
    pub inputs: &'a CodedInputs,
    /// Its first code, and each `stride`th after that.
    pub codes: &'a [u64],
    pub stride: usize,
}

impl CodedRow<'_> {
    #[inline]
    pub fn numbers(self, input: usize) -> Option<impl Iterator<Item = f32>> {
        let places = self.inputs.numbers[input].clone()?;
        Some(places.map(move |place| f32::from_bits(self.codes[place * self.stride] as u32)))
    }

    #[inline]
    pub fn keys(self, input: usize) -> Option<impl Iterator<Item = u64>> {
        Some(self.inputs.ids[input].clone()?.map(move |place| self.codes[place * self.stride]))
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
