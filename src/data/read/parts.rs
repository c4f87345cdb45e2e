//! Goes through a plan's files in order, and divides each into parts. This is the only serial stage of reading:
//! a part of a plain file is just a range of bytes, one of Parquet a range of rows, and other input is read here.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::context::FileContext;
use super::options::{Holdout, ReadOptions};
use super::polled::Polled;
use super::position::{Cursor, Position};
use crate::data::files::{FileSplit, Input, Location, PlannedFiles, ReadPlan, SourceKind, Split};
use crate::data::join::JoinTable;
use crate::data::lock::lock;
use crate::data::parquet::{ColumnTypes, ParquetFile, RowReader};
use crate::data::parse::{
    AddedColumns, CHUNK_BYTES, Chunk, FileParser, Offset, RangeReader, ReadStatus, Records,
};
use crate::data::raw::join_tables;
use crate::data::schema::Schema;
use crate::error::{Error, Result};

pub(super) enum PartText {
    /// Records that were read, and the places before and after them.
    Read(Chunk, Offset, Offset),
    /// The records that start in a range of bytes. Only a file's first range is known to start at a record.
    Unread { reader: Arc<RangeReader>, first: Option<Offset>, start: u64, end: u64 },
    /// Rows of a Parquet file, which are the next slice of the reader.
    Rows(Arc<RowReader>, Range<u64>),
}

/// Where a part of a file lies in the pass.
pub(super) struct PartPlace {
    pub file: Arc<FileContext>,
    /// Its file, without an offset.
    pub cursor: Cursor,
    /// The place after the file, if this is its last part.
    pub after_file: Option<Cursor>,
    /// How much of the pass lies before its end.
    pub fraction: f64,
}

pub(super) type NextPart = Result<Polled<(PartPlace, PartText)>>;

struct OpenFile {
    planned: FileSplit,
    records: Records,
    /// `None` until the file's head is read.
    context: Option<Arc<FileContext>>,
    ranges: Option<UnreadRanges>,
    rows: Option<UnreadRows>,
}

struct UnreadRows {
    reader: Arc<RowReader>,
    /// The rows that this trainer goes through, and the next of them.
    all: Range<u64>,
    next: u64,
}

impl UnreadRows {
    fn next(&mut self) -> (PartText, ReadStatus) {
        let rows = self.next..self.reader.plan_slice(self.next, self.all.end);
        self.next = rows.end;
        let status = if self.next >= self.all.end { ReadStatus::End } else { ReadStatus::More };
        (PartText::Rows(self.reader.clone(), rows), status)
    }

    fn share_read(&self) -> f64 {
        self.next.saturating_sub(self.all.start) as f64 / (self.all.end - self.all.start).max(1) as f64
    }
}

struct UnreadRanges {
    reader: Arc<RangeReader>,
    first: Option<Offset>,
    start: u64,
    end: u64,
}

impl UnreadRanges {
    fn next(&mut self) -> (PartText, ReadStatus) {
        let (start, end) = (self.start, self.end.min(self.start + CHUNK_BYTES as u64));
        self.start = end;
        let text = PartText::Unread { reader: self.reader.clone(), first: self.first.take(), start, end };
        (text, if end == self.end { ReadStatus::End } else { ReadStatus::More })
    }
}

pub(super) struct PartReader {
    schema: Arc<Schema>,
    plan: ReadPlan,
    kind: SourceKind,
    options: ReadOptions,
    joins: Vec<Arc<JoinTable>>,
    types: ColumnTypes,
    /// Has an offset only in the file in which reading resumes.
    cursor: Cursor,
    open: Option<Arc<Mutex<OpenFile>>>,
    /// The stored bytes in this trainer's splits of the finished files, and of all files.
    finished_bytes: f64,
    total_bytes: f64,
    pub spare_chunks: Vec<Chunk>,
}

fn split_bytes(planned: &FileSplit) -> f64 {
    planned.file.bytes as f64 / planned.split.count as f64
}

