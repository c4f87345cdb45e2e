//! Cuts text into records: lines, or several lines where a quoted cell spans them.

use std::io;
use std::time::{Duration, Instant};

use super::header::TableLayout;
use super::line_ends::{count_lines, line_end_bytes};
use super::quoting::{Quoted, Quoting};
use crate::data::files::Input;
use crate::error::{Error, Result};
use crate::math::scan;

pub(crate) const MAX_LINE_BYTES: usize = 16 << 20;
/// Small enough to stay in cache between reading and parsing.
const CHUNK_BYTES: usize = if cfg!(test) { 8 << 10 } else { 256 << 10 };
const CHUNK_RECORDS: usize = 4096;
/// Parsed rows can be far larger than their text.
const CHUNK_PARSED_BYTES: usize = 4 << 20;
/// How much of a file's start shows how the file is written.
const HEAD_BYTES: usize = 64 << 10;
/// How long a stream's first line waits for the rest of the head.
const HEAD_PATIENCE: Duration = Duration::from_millis(150);
pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

wire::record! {
    /// A place between two records.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub(crate) struct Offset {
        pub bytes: u64,
        /// Lines and records passed, counted from where reading began.
        pub lines: u64,
        pub records: u64,
    }
}

#[derive(Clone, Copy)]
pub(crate) struct RecordSpan {
    pub start: usize,
    pub end: usize,
    /// Its line, from 1, and its number among the records, from 0.
    pub line: u64,
    pub number: u64,
}

/// Whole records and their text.
#[derive(Default)]
pub(crate) struct Chunk {
    pub text: Vec<u8>,
    pub records: Vec<RecordSpan>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReadStatus {
    More,
    /// A stream has nothing more at the moment.
    Quiet,
    End,
}

pub(crate) struct Records {
    pub input: Input,
    /// Read but not handed out yet. It starts at `offset`.
    text: Vec<u8>,
    ended: bool,
    most_records: usize,
    first_line_at: Option<Instant>,
    pub offset: Offset,
    /// Records that start here or later are another reader's.
    pub limit: u64,
    /// How cells are quoted, in a table.
    quoting: Option<Quoting>,
    /// Whether a line that starts with `#` is a comment.
    pub comments: bool,
    /// Files that were joined end to end repeat their header.
    header: Vec<u8>,
}

impl Records {
    pub fn new(input: Input) -> Self {
        let (text, header, offset) = Default::default();
        Self {
            input,
            text,
            ended: false,
            most_records: CHUNK_RECORDS,
            first_line_at: None,
            offset,
            limit: u64::MAX,
            quoting: None,
            comments: false,
            header,
        }
    }

    /// Reads until `bytes` are in hand. False when a stream had too few.
    fn fill(&mut self, bytes: usize) -> Result<bool> {
        let wanted = bytes.saturating_sub(self.text.len());
        if self.ended || wanted == 0 {
            return Ok(true);
        }
        self.text.reserve(wanted.min(if self.text.is_empty() { 4096 } else { wanted }));
        match self.input.append(wanted, &mut self.text) {
            Ok(count) => self.ended = count < wanted,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(false),
            Err(error) => return Err(self.input.origin.cannot_read(error)),
        }
        Ok(true)
    }

    /// The first whole lines, and false if a stream should be given time to send more. Consumes only blank lines.
    pub fn head(&mut self) -> Result<(&[u8], bool)> {
        let mut bytes = HEAD_BYTES;
        loop {
            let filled = self.fill(bytes)?;
            if self.ended && self.text.len() <= bytes {
                return Ok((&self.text, true));
            }
            let text = &self.text[..bytes.min(self.text.len())];
            let lines = text.iter().rposition(|byte| b"\r\n".contains(byte)).map_or(0, |last| last + 1);
            // A line feed may be about to follow.
            let decided = lines - usize::from(lines == text.len() && text.ends_with(b"\r"));
            let blank = text[..lines].iter().all(|byte| b" \r\n".contains(byte));
            if !blank || !filled {
                let complete = filled
                    || (!blank
                        && self.first_line_at.get_or_insert_with(Instant::now).elapsed() >= HEAD_PATIENCE);
                return Ok((&self.text[..decided], complete));
            }
            if decided > 0 {
                self.skip(decided);
                continue;
            }
            self.check_length(text.len().saturating_sub(1))?;
            bytes = (2 * bytes).min(MAX_LINE_BYTES + 2);
        }
    }

    pub fn expect_parsed_row_bytes(&mut self, bytes: usize) {
        self.most_records = (CHUNK_PARSED_BYTES / bytes.max(1)).clamp(1, CHUNK_RECORDS);
    }

    /// Goes past a table's title and header, which are in the head.
    pub fn enter(&mut self, table: &TableLayout) {
        (self.quoting, self.header) = (Some(table.quoting), table.header.clone());
        self.skip(table.start);
    }

    fn skip(&mut self, bytes: usize) {
        self.offset.lines += count_lines(&self.text[..bytes]);
        self.offset.bytes += bytes as u64;
        self.text.drain(..bytes);
    }

