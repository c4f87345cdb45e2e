//! One file's records and their cells.

use std::sync::Arc;

use crate::data::files::{DataSource, Input, Location, Origin, SidePaths};
use crate::data::message::RowError;
use crate::data::parse::{
    CellSplitter, Chunk, ReadStatus, Records, SideFiles, TableLayout, check_text, split_tokens,
};
use crate::data::schema::{DataLayout, Format};
use crate::error::{Error, Result};

/// How much of a stream is kept in memory to be looked at.
const STREAM_BYTES: usize = 16 << 20;

/// One cell of a table, or one token of another format, where a column may have any number in a row.
pub(crate) struct Cell<'a> {
    pub column: &'a [u8],
    /// Trimmed and unquoted.
    pub text: &'a [u8],
    /// The 0.5 of `3:0.5`.
    pub value: Option<f64>,
}

/// How one file's records are split into cells.
pub(super) struct RawSyntax {
    pub origin: Arc<Origin>,
    pub table: Option<TableLayout>,
}

pub(super) struct RawFile {
    pub syntax: Arc<RawSyntax>,
    pub records: Records,
    pub side_files: Option<SideFiles>,
    side_key: u32,
    chunk: Chunk,
}

impl RawFile {
    /// `number` tells it from the source's other files. A table whose layout lists no columns has a header.
    pub fn open(
        source: &DataSource,
        layout: &DataLayout,
        location: &Location,
        number: usize,
    ) -> Result<Self> {
        let mut records = Records::new(Input::peek(location, source.pipe_command.as_deref(), STREAM_BYTES)?);
        let origin = records.input.origin.clone();
        let (head, _) = records.head()?;
        let is_table = layout.format.is_table() && !head.trim_ascii().is_empty();
        let find = || is_table.then(|| TableLayout::find(head, layout, &[], &[])).transpose();
        let table =
            check_text(head).and_then(|()| find()).map_err(|error| origin.explain(error.at(&origin)))?;
        records.cutter.comments = matches!(layout.format, Format::Libsvm | Format::Libffm);
        table.iter().for_each(|table| records.enter(table));
        let side_files = match location {
            Location::File(path) if layout.has_side_files() => SideFiles::open(&SidePaths::beside(path))?,
            _ => None,
        };
        let syntax = Arc::new(RawSyntax { origin, table });
        Ok(Self { syntax, records, side_files, side_key: number as u32, chunk: Chunk::default() })
    }

    /// Gives `visit` the next records, each with its line. Tells whether more follow.
    pub fn read_some(&mut self, mut visit: impl FnMut(&[u8], u64) -> Result<()>) -> Result<bool> {
        let (has_more, mut rewritten) = (self.records.next(&mut self.chunk)? == ReadStatus::More, Vec::new());
        for record in &self.chunk.records {
            let mut text = &self.chunk.text[record.start..record.end];
            if let Some(side_files) = &mut self.side_files {
                let inserted =
                    side_files.values(record.number)?.insert(text, Some(self.side_key), &mut rewritten);
                inserted.map_err(|fault| self.syntax.error(record.line, &fault))?;
                text = &rewritten;
            }
            visit(text, record.line)?;
        }
        if let Some(side_files) = self.side_files.as_ref().filter(|_| !has_more) {
            side_files.finish(self.records.offset.records)?;
        }
        Ok(has_more)
    }
}

impl RawSyntax {
    fn error(&self, line: u64, fault: &RowError) -> Error {
        self.origin.explain(Error::input(format!("{}, line {line}: {fault}", self.origin)))
    }
}

/// Splits records, numbers the good ones, and counts the others against `max_bad_rows`.
pub(super) struct CellVisitor<'a, F> {
    layout: &'a DataLayout,
    visit: F,
    cells: CellSplitter,
    pub rows: u64,
    bad_rows_left: u64,
}

impl<'a, F: FnMut(u64, Cell<'_>)> CellVisitor<'a, F> {
    pub fn new(source: &DataSource, layout: &'a DataLayout, visit: F) -> Self {
        Self { layout, visit, cells: CellSplitter::default(), rows: 0, bad_rows_left: source.max_bad_rows }
    }

    /// A record without a line came from the middle of its file. If it is bad, it may be a piece of a good one.
    pub fn visit(&mut self, syntax: &RawSyntax, record: &[u8], line: Option<u64>) -> Result<()> {
        let (layout, visit, row) = (self.layout, &mut self.visit, self.rows);
        let split = match &syntax.table {
            Some(table) => table.split(&mut self.cells, record, record.len(), |cells| {
                for (name, text) in table.names.iter().zip(cells.cells()) {
                    visit(row, Cell { column: name.as_bytes(), text, value: None });
                }
                Ok(())
            }),
            // The first time only tells whether the line is good, so that no half row is visited.
            None => split_tokens(layout, &[], record, |_, _| {}).and_then(|()| {
                split_tokens(layout, &[], record, |column, token| {
                    visit(row, Cell { column, text: token.text, value: token.value })
                })
            }),
        };
        match (split, line) {
            (Ok(()), _) => self.rows += 1,
            (Err(fault), Some(line)) if self.bad_rows_left == 0 => return Err(syntax.error(line, &fault)),
            (Err(_), Some(_)) => self.bad_rows_left -= 1,
            (Err(_), None) => {}
        }
        Ok(())
    }
}
