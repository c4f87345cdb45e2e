//! A file's bytes as UTF-8 text: through gzip, zstd, a byte-order mark or a pipe command.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::origin::{Location, Origin};
use super::pipe::{self, PipeReader};
use super::storage::{MAGIC_BYTES, Storage, decode};
use crate::data::lock::lock;
use crate::error::Result;

/// Text to read. A stream that has nothing at the moment gives `WouldBlock`.
pub(crate) struct Input {
    pub origin: Arc<Origin>,
    text: InputKind,
}

enum InputKind {
    Plain(File),
    Parquet(File),
    Decoded(Box<dyn Read + Send>, File),
    Piped(PipeReader),
    Stream(Arc<Mutex<PipeReader>>),
    Peeked(io::Cursor<Vec<u8>>),
}

impl Input {
    pub fn open(location: &Location, command: Option<&str>) -> Result<Self> {
        let Location::File(path) = location else {
            let pipe = pipe::shared(location, command)?;
            let origin = lock(&pipe).origin.clone();
            return Ok(Self { origin, text: InputKind::Stream(pipe) });
        };
        let origin = Origin::new(location, command);
        let open = || {
            if command.is_some() {
                return PipeReader::start(origin.clone()).map(InputKind::Piped);
            }
            let (mut file, mut start) = (File::open(path)?, Vec::new());
            (&file).take(MAGIC_BYTES).read_to_end(&mut start)?;
            file.rewind()?;
            Ok(match Storage::of(&start) {
                Storage::Plain => InputKind::Plain(file),
                Storage::Parquet => InputKind::Parquet(file),
                _ => InputKind::Decoded(Box::new(decode(file.try_clone()?)?), file),
            })
        };
        let text = open().map_err(|error| origin.cannot_read(error))?;
        Ok(Self { origin, text })
    }

    /// Opens a location without using it up. Of a stream, that shows the lines in about `bytes` bytes.
    pub fn peek(location: &Location, command: Option<&str>, bytes: usize) -> Result<Self> {
        let mut input = Self::open(location, command)?;
        if let InputKind::Stream(pipe) = &input.text {
            let text = lock(pipe).peek(bytes).map_err(|error| input.origin.cannot_read(error))?;
            input.text = InputKind::Peeked(io::Cursor::new(text));
        }
        Ok(input)
    }

    /// The file, if its bytes are its text.
    pub fn plain_file(&self) -> Option<&File> {
        if let InputKind::Plain(file) = &self.text { Some(file) } else { None }
    }

    pub fn parquet_file(&self) -> Option<&File> {
        if let InputKind::Parquet(file) = &self.text { Some(file) } else { None }
    }

    /// How far into the stored file this offset in the text roughly is.
    pub fn stored_offset(&self, offset: u64) -> u64 {
        match &self.text {
            InputKind::Plain(_) => offset,
            InputKind::Decoded(_, file) => { file }.stream_position().unwrap_or(0),
            _ => 0,
        }
    }

    /// Appends up to `count` bytes, fewer only at the end or with an error.
    pub fn append(&mut self, count: usize, out: &mut Vec<u8>) -> io::Result<usize> {
        let count = count as u64;
        match &mut self.text {
            InputKind::Plain(file) | InputKind::Parquet(file) => file.take(count).read_to_end(out),
            InputKind::Decoded(text, _) => text.take(count).read_to_end(out),
            InputKind::Piped(pipe) => pipe.append(count as usize, Duration::MAX, out),
            InputKind::Stream(pipe) => lock(pipe).append(count as usize, Duration::ZERO, out),
            InputKind::Peeked(text) => text.take(count).read_to_end(out),
        }
    }
}
