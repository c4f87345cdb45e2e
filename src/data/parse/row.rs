//! A row of any format, as the encoder sees it.

use super::cells::SplitRow;
use crate::data::formats::DataToken;

/// A row's wanted columns, numbered as in `Encoder::columns`.
pub(super) trait RowColumns {
    /// Whether each column has exactly one token, its cell.
    const TABLE: bool;

    fn tokens(&self, column: usize) -> impl ExactSizeIterator<Item = DataToken<'_>>;

    fn cells(&self) -> Option<SplitRow<'_>> {
        None
    }
}

/// A table's row, and the place of each wanted column in it.
impl RowColumns for (SplitRow<'_>, &[usize]) {
    const TABLE: bool = true;

    #[inline]
    fn tokens(&self, column: usize) -> impl ExactSizeIterator<Item = DataToken<'_>> {
        std::iter::once(DataToken { text: self.0.cell(self.1[column]), value: None })
    }

    #[inline]
    fn cells(&self) -> Option<SplitRow<'_>> {
        Some(self.0)
    }
}

/// Copies a column's text, with nothing in it that would break a tab-separated line.
pub(super) fn keep(row: &impl RowColumns, column: usize, out: &mut Vec<u8>) {
    for (index, DataToken { text, value }) in row.tokens(column).enumerate() {
        out.extend((index > 0).then_some(b' '));
        out.extend(text.iter().map(|&byte| if matches!(byte, b'\t' | b'\r' | b'\n') { b' ' } else { byte }));
        out.extend(value.iter().flat_map(|value| format!(":{value}").into_bytes()));
    }
    out.push(b'\t');
}
