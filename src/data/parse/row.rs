//! A row of any format, as the encoder sees it.

use super::cells::SplitRow;
use crate::data::formats::DataToken;

/// A row's wanted columns, numbered as in `Encoder::columns`.
pub(super) trait RowColumns {
    fn tokens(&self, column: usize) -> impl ExactSizeIterator<Item = DataToken<'_>>;

    fn cells(&self) -> Option<SplitRow<'_>> {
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

/// Copies a column's text, with nothing in it that would break a tab-separated line.
pub(super) fn keep(row: &impl RowColumns, column: usize, out: &mut Vec<u8>) {
    for (index, DataToken { text, value, .. }) in row.tokens(column).enumerate() {
        out.extend((index > 0).then_some(b' '));
        out.extend(text.iter().map(|&byte| if matches!(byte, b'\t' | b'\r' | b'\n') { b' ' } else { byte }));
        out.extend(value.iter().flat_map(|value| format!(":{value}").into_bytes()));
    }
    out.push(b'\t');
}