    /// Goes forward to a place that an earlier reading of the same text reached.
    pub fn resume(&mut self, offset: Offset) -> Result<()> {
        let mut gap = offset.bytes.saturating_sub(self.offset.bytes);
        if gap > self.text.len() as u64
            && self.input.seek(offset.bytes).map_err(|error| self.input.origin.cannot_read(error))?
        {
            (gap, self.ended) = (0, false);
            self.text.clear();
        }
        while gap > 0 && self.fill(CHUNK_BYTES)? && !self.text.is_empty() {
            let count = gap.min(self.text.len() as u64);
            self.text.drain(..count as usize);
            gap -= count;
        }
        self.offset = offset;
        Ok(())
    }

    /// Goes to the first line that starts at `bytes` or later, and counts lines anew from there.
    pub fn jump(&mut self, bytes: u64) -> Result<()> {
        if bytes > self.offset.bytes {
            self.resume(Offset { bytes: bytes - 1, ..Offset::default() })?;
            loop {
                self.fill(CHUNK_BYTES)?;
                let end = scan::positions(&self.text, *b"\r\n").next();
                self.skip(end.unwrap_or(self.text.len()));
                if end.is_some() || self.ended {
                    break;
                }
            }
            self.fill(2)?;
            self.skip(line_end_bytes(&self.text).min(self.text.len()));
        }
        self.offset.lines = 0;
        Ok(())
    }

    /// Replaces the chunk's records with the next ones, which may be none.
    pub fn next(&mut self, chunk: &mut Chunk) -> Result<ReadStatus> {
        chunk.records.clear();
        let mut bytes = CHUNK_BYTES;
        loop {
            let filled = self.fill(bytes)?;
            let used = self.cut(chunk)?;
            let ended = (self.ended && used == self.text.len()) || self.offset.bytes >= self.limit;
            if used > 0 || ended || !filled {
                chunk.text.clear();
                if used > 0 {
                    std::mem::swap(&mut chunk.text, &mut self.text);
                    self.text.extend_from_slice(&chunk.text[used..]);
                }
                let quiet = !filled && chunk.records.len() < self.most_records;
                return Ok(if ended {
                    ReadStatus::End
                } else if quiet {
                    ReadStatus::Quiet
                } else {
                    ReadStatus::More
                });
            }
            self.check_length(self.text.len().saturating_sub(1))?;
            bytes = (2 * self.text.len()).min(MAX_LINE_BYTES + 2);
        }
    }

    fn check_length(&self, bytes: usize) -> Result<()> {
        if bytes <= MAX_LINE_BYTES {
            return Ok(());
        }
        // Within a range, lines are counted from its start.
        let place = if self.limit == u64::MAX {
            format!("line {}", self.offset.lines + 1)
        } else {
            format!("byte {}", self.offset.bytes)
        };
        Err(Error::input(format!(
            "{}, {place}: the line is longer than the limit of {} MiB; check that this is a text file with one row a line",
            self.input.origin,
            MAX_LINE_BYTES >> 20
        )))
    }

    /// Lists the whole records in hand, and returns their bytes.
    fn cut(&mut self, chunk: &mut Chunk) -> Result<usize> {
        let text = &self.text[..];
        let limit = usize::try_from(self.limit.saturating_sub(self.offset.bytes)).unwrap_or(usize::MAX);
        let mut marks = scan::positions(text, *b"\r\n\"");
        let mut start = 0;
        while start < text.len().min(limit) && chunk.records.len() < self.most_records {
            let (mut inner_lines, mut passed) = (0, start);
            let end = loop {
                let Some(at) = marks.next() else { break self.ended.then_some(text.len()) };
                if at < passed {
                    continue;
                }
                if text[at] != b'"' {
                    break (self.ended || at + 1 < text.len() || text[at] == b'\n').then_some(at);
                }
                let Some(quoting) = self.quoting.filter(|quoting| quoting.opens(&text[start..at])) else {
                    continue;
                };
                match quoting.close(&text[at..], self.ended) {
                    Quoted::Closed { length, lines } => {
                        (passed, inner_lines) = (at + length, inner_lines + lines)
                    }
                    Quoted::Unfinished => break None,
                    Quoted::Stray => {}
                }
            };
            let Some(end) = end else { break };
            let record = &text[start..end];
            if inner_lines > 0 && record.get(limit - start - 1..).is_some_and(|rest| count_lines(rest) > 0) {
                return Err(Error::input(format!(
                    "{}, byte {}: a quoted cell with line breaks lies where the file is divided among trainers; gzip the file, or give each trainer its own",
                    self.input.origin, self.limit
                )));
            }
            self.offset.lines += 1;
            if !self.is_blank(record) && record.strip_prefix(BYTE_ORDER_MARK).unwrap_or(record) != self.header
            {
                let Offset { lines: line, records: number, .. } = self.offset;
                chunk.records.push(RecordSpan { start, end, line, number });
                self.offset.records += 1;
            }
            self.offset.lines += inner_lines;
            start = (end + line_end_bytes(&text[end..])).min(text.len());
            if start == end + 2 {
                marks.next();
            }
        }
        self.offset.bytes += start as u64;
        Ok(start)
    }

    fn is_blank(&self, record: &[u8]) -> bool {
        match self.quoting {
            Some(quoting) => quoting.is_blank(record),
            None => record.trim_ascii_start().first().is_none_or(|&first| self.comments && first == b'#'),
        }
    }
}
