//! Puts the layers together for one file.

use std::ops::Range;
use std::sync::{Arc, Once};

use super::added::{AddedColumns, Additions};
use super::cells::CellSplitter;
use super::coded::CodedRows;
use super::columnar::ColumnarLayout;
use super::encoder::Encoder;
use super::header::{TableLayout, check_width, places_of, unwanted_labels};
use super::records::{Chunk, Records};
use super::row::{CodedRow, ELSEWHERE, RowColumns};
use super::text_head::{FoundTable, check_text, lacking_weights};
use super::tokens::{MixedRow, SortedTokens, TokenSorter};
use crate::batch::Batch;
use crate::data::files::Origin;
use crate::data::formats::{DataToken, has_label_weights, starts_with_object};
use crate::data::join::JoinTable;
use crate::data::message::{RowError, quoted};
use crate::data::parquet::{ParquetFile, RowReader};
use crate::data::reading::Reading;
use crate::data::schema::{DataLayout, Format, Schema};
use crate::error::{Error, Result};

/// Parses the records of one file.
pub(crate) struct FileParser {
    encoder: Encoder,
    syntax: Syntax,
    additions: Additions,
}

enum Syntax {
    Table(TableLayout),
    Tokens(TokenSorter),
    Columns(ColumnarLayout),
}

/// Memory that parsing reuses from row to row.
#[derive(Default)]
pub(crate) struct ParseScratch {
    pub(super) cells: CellSplitter,
    tokens: SortedTokens,
    coded: CodedRows,
    value_text: Vec<u8>,
    /// For each join that is used, whether the last row had no match.
    unmatched: Vec<bool>,
    has_invalid_utf8: bool,
}

impl ParseScratch {
    /// Call it with the text whose records come next. One look at all of it spares a look at each cell.
    pub fn prepare(&mut self, text: &[u8]) {
        self.has_invalid_utf8 = !text.is_ascii() && str::from_utf8(text).is_err();
    }
}

impl FileParser {
    fn new(encoder: Encoder, syntax: Syntax, additions: Additions) -> Self {
        Self { encoder: Encoder { joined: additions.joined(), ..encoder }, syntax, additions }
    }

