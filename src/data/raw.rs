//! A look at data without a net: its first text, and its cells by column. Standard input is not used up.

use super::files::{DataSource, Input, Location};
use super::parse::{CellSplitter, Chunk, ReadStatus, Records, TableLayout, check_text, split_tokens};
use super::schema::{DataLayout, Format};
use crate::error::{Error, Result};

const HEAD_BYTES: usize = 64 << 10;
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

/// The first whole lines of the first file that is not blank, as UTF-8.
pub(crate) fn head(source: &DataSource) -> Result<Vec<u8>> {
    for (location, _) in source.locations(0)? {
        let mut records = Records::new(Input::peek(&location, source.pipe_command.as_deref(), HEAD_BYTES)?);
        let (head, _) = records.head()?;
        check_text(head).map_err(|error| error.at(&location))?;
        if !head.trim_ascii().is_empty() {
            return Ok(head.to_vec());
        }
    }
    Err(Error::input(format!("{} holds no rows", source.patterns.join(", "))))
}

/// A scan ends with the row that reaches either of these.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub rows: u64,
    /// Of the cells' text, and a little for each cell.
    pub bytes: u64,
}

/// What `scan` went through.
#[derive(Debug, Default)]
pub(crate) struct Scanned {
    pub rows: u64,
    /// How many rows the data holds, estimated from its size where the scan stopped early. Unknown for a pipe.
    pub total_rows: Option<u64>,
}

/// Gives `visit` each cell of the first rows, with its row's number from 0.
/// A table whose layout lists no columns has a header. Rows that cannot be split count against `max_bad_rows`.
pub(crate) fn scan(
    source: &DataSource,
    layout: &DataLayout,
    limit: Limit,
    mut visit: impl FnMut(u64, Cell<'_>),
) -> Result<Scanned> {
    const CELL_BYTES: u64 = 4;
    let bytes = std::cell::Cell::new(0);
    let mut visit = |row, cell: Cell<'_>| {
        bytes.update(|bytes| bytes + cell.text.len() as u64 + CELL_BYTES);
        visit(row, cell);
    };
    let locations = source.locations(0)?;
    let size = |location: &Location| {
        location.path().and_then(|path| path.metadata().ok()).map_or(0, |file| file.len())
    };
    let sized = source.pipe_command.is_none() && locations.iter().all(|(location, _)| location.is_file());
    let (mut chunk, mut cells, mut rows, mut bad_rows, mut finished_bytes) =
        (Chunk::default(), CellSplitter::default(), 0, 0, 0);
    for (location, _) in &locations {
        let mut records = Records::new(Input::peek(location, source.pipe_command.as_deref(), STREAM_BYTES)?);
        let origin = records.input.origin.clone();
        let (head, _) = records.head()?;
        let find = || layout.format.is_table().then(|| TableLayout::find(head, layout, &[], &[])).transpose();
        let table =
            check_text(head).and_then(|()| find()).map_err(|error| origin.explain(error.at(&origin)))?;
        records.comments = matches!(layout.format, Format::Libsvm | Format::Libffm);
        table.iter().for_each(|table| records.enter(table));
        let mut progress = ReadStatus::More;
        while progress == ReadStatus::More {
            progress = records.next(&mut chunk)?;
            for (index, record) in chunk.records.iter().enumerate() {
                if rows == limit.rows || bytes.get() >= limit.bytes {
                    let read = (finished_bytes + records.input.stored_offset(records.offset.bytes)).max(1);
                    let total: u64 = locations.iter().map(|(location, _)| size(location)).sum();
                    let known = (rows + (chunk.records.len() - index) as u64) as f64;
                    let total_rows = sized.then_some((known * total as f64 / read as f64) as u64);
                    return Ok(Scanned { rows, total_rows });
                }
                let line = &chunk.text[record.start..record.end];
                let split = match &table {
                    Some(table) => table.split(&mut cells, line, line.len(), |row| {
                        let named = table.names.iter().zip(row.cells());
                        named.for_each(|(name, text)| {
                            visit(rows, Cell { column: name.as_bytes(), text, value: None })
                        });
                        Ok(())
                    }),
                    // The first time only tells whether the line is good, so that no half row is visited.
                    None => split_tokens(layout, &[], line, |_, _| {}).and_then(|()| {
                        split_tokens(layout, &[], line, |column, token| {
                            visit(rows, Cell { column, text: token.text, value: token.value })
                        })
                    }),
                };
                match split {
                    Ok(()) => rows += 1,
                    Err(_) if bad_rows < source.max_bad_rows => bad_rows += 1,
                    Err(fault) => {
                        let error = Error::input(format!("{origin}, line {}: {fault}", record.line));
                        return Err(origin.explain(error));
                    }
                }
            }
        }
        finished_bytes += size(location);
    }
    Ok(Scanned { rows, total_rows: locations.iter().all(|(location, _)| location.is_file()).then_some(rows) })
}
