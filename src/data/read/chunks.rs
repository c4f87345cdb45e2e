//! The serial part of reading: goes through a plan's files and cuts them into chunks of this trainer's records.

use std::fs::File;
use std::io::Read;
use std::sync::{Arc, Mutex, OnceLock};

use super::options::{Holdout, ReadOptions};
use super::position::{Cursor, Position};
use crate::data::files::{
    FileSplit, Input, Location, Origin, PlannedFiles, ReadPlan, SourceKind, Split, lock,
};
use crate::data::parse::{Chunk, FileParser, ReadStatus, Records, count_lines};
use crate::data::schema::Schema;
use crate::error::{Error, Result};
use crate::math::random;

/// What the chunks of one file share.
pub(super) struct FileContext {
    pub parser: FileParser,
    pub origin: Arc<Origin>,
    /// Tells this file's rows from all others, for `sample`.
    pub sample_seed: u64,
    /// Where line numbers start, and how many lines lie before that, which is found only for a message.
    counted_from: u64,
    lines_before: OnceLock<u64>,
}

impl FileContext {
    pub fn describe_line(&self, line: u64) -> String {
        let before = self.lines_before.get_or_init(|| self.count_lines_before().unwrap_or(0));
        format!("{}, line {}", self.origin, before + line)
    }

    fn count_lines_before(&self) -> Option<u64> {
        let Location::File(path) = &self.origin.location else { return None };
        let (mut start, mut text, mut lines) =
            (File::open(path).ok()?.take(self.counted_from), Vec::new(), 0);
        while start.by_ref().take(1 << 20).read_to_end(&mut text).ok()? > 0 {
            // A carriage return waits for the line feed that may follow it.
            let whole = text.len() - usize::from(text.ends_with(b"\r"));
            lines += count_lines(&text[..whole]);
            text.drain(..whole);
        }
        Some(lines + text.len() as u64)
    }
}

/// Where a chunk came from.
pub(super) struct ChunkPlace {
    pub file: Arc<FileContext>,
    pub start: Cursor,
    pub end: Cursor,
    /// How much of the pass lies before its end.
    pub fraction: f64,
    /// Whether it ends a followed file, and with it a buffer.
    pub ends_buffer: bool,
}

/// What a reader has for its caller.
pub(super) enum Polled<T> {
    Ready(T),
    /// A stream or a followed folder has nothing at the moment.
    Quiet,
    End,
}

struct OpenFile {
    records: Records,
    planned: FileSplit,
    context: Option<Arc<FileContext>>,
}

type SharedFile = Arc<Mutex<OpenFile>>;

pub(super) struct ChunkReader {
    pub schema: Arc<Schema>,
    pub plan: ReadPlan,
    kind: SourceKind,
    pub options: ReadOptions,
    cursor: Cursor,
    open: Option<SharedFile>,
    /// The stored bytes in this trainer's split of the finished files, and of all files.
    finished_bytes: f64,
    total_bytes: f64,
}

fn split_bytes(planned: &FileSplit) -> f64 {
    planned.bytes as f64 / planned.split.count as f64
}