impl PartReader {
    /// Also tells whether the rows after the position are still those that it was taken before.
    pub fn new(
        schema: Arc<Schema>,
        plan: &ReadPlan,
        options: ReadOptions,
        position: &Position,
    ) -> Result<(Self, bool)> {
        let cursor = &position.start.cursor;
        let bytes = |count| plan.listed().iter().take(count).map(split_bytes).sum();
        let mut reader = Self {
            schema,
            plan: plan.clone(),
            kind: plan.kind(),
            options,
            joins: join_tables(&plan.source)?,
            types: ColumnTypes::default(),
            cursor: cursor.clone(),
            open: None,
            finished_bytes: bytes(cursor.file),
            total_bytes: bytes(usize::MAX),
            spare_chunks: Vec::new(),
        };
        if let PlannedFiles::Followed(watcher) = &mut reader.plan.files
            && !cursor.name.is_empty()
        {
            let finished = cursor.finished.clone().unwrap_or_default();
            let Some(planned) = watcher.resume(&cursor.name, &finished, &reader.schema.layout)? else {
                let name = cursor.name.split('\0').next().unwrap_or_default();
                log::warn!("{name} was deleted before all of it was trained on; its remaining rows are lost");
                reader.finish_file();
                return Ok((reader, false));
            };
            reader.open = Some(reader.open_file(planned)?);
        }
        let location = plan.listed().get(cursor.file).map(|planned| &planned.file.location);
        let stream = location.filter(|location| !location.is_file());
        if let Some(stream) = stream.filter(|_| *position != Position::default()) {
            log::warn!(
                "{stream} cannot be read again: the rows that were read after the checkpoint, from about its line {}, are lost",
                cursor.offset.unwrap_or_default().lines + (position.start.rows + position.taken + 1) as u64
            );
            reader.cursor.offset = None;
        }
        Ok((reader, stream.is_none()))
    }

    /// Whether `next` never waits for another process.
    pub fn never_waits(&self) -> bool {
        self.kind.is_rereadable() && self.plan.source.pipe_command.is_none()
    }

    /// Appends parts until there are so many, or they hold so much text, or no more come for now.
    pub fn next_few(&mut self, most_parts: usize, most_bytes: usize, parts: &mut VecDeque<NextPart>) {
        let mut bytes = 0;
        while parts.len() < most_parts && bytes < most_bytes {
            let part = self.next();
            match &part {
                Ok(Polled::Ready((_, PartText::Read(chunk, ..)))) => bytes += chunk.text.len(),
                // Each open Parquet file holds its footer and a handle.
                Ok(Polled::Ready((PartPlace { after_file: Some(_), .. }, PartText::Rows(..)))) => {
                    bytes += CHUNK_BYTES
                }
                Ok(Polled::Ready(_)) => {}
                _ => return parts.push_back(part),
            }
            parts.push_back(part);
        }
    }

    /// Not to be called after the end or an error.
    pub fn next(&mut self) -> NextPart {
        while self.open.is_none() {
            let Some(planned) = self.next_file()? else {
                return Ok(if self.kind.is_endless() { Polled::Quiet } else { Polled::End });
            };
            let file = planned.file.clone();
            let is_deleted = || file.location.path().is_some_and(|path| !path.exists());
            match self.open_file(planned) {
                Err(error) if self.kind.is_endless() && is_deleted() => {
                    log::warn!("{error}");
                    self.finish_file();
                }
                open => self.open = Some(open?),
            }
        }
        let Some(shared) = self.open.clone() else { return Ok(Polled::End) };
        let mut open = lock(&shared);
        self.next_of(&mut open).map_err(|error| open.planned.file.explain(error))
    }

    fn next_of(&mut self, open: &mut OpenFile) -> NextPart {
        if open.context.is_none() {
            self.read_head(open)?;
        }
        let OpenFile { planned, records, context: Some(context), ranges, rows } = open else {
            return Ok(Polled::Quiet);
        };
        let (text, status) = if let Some(rows) = rows {
            rows.next()
        } else if let Some(ranges) = ranges {
            ranges.next()
        } else {
            let (mut chunk, start) = (self.spare_chunks.pop().unwrap_or_default(), records.offset);
            let status = records.next(&mut chunk)?;
            if status == ReadStatus::Quiet && chunk.records.is_empty() {
                self.spare_chunks.push(chunk);
                return Ok(Polled::Quiet);
            }
            (PartText::Read(chunk, start, records.offset), status)
        };
        let stored =
            ranges.as_ref().map_or_else(|| records.input.stored_offset(records.offset.bytes), |it| it.start);
        let read_bytes = match planned.split {
            _ if status == ReadStatus::End => split_bytes(planned),
            _ if let Some(rows) = rows => rows.share_read() * split_bytes(planned),
            split if split.by_range => stored.saturating_sub(split.range(planned.file.bytes).start) as f64,
            split => stored as f64 / split.count as f64,
        };
        let fraction = ((self.finished_bytes + read_bytes) / self.total_bytes).min(1.0);
        let cursor = Cursor { offset: None, ..self.cursor.clone() };
        let after_file = (status == ReadStatus::End).then(|| {
            self.finished_bytes += read_bytes;
            self.finish_file();
            self.cursor.clone()
        });
        Ok(Polled::Ready((PartPlace { file: context.clone(), cursor, after_file, fraction }, text)))
    }

