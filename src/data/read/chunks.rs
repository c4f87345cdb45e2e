//! Reads the parts of files on the team, and hands them back in order as chunks of numbered records.
//!
//! A job takes the first line start in its range for the start of a record. The chunk before it shows whether that
//! was right, and where it lay inside a quoted cell, the range is read again.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::context::FileContext;
use super::parts::{NextPart, PartPlace, PartReader, PartText};
use super::polled::Polled;
use super::position::Cursor;
use crate::data::parquet::RowReader;
use crate::data::parse::{CHUNK_BYTES, Chunk, Offset, RangeReader, SideFiles, SideValues};
use crate::error::Result;
use crate::team::{Pending, Team};

const MAX_CHUNKS_AHEAD: usize = 16;
/// How much text one job reads from input that can only be read in order, such as gzip.
const MAX_CHUNKS_A_JOB: usize = 4;
/// How often a file is checked for changes, besides at its start and end.
const CHUNKS_BETWEEN_CHECKS: u64 = 64;

pub(super) struct PlacedChunk {
    pub chunk: Chunk,
    pub file: Arc<FileContext>,
    /// What to add to its records' lines and numbers, to count them from where the file's reading began.
    pub lines_before: u64,
    pub records_before: u64,
    /// For each record, or empty.
    pub side_values: Vec<SideValues>,
    pub start: Cursor,
    pub end: Cursor,
    /// How much of the pass lies before its end.
    pub fraction: f64,
}

/// A chunk, and where its first line started and its last record ended, unless that has to be found again.
type RangeResult = (Chunk, Option<(u64, Offset)>);

enum ChunkTask {
    Read(Chunk, Offset, Offset),
    Reading { job: Pending<RangeResult>, reader: Arc<RangeReader>, first: Option<Offset>, end: u64 },
    Decoding { job: Pending<()>, reader: Arc<RowReader>, rows: Range<u64> },
}

enum PartSource {
    /// A read that may wait must not hold a worker.
    Caller(Box<PartReader>),
    /// Each job takes the reader with it, and the next job starts when it has come back.
    Job(Pending<(Box<PartReader>, VecDeque<NextPart>)>),
    Ended,
}

pub(super) struct ChunkReader {
    team: Team,
    source: PartSource,
    parts: VecDeque<NextPart>,
    tasks: VecDeque<(PartPlace, ChunkTask)>,
    /// What comes after the tasks.
    outcome: Option<Result<()>>,
    /// Where the last chunk ended, and the side files of its file unless it was that file's last.
    offset: Offset,
    side_files: Option<Option<SideFiles>>,
    count: u64,
    pub spare_chunks: Vec<Chunk>,
}

impl ChunkReader {
    pub fn new(parts: PartReader, team: &Team) -> Self {
        let mut reader = Self {
            team: team.clone(),
            source: PartSource::Ended,
            parts: VecDeque::new(),
            tasks: VecDeque::new(),
            outcome: None,
            offset: Offset::default(),
            side_files: None,
            count: 0,
            spare_chunks: Vec::new(),
        };
        let parts = Box::new(parts);
        reader.source =
            if parts.never_waits() { reader.start_part_job(parts) } else { PartSource::Caller(parts) };
        reader
    }

    /// Not to be called after the end or an error.
    pub fn next(&mut self) -> Result<Polled<PlacedChunk>> {
        while self.outcome.is_none() && self.tasks.len() < self.team.threads().min(MAX_CHUNKS_AHEAD) {
            match self.next_part() {
                Ok(Polled::Ready((place, text))) => {
                    let task = self.start_task(text);
                    self.tasks.push_back((place, task));
                }
                Ok(Polled::Quiet) => break,
                end => self.outcome = Some(end.map(drop)),
            }
        }
        let Some((place, task)) = self.tasks.pop_front() else {
            return self.outcome.clone().map_or(Ok(Polled::Quiet), |outcome| outcome.map(|()| Polled::End));
        };
        let file = place.file.clone();
        self.finish_task(place, task).map(Polled::Ready).map_err(|error| file.explain(error))
    }

    fn next_part(&mut self) -> NextPart {
        if self.parts.is_empty() {
            match std::mem::replace(&mut self.source, PartSource::Ended) {
                PartSource::Caller(mut reader) => {
                    self.lend_chunks(&mut reader, 1);
                    self.parts.push_back(reader.next());
                    self.source = PartSource::Caller(reader);
                }
                PartSource::Job(job) => {
                    let (reader, parts) = job.wait();
                    self.parts = parts;
                    if matches!(self.parts.back(), Some(Ok(Polled::Ready(_)))) {
                        self.source = self.start_part_job(reader);
                    }
                }
                PartSource::Ended => {}
            }
        }
        self.parts.pop_front().unwrap_or(Ok(Polled::End))
    }

