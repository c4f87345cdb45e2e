//! Puts the layers together for one file, or for lines that come one at a time.

use std::collections::BTreeSet;
use std::sync::Once;

use super::cells::{CellSplitter, SplitRow};
use super::encoder::Encoder;
use super::header::{TableLayout, first_records, unwanted_labels};
use super::records::{BYTE_ORDER_MARK, MAX_LINE_BYTES, Records};
use super::row::RowColumns;
use super::tokens::{SortedTokens, TokenSorter};
use crate::batch::Batch;
use crate::data::cell::{NumberStyle, guess_number_style, shows_decimal_comma};
use crate::data::formats::{has_label_weights, starts_with_object};
use crate::data::message::{RowError, quoted};
use crate::data::reading::Reading;
use crate::data::schema::{DataLayout, Format, Schema};
use crate::error::{Error, Result};

/// Parses the records of one file.
pub(crate) struct FileParser {
    encoder: Encoder,
    syntax: Syntax,
}

enum Syntax {
    Table(TableLayout),
    Tokens(TokenSorter),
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

impl FileParser {
    /// Looks at a file's head, and leaves `records` at its first row. `None` while a stream has shown too little.
    pub fn open(schema: &Schema, records: &mut Records) -> Result<Option<Self>> {
        let encoder = Encoder::new(schema, &[]);
        let origin = records.input.origin.clone();
        let (head, complete) = records.head()?;
        if !complete {
            return Ok(None);
        }
        let at_origin = |error: Error| origin.explain(error.at(&origin));
        check_text(head).map_err(at_origin)?;
        let (layout, is_json) = (&schema.layout, starts_with_object(head));
        let has_rows = head
            .iter()
            .any(|byte| !byte.is_ascii_whitespace() || (schema.keeps_empty_rows && *byte == b'\t'));
        if !layout.format.is_table() || is_json || !has_rows {
            if layout.format == Format::Libsvm
                && !layout.label_weight
                && schema.keeps_empty_rows
                && has_label_weights(head)
            {
                static WARNING: Once = Once::new();
                WARNING.call_once(|| {
                    log::warn!(
                        "{origin}: its lines seem to start with label:weight, which this model reads as a feature; \
                         drop the weights"
                    );
                });
            }
            records.cutter.comments = matches!(layout.format, Format::Libsvm | Format::Libffm);
            return Self::of_tokens(encoder, schema, layout.clone(), is_json).map(Some);
        }
        let (mut encoder, mut table) = find_table(schema, encoder, head).map_err(at_origin)?;
        if layout.reading == Reading::First && !layout.has_thousands {
            encoder.style.decimal_comma |= shows_decimal_commas(&encoder, &table, &head[table.start..]);
        }
        if layout.reading != Reading::First && !encoder.style.decimal_comma {
            check_points(schema, &encoder, &table, head).map_err(at_origin)?;
        }
        for column in schema.optional_weights().iter().filter(|column| !table.has_column(column)) {
            log::info!(
                "{origin} has no column {}, so each of its rows counts once",
                quoted(column.as_bytes())
            );
        }
        if schema.keeps_empty_rows {
            table.keep_empty_rows();
        }
        records.enter(&table);
        Ok(Some(Self::of_table(encoder, table)))
    }

    fn of_table(mut encoder: Encoder, table: TableLayout) -> Self {
        encoder.bind(&table.places);
        Self { encoder, syntax: Syntax::Table(table) }
    }

    fn of_tokens(encoder: Encoder, schema: &Schema, layout: DataLayout, is_json: bool) -> Result<Self> {
        let exists = |name: &String| match layout.format {
            Format::Libsvm => ["label", "weight", "qid", "features"].contains(&name.as_str()),
            Format::Multislot => layout.columns.contains(name),
            _ => true,
        };
        if let Some(name) = encoder.columns.iter().find(|name| !exists(name)) {
            let known = if layout.format == Format::Libsvm {
                "libsvm has label, weight, qid and features"
            } else {
                "data(columns=...) must list every slot"
            };
            return Err(Error::input(format!("there is no column {}: {known}", quoted(name.as_bytes()))));
        }
        let mut optional = unwanted_labels(&schema.label_columns, &encoder.columns);
        optional.extend(schema.optional_weights());
        let is_json = is_json || layout.format == Format::Jsonl;
        let sorter = TokenSorter::new(layout, optional, &encoder.columns, is_json);
        Ok(Self { encoder, syntax: Syntax::Tokens(sorter) })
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
            Syntax::Tokens(sorter) => {
                sorter.sort(&text[..length], &mut scratch.tokens)?;
                self.encoder.push(&scratch.tokens, scratch.has_invalid_utf8, batch)
            }
        }
    }

    pub fn least_row_bytes(&self) -> usize {
        self.encoder.least_row_bytes()
    }

    pub fn reads(&self, column: &str) -> bool {
        self.encoder.columns.iter().any(|name| name == column)
    }

    /// Whether it reads a column that a `.query`, `.group` or `.weight` file can supply.
    pub fn reads_side_files(&self) -> bool {
        self.reads("qid") || self.reads("weight")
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
        let columns = self.encoder.columns.iter().enumerate();
        columns.filter(|&(column, _)| scratch.tokens.lacks(column)).map(|(_, name)| name)
    }
}

