//! Puts the layers together for one file, or for lines that come one at a time.

use std::ops::Range;
use std::sync::Arc;

use super::cells::{CellSplitter, SplitRow};
use super::encode::clear;
use super::encoder::Encoder;
use super::header::{TableLayout, first_records, unwanted_labels};
use super::records::{BYTE_ORDER_MARK, MAX_LINE_BYTES, Records};
use super::row::RowColumns;
use crate::batch::Batch;
use crate::data::formats::{DataToken, SlotOptions};
use crate::data::message::{RowError, quoted};
use crate::data::number::{Commas, shows_decimal_comma};
use crate::data::schema::{DataLayout, Format, Schema};
use crate::error::{Error, Result};
use crate::math::hash;

/// Parses the records of one file.
pub(crate) struct FileParser {
    encoder: Encoder,
    syntax: Syntax,
}

enum Syntax {
    Table(TableLayout),
    /// With the labels that a row may lack, and the wanted columns sorted by their names' hash.
    Tokens {
        layout: DataLayout,
        optional: Vec<String>,
        columns: Vec<(u64, usize)>,
    },
}

/// Memory that parsing reuses from row to row.
#[derive(Default)]
pub(crate) struct ParseScratch {
    cells: CellSplitter,
    tokens: SortedTokens,
    has_invalid_utf8: bool,
}

impl ParseScratch {
    /// Call it with the text whose records come next. One look at all of it spares a look at each cell.
    pub fn prepare(&mut self, text: &[u8]) {
        self.has_invalid_utf8 = !text.is_ascii() && str::from_utf8(text).is_err();
    }
}

/// A row's tokens, sorted into the wanted columns.
#[derive(Default)]
struct SortedTokens {
    text: Vec<u8>,
    columns: Vec<Vec<(Range<usize>, Option<f64>)>>,
}

impl RowColumns for SortedTokens {
    const TABLE: bool = false;

    fn tokens(&self, column: usize) -> impl ExactSizeIterator<Item = DataToken<'_>> {
        self.columns[column]
            .iter()
            .map(|(range, value)| DataToken { text: &self.text[range.clone()], value: *value })
    }
}

impl FileParser {
    /// Looks at a file's head, and leaves `records` at its first row. `None` while a stream has shown too little.
    pub fn open(schema: &Schema, records: &mut Records) -> Result<Option<Self>> {
        let encoder = Encoder::new(schema);
        let optional = unwanted_labels(&schema.label_columns, &encoder.columns);
        records.expect_parsed_row_bytes(encoder.least_row_bytes());
        let origin = records.input.origin.clone();
        let (head, complete) = records.head()?;
        if !complete {
            return Ok(None);
        }
        let at_origin = |error: Error| origin.explain(error.at(&origin));
        check_text(head).map_err(at_origin)?;
        if !schema.layout.format.is_table() || head.trim_ascii().is_empty() {
            records.comments = matches!(schema.layout.format, Format::Libsvm | Format::Libffm);
            return Self::of_tokens(encoder, schema.layout.clone(), optional).map(Some);
        }
        let table =
            TableLayout::find(head, &schema.layout, &encoder.columns, &optional).map_err(at_origin)?;
        let mut commas = Commas::Unknown;
        if table.quoting.separator != b',' && head[table.start..].contains(&b',') {
            let (columns, mut cells) = (encoder.number_columns(), CellSplitter::default());
            let decimal = first_records(&head[table.start..], table.quoting).any(|(record, _)| {
                let shown = |row: SplitRow<'_>| {
                    Ok(columns.iter().any(|&column| shows_decimal_comma(row.cell(table.places[column]))))
                };
                table.split(&mut cells, record, record.len(), shown) == Ok(true)
            });
            commas = if decimal { Commas::Decimal } else { Commas::Unknown };
        }
        records.enter(&table);
        Ok(Some(Self::of_table(encoder, table, commas)))
    }

    fn of_table(mut encoder: Encoder, table: TableLayout, commas: Commas) -> Self {
        encoder.bind(&table.places, commas);
        Self { encoder, syntax: Syntax::Table(table) }
    }

    fn of_tokens(encoder: Encoder, layout: DataLayout, optional: Vec<String>) -> Result<Self> {
        let exists = |name: &String| match layout.format {
            Format::Libsvm => ["label", "qid", "features"].contains(&name.as_str()),
            Format::Multislot => layout.columns.contains(name),
            _ => true,
        };
        if let Some(name) = encoder.columns.iter().find(|name| !exists(name)) {
            let known = if layout.format == Format::Libsvm {
                "libsvm has label, qid and features"
            } else {
                "data(columns=...) must list every slot"
            };
            return Err(Error::input(format!("there is no column {}: {known}", quoted(name.as_bytes()))));
        }
        let mut columns: Vec<_> =
            encoder.columns.iter().map(|name| hash::key(0, name.as_bytes())).zip(0..).collect();
        columns.sort_unstable();
        Ok(Self { encoder, syntax: Syntax::Tokens { layout, optional, columns } })
    }

    /// Adds the record that is the first `length` bytes of `text`. After an error the batch is as it was.
    #[inline]
    pub fn push(
        &self,
        text: &[u8],
        length: usize,
        scratch: &mut ParseScratch,
        batch: &mut Batch,
    ) -> Result<(), RowError> {
        match &self.syntax {
            Syntax::Table(table) => table.split(&mut scratch.cells, text, length, |row| {
                self.encoder.push(&(row, &table.places[..]), scratch.has_invalid_utf8, batch)
            }),
            Syntax::Tokens { layout, optional, columns } => {
                let tokens = &mut scratch.tokens;
                tokens.text.clear();
                tokens.columns.resize_with(columns.len(), Vec::new);
                tokens.columns.iter_mut().for_each(Vec::clear);
                split_tokens(layout, optional, &text[..length], |name, token| {
                    if let Ok(at) = columns.binary_search_by_key(&hash::key(0, name), |column| column.0) {
                        let start = tokens.text.len();
                        tokens.text.extend_from_slice(token.text);
                        tokens.columns[columns[at].1].push((start..tokens.text.len(), token.value));
                    }
                })?;
                self.encoder.push(tokens, scratch.has_invalid_utf8, batch)
            }
        }
    }

    pub fn reserve(&self, batch: &mut Batch, rows: usize) {
        self.encoder.reserve(batch, rows);
    }

    /// Takes back the row that was added last, before which the kept text had this length.
    pub fn pop(&self, batch: &mut Batch, kept: usize) {
        self.encoder.truncate(batch, batch.rows - 1, kept);
    }

    /// The wanted columns that had no token in the row that was added last.
    pub fn absent<'a>(&'a self, scratch: &'a ParseScratch) -> impl Iterator<Item = &'a String> {
        let columns = self.encoder.columns.iter().zip(&scratch.tokens.columns);
        columns.filter(|(_, tokens)| tokens.is_empty()).map(|(name, _)| name)
    }
}

