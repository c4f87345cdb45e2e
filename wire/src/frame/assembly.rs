//! The payloads so far of a long message, with its arrays of floats in buffers of their own.
//!
//! A frame that ends early, on what looks like the tag and the count of `Floats`, is taken to announce an array.
//! Decoding shows whether it did. If not, the array's bytes go back among the others, so any framing reads alike.

use super::layout::IS_LITTLE_ENDIAN;
use crate::array::{Floats, Plain, Pool, bytes_of, bytes_of_mut};
use crate::codec::{Codec, Reader};

const FIRST_GROWTH: usize = 16 << 10;

/// A buffer that grows with the bytes that come, and whose old contents need no clearing.
#[derive(Default)]
struct Filling<T> {
    values: Vec<T>,
    /// In bytes.
    filled: usize,
}

/// A `Filling` of any type of value.
trait Bytes {
    fn space(&mut self, wanted: usize) -> &mut [u8];
    fn advance(&mut self, count: usize);
    fn bytes(&self) -> &[u8];
}

impl<T: Plain> Bytes for Filling<T> {
    fn space(&mut self, wanted: usize) -> &mut [u8] {
        let affordable = size_of_val(&self.values[..]).max(2 * self.filled + FIRST_GROWTH);
        let end = (self.filled + wanted).min(affordable);
        self.values.resize(self.values.len().max(end.div_ceil(size_of::<T>())), T::default());
        &mut bytes_of_mut(&mut self.values)[self.filled..end]
    }

    fn advance(&mut self, count: usize) {
        self.filled += count;
    }

    fn bytes(&self) -> &[u8] {
        &bytes_of(&self.values)[..self.filled]
    }
}

impl<T: Plain> Filling<T> {
    fn take(&mut self) -> Vec<T> {
        self.values.truncate(std::mem::take(&mut self.filled) / size_of::<T>());
        std::mem::take(&mut self.values)
    }
}

/// Where the next payload goes. An array has its length in bytes.
#[derive(Clone, Copy, Default)]
enum Target {
    #[default]
    Plain,
    F32(usize),
    Bf16(usize),
}

#[derive(Default)]
pub(super) struct Assembly {
    target: Target,
    plain: Filling<u8>,
    f32s: Filling<f32>,
    bf16s: Filling<u16>,
    /// Whole arrays, each with its place among the plain bytes.
    arrays: Vec<(usize, Floats)>,
    f32_pool: Pool<f32>,
    bf16_pool: Pool<u16>,
    len: usize,
}

impl Assembly {
    /// The bytes of the message so far.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn held_bytes(&self) -> usize {
        let arrays: usize = self.arrays.iter().map(|array| size_of_val(array) + array.1.bytes().len()).sum();
        let filling =
            self.plain.values.capacity() + 4 * self.f32s.values.capacity() + 2 * self.bf16s.values.capacity();
        arrays + filling + self.f32_pool.held_bytes() + self.bf16_pool.held_bytes()
    }

    fn target(&mut self) -> &mut dyn Bytes {
        match self.target {
            Target::Plain => &mut self.plain,
            Target::F32(_) => &mut self.f32s,
            Target::Bf16(_) => &mut self.bf16s,
        }
    }

    pub fn space(&mut self, wanted: usize) -> &mut [u8] {
        self.target().space(wanted)
    }

    pub fn filled(&mut self, count: usize) {
        self.len += count;
        self.target().advance(count);
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        self.len += bytes.len();
        append(self.target(), bytes);
    }

    /// The payload that has just arrived.
    pub fn last(&self, length: usize) -> &[u8] {
        let bytes = match self.target {
            Target::Plain => self.plain.bytes(),
            Target::F32(_) => self.f32s.bytes(),
            Target::Bf16(_) => self.bf16s.bytes(),
        };
        &bytes[bytes.len() - length..]
    }

    pub fn begin_frame(&mut self, length: usize) {
        if let Target::F32(whole) | Target::Bf16(whole) = self.target
            && self.target().bytes().len() + length > whole
        {
            self.abandon_array();
        }
    }

    pub fn end_frame(&mut self, ends_early: bool) {
        let floats = match self.target {
            Target::F32(whole) if self.f32s.filled == whole => {
                Floats::F32(self.f32_pool.share(self.f32s.take()))
            }
            Target::Bf16(whole) if self.bf16s.filled == whole => {
                Floats::Bf16(self.bf16_pool.share(self.bf16s.take()))
            }
            Target::Plain if ends_early && IS_LITTLE_ENDIAN => return self.expect_array(),
            _ => return,
        };
        self.arrays.push((self.plain.filled, floats));
        self.target = Target::Plain;
    }

    fn expect_array(&mut self) {
        let after_arrays = &self.plain.bytes()[self.arrays.last().map_or(0, |(at, _)| *at)..];
        let Some(&[tag, a, b, c, d]) = after_arrays.last_chunk() else { return };
        let count = u32::from_le_bytes([a, b, c, d]) as usize;
        // Each array costs some memory besides its bytes, so a message of very many gets no more.
        match tag {
            _ if count == 0 || self.arrays.len() >= usize::from(u16::MAX) => {}
            0 => {
                (self.target, self.f32s.values) =
                    (Target::F32(count.saturating_mul(4)), self.f32_pool.take(count))
            }
            1 => {
                (self.target, self.bf16s.values) =
                    (Target::Bf16(count.saturating_mul(2)), self.bf16_pool.take(count))
            }
            _ => {}
        }
    }

    fn abandon_array(&mut self) {
        append(&mut self.plain, std::mem::take(&mut self.f32s).bytes());
        append(&mut self.plain, std::mem::take(&mut self.bf16s).bytes());
        self.target = Target::Plain;
    }

    /// Decodes the message, and makes ready for the next. `decode` gets it as one run of bytes if it must.
    pub fn finish<M: Codec, E>(&mut self, decode: fn(&[u8]) -> Result<Option<M>, E>) -> Result<Option<M>, E> {
        self.abandon_array();
        let plain = self.plain.bytes();
        let mut reader = Reader::with_arrays(plain, &self.arrays);
        let message = if self.arrays.is_empty() {
            decode(plain)
        } else if let Some(message) = reader.take().ok().filter(|_| reader.has_taken_arrays()) {
            Ok(Some(message))
        } else {
            let (mut joined, mut from) = (Vec::with_capacity(self.len), 0);
            for (at, floats) in &self.arrays {
                joined.extend_from_slice(&plain[std::mem::replace(&mut from, *at)..*at]);
                joined.extend_from_slice(floats.bytes());
            }
            joined.extend_from_slice(&plain[from..]);
            decode(&joined)
        };
        self.arrays.clear();
        (self.plain.filled, self.len) = (0, 0);
        message
    }
}

fn append(target: &mut dyn Bytes, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        let space = target.space(bytes.len());
        let (first, rest) = bytes.split_at(space.len());
        space.copy_from_slice(first);
        target.advance(first.len());
        bytes = rest;
    }
}