    fn next_file(&mut self) -> Result<Option<FileSplit>> {
        let PlannedFiles::Followed(watcher) = &mut self.plan.files else {
            return Ok(self.plan.listed().get(self.cursor.file).cloned());
        };
        let finished = self.cursor.finished.clone().unwrap_or_default();
        let Some((name, planned)) = watcher.next(&finished, &self.schema.layout)? else { return Ok(None) };
        log::debug!("reading {}", planned.file.location);
        self.cursor.name = name;
        Ok(Some(planned))
    }

    fn finish_file(&mut self) {
        let Cursor { file, name, finished, .. } = std::mem::take(&mut self.cursor);
        self.open = None;
        if self.kind.is_endless() {
            self.cursor.finished = Some(Arc::new(finished.unwrap_or_default().with(&name)));
        } else {
            self.cursor.file = file + 1;
        }
    }

    fn open_file(&self, mut planned: FileSplit) -> Result<Arc<Mutex<OpenFile>>> {
        type OpenStream = (Location, Split, Arc<Mutex<OpenFile>>);
        /// A stream's header and half-read line outlive a reader, since a recovery goes on in the same stream.
        static STREAMS: Mutex<Vec<OpenStream>> = Mutex::new(Vec::new());
        // A cut between two ranges may fall within a group.
        planned.split.by_range &= self.schema.group.is_none();
        planned.file.verify()?;
        let (location, split) = (planned.file.location.clone(), planned.split);
        let open = || {
            let records = Records::new(Input::open(&location, self.plan.source.pipe_command.as_deref())?);
            // A holdout goes by a row's number in its file, which a reader that starts amid text does not know.
            planned.split.by_range &=
                self.options.holdout == Holdout::None || records.input.parquet_file().is_some();
            Ok(Arc::new(Mutex::new(OpenFile { planned, records, context: None, ranges: None, rows: None })))
        };
        if location.is_file() {
            return open();
        }
        let mut streams = lock(&STREAMS);
        match streams.iter().find(|stream| stream.0 == location) {
            Some((_, known, open)) if *known == split => Ok(open.clone()),
            Some(_) => Err(Error::input(format!(
                "trainers in one process share {location} already; leave out --shard split"
            ))),
            None => open().inspect(|open| streams.push((location.clone(), split, open.clone()))),
        }
    }

    /// Reads the file's head, and goes to the first record to read. Does nothing while a stream has shown too little.
    fn read_head(
        &mut self,
        OpenFile { planned, records, context, ranges, rows }: &mut OpenFile,
    ) -> Result<()> {
        let added = AddedColumns::new(&planned.file.location, &self.joins);
        if let Some(file) = ParquetFile::open(&records.input)? {
            let origin = &records.input.origin;
            let (parser, reader) = FileParser::of_parquet(&self.schema, file, &added, origin)?;
            self.types.check(&reader.file, &reader.leaves)?;
            let split = if planned.split.by_range { planned.split } else { Split::WHOLE };
            let all = split.range(reader.file.rows());
            let next = self.cursor.offset.map_or(all.start, |offset| offset.records);
            *rows = Some(UnreadRows { reader: Arc::new(reader), all, next });
            *context = Some(Arc::new(FileContext::new(parser, planned, origin.clone(), &self.options)));
            return Ok(());
        }
        let Some(parser) = FileParser::open(&self.schema, records, &added)? else { return Ok(()) };
        let mut file = FileContext::new(parser, planned, records.input.origin.clone(), &self.options);
        file.names_queries_apart = self.options.training || !self.plan.is_one_whole_file();
        // A small file has been read whole along with its head.
        let is_read = records.has_read_all() && !planned.split.by_range;
        if let Some(mut reader) = (!is_read).then(|| RangeReader::of(records)).flatten() {
            let (mut first, mut end) = (records.offset, reader.file_bytes()?);
            if planned.split.by_range {
                let range = planned.split.range(planned.file.bytes);
                if range.start > first.bytes {
                    first = Offset { bytes: reader.line_start(range.start)?, ..Offset::default() };
                }
                (first.lines, file.lines_counted_from) = (0, first.bytes);
                (end, reader.split_end) = (range.end, Some(range.end));
            }
            let first = self.cursor.offset.unwrap_or(first);
            let (start, end) = (first.bytes, end.max(first.bytes));
            *ranges = Some(UnreadRanges { reader: Arc::new(reader), first: Some(first), start, end });
        } else if planned.split.by_range {
            let origin = &records.input.origin;
            return Err(Error::failure(format!(
                "cannot open {origin} a second time; raise the limit of open files"
            )));
        } else if let Some(offset) = self.cursor.offset {
            records.resume(offset)?;
        }
        *context = Some(Arc::new(file));
        Ok(())
    }
}
