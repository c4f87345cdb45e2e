//! One file's records.

use std::sync::Arc;

use super::packed::pack;
use crate::data::files::{DataSource, Input, Location, Origin, SidePaths};
use crate::data::message::RowError;
use crate::data::parquet::{ColumnTypes, Leaf, ParquetFile, RowReader};
use crate::data::parse::{
    AddedColumns, Chunk, ReadStatus, Records, SideFiles, TableLayout, check_text, check_width,
};
use crate::data::schema::{DataLayout, Format};
use crate::error::{Error, Result};

/// How much of a stream is kept in memory to be looked at.
const STREAM_BYTES: usize = 16 << 20;

/// How one file's records are split into cells.
pub(super) struct RawSyntax {
    pub origin: Arc<Origin>,
    pub form: RecordForm,
    pub added: AddedColumns,
}

pub(super) enum RecordForm {
    Table(TableLayout),
    Tokens(DataLayout),
    Packed(Vec<Leaf>),
}

pub(super) struct RawFile {
    pub syntax: Arc<RawSyntax>,
    pub records: Records,
    pub side_files: Option<SideFiles>,
    /// Of a Parquet file: all of its columns.
    pub columns: Option<RowReader>,
    side_key: u32,
    chunk: Chunk,
}

impl RawFile {
    /// `number` tells it from the source's other files. A table whose layout lists no columns has a header.
    pub fn open(
        source: &DataSource,
        layout: &DataLayout,
        (location, number): (&Location, usize),
        added: AddedColumns,
    ) -> Result<Self> {
        let mut records = Records::new(Input::peek(location, source.pipe_command.as_deref(), STREAM_BYTES)?);
        let (origin, parquet) = (records.input.origin.clone(), ParquetFile::open(&records.input)?);
        let form = match &parquet {
            Some(file) => check_width(file.leaves.len()).map(|()| RecordForm::Packed(file.leaves.clone())),
            None => text_form(records.head()?.0, layout, &added),
        };
        let form = form.map_err(|error| origin.explain(error.at(&origin)))?;
        records.cutter.comments = matches!(layout.format, Format::Libsvm | Format::Libffm);
        if let RecordForm::Table(table) = &form {
            records.enter(table);
        }
        let side_files = match location {
            Location::File(path) if layout.has_side_files() => SideFiles::open(&SidePaths::beside(path))?,
            _ => None,
        };
        let columns = parquet.map(|file| RowReader::new(file.clone(), (0..file.leaves.len()).collect()));
        let syntax = Arc::new(RawSyntax { origin, form, added });
        Ok(Self { syntax, records, side_files, columns, side_key: number as u32, chunk: Chunk::default() })
    }

    /// Warns of columns whose type differs from that in the files before. Only a net that reads one fails for it.
    pub fn compare_types(&self, types: &mut ColumnTypes) {
        let Some(RowReader { file, leaves, .. }) = &self.columns else { return };
        leaves.iter().for_each(|&leaf| types.warn(file, leaf));
    }

    /// Gives `visit` the next records, each with its line. Tells whether more follow.
    pub fn read_some(&mut self, mut visit: impl FnMut(&[u8], u64) -> Result<()>) -> Result<bool> {
        let mut rewritten = Vec::new();
        if let Some(reader) = &self.columns {
            let start = self.records.offset.records;
            let (columns, end) = reader.read_slice(start, reader.file.rows())?;
            for row in start..end {
                pack(&reader.file.leaves, &columns, (row - start) as usize, &mut rewritten);
                visit(&rewritten, row + 1)?;
            }
            self.records.offset.records = end;
            return Ok(end < reader.file.rows());
        }
        let has_more = self.records.next(&mut self.chunk)? == ReadStatus::More;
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

fn text_form(head: &[u8], layout: &DataLayout, added: &AddedColumns) -> Result<RecordForm> {
    check_text(head)?;
    if layout.format.is_table() && !head.trim_ascii().is_empty() {
        return added.find_table(head, layout, &[], &[]).map(RecordForm::Table);
    }
    Ok(RecordForm::Tokens(added.own_layout(layout)))
}

impl RawSyntax {
    pub fn error(&self, line: u64, fault: &RowError) -> Error {
        let unit = if matches!(self.form, RecordForm::Packed(_)) { "row" } else { "line" };
        self.origin.explain(Error::input(format!("{}, {unit} {line}: {fault}", self.origin)))
    }
}
