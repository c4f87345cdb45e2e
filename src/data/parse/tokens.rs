//! Sorts the tokens of a line into the columns that a net reads.

use std::ops::Range;

use super::cells::SplitRow;
use super::header::folded;
use super::row::{CodedRow, ELSEWHERE, RowColumns};
use crate::data::formats::{DataToken, JSONL, LineOptions, LineSyntax, flat_fields};
use crate::data::message::RowError;
use crate::data::schema::DataLayout;
use crate::math::hash;

/// Gives each token of a line to `emit`, with its column's name.
/// `optional` names the multislot columns that a line may lack, all together.
pub(crate) fn split_tokens(
    layout: &DataLayout,
    optional: &[String],
    line: &[u8],
    mut emit: impl FnMut(&[u8], DataToken<'_>),
) -> Result<(), RowError> {
    let syntax = layout.format.syntax().ok_or("a table has cells, not tokens")?;
    (syntax.split)(line, line_options(layout, optional), &mut emit)
}

fn line_options<'a>(layout: &'a DataLayout, optional: &'a [String]) -> LineOptions<'a> {
    let DataLayout { format, value_first, label_weight, reading, ref columns, .. } = *layout;
    LineOptions { value_first, label_weight, reading, has_values: format.has_values(), columns, optional }
}

pub(super) struct TokenSorter {
    layout: DataLayout,
    /// The labels that a row may lack.
    optional: Vec<String>,
    /// The wanted columns, sorted by their names' hash.
    by_name: Vec<(u64, usize)>,
    /// For JSON, whose names match as a header's do: the same by their folded names.
    by_folded_name: Option<Vec<(u64, usize)>>,
}

/// A row's tokens, by wanted column.
#[derive(Default)]
pub(super) struct SortedTokens {
    text: Vec<u8>,
    /// Each token's text is a range of `text`.
    columns: Vec<Vec<(Range<usize>, DataToken<'static>)>>,
    /// For JSON: how well the field that filled each column matched its name.
    matches: Vec<NameMatch>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum NameMatch {
    None,
    Folded,
    Exact,
}

impl TokenSorter {
    /// With `is_json`, lines are JSON objects that stand for rows of the layout's format.
    pub fn new(layout: DataLayout, optional: Vec<String>, columns: &[String], is_json: bool) -> Self {
        let sorted = |key: fn(&[u8]) -> u64| {
            let mut keys: Vec<_> = columns.iter().map(|name| key(name.as_bytes())).zip(0..).collect();
            keys.sort_unstable();
            keys
        };
        Self {
            layout,
            optional,
            by_name: sorted(name_key),
            by_folded_name: is_json.then(|| sorted(folded_key)),
        }
    }

    pub fn sort(&self, line: &[u8], tokens: &mut SortedTokens) -> Result<(), RowError> {
        tokens.clear(self.by_name.len());
        match &self.by_folded_name {
            Some(by_folded_name) => self.sort_fields(line, by_folded_name, tokens),
            None => split_tokens(&self.layout, &self.optional, line, |name, token| {
                if let Some(column) = look_up(&self.by_name, name_key(name)) {
                    tokens.push(column, token);
                }
            }),
        }
    }

    fn sort_fields(
        &self,
        line: &[u8],
        by_folded_name: &[(u64, usize)],
        tokens: &mut SortedTokens,
    ) -> Result<(), RowError> {
        if self.sort_flat_object(line, by_folded_name, tokens).is_none() {
            tokens.clear(self.by_name.len());
            self.sort_any_object(line, by_folded_name, tokens)?;
        }
        // Null and an absent field are an empty cell or, in a format without cells, nothing.
        for column in &mut tokens.columns {
            if !self.layout.format.has_cells() {
                column.retain(|(text, _)| !text.is_empty());
            } else if column.is_empty() {
                column.push((0..0, DataToken::bare(b"")));
            }
        }
        Ok(())
    }

    /// Gives up where two fields could compete for a column.
    fn sort_flat_object(
        &self,
        line: &[u8],
        by_folded_name: &[(u64, usize)],
        tokens: &mut SortedTokens,
    ) -> Option<()> {
        if self.layout.format.has_values() {
            return None;
        }
        tokens.matches.resize(self.by_name.len(), NameMatch::None);
        flat_fields(line, |name, token| {
            let Some(column) = look_up(&self.by_name, name_key(name)) else {
                return look_up(by_folded_name, folded_key(name)).is_none().then_some(());
            };
            tokens.push(column, token);
            (std::mem::replace(&mut tokens.matches[column], NameMatch::Exact) == NameMatch::None)
                .then_some(())
        })
    }

    fn sort_any_object(
        &self,
        line: &[u8],
        by_folded_name: &[(u64, usize)],
        tokens: &mut SortedTokens,
    ) -> Result<(), RowError> {
        tokens.matches.resize(self.by_name.len(), NameMatch::None);
        let LineSyntax { split, .. } = JSONL;
        split(line, line_options(&self.layout, &[]), &mut |name, token| {
            let exact = look_up(&self.by_name, name_key(name)).map(|column| (column, NameMatch::Exact));
            let alike =
                || look_up(by_folded_name, folded_key(name)).map(|column| (column, NameMatch::Folded));
            let Some((column, found)) = exact.or_else(alike) else { return };
            if found > tokens.matches[column] {
                tokens.matches[column] = found;
                tokens.columns[column].clear();
            }
            if found == tokens.matches[column] {
                tokens.push(column, token);
            }
        })
    }
}

fn name_key(name: &[u8]) -> u64 {
    hash::key(0, name)
}

fn folded_key(name: &[u8]) -> u64 {
    name_key(folded(name).as_bytes())
}

#[inline]
fn look_up(columns: &[(u64, usize)], key: u64) -> Option<usize> {
    columns.binary_search_by_key(&key, |column| column.0).ok().map(|at| columns[at].1)
}

impl SortedTokens {
    pub fn clear(&mut self, columns: usize) {
        self.text.clear();
        self.columns.resize_with(columns, Vec::new);
        self.columns.iter_mut().for_each(Vec::clear);
        self.matches.clear();
    }

    /// Gives a column that the row lacks these tokens, or else `empty`.
    pub fn supply<'a>(
        &mut self,
        column: usize,
        tokens: impl IntoIterator<Item = DataToken<'a>>,
        empty: Option<DataToken<'_>>,
    ) {
        if !self.lacks(column) {
            return;
        }
        self.columns[column].clear();
        tokens.into_iter().for_each(|token| self.push(column, token));
        if let Some(empty) = empty.filter(|_| self.columns[column].is_empty()) {
            self.push(column, empty);
        }
        if let Some(found) = self.matches.get_mut(column) {
            *found = NameMatch::Exact;
        }
    }

    /// A column's text, unless it has several tokens.
    pub fn only_text(&self, column: usize) -> Option<&[u8]> {
        (self.columns[column].len() <= 1).then(|| self.first_text(column))
    }

    #[inline]
    pub fn push(&mut self, column: usize, DataToken { text, value, is_item, is_typed }: DataToken<'_>) {
        let start = self.text.len();
        self.text.extend_from_slice(text);
        self.columns[column]
            .push((start..self.text.len(), DataToken { text: b"", value, is_item, is_typed }));
    }
}

impl RowColumns for SortedTokens {
    fn tokens(&self, column: usize) -> impl ExactSizeIterator<Item = DataToken<'_>> {
        self.columns[column]
            .iter()
            .map(|(range, token)| DataToken { text: &self.text[range.clone()], ..*token })
    }

    fn lacks(&self, column: usize) -> bool {
        match self.matches.get(column) {
            Some(found) => *found == NameMatch::None,
            None => self.columns.get(column).is_some_and(Vec::is_empty),
        }
    }
}

/// A row that is partly tokens, and partly a table's cells or Parquet's codes.
pub(super) struct MixedRow<'a> {
    pub tokens: &'a SortedTokens,
    /// With the place of each wanted column.
    pub cells: Option<(SplitRow<'a>, &'a [usize])>,
    pub coded: Option<CodedRow<'a>>,
}

impl RowColumns for MixedRow<'_> {
    fn tokens(&self, column: usize) -> impl ExactSizeIterator<Item = DataToken<'_>> {
        let own = self.cells.filter(|(_, places)| places[column] != ELSEWHERE);
        let cell = own.map(|(cells, places)| DataToken::bare(cells.cell(places[column])));
        let tokens = if cell.is_some() { &[][..] } else { &self.tokens.columns[column] };
        (0..tokens.len() + usize::from(cell.is_some())).map(move |at| {
            cell.unwrap_or_else(|| DataToken {
                text: &self.tokens.text[tokens[at].0.clone()],
                ..tokens[at].1
            })
        })
    }

    fn cells(&self) -> Option<SplitRow<'_>> {
        self.cells.map(|(cells, _)| cells)
    }

    #[inline]
    fn coded(&self) -> Option<CodedRow<'_>> {
        self.coded
    }
}
