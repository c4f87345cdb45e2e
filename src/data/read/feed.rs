//! The serial part of reading: goes through a plan's files and cuts them into chunks of this trainer's records.

use std::fs::File;
use std::io::Read;
use std::sync::{Arc, Mutex, OnceLock};

use super::position::{Cursor, Done, Position};
use super::{Holdout, ReadOptions};
use crate::data::Schema;
use crate::data::files::{Input, Origin, Part, Place, ReadPlan, Share, lock};
use crate::data::parse::{Chunk, FileParser, ReadStatus, Records, count_lines};
use crate::error::{Error, Result};
use crate::math::random;

/// What the chunks of one file share.
pub(super) struct Document {
    pub parser: FileParser,
    pub origin: Arc<Origin>,
    /// Tells this file's rows from all others, for `sample`.
    pub stream: [u64; 2],
    /// Where line numbers start, and how many lines lie before that, which is found only for a message.
    counted_from: u64,
    lines_before: OnceLock<u64>,
}

impl Document {
    pub fn place(&self, line: u64) -> String {
        let before = self.lines_before.get_or_init(|| self.count_lines_before().unwrap_or(0));
        format!("{}, line {}", self.origin, before + line)
    }

    fn count_lines_before(&self) -> Option<u64> {
        let Place::File(path) = &self.origin.place else { return None };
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
pub(super) struct Span {
    pub document: Arc<Document>,
    pub start: Cursor,
    pub end: Cursor,
    /// How much of the pass lies before its end.
    pub fraction: f64,
    /// Whether it ends a followed file, and with it a window.
    pub last: bool,
}

pub(super) enum Fed {
    Chunk(Span),
    Quiet,
    End,
}

struct Open {
    records: Records,
    part: Part,
    document: Option<Arc<Document>>,
}

type SharedOpen = Arc<Mutex<Open>>;

pub(super) struct Feed {
    schema: Arc<Schema>,
    plan: ReadPlan,
    options: ReadOptions,
    cursor: Cursor,
    open: Option<SharedOpen>,
    /// The stored bytes in this trainer's share of the finished parts, and of all parts.
    finished_bytes: f64,
    total_bytes: f64,
}

fn share_bytes(part: &Part) -> f64 {
    part.bytes as f64 / part.share.count as f64
}

impl Feed {
    /// Also tells whether the rows after the position are still those that it was taken before.
    pub fn new(
        schema: Arc<Schema>,
        plan: &ReadPlan,
        options: ReadOptions,
        position: &Position,
    ) -> Result<(Self, bool)> {
        let cursor = &position.start.cursor;
        let bytes = |count| plan.parts.iter().take(count).map(share_bytes).sum();
        let (finished_bytes, total_bytes) = (bytes(cursor.part), bytes(usize::MAX));
        let mut feed = Self {
            schema,
            plan: plan.clone(),
            options,
            cursor: cursor.clone(),
            open: None,
            finished_bytes,
            total_bytes,
        };
        if let Some(watch) = feed.plan.watch.as_mut().filter(|_| !cursor.name.is_empty()) {
            let Some(part) = watch.resume(&cursor.name, &cursor.done.0.clone().unwrap_or_default())? else {
                let name = cursor.name.split('\0').next().unwrap_or_default();
                log::warn!("{name} was deleted before all of it was trained on; its remaining rows are lost");
                feed.finish_part();
                return Ok((feed, false));
            };
            feed.open = Some(feed.open_part(part)?);
        }
        let stream = plan.parts.get(cursor.part).filter(|part| !part.place.is_file());
        if let Some(part) = stream.filter(|_| *position != Position::default()) {
            log::warn!(
                "{} cannot be read again: the rows that were read after the checkpoint, from about its line {}, are lost",
                part.place,
                cursor.offset.unwrap_or_default().lines + (position.start.rows + position.taken + 1) as u64
            );
            feed.cursor.offset = None;
        }
        Ok((feed, stream.is_none()))
    }

    /// Whether `next` never waits for another process.
    pub fn is_prompt(&self) -> bool {
        self.plan.rereadable() && self.plan.pipe_command.is_none()
    }

    pub fn next(&mut self, chunk: &mut Chunk) -> Result<Fed> {
        loop {
            let Some(shared) = self.open.clone() else {
                let Some(part) = self.next_part()? else {
                    return Ok(if self.plan.watch.is_some() { Fed::Quiet } else { Fed::End });
                };
                let place = part.place.clone();
                match self.open_part(part) {
                    Ok(open) => self.open = Some(open),
                    Err(error)
                        if self.plan.watch.is_some()
                            && matches!(&place, Place::File(path) if !path.exists()) =>
                    {
                        log::warn!("{error}");
                        self.finish_part();
                    }
                    Err(error) => return Err(error),
                }
                continue;
            };
            let mut open = lock(&shared);
            let Some(document) = self.document(&mut open)? else { return Ok(Fed::Quiet) };
            let Open { records, part, .. } = &mut *open;
            let start = Cursor { offset: Some(records.offset), ..self.cursor.clone() };
            let progress = records.next(chunk)?;
            if progress == ReadStatus::Quiet && chunk.records.is_empty() {
                return Ok(Fed::Quiet);
            }
            self.choose(part, chunk);
            let stored = records.input.stored_offset(records.offset.bytes);
            let read = match part.share {
                _ if progress == ReadStatus::End => 0.0,
                share @ Share { by_range: true, .. } => {
                    stored.saturating_sub(share.range(part.bytes).start) as f64
                }
                share => stored as f64 / share.count as f64,
            };
            self.cursor.offset = Some(records.offset);
            if progress == ReadStatus::End {
                self.finished_bytes += share_bytes(part);
                self.finish_part();
            }
            let fraction = ((self.finished_bytes + read) / self.total_bytes).min(1.0);
            let last = progress == ReadStatus::End && self.plan.watch.is_some();
            return Ok(Fed::Chunk(Span { document, start, end: self.cursor.clone(), fraction, last }));
        }
    }

    fn next_part(&mut self) -> Result<Option<Part>> {
        let Some(watch) = &mut self.plan.watch else {
            return Ok(self.plan.parts.get(self.cursor.part).cloned());
        };
        let Some((name, part)) = watch.next(&self.cursor.done.0.clone().unwrap_or_default())? else {
            return Ok(None);
        };
        log::debug!("reading {}", part.place);
        self.cursor.name = name;
        Ok(Some(part))
    }

    fn finish_part(&mut self) {
        let Cursor { part, name, done, .. } = std::mem::take(&mut self.cursor);
        self.open = None;
        match self.plan.watch {
            Some(_) => self.cursor.done = Done(Some(Arc::new(done.0.unwrap_or_default().with(&name)))),
            None => self.cursor.part = part + 1,
        }
    }

    fn open_part(&self, mut part: Part) -> Result<SharedOpen> {
        /// A stream's header and half-read line outlive a reader, since a recovery goes on in the same stream.
        static STREAMS: Mutex<Vec<(Place, Share, SharedOpen)>> = Mutex::new(Vec::new());
        // A holdout goes by a row's number in its file, which a reader that starts in the middle does not know.
        part.share.by_range &= self.options.holdout == Holdout::None;
        let (place, share) = (part.place.clone(), part.share);
        let open = || {
            let records = Records::new(Input::open(&place, self.plan.pipe_command.as_deref())?);
            Ok(Arc::new(Mutex::new(Open { records, part, document: None })))
        };
        if place.is_file() {
            return open();
        }
        let mut streams = lock(&STREAMS);
        match streams.iter().find(|stream| stream.0 == place) {
            Some((_, known, open)) if *known == share => Ok(open.clone()),
            Some(_) => Err(Error::input(format!(
                "trainers in one process share {place} already; leave out --shard split"
            ))),
            None => open().inspect(|open| streams.push((place.clone(), share, open.clone()))),
        }
    }

    /// Reads the file's head, and goes to the first record to read, unless that is done.
    fn document(&self, Open { records, part, document }: &mut Open) -> Result<Option<Arc<Document>>> {
        if document.is_some() {
            return Ok(document.clone());
        }
        let Some(parser) = FileParser::open(&self.schema, records)? else { return Ok(None) };
        let (mut counted_from, mut stream) = (0, [part.number, 0]);
        if part.share.by_range {
            let range = part.share.range(part.bytes);
            records.jump(range.start)?;
            (records.limit, counted_from, stream[1]) = (range.end, records.offset.bytes, range.start);
        }
        if let Some(offset) = self.cursor.offset {
            records.resume(offset)?;
        }
        let lines_before = if counted_from == 0 { OnceLock::from(0) } else { OnceLock::new() };
        *document = Some(Arc::new(Document {
            parser,
            origin: records.input.origin.clone(),
            stream,
            counted_from,
            lines_before,
        }));
        Ok(document.clone())
    }

    /// Leaves the records that are this trainer's, and on the wanted side of the holdout.
    fn choose(&self, part: &Part, chunk: &mut Chunk) {
        let Share { index, count, by_range } = part.share;
        if count > 1 && !by_range {
            chunk.records.retain(|record| record.number % count == index);
        }
        if let Holdout::Skip(fraction) | Holdout::Only(fraction) = self.options.holdout {
            let (stream, wanted) = (
                self.options.stream("holdout", [part.number]),
                matches!(self.options.holdout, Holdout::Only(_)),
            );
            chunk
                .records
                .retain(|record| (f64::from(random::uniform(stream, record.number)) < fraction) == wanted);
        }
    }
}