    fn start_part_job(&mut self, mut reader: Box<PartReader>) -> PartSource {
        let chunks = self.team.threads().min(MAX_CHUNKS_A_JOB);
        self.lend_chunks(&mut reader, chunks + 1);
        PartSource::Job(self.team.spawn(move || {
            let mut parts = VecDeque::new();
            reader.next_few(2 * MAX_CHUNKS_AHEAD, chunks * CHUNK_BYTES / 2, &mut parts);
            (reader, parts)
        }))
    }

    fn lend_chunks(&mut self, reader: &mut PartReader, count: usize) {
        let lacking = count.saturating_sub(reader.spare_chunks.len());
        reader
            .spare_chunks
            .extend(self.spare_chunks.drain(self.spare_chunks.len().saturating_sub(lacking)..));
        // Many small files make more chunks than are ever needed at once.
        self.spare_chunks.truncate(MAX_CHUNKS_AHEAD);
    }

    fn start_task(&mut self, text: PartText) -> ChunkTask {
        match text {
            PartText::Read(chunk, start, end) => ChunkTask::Read(chunk, start, end),
            PartText::Rows(reader, rows) => {
                let shared = reader.clone();
                ChunkTask::Decoding { job: self.team.spawn(move || shared.decode_slice()), reader, rows }
            }
            PartText::Unread { reader, first, start, end } => {
                let (mut chunk, shared) = (self.spare_chunks.pop().unwrap_or_default(), reader.clone());
                let job = self.team.spawn(move || {
                    let from_first = Offset { bytes: start, ..Offset::default() };
                    // An error may come from a wrong start. If not, it comes again.
                    let found = match first {
                        Some(_) => shared.read(from_first, end, &mut chunk).ok().map(|end| (start, end)),
                        None => shared.read_from_line(start, end, &mut chunk).ok().flatten(),
                    };
                    (chunk, found)
                });
                ChunkTask::Reading { job, reader, first, end }
            }
        }
    }

    fn finish_task(&mut self, place: PartPlace, task: ChunkTask) -> Result<PlacedChunk> {
        let (chunk, start, end, before) = match task {
            ChunkTask::Read(chunk, start, end) => (chunk, start, end, Offset::default()),
            ChunkTask::Decoding { job, reader, rows } => {
                job.wait();
                let mut chunk = self.spare_chunks.pop().unwrap_or_default();
                chunk.set_rows(rows.clone(), reader.take_slice()?);
                (chunk, Offset::of_row(rows.start), Offset::of_row(rows.end), Offset::default())
            }
            ChunkTask::Reading { job, reader, first, end } => {
                let start = first.unwrap_or(self.offset);
                match job.wait() {
                    (chunk, Some((began, Offset { bytes, lines, records }))) if began == start.bytes => {
                        let end =
                            Offset { bytes, lines: start.lines + lines, records: start.records + records };
                        (chunk, start, end, start)
                    }
                    (mut chunk, _) => {
                        let end = reader.read(start, end, &mut chunk)?;
                        (chunk, start, end, Offset::default())
                    }
                }
            }
        };
        let PartPlace { file, cursor, after_file, fraction } = place;
        (self.offset, self.count) = (end, self.count + 1);
        if after_file.is_some() || self.count.is_multiple_of(CHUNKS_BETWEEN_CHECKS) {
            file.planned.file.verify()?;
        }
        Ok(PlacedChunk {
            chunk,
            lines_before: before.lines,
            records_before: before.records,
            side_values: self.side_values(&file, start.records..end.records, after_file.is_some())?,
            end: after_file.unwrap_or_else(|| Cursor { offset: Some(end), ..cursor.clone() }),
            start: Cursor { offset: Some(start), ..cursor },
            file,
            fraction,
        })
    }

    fn side_values(
        &mut self,
        file: &FileContext,
        rows: Range<u64>,
        is_last: bool,
    ) -> Result<Vec<SideValues>> {
        let mut side_files = match self.side_files.take() {
            Some(side_files) => side_files,
            None if file.parser.reads_side_files() => SideFiles::open(&file.planned.file.side_paths)?,
            None => None,
        };
        let mut values = Vec::new();
        if let Some(side_files) = &mut side_files {
            values = rows.clone().map(|row| side_files.values(row)).collect::<Result<_>>()?;
            if is_last {
                side_files.finish(rows.end)?;
            }
        }
        self.side_files = (!is_last).then_some(side_files);
        Ok(values)
    }
}