/// Gives each token of a line to `emit`, with its column's name.
pub(crate) fn split_tokens(
    layout: &DataLayout,
    optional: &[String],
    line: &[u8],
    mut emit: impl FnMut(&[u8], DataToken<'_>),
) -> Result<(), RowError> {
    let slots = SlotOptions { value_first: layout.value_first, columns: &layout.columns, optional };
    (layout.format.syntax().ok_or("a table has cells, not tokens")?.split)(line, slots, &mut emit)
}

/// Refuses what is plainly not text, since its bytes would otherwise pass for ids.
pub(crate) fn check_text(head: &[u8]) -> Result<()> {
    const KNOWN: [(&[u8], &str); 5] = [
        (b"PAR1\x15", "a Parquet file"),
        (b"PK\x03\x04", "a zip archive or a workbook"),
        (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
        (b"\xfd7zXZ", "compressed with xz"),
        (b"BZh91AY", "compressed with bzip2"),
    ];
    match KNOWN.iter().find(|(magic, _)| head.starts_with(magic)) {
        Some((_, kind)) => {
            Err(Error::input(format!("it is {kind}; save it as text, or convert it with --pipe-command")))
        }
        None if head.contains(&0) => Err(Error::input(
            "it holds zero bytes, so it is binary, or UTF-16 without a byte-order mark; save it as UTF-8, or convert it with --pipe-command",
        )),
        None => Ok(()),
    }
}

/// Parses lines that have no file and no header around them.
pub(crate) struct LineParser {
    schema: Arc<Schema>,
    parser: FileParser,
    /// For rows of a table that lack the labels.
    unlabelled: Option<FileParser>,
    scratch: ParseScratch,
}

impl LineParser {
    /// `columns` replaces those of the net's `data(...)`.
    pub(crate) fn new(schema: Arc<Schema>, columns: Option<&[String]>) -> Result<Self> {
        let encoder = Encoder::new(&schema);
        let optional = unwanted_labels(&schema.label_columns, &encoder.columns);
        let columns = columns.unwrap_or(&schema.layout.columns).to_vec();
        let layout = DataLayout { columns, ..schema.layout.clone() };
        let mut unlabelled = None;
        let parser = if layout.format.is_table() {
            if layout.columns.is_empty() {
                return Err(Error::input(
                    "the net reads column names from a header, which lines lack; name them with --columns",
                ));
            }
            let rest: Vec<String> =
                layout.columns.iter().filter(|name| !optional.contains(name)).cloned().collect();
            let table = TableLayout::of(&layout, &layout.columns, &encoder.columns)?;
            if rest.len() < layout.columns.len() {
                let table = TableLayout::of(&layout, &rest, &encoder.columns)?;
                unlabelled = Some(FileParser::of_table(Encoder::new(&schema), table, Commas::Unknown));
            }
            FileParser::of_table(encoder, table, Commas::Unknown)
        } else {
            FileParser::of_tokens(encoder, layout, optional)?
        };
        Ok(Self { schema, parser, unlabelled, scratch: ParseScratch::default() })
    }

    /// Empties the batch.
    pub(crate) fn begin(&self, batch: &mut Batch) {
        clear(batch, &self.schema);
    }

    /// Adds one row. A bad line leaves the batch as it was.
    pub(crate) fn push(&mut self, line: &[u8], batch: &mut Batch) -> Result<()> {
        if line.len() > MAX_LINE_BYTES {
            let limit = MAX_LINE_BYTES >> 20;
            return Err(Error::input(format!("the line is longer than the limit of {limit} MiB")));
        }
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        let length = line.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
        if line.iter().all(|byte| b" \r\n".contains(byte)) {
            return Err(Error::input("the line is blank"));
        }
        let fits = |parser: &&FileParser| match &parser.syntax {
            Syntax::Table(table) => {
                table.fits(self.scratch.cells.split(line, length, table.quoting, table.names.len()))
            }
            Syntax::Tokens { .. } => false,
        };
        let parser = self.unlabelled.as_ref().filter(fits).unwrap_or(&self.parser);
        self.scratch.prepare(line);
        parser.push(line, length, &mut self.scratch, batch).map_err(Error::input)
    }

    /// Finds the batch's keys, after its last row.
    pub(crate) fn finish(&self, batch: &mut Batch) {
        batch.find_keys(&self.schema.tables);
    }
}
