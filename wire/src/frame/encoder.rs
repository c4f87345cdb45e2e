//! Turns messages into a stream's bytes.

use std::collections::VecDeque;
use std::ops::Range;

use byteorder::{ByteOrder, LittleEndian};

use super::layout::{Checksum, FRAME_LIMIT, HEADER, IS_LITTLE_ENDIAN, MAGIC, MORE, VERSION};
use crate::array::Floats;
use crate::codec::{Codec, Writer};

/// Appends the bytes that open a stream. They are laid out alike in every version.
pub fn put_preamble(out: &mut Vec<u8>) {
    out.extend_from_slice(MAGIC);
    VERSION.put(out);
}

/// Appends a message in as few frames as it needs.
pub fn put_message(message: &impl Codec, out: &mut Vec<u8>) {
    let start = begin_frame(out);
    message.put(out);
    end_frame(out, start, false, &Checksum::default());
}

fn begin_frame(out: &mut Vec<u8>) -> usize {
    out.extend_from_slice(&[0; HEADER]);
    out.len() - HEADER
}

/// Fills in the header of the frame at `start`, and moves what does not fit it to further frames.
fn end_frame(out: &mut Vec<u8>, start: usize, more: bool, checksum: &Checksum) {
    let rest = out.split_off(out.len().min(start + HEADER + FRAME_LIMIT));
    let (first, payload) = out[start..].split_at_mut(HEADER);
    first.copy_from_slice(&header(payload.len(), more || !rest.is_empty(), checksum.of(payload)));
    let mut payloads = rest.chunks(FRAME_LIMIT).peekable();
    while let Some(payload) = payloads.next() {
        out.extend(header(payload.len(), more || payloads.peek().is_some(), checksum.of(payload)));
        out.extend_from_slice(payload);
    }
}

fn header(length: usize, more: bool, payload_crc: u32) -> [u8; HEADER] {
    let (word, mut header) = (length as u32 | if more { MORE } else { 0 }, [0; HEADER]);
    LittleEndian::write_u32_into(&[word, crc32fast::hash(&word.to_le_bytes()), payload_crc], &mut header);
    header
}

/// One frame's payload that is written from its array.
struct ArrayPayload {
    /// Where it belongs among the encoder's own bytes.
    at: usize,
    floats: Floats,
    unsent: Range<usize>,
}

/// The bytes of a stream that are yet to be written, beginning with its preamble.
pub struct Encoder {
    bytes: Vec<u8>,
    written: usize,
    arrays: VecDeque<ArrayPayload>,
    shortest_array_bytes: usize,
    pub checksum: Checksum,
}

impl Encoder {
    /// Arrays of floats from this size up are not copied.
    pub fn new(shortest_array_bytes: usize, checksum: Checksum) -> Self {
        let mut bytes = Vec::new();
        put_preamble(&mut bytes);
        let shortest_array_bytes = if IS_LITTLE_ENDIAN { shortest_array_bytes.max(1) } else { usize::MAX };
        Self { bytes, written: 0, arrays: VecDeque::new(), shortest_array_bytes, checksum }
    }

    pub fn push(&mut self, message: &impl Codec) {
        if self.written >= self.bytes.len() / 2 {
            self.arrays.iter_mut().for_each(|array| array.at -= self.written);
            self.bytes.drain(..std::mem::take(&mut self.written));
        }
        let Self { bytes, arrays, shortest_array_bytes, checksum, .. } = self;
        let mut start = begin_frame(bytes);
        let mut put_apart = |bytes: &mut Vec<u8>, floats: &Floats| {
            if floats.bytes().len() < *shortest_array_bytes {
                return false;
            }
            end_frame(bytes, start, true, checksum);
            let payloads = floats.bytes().chunks(FRAME_LIMIT);
            let compute = || payloads.clone().map(|payload| checksum.of(payload)).collect();
            let crcs: Vec<u32> =
                floats.checksums().map_or_else(compute, |kept| kept.get_or_init(compute).clone());
            for (index, (payload, crc)) in payloads.zip(crcs).enumerate() {
                bytes.extend(header(payload.len(), true, crc));
                let unsent = index * FRAME_LIMIT..index * FRAME_LIMIT + payload.len();
                arrays.push_back(ArrayPayload { at: bytes.len(), floats: floats.clone(), unsent });
            }
            start = begin_frame(bytes);
            true
        };
        message.write(&mut Writer { bytes, put_apart: Some(&mut put_apart) });
        end_frame(bytes, start, false, checksum);
    }

    /// The bytes to write next, in order. Call `sent` with the number that were written.
    pub fn unsent(&self) -> impl Iterator<Item = &[u8]> {
        let mut from = self.written;
        let with_arrays = self.arrays.iter().flat_map(move |array| {
            let before = &self.bytes[std::mem::replace(&mut from, array.at)..array.at];
            [before, &array.floats.bytes()[array.unsent.clone()]]
        });
        let last = &self.bytes[self.arrays.back().map_or(self.written, |array| array.at)..];
        with_arrays.chain([last]).filter(|bytes| !bytes.is_empty())
    }

    pub fn sent(&mut self, mut count: usize) {
        while let Some(array) = self.arrays.front_mut() {
            let before = count.min(array.at - self.written);
            let within = (count - before).min(array.unsent.len());
            (self.written, count) = (self.written + before, count - before - within);
            array.unsent.start += within;
            if !array.unsent.is_empty() {
                return;
            }
            self.arrays.pop_front();
        }
        self.written += count;
    }

    pub fn unsent_bytes(&self) -> usize {
        self.bytes.len() - self.written + self.arrays.iter().map(|array| array.unsent.len()).sum::<usize>()
    }

    /// The memory that it has taken, apart from the arrays that it shares.
    pub fn held_bytes(&self) -> usize {
        self.bytes.capacity()
    }
}
