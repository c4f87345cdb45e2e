//! Messages as checked frames on a byte stream.
//!
//! A stream opens with the preamble. Then each frame is three `u32`s and a payload: the payload's length, whose
//! top bit says that the message goes on in the next frame, a CRC-32 of that word, and a CRC-32 of the payload.
//! The length has its own checksum so that a damaged one is not waited for.

use std::fmt;
use std::marker::PhantomData;

use byteorder::{ByteOrder, LittleEndian};

use crate::{Codec, Malformed, Reader};

/// The protocol version. Peers of different versions refuse each other.
pub const VERSION: u32 = 1;
/// The most payload in one frame.
pub const FRAME_LIMIT: usize = 4 << 20;

const MAGIC: &[u8; 8] = b"sculler\0";
const PREAMBLE: usize = MAGIC.len() + 4;
const HEADER: usize = 12;
const MORE: u32 = 1 << 31;
/// A reader that cannot decode a message with a tag from here up skips it.
const FIRST_OPTIONAL_TAG: u8 = 128;
const SMALLEST_BUFFER: usize = 512;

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

/// Appends the bytes that open a stream. They are laid out alike in every version.
pub fn put_preamble(out: &mut Vec<u8>) {
    out.extend_from_slice(MAGIC);
    VERSION.put(out);
}

/// Appends a message in as many frames as it needs.
pub fn put_message(message: &impl Codec, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(&[0; HEADER]);
    message.put(out);
    // Most messages fit one frame, and stay where they were encoded.
    let rest = out.split_off(out.len().min(start + HEADER + FRAME_LIMIT));
    seal(&mut out[start..], !rest.is_empty());
    let mut payloads = rest.chunks(FRAME_LIMIT).peekable();
    while let Some(payload) = payloads.next() {
        let start = out.len();
        out.extend_from_slice(&[0; HEADER]);
        out.extend_from_slice(payload);
        seal(&mut out[start..], payloads.peek().is_some());
    }
}

fn seal(frame: &mut [u8], more: bool) {
    let (header, payload) = frame.split_at_mut(HEADER);
    let word = payload.len() as u32 | if more { MORE } else { 0 };
    let words = [word, crc32fast::hash(&word.to_le_bytes()), crc32fast::hash(payload)];
    LittleEndian::write_u32_into(&words, header);
}

/// Skips what a later release may add: optional messages, and fields at a message's end.
fn decode<M: Codec>(payload: &[u8]) -> Result<Option<M>, Fault> {
    match Reader::new(payload).take() {
        Ok(message) => Ok(Some(message)),
        Err(_) if payload.first().is_some_and(|tag| *tag >= FIRST_OPTIONAL_TAG) => Ok(None),
        Err(why) => Err(Fault::Malformed(why)),
    }
}

/// Turns a stream's bytes back into messages. Memory follows the bytes that came, never a claimed length.
pub struct Decoder<M> {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    preamble_seen: bool,
    /// The payloads so far of a message that spans frames.
    partial: Vec<u8>,
    message: PhantomData<M>,
}

impl<M> Default for Decoder<M> {
    fn default() -> Self {
        let (buffer, partial) = Default::default();
        Self { buffer, start: 0, end: 0, preamble_seen: false, partial, message: PhantomData }
    }
}

impl<M: Codec> Decoder<M> {
    /// Room for more bytes. Call `filled` with the number written, then `next` until it gives nothing.
    pub fn space(&mut self) -> &mut [u8] {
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
        self.end += count;
    }

    /// Whether a message has begun to arrive.
    pub fn is_midway(&self) -> bool {
        self.start < self.end || !self.partial.is_empty()
    }

    /// The memory that it has taken.
    pub fn held_bytes(&self) -> usize {
        self.buffer.capacity() + self.partial.capacity()
    }

    /// Gives back what a large message took, unless another has begun to arrive.
    pub fn shrink(&mut self) {
        if !self.is_midway() && self.held_bytes() > SMALLEST_BUFFER {
            *self = Self { preamble_seen: self.preamble_seen, ..Self::default() };
        }
    }

    /// The next whole message, which may hold `limit` bytes at most.
    pub fn next(&mut self, limit: usize) -> Result<Option<M>, Fault> {
        if !self.preamble_seen && !self.take_preamble()? {
            return Ok(None);
        }
        loop {
            let bytes = &self.buffer[self.start..self.end];
            if bytes.len() < HEADER {
                return Ok(None);
            }
            let [word, word_crc, payload_crc] = [0, 4, 8].map(|at| LittleEndian::read_u32(&bytes[at..]));
            if crc32fast::hash(&word.to_le_bytes()) != word_crc {
                return Err(Fault::Checksum);
            }
            let (length, more) = ((word & !MORE) as usize, word & MORE != 0);
            for (bytes, limit) in [(length, FRAME_LIMIT), (self.partial.len() + length, limit)] {
                if bytes > limit {
                    return Err(Fault::TooLarge { bytes, limit });
                }
            }
            let Some(mut payload) = bytes.get(HEADER..HEADER + length) else { return Ok(None) };
            if crc32fast::hash(payload) != payload_crc {
                return Err(Fault::Checksum);
            }
            self.start += HEADER + length;
            if more || !self.partial.is_empty() {
                self.partial.extend_from_slice(payload);
                payload = &self.partial;
            }
            if !more {
                let message = decode(payload)?;
                self.partial.clear();
                if message.is_some() {
                    return Ok(message);
                }
            }
        }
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
