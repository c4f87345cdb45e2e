//! Turns a stream's bytes back into messages.

use std::fmt;
use std::marker::PhantomData;

use byteorder::{ByteOrder, LittleEndian};

use super::assembly::Assembly;
use super::layout::{Checksum, FRAME_LIMIT, HEADER, MAGIC, MORE, VERSION};
use crate::codec::{Codec, Malformed, Reader};

const PREAMBLE: usize = MAGIC.len() + 4;
/// A reader that cannot decode a message with a tag from here up skips it.
const FIRST_OPTIONAL_TAG: u8 = 128;
const SMALLEST_BUFFER: usize = 512;
/// A message up to this size is decoded in the buffer that headers are read into.
const SHORT_MESSAGE: usize = 16 << 10;

/// Why a stream cannot be read any further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    NotSculler,
    Version(u32),
    TooLarge { bytes: usize, limit: usize },
    Checksum,
    Malformed(Malformed),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotSculler => write!(f, "it does not speak sculler's protocol; check the host and port"),
            Self::Version(theirs) => write!(
                f,
                "it speaks protocol version {theirs} and this process version {VERSION}; \
                 run the same sculler release on every host"
            ),
            Self::TooLarge { bytes, limit } => {
                write!(f, "it sent {bytes} bytes at once; the limit is {limit}")
            }
            Self::Checksum => write!(f, "a frame failed its checksum"),
            Self::Malformed(why) => write!(f, "a message is malformed: {why}"),
        }
    }
}

/// A frame whose payload is arriving.
struct OpenFrame {
    length: usize,
    missing: usize,
    crc: u32,
    more: bool,
}

/// Turns a stream's bytes back into messages. Memory follows the bytes that came, never a claimed length.
pub struct Decoder<M> {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    preamble_seen: bool,
    frame: Option<OpenFrame>,
    assembly: Assembly,
    pub checksum: Checksum,
    message: PhantomData<M>,
}

impl<M> Default for Decoder<M> {
    fn default() -> Self {
        Self::new(Checksum::default())
    }
}

impl<M> Decoder<M> {
    pub fn new(checksum: Checksum) -> Self {
        let (buffer, frame, assembly, message) = Default::default();
        Self { buffer, start: 0, end: 0, preamble_seen: false, frame, assembly, checksum, message }
    }
}

impl<M: Codec> Decoder<M> {
    /// Room for more bytes. Call `filled` with the number written, then `next` until it gives nothing.
    pub fn space(&mut self) -> &mut [u8] {
        if let Some(frame) = self.frame.as_ref().filter(|frame| frame.missing > 0) {
            return self.assembly.space(frame.missing);
        }
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end == self.buffer.len() {
            self.buffer.resize((2 * self.end).max(SMALLEST_BUFFER), 0);
        }
        &mut self.buffer[self.end..]
    }

    pub fn filled(&mut self, count: usize) {
        match self.frame.as_mut().filter(|frame| frame.missing > 0) {
            Some(frame) => {
                frame.missing -= count;
                self.assembly.filled(count);
            }
            None => self.end += count,
        }
    }

    /// Whether a message has begun to arrive.
    pub fn is_midway(&self) -> bool {
        self.start < self.end || self.frame.is_some() || self.assembly.len() > 0
    }

    /// The memory that it has taken.
    pub fn held_bytes(&self) -> usize {
        self.buffer.capacity() + self.assembly.held_bytes()
    }

    /// Gives back what a large message took, unless another has begun to arrive.
    pub fn shrink(&mut self) {
        if !self.is_midway() && self.held_bytes() > SMALLEST_BUFFER {
            *self = Self { preamble_seen: self.preamble_seen, ..Self::new(self.checksum.clone()) };
        }
    }

    /// The next whole message, which may hold `limit` bytes at most.
    pub fn next(&mut self, limit: usize) -> Result<Option<M>, Fault> {
        if !self.preamble_seen && !self.take_preamble()? {
            return Ok(None);
        }
        loop {
            let message = match self.frame.take_if(|frame| frame.missing == 0) {
                Some(frame) => self.end_frame(&frame)?,
                None if self.frame.is_some() => return Ok(None),
                None => {
                    let Some(frame) = self.header(limit)? else { return Ok(None) };
                    if frame.more || frame.length > SHORT_MESSAGE || self.assembly.len() > 0 {
                        self.begin_frame(frame);
                        continue;
                    }
                    let rest = &self.buffer[self.start + HEADER..self.end];
                    let Some(payload) = rest.get(..frame.length) else { return Ok(None) };
                    self.start += HEADER + frame.length;
                    self.check(payload, &frame).and_then(|()| decode(payload))?
                }
            };
            if message.is_some() {
                return Ok(message);
            }
        }
    }

    /// Reads the next frame's header, and leaves it in the buffer.
    fn header(&self, limit: usize) -> Result<Option<OpenFrame>, Fault> {
        let Some(header) = self.buffer[self.start..self.end].get(..HEADER) else { return Ok(None) };
        let [word, word_crc, crc] = [0, 4, 8].map(|at| LittleEndian::read_u32(&header[at..]));
        if crc32fast::hash(&word.to_le_bytes()) != word_crc {
            return Err(Fault::Checksum);
        }
        let length = (word & !MORE) as usize;
        for (bytes, limit) in [(length, FRAME_LIMIT), (self.assembly.len() + length, limit)] {
            if bytes > limit {
                return Err(Fault::TooLarge { bytes, limit });
            }
        }
        Ok(Some(OpenFrame { length, missing: length, crc, more: word & MORE != 0 }))
    }

    /// Moves what has come of a payload to the message. The rest is read there directly.
    fn begin_frame(&mut self, mut frame: OpenFrame) {
        let rest = &self.buffer[self.start + HEADER..self.end];
        let arrived = &rest[..rest.len().min(frame.length)];
        self.assembly.begin_frame(frame.length);
        self.assembly.extend(arrived);
        (self.start, frame.missing) = (self.start + HEADER + arrived.len(), frame.length - arrived.len());
        self.frame = Some(frame);
    }

    fn end_frame(&mut self, frame: &OpenFrame) -> Result<Option<M>, Fault> {
        self.check(self.assembly.last(frame.length), frame)?;
        self.assembly.end_frame(frame.more && frame.length < FRAME_LIMIT);
        if frame.more { Ok(None) } else { self.assembly.finish(decode) }
    }

    fn check(&self, payload: &[u8], frame: &OpenFrame) -> Result<(), Fault> {
        if self.checksum.of(payload) == frame.crc { Ok(()) } else { Err(Fault::Checksum) }
    }

    fn take_preamble(&mut self) -> Result<bool, Fault> {
        let bytes = &self.buffer[self.start..self.end];
        if bytes.iter().zip(MAGIC).any(|(theirs, ours)| theirs != ours) {
            return Err(Fault::NotSculler);
        }
        let Some(version) = bytes.get(MAGIC.len()..PREAMBLE).map(LittleEndian::read_u32) else {
            return Ok(false);
        };
        if version != VERSION {
            return Err(Fault::Version(version));
        }
        self.start += PREAMBLE;
        self.preamble_seen = true;
        Ok(true)
    }
}

/// Skips what a later release may add: optional messages, and fields at a message's end.
fn decode<M: Codec>(payload: &[u8]) -> Result<Option<M>, Fault> {
    match Reader::new(payload).take() {
        Ok(message) => Ok(Some(message)),
        Err(_) if payload.first().is_some_and(|tag| *tag >= FIRST_OPTIONAL_TAG) => Ok(None),
        Err(why) => Err(Fault::Malformed(why)),
    }
}