/// A file's table, with an encoder that asks only for those optional weights that it has.
fn find_table(schema: &Schema, encoder: Encoder, head: &[u8]) -> Result<(Encoder, TableLayout)> {
    let find = |encoder: Encoder, lacking: &[String]| {
        let absent = [&schema.label_columns, lacking].concat();
        let optional = unwanted_labels(&absent, &encoder.columns);
        TableLayout::find(head, &schema.layout, &encoder.columns, &optional).map(|table| (encoder, table))
    };
    let mut lacking = schema.optional_weights();
    if lacking.is_empty() {
        return find(encoder, &[]);
    }
    let (_, table) = find(Encoder::new(schema, &lacking), &lacking)?;
    lacking.retain(|column| !table.has_column(column));
    find(Encoder::new(schema, &lacking), &lacking)
}

/// The marks of numbers that the first rows of a table show, in the columns that are read as numbers.
pub(crate) fn shown_number_style(schema: &Schema, head: &[u8]) -> Option<NumberStyle> {
    let is_table = schema.layout.format.is_table();
    let (encoder, table) = is_table.then(|| find_table(schema, Encoder::new(schema, &[]), head).ok())??;
    let (columns, mut cells) = (encoder.number_columns(), CellSplitter::default());
    let mut texts = vec![BTreeSet::new(); columns.len()];
    for (record, _) in first_records(&head[table.start..], table.quoting) {
        _ = table.split(&mut cells, record, record.len(), |row| {
            for (&column, texts) in columns.iter().zip(&mut texts) {
                texts.insert(String::from_utf8_lossy(row.cell(table.places[column])).into_owned());
            }
            Ok(())
        });
    }
    Some(guess_number_style(texts.iter().map(|texts| texts.iter().map(String::as_str))))
}

/// No row could tell that its `1.234` is not the fraction that the net takes it for, but the file can.
fn check_points(schema: &Schema, encoder: &Encoder, table: &TableLayout, head: &[u8]) -> Result<()> {
    let may_be_foreign =
        table.quoting.separator.as_bytes() != b"," && head.contains(&b',') && head.contains(&b'.');
    let shown =
        (may_be_foreign && !encoder.number_columns().is_empty()).then(|| shown_number_style(schema, head));
    if shown.flatten().is_some_and(|style| style.thousands_mark() == Some('.')) {
        return Err(Error::input(
            "its numbers have decimal commas and points between thousands, but the net reads 1.234 as a fraction; \
             write plain numbers with a decimal point, or train with data(thousands=\".\")",
        ));
    }
    Ok(())
}

/// The first reading takes a file's commas for decimal if a number among its first rows shows that they are.
fn shows_decimal_commas(encoder: &Encoder, table: &TableLayout, rows: &[u8]) -> bool {
    let (columns, mut cells) = (encoder.number_columns(), CellSplitter::default());
    let shown = |row: SplitRow<'_>| {
        Ok(columns.iter().any(|&column| shows_decimal_comma(row.cell(table.places[column]))))
    };
    table.quoting.separator.as_bytes() != b","
        && rows.contains(&b',')
        && first_records(rows, table.quoting)
            .any(|(record, _)| table.split(&mut cells, record, record.len(), shown) == Ok(true))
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
    parser: FileParser,
    /// For rows of a table that lack the labels.
    unlabelled: Option<FileParser>,
    scratch: ParseScratch,
}

impl LineParser {
    /// `columns` replaces those of the net's `data(...)`.
    pub(crate) fn new(schema: &Schema, columns: Option<&[String]>) -> Result<Self> {
        let encoder = Encoder::new(schema, &[]);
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
                unlabelled = Some(FileParser::of_table(Encoder::new(schema, &[]), table));
            }
            FileParser::of_table(encoder, table)
        } else {
            FileParser::of_tokens(encoder, schema, layout, false)?
        };
        Ok(Self { parser, unlabelled, scratch: ParseScratch::default() })
    }

    /// Adds one row. A bad line leaves the batch as it was.
    pub(crate) fn push(&mut self, line: &[u8], batch: &mut Batch) -> Result<()> {
        if line.len() > MAX_LINE_BYTES {
            let limit = MAX_LINE_BYTES >> 20;
            return Err(Error::input(format!("the line is longer than the limit of {limit} MiB")));
        }
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        let length = line.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
        let has_one_cell =
            |parser: &FileParser| matches!(&parser.syntax, Syntax::Table(table) if table.names.len() == 1);
        if line.iter().all(|byte| b" \r\n".contains(byte))
            && !has_one_cell(self.unlabelled.as_ref().unwrap_or(&self.parser))
        {
            return Err(Error::input("the line is blank"));
        }
        let fits = |parser: &&FileParser| match &parser.syntax {
            Syntax::Table(table) => {
                table.fits(self.scratch.cells.split(line, length, table.quoting, table.names.len()))
            }
            Syntax::Tokens(_) => false,
        };
        let parser = self.unlabelled.as_ref().filter(fits).unwrap_or(&self.parser);
        self.scratch.prepare(line);
        parser.push(line, length, &mut self.scratch, batch).map_err(Error::input)
    }
}
