//! Cuts text into records: lines, or several lines where a quoted cell spans them.

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::header::TableLayout;
use super::line_ends::{count_lines, line_end_bytes};
use super::quoting::{Quoted, Quoting};
use crate::data::files::{Input, Origin};
use crate::data::parquet::ColumnCells;
use crate::error::{Error, Result};
use crate::math::scan;

pub(crate) const MAX_LINE_BYTES: usize = 16 << 20;
/// Small enough to stay in cache between reading and parsing.
pub(crate) const CHUNK_BYTES: usize = if cfg!(test) { 8 << 10 } else { 256 << 10 };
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

impl Offset {
    /// In Parquet, the place before a row.
    pub fn of_row(row: u64) -> Self {
        Self { bytes: row, lines: row, records: row }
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

/// Whole records and their text or, from Parquet, their cells.
#[derive(Default)]
pub(crate) struct Chunk {
    pub text: Vec<u8>,
    pub records: Vec<RecordSpan>,
    pub columns: Vec<ColumnCells>,
}

impl Chunk {
    /// Makes it these rows of a Parquet file.
    pub fn set_rows(&mut self, rows: Range<u64>, columns: Vec<ColumnCells>) {
        self.records.clear();
        self.records.extend(rows.map(|number| RecordSpan { start: 0, end: 0, line: number + 1, number }));
        self.columns = columns;
    }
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
    first_line_at: Option<Instant>,
    pub offset: Offset,
    pub cutter: RecordCutter,
}

impl Records {
    pub fn new(input: Input) -> Self {
        let (text, offset, cutter) = Default::default();
        Self { input, text, ended: false, first_line_at: None, offset, cutter }
    }

    pub fn has_read_all(&self) -> bool {
        self.ended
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

    /// Goes past a table's title and header, which are in the head.
    pub fn enter(&mut self, table: &TableLayout) {
        (self.cutter.quoting, self.cutter.header) = (Some(table.quoting), table.header.clone());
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
        while gap > 0 && self.fill(CHUNK_BYTES)? && !self.text.is_empty() {
            let count = gap.min(self.text.len() as u64);
            self.text.drain(..count as usize);
            gap -= count;
        }
        self.offset = offset;
        Ok(())
    }

    /// Replaces the chunk's records with the next ones, which may be none.
    pub fn next(&mut self, chunk: &mut Chunk) -> Result<ReadStatus> {
        chunk.records.clear();
        let mut bytes = CHUNK_BYTES;
        loop {
            let filled = self.fill(bytes)?;
            let used =
                self.cutter.cut(&self.text, 0..usize::MAX, self.ended, &mut self.offset, &mut chunk.records);
            let ended = self.ended && used == self.text.len();
            if used > 0 || ended || !filled {
                chunk.text.clear();
                if used > 0 {
                    std::mem::swap(&mut chunk.text, &mut self.text);
                    self.text.extend_from_slice(&chunk.text[used..]);
                }
                return Ok(if ended {
                    ReadStatus::End
                } else if !filled {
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
            Ok(())
        } else {
            Err(line_too_long(&self.input.origin, self.offset, true))
        }
    }
}

/// Names the line, if lines were counted from the start of the file, or else the byte.
pub(super) fn line_too_long(origin: &Origin, offset: Offset, knows_line: bool) -> Error {
    let place =
        if knows_line { format!("line {}", offset.lines + 1) } else { format!("byte {}", offset.bytes) };
    Error::input(format!(
        "{origin}, {place}: the line is longer than the limit of {} MiB; check that this is a text file with one row a line",
        MAX_LINE_BYTES >> 20
    ))
}

/// What tells one file's records apart.
#[derive(Clone, Default)]
pub(crate) struct RecordCutter {
    /// How cells are quoted, in a table.
    quoting: Option<Quoting>,
    /// Whether a line that starts with `#` is a comment.
    pub comments: bool,
    /// Files that were joined end to end repeat their header.
    header: Vec<u8>,
}

impl RecordCutter {
    /// Lists the whole records that start within `starts`, and moves the offset past them. Returns where they end.
    /// `ended` says that no text follows.
    pub(super) fn cut(
        &self,
        text: &[u8],
        starts: Range<usize>,
        ended: bool,
        offset: &mut Offset,
        records: &mut Vec<RecordSpan>,
    ) -> usize {
        let mut start = starts.start;
        let mut marks = scan::positions(&text[start..], *b"\r\n\"").map(|at| starts.start + at);
        while start < text.len().min(starts.end) {
            let (mut inner_lines, mut passed) = (0, start);
            let end = loop {
                let Some(at) = marks.next() else { break ended.then_some(text.len()) };
                if at < passed {
                    continue;
                }
                if text[at] != b'"' {
                    break (ended || at + 1 < text.len() || text[at] == b'\n').then_some(at);
                }
                let Some(quoting) = self.quoting.filter(|quoting| quoting.opens(&text[start..at])) else {
                    continue;
                };
                match quoting.close(&text[at..], ended) {
                    Quoted::Closed { length, lines } => {
                        (passed, inner_lines) = (at + length, inner_lines + lines)
                    }
                    Quoted::Unfinished => break None,
                    Quoted::Stray => {}
                }
            };
            let Some(end) = end else { break };
            let record = &text[start..end];
            offset.lines += 1;
            if !self.is_blank(record) && record.strip_prefix(BYTE_ORDER_MARK).unwrap_or(record) != self.header
            {
                let Offset { lines: line, records: number, .. } = *offset;
                records.push(RecordSpan { start, end, line, number });
                offset.records += 1;
            }
            offset.lines += inner_lines;
            start = (end + line_end_bytes(&text[end..])).min(text.len());
            if start == end + 2 {
                marks.next();
            }
        }
        offset.bytes += (start - starts.start) as u64;
        start
    }

    fn is_blank(&self, record: &[u8]) -> bool {
        match self.quoting {
            Some(quoting) => quoting.is_blank(record),
            None => record.trim_ascii_start().first().is_none_or(|&first| self.comments && first == b'#'),
        }
    }
}
