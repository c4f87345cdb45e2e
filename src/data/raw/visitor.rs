//! Splits records into cells, and adds those that come from folders and joins.

use std::collections::HashMap;

use super::file::{RawSyntax, RecordForm};
use super::packed::unpack;
use crate::data::formats::DataToken;
use crate::data::parse::{AddedColumns, CellSplitter, MAX_COLUMNS, folded, no_key, split_tokens, value_key};
use crate::error::Result;

/// One cell of a table, or one token of another format, where a column may have any number in a row.
pub(crate) struct Cell<'a> {
    pub column: &'a [u8],
    /// Trimmed and unquoted.
    pub text: &'a [u8],
    /// The 0.5 of `3:0.5`.
    pub value: Option<f64>,
    pub(super) is_item: bool,
    pub(super) is_typed: bool,
}

/// Splits records, numbers the good ones, and counts the others against `max_bad_rows`.
pub(super) struct CellVisitor<F> {
    visit: F,
    cells: CellSplitter,
    names: RowNames,
    /// The columns of folders that are not visited.
    hidden_folders: Vec<String>,
    pub rows: u64,
    bad_rows_left: u64,
}

impl<F: FnMut(u64, Cell<'_>)> CellVisitor<F> {
    pub fn new(max_bad_rows: u64, hidden_folders: Vec<String>, visit: F) -> Self {
        let (cells, names) = Default::default();
        Self { visit, cells, names, hidden_folders, rows: 0, bad_rows_left: max_bad_rows }
    }

    /// A record without a line came from the middle of its file. If it is bad, it may be a piece of a good one.
    pub fn visit(&mut self, syntax: &RawSyntax, record: &[u8], line: Option<u64>) -> Result<()> {
        let (visit, names, row) = (&mut self.visit, &mut self.names, self.rows);
        let mut emit = |column: &[u8], token: DataToken<'_>| {
            if !syntax.added.is_empty() {
                names.note(column, row, token.text);
            }
            visit(row, cell(column, token));
        };
        let split = match &syntax.form {
            RecordForm::Table(table) => table.split(&mut self.cells, record, record.len(), |cells| {
                let named = table.names.iter().zip(cells.cells());
                named.for_each(|(name, text)| emit(name.as_bytes(), DataToken::bare(text)));
                Ok(())
            }),
            // The first time only tells whether the line is good, so that no half row is visited.
            RecordForm::Tokens(layout) => split_tokens(layout, &[], record, |_, _| {})
                .and_then(|()| split_tokens(layout, &[], record, emit)),
            RecordForm::Packed(leaves) => {
                unpack(leaves, record, emit);
                Ok(())
            }
        };
        match (split, line) {
            (Ok(()), _) => {
                self.add(syntax)?;
                self.rows += 1;
            }
            (Err(fault), Some(line)) if self.bad_rows_left == 0 => return Err(syntax.error(line, &fault)),
            (Err(_), Some(_)) => self.bad_rows_left -= 1,
            (Err(_), None) => {}
        }
        Ok(())
    }

    fn add(
        &mut self,
        RawSyntax { added: AddedColumns { folders, joins }, form, origin }: &RawSyntax,
    ) -> Result<()> {
        let (names, row) = (&mut self.names, self.rows);
        let token_format = if let RecordForm::Tokens(layout) = form { Some(layout.format) } else { None };
        let empty = token_format.is_none_or(|format| format.has_cells()).then_some(DataToken::bare(b""));
        for (name, text) in folders {
            if names.text(name.as_bytes(), row).is_none() {
                names.note(name.as_bytes(), row, text.as_bytes());
                if !self.hidden_folders.contains(name) {
                    (self.visit)(row, cell(name.as_bytes(), DataToken::bare(text.as_bytes())));
                }
            }
        }
        for table in joins {
            let key = names.text(table.key.as_bytes(), row);
            if key.is_none() && token_format.is_none() {
                return Err(no_key(table).at(origin));
            }
            let tokens = key.and_then(|key| table.row(value_key(key))).unwrap_or_default();
            for (column, name) in table.columns.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
                let full = names.text(name.as_bytes(), row).map(|_| table.full_name(column));
                let (name, mut tokens) =
                    (full.as_ref().unwrap_or(name).as_bytes(), table.cell(tokens, column));
                let first = tokens.next();
                names.note(name, row, first.map_or(b"", |token| token.text));
                first
                    .or(empty)
                    .into_iter()
                    .chain(tokens)
                    .for_each(|token| (self.visit)(row, cell(name, token)));
            }
        }
        Ok(())
    }
}

fn cell<'a>(column: &'a [u8], DataToken { text, value, is_item, is_typed }: DataToken<'a>) -> Cell<'a> {
    Cell { column, text, value, is_item, is_typed }
}

/// The columns that a row has so far, by names that match as a header's do.
#[derive(Default)]
struct RowNames {
    by_name: HashMap<Vec<u8>, usize>,
    by_folded_name: HashMap<String, usize>,
    /// The last row that had the column, and its text there.
    last: Vec<(Option<u64>, Vec<u8>)>,
}

impl RowNames {
    fn place(&mut self, name: &[u8]) -> usize {
        self.by_name.get(name).copied().unwrap_or_else(|| {
            let place = *self.by_folded_name.entry(folded(name)).or_insert(self.last.len());
            self.last.resize(self.last.len().max(place + 1), (None, Vec::new()));
            self.by_name.insert(name.into(), place);
            place
        })
    }

    fn note(&mut self, name: &[u8], row: u64, text: &[u8]) {
        if self.by_name.len() <= MAX_COLUMNS || self.by_name.contains_key(name) {
            let place = self.place(name);
            self.last[place].0 = Some(row);
            text.clone_into(&mut self.last[place].1);
        }
    }

    fn text(&mut self, name: &[u8], row: u64) -> Option<&[u8]> {
        let place = self.place(name);
        let (last_row, text) = &self.last[place];
        (*last_row == Some(row)).then_some(text)
    }
}