impl ChunkReader {
    /// Also tells whether the rows after the position are still those that it was taken before.
    pub fn new(
        schema: Arc<Schema>,
        plan: &ReadPlan,
        options: ReadOptions,
        position: &Position,
    ) -> Result<(Self, bool)> {
        let cursor = &position.start.cursor;
        let bytes = |count| plan.listed().iter().take(count).map(split_bytes).sum();
        let (finished_bytes, total_bytes) = (bytes(cursor.file), bytes(usize::MAX));
        let mut reader = Self {
            schema,
            plan: plan.clone(),
            kind: plan.kind(),
            options,
            cursor: cursor.clone(),
            open: None,
            finished_bytes,
            total_bytes,
        };
        if let PlannedFiles::Followed(watcher) = &mut reader.plan.files
            && !cursor.name.is_empty()
        {
            let finished = cursor.finished.clone().unwrap_or_default();
            let Some(planned) = watcher.resume(&cursor.name, &finished)? else {
                let name = cursor.name.split('\0').next().unwrap_or_default();
                log::warn!("{name} was deleted before all of it was trained on; its remaining rows are lost");
                reader.finish_file();
                return Ok((reader, false));
            };
            reader.open = Some(reader.open_file(planned)?);
        }
        let stream = plan.listed().get(cursor.file).filter(|file| !file.location.is_file());
        if let Some(planned) =
            stream.filter(|_| !reader.kind.can_rewind() && *position != Position::default())
        {
            log::warn!(
                "{} cannot be read again: the rows that were read after the checkpoint, from about its line {}, are lost",
                planned.location,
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

    pub fn next(&mut self, chunk: &mut Chunk) -> Result<Polled<ChunkPlace>> {
        loop {
            let Some(shared) = self.open.clone() else {
                let Some(planned) = self.next_file()? else {
                    return Ok(if self.kind.is_endless() { Polled::Quiet } else { Polled::End });
                };
                let location = planned.location.clone();
                let is_deleted = || location.path().is_some_and(|path| !path.exists());
                match self.open_file(planned) {
                    Err(error) if self.kind.is_endless() && is_deleted() => {
                        log::warn!("{error}");
                        self.finish_file();
                    }
                    open => self.open = Some(open?),
                }
                continue;
            };
            let mut open = lock(&shared);
            let Some(context) = self.context(&mut open)? else { return Ok(Polled::Quiet) };
            let OpenFile { records, planned, .. } = &mut *open;
            let start = Cursor { offset: Some(records.offset), ..self.cursor.clone() };
            let progress = records.next(chunk)?;
            if progress == ReadStatus::Quiet && chunk.records.is_empty() {
                return Ok(Polled::Quiet);
            }
            self.choose(planned, chunk);
            let stored = records.input.stored_offset(records.offset.bytes);
            let read = match planned.split {
                _ if progress == ReadStatus::End => 0.0,
                split @ Split { by_range: true, .. } => {
                    stored.saturating_sub(split.range(planned.bytes).start) as f64
                }
                split => stored as f64 / split.count as f64,
            };
            self.cursor.offset = Some(records.offset);
            if progress == ReadStatus::End {
                self.finished_bytes += split_bytes(planned);
                self.finish_file();
            }
            let fraction = ((self.finished_bytes + read) / self.total_bytes).min(1.0);
            let ends_buffer = progress == ReadStatus::End && self.kind.is_endless();
            let place = ChunkPlace { file: context, start, end: self.cursor.clone(), fraction, ends_buffer };
            return Ok(Polled::Ready(place));
        }
    }

    fn next_file(&mut self) -> Result<Option<FileSplit>> {
        let PlannedFiles::Followed(watcher) = &mut self.plan.files else {
            return Ok(self.plan.listed().get(self.cursor.file).cloned());
        };
        let Some((name, planned)) = watcher.next(&self.cursor.finished.clone().unwrap_or_default())? else {
            return Ok(None);
        };
        log::debug!("reading {}", planned.location);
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

    fn open_file(&self, mut planned: FileSplit) -> Result<SharedFile> {
        /// A stream's header and half-read line outlive a reader, since a recovery goes on in the same stream.
        static STREAMS: Mutex<Vec<(Location, Split, SharedFile)>> = Mutex::new(Vec::new());
        // A holdout goes by a row's number in its file, which a reader that starts in the middle does not know.
        planned.split.by_range &= self.options.holdout == Holdout::None;
        let (location, split) = (planned.location.clone(), planned.split);
        let open = || {
            let records = Records::new(Input::open(&location, self.plan.source.pipe_command.as_deref())?);
            Ok(Arc::new(Mutex::new(OpenFile { records, planned, context: None })))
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

    /// Reads the file's head, and goes to the first record to read, unless that is done.
    fn context(&self, open: &mut OpenFile) -> Result<Option<Arc<FileContext>>> {
        let OpenFile { records, planned, context } = open;
        if context.is_some() {
            return Ok(context.clone());
        }
        let Some(parser) = FileParser::open(&self.schema, records)? else { return Ok(None) };
        let (mut counted_from, mut range_start) = (0, 0);
        if planned.split.by_range {
            let range = planned.split.range(planned.bytes);
            records.jump(range.start)?;
            (records.limit, counted_from, range_start) = (range.end, records.offset.bytes, range.start);
        }
        if let Some(offset) = self.cursor.offset {
            records.resume(offset)?;
        }
        let lines_before = if counted_from == 0 { OnceLock::from(0) } else { OnceLock::new() };
        let sample_seed = self.options.seed_for("sample", [self.options.pass, planned.number, range_start]);
        let origin = records.input.origin.clone();
        *context = Some(Arc::new(FileContext { parser, origin, sample_seed, counted_from, lines_before }));
        Ok(context.clone())
    }

    /// Leaves the records that are this trainer's, and on the wanted side of the holdout.
    fn choose(&self, planned: &FileSplit, chunk: &mut Chunk) {
        let Split { index, count, by_range } = planned.split;
        if count > 1 && !by_range {
            chunk.records.retain(|record| record.number % count == index);
        }
        if let Holdout::Skip(fraction) | Holdout::Only(fraction) = self.options.holdout {
            let seed = self.options.seed_for("holdout", [planned.number]);
            let is_held_out = |number| f64::from(random::uniform(seed, number)) < fraction;
            let wants_held_out = matches!(self.options.holdout, Holdout::Only(_));
            chunk.records.retain(|record| is_held_out(record.number) == wants_held_out);
        }
    }
}