    /// Looks at a file's head, and leaves `records` at its first row. `None` while a stream has shown too little.
    pub(in crate::data) fn open(
        schema: &Schema,
        records: &mut Records,
        added: &AddedColumns,
    ) -> Result<Option<Self>> {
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
            return Self::of_tokens(Encoder::new(schema, &[]), schema, layout.clone(), is_json, added)
                .map(Some);
        }
        let mut found = FoundTable::find(schema, head, added).map_err(at_origin)?;
        if layout.reading == Reading::First && !layout.has_thousands {
            found.encoder.style.decimal_comma |= found.shows_decimal_commas(head);
        }
        if layout.reading != Reading::First && !found.encoder.style.decimal_comma {
            found.check_points(head).map_err(at_origin)?;
        }
        log_lacking_weights(schema, &found.table.names, added, &origin);
        if schema.keeps_empty_rows {
            found.table.keep_empty_rows();
        }
        records.enter(&found.table);
        Ok(Some(Self::of_table(found)))
    }

    /// Also gives the reader of the columns that it needs.
    pub(in crate::data) fn of_parquet(
        schema: &Schema,
        file: Arc<ParquetFile>,
        added: &AddedColumns,
        origin: &Origin,
    ) -> Result<(Self, RowReader)> {
        if !schema.layout.format.has_cells() {
            let format = schema.layout.format.name();
            return Err(Error::input(format!(
                "{origin} is a Parquet file, but the net reads {format}; save it so, or train with data(format=parquet)"
            )));
        }
        let names = file.names();
        let encoder = Encoder::new(schema, &lacking_weights(schema, &names, added));
        let find = || {
            check_width(names.len())?;
            let additions = added.plan(&encoder.columns, Some(&names))?;
            let in_file = additions.places(places_of(&names, &additions.own_names(), "the file")?);
            Ok((additions, in_file))
        };
        let (additions, in_file) = find().map_err(|error: Error| error.at(origin))?;
        log_lacking_weights(schema, &names, added, origin);
        let keys: Vec<usize> = additions.joins.iter().map(|join| join.key).collect();
        let layout = ColumnarLayout::new(&encoder, &file, &in_file, &keys);
        let reader = RowReader::new(file, layout.numbers.clone());
        Ok((Self::new(encoder, Syntax::Columns(layout), additions), reader))
    }

    pub(super) fn of_table(FoundTable { mut encoder, table, additions }: FoundTable) -> Self {
        encoder.bind(&table.places);
        Self::new(encoder, Syntax::Table(table), additions)
    }

    pub(super) fn of_tokens(
        encoder: Encoder,
        schema: &Schema,
        layout: DataLayout,
        is_json: bool,
        added: &AddedColumns,
    ) -> Result<Self> {
        let (layout, additions) = (added.own_layout(&layout), added.plan(&encoder.columns, None)?);
        let exists = |name: &String| match layout.format {
            Format::Libsvm => ["label", "weight", "qid", "features"].contains(&name.as_str()),
            Format::Multislot => layout.columns.contains(name),
            _ => true,
        };
        if let Some(name) = additions.own_names().iter().find(|name| !exists(name)) {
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
        let sorter = TokenSorter::new(layout, optional, &additions.names, is_json);
        Ok(Self::new(encoder, Syntax::Tokens(sorter), additions))
    }

    pub(super) fn table(&self) -> Option<&TableLayout> {
        if let Syntax::Table(table) = &self.syntax { Some(table) } else { None }
    }

    /// What a message calls the number that a record has in its file.
    pub fn line_word(&self) -> &'static str {
        if matches!(self.syntax, Syntax::Columns(_)) { "row" } else { "line" }
    }

    /// To be called with the records of a chunk that are pushed next.
    pub fn prepare(&self, chunk: &Chunk, records: Range<usize>, scratch: &mut ParseScratch) {
        let spans = &chunk.records[records.clone()];
        if let Syntax::Columns(_) = &self.syntax {
            (scratch.coded.rows, scratch.coded.last_end) = (0..0, records.end);
        } else {
            scratch
                .prepare(spans.first().zip(spans.last()).map_or(&[], |(a, b)| &chunk.text[a.start..b.end]));
        }
    }

    /// Adds a chunk's first records at once, for as long as they are wanted and need only be copied. Gives their number.
    pub fn push_run(
        &self,
        chunk: &Chunk,
        records: Range<usize>,
        is_wanted: impl Fn(usize) -> bool,
        scratch: &mut ParseScratch,
        batch: &mut Batch,
    ) -> usize {
        let Syntax::Columns(layout) = &self.syntax else { return 0 };
        let first = layout.code_row(&self.encoder, chunk, records.start, &mut scratch.coded);
        let rows = records.zip(&scratch.coded.is_uncoded[first..]);
        let count = rows.take_while(|&(index, is_uncoded)| !is_uncoded && is_wanted(index)).count();
        self.encoder.push_codes(&scratch.coded.codes, first..first + count, batch);
        count
    }

    /// Whether `push_run` may be called.
    pub fn has_runs(&self) -> bool {
        matches!(&self.syntax, Syntax::Columns(layout) if layout.codes.covers_rows())
    }

    /// Adds one of a chunk's records. After an error the batch is as it was.
    #[inline]
    pub fn push_record(
        &self,
        chunk: &Chunk,
        index: usize,
        scratch: &mut ParseScratch,
        batch: &mut Batch,
    ) -> Result<(), RowError> {
        let Syntax::Columns(layout) = &self.syntax else {
            let record = &chunk.records[index];
            return self.push(&chunk.text[record.start..], record.end - record.start, scratch, batch);
        };
        let ParseScratch { tokens, coded, value_text, unmatched, .. } = scratch;
        let (at, mut has_invalid_utf8) = (layout.code_row(&self.encoder, chunk, index, coded), false);
        let coded = (!coded.is_uncoded[at]).then_some(CodedRow { codes: &coded.codes, at });
        if coded.is_none() || !layout.codes.token_columns.is_empty() {
            has_invalid_utf8 = layout.fill(&chunk.columns, index, coded.is_some(), value_text, tokens)
                || self.additions.has_invalid_utf8();
            self.additions.add(tokens, true, unmatched)?;
        }
        self.encoder.push(&MixedRow { tokens, cells: None, coded }, has_invalid_utf8, batch)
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
        let ParseScratch { cells, tokens, unmatched, .. } = scratch;
        let has_invalid_utf8 = scratch.has_invalid_utf8 || self.additions.has_invalid_utf8();
        match &self.syntax {
            Syntax::Table(table) if self.additions.is_empty() => table.split(cells, text, length, |row| {
                self.encoder.push(&(row, &table.places[..]), has_invalid_utf8, batch)
            }),
            Syntax::Table(table) => table.split(cells, text, length, |row| {
                tokens.clear(table.places.len());
                for key in self.additions.joins.iter().map(|join| join.key) {
                    if table.places[key] != ELSEWHERE {
                        tokens.supply(key, [DataToken::bare(row.cell(table.places[key]))], None);
                    }
                }
                self.additions.add(tokens, true, unmatched)?;
                let row = MixedRow { tokens, cells: Some((row, &table.places)), coded: None };
                self.encoder.push(&row, has_invalid_utf8, batch)
            }),
            Syntax::Tokens(sorter) => {
                sorter.sort(&text[..length], tokens)?;
                self.additions.add(tokens, self.encoder.has_cells, unmatched)?;
                self.encoder.push(&*tokens, has_invalid_utf8, batch)
            }
            Syntax::Columns(_) => Err("a Parquet file has no lines".into()),
        }
    }

    /// The joins that it uses, each with whether the row that was added last had no match.
    pub(in crate::data) fn joins<'a>(
        &'a self,
        scratch: &'a ParseScratch,
    ) -> impl Iterator<Item = (&'a Arc<JoinTable>, bool)> {
        self.additions.joins.iter().map(|join| &join.table).zip(scratch.unmatched.iter().copied())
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
        let has_tokens = matches!(self.syntax, Syntax::Tokens(_));
        columns.filter(move |&(column, _)| has_tokens && scratch.tokens.lacks(column)).map(|(_, name)| name)
    }
}

fn log_lacking_weights(schema: &Schema, names: &[String], added: &AddedColumns, origin: &Origin) {
    for column in lacking_weights(schema, names, added) {
        log::info!("{origin} has no column {}, so each of its rows counts once", quoted(column.as_bytes()));
    }
}
