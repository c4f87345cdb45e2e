//! Parses lines that come one at a time.

use super::added::AddedColumns;
use super::encoder::Encoder;
use super::header::{TableLayout, unwanted_labels};
use super::parser::{FileParser, ParseScratch};
use super::records::{BYTE_ORDER_MARK, MAX_LINE_BYTES};
use super::text_head::FoundTable;
use crate::batch::Batch;
use crate::data::schema::{DataLayout, Format, Schema};
use crate::error::{Error, Result};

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
        let of_table = |encoder, table| {
            FileParser::of_table(FoundTable { encoder, table, additions: Default::default() })
        };
        let is_json = layout.format == Format::Parquet && layout.columns.is_empty();
        let parser = if layout.format.is_table() && !is_json {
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
                unlabelled = Some(of_table(Encoder::new(schema, &[]), table));
            }
            of_table(encoder, table)
        } else {
            FileParser::of_tokens(encoder, schema, layout, is_json, &AddedColumns::default())?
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
        let has_one_cell = |parser: &FileParser| parser.table().is_some_and(|table| table.names.len() == 1);
        if line.iter().all(|byte| b" \r\n".contains(byte))
            && !has_one_cell(self.unlabelled.as_ref().unwrap_or(&self.parser))
        {
            return Err(Error::input("the line is blank"));
        }
        let fits = |parser: &&FileParser| {
            let cells = &mut self.scratch.cells;
            parser.table().is_some_and(|it| it.fits(cells.split(line, length, it.quoting, it.names.len())))
        };
        let parser = self.unlabelled.as_ref().filter(fits).unwrap_or(&self.parser);
        self.scratch.prepare(line);
        parser.push(line, length, &mut self.scratch, batch).map_err(Error::input)
    }
}
