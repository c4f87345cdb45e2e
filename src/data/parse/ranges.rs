//! Reads records from any part of a plain file, so that many threads can read one file.

use std::fs::File;
use std::io;
use std::sync::Arc;

use super::line_ends::{count_lines, line_end_bytes};
use super::records::{CHUNK_BYTES, Chunk, MAX_LINE_BYTES, Offset, RecordCutter, Records, line_too_long};
use crate::data::files::{Origin, read_at};
use crate::error::{Error, Result};
use crate::math::scan;

/// Read beyond a range at once, since its last record runs on.
const OVERRUN_BYTES: usize = CHUNK_BYTES / 128;

pub(crate) struct RangeReader {
    file: File,
    origin: Arc<Origin>,
    cutter: RecordCutter,
    /// Where another trainer's split begins, if this one's is a range of bytes.
    pub split_end: Option<u64>,
}

impl RangeReader {
    /// Reads the rest of a file whose head has been read. `None` unless the file is plain.
    pub fn of(records: &Records) -> Option<Self> {
        let (file, origin) = (records.input.plain_file()?.try_clone().ok()?, records.input.origin.clone());
        Some(Self { file, origin, cutter: records.cutter.clone(), split_end: None })
    }

    pub fn file_bytes(&self) -> Result<u64> {
        self.file.metadata().map(|it| it.len()).map_err(|error| self.origin.cannot_read(error))
    }

    /// The start of the first line that starts at `at` or later. `at` is above 0.
    pub fn line_start(&self, at: u64) -> Result<u64> {
        let (mut from, mut text) = (at - 1, Vec::new());
        loop {
            let has_ended = self.load(from, 0, CHUNK_BYTES, &mut text)?;
            match scan::positions(&text, *b"\r\n").next() {
                Some(end) if has_ended || end + 1 < text.len() => {
                    return Ok(from + (end + line_end_bytes(&text[end..])) as u64);
                }
                _ if has_ended => return Ok(from + text.len() as u64),
                _ => from += text.len() as u64 - 1,
            }
        }
    }

    /// Reads the records that start from `start`, which is between two records, to before `end`.
    /// Gives the place after them.
    pub fn read(&self, start: Offset, end: u64, chunk: &mut Chunk) -> Result<Offset> {
        let length = end.saturating_sub(start.bytes) as usize;
        let has_ended = self.load(start.bytes, 0, length + OVERRUN_BYTES, &mut chunk.text)?;
        self.cut(start.bytes, start, end, has_ended, chunk)
    }

    /// Like `read`, from the first line that starts at `at` or later, and counting lines and records from there.
    /// That line may lie inside a quoted cell, which only the records before it can tell.
    /// Gives where it began and ended, or `None` if no line starts in the range. `at` is above 0.
    pub fn read_from_line(&self, at: u64, end: u64, chunk: &mut Chunk) -> Result<Option<(u64, Offset)>> {
        let (base, length) = (at - 1, (end - at) as usize);
        let has_ended = self.load(base, 0, 1 + length + OVERRUN_BYTES, &mut chunk.text)?;
        let Some(line_end) = scan::positions(&chunk.text, *b"\r\n").next().filter(|&it| it < length) else {
            return Ok(None);
        };
        let bytes = base + (line_end + line_end_bytes(&chunk.text[line_end..])) as u64;
        Ok(Some((bytes, self.cut(base, Offset { bytes, ..Offset::default() }, end, has_ended, chunk)?)))
    }

    /// The chunk's text starts at `base` in the file.
    fn cut(
        &self,
        base: u64,
        start: Offset,
        end: u64,
        mut has_ended: bool,
        chunk: &mut Chunk,
    ) -> Result<Offset> {
        let (mut offset, limit) = (start, end.saturating_sub(base) as usize);
        let Chunk { text, records, .. } = chunk;
        records.clear();
        loop {
            let from = (offset.bytes - base) as usize;
            let used = self.cutter.cut(text, from..limit, has_ended, &mut offset, records);
            if used >= limit || has_ended {
                break;
            }
            let unfinished = text.len() - used;
            if unfinished > MAX_LINE_BYTES + 1 {
                // Within a split, lines are counted from its start.
                return Err(line_too_long(&self.origin, offset, self.split_end.is_none()));
            }
            let length = used + (4 * unfinished).clamp(OVERRUN_BYTES, MAX_LINE_BYTES + 2);
            has_ended = self.load(base, text.len(), length, text)?;
        }
        if let Some((split_end, last)) = self.split_end.zip(records.last())
            && text
                .get((split_end - base).max(1) as usize - 1..last.end)
                .is_some_and(|it| count_lines(it) > 0)
        {
            return Err(Error::input(format!(
                "{}, byte {split_end}: a quoted cell with line breaks lies where the file is divided among trainers; gzip the file, or give each trainer its own",
                self.origin
            )));
        }
        Ok(offset)
    }

    /// Makes `text` the `length` bytes at `base`, of which it has the first `loaded`. Tells whether the file had fewer.
    fn load(&self, base: u64, mut loaded: usize, length: usize, text: &mut Vec<u8>) -> Result<bool> {
        // Earlier contents stay, so that a buffer that is used again need not be zeroed.
        text.reserve_exact(length.saturating_sub(text.len()));
        text.resize(length, 0);
        while loaded < length {
            match read_at(&self.file, &mut text[loaded..], base + loaded as u64) {
                Ok(0) => break,
                Ok(count) => loaded += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(self.origin.cannot_read(error)),
            }
        }
        text.truncate(loaded);
        Ok(loaded < length)
    }
}
