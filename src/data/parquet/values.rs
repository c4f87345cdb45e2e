//! The values of one page or dictionary, each as the bytes that the plain encoding gives it.

use std::sync::OnceLock;

use super::bits::{deltas, take};
use super::fault::Fault;
use super::leaf::Width;
use super::page::Encoding;

/// Deltas and shared prefixes let a few bytes stand for any number, so what they give is bounded.
const MAX_DELTAS: usize = 1 << 26;
const MAX_PAGE_BYTES: usize = 1 << 30;

pub(crate) struct Values {
    bytes: Vec<u8>,
    places: Places,
    count: usize,
    /// For a dictionary: what the parser makes of its values, once for all the rows that use them.
    pub codes: Option<OnceLock<Vec<Vec<u64>>>>,
}

enum Places {
    Even { start: usize, width: usize },
    Spans(Vec<[u32; 2]>),
}

impl Values {
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        match &self.places {
            Places::Even { start, width } => &self.bytes[start + index * width..][..*width],
            Places::Spans(spans) => &self.bytes[spans[index][0] as usize..spans[index][1] as usize],
        }
    }

    /// The 8 bytes at the start of a value that has no more than those, and its length.
    #[inline(always)]
    pub fn short(&self, index: usize) -> Option<([u8; 8], usize)> {
        let Places::Spans(spans) = &self.places else { return None };
        let [start, end] = spans[index];
        Some((*self.bytes.get(start as usize..)?.first_chunk()?, (end - start) as usize))
            .filter(|&(_, length)| length <= 8)
    }

    pub(super) fn dictionary(bytes: Vec<u8>, count: usize, width: Width) -> Result<Self, Fault> {
        let values = match width {
            Width::Bit => {
                let bits = bytes.iter().flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1));
                Self::even(bits.take(count).collect(), 0, 1)
            }
            _ => Self::decode(bytes, 0, count, width, Encoding::Plain)?,
        };
        if values.count < count {
            return Err(Fault::short_page());
        }
        Ok(Self { count, codes: Some(OnceLock::new()), ..values })
    }

    /// The dictionary that a boolean's bit is an index into.
    pub(super) fn booleans() -> Self {
        Self { codes: Some(OnceLock::new()), ..Self::even(vec![0, 1], 0, 1) }
    }

    /// The values from `start` on. Only a page's levels tell their number, so `most` just bounds it.
    pub(super) fn decode(
        bytes: Vec<u8>,
        start: usize,
        most: usize,
        width: Width,
        encoding: Encoding,
    ) -> Result<Self, Fault> {
        let mut rest = &bytes[start..];
        let is_delta =
            matches!(encoding, Encoding::DeltaIntegers | Encoding::DeltaLengths | Encoding::DeltaPrefixes);
        if is_delta && most > MAX_DELTAS {
            return Err(Fault::Unsupported(format!("a page of over {MAX_DELTAS} deltas")));
        }
        Ok(match (encoding, width) {
            _ if rest.is_empty() => Self::even(Vec::new(), 0, 1),
            (Encoding::Plain, Width::Bytes(width @ 1..)) => Self::even(bytes, start, width),
            (Encoding::Plain, Width::Varying) => {
                let mut spans = Vec::with_capacity(most.min(rest.len() / 4));
                while let Some((length, after)) = rest.split_first_chunk().filter(|_| spans.len() < most) {
                    rest = after;
                    spans.push(span(&bytes, &mut rest, u32::from_le_bytes(*length))?);
                }
                Self::spanned(bytes, spans)
            }
            (Encoding::DeltaIntegers, Width::Bytes(width @ (4 | 8))) => {
                let integers = deltas(&mut rest, most)?;
                let mut plain = Vec::with_capacity(integers.len() * width);
                integers.iter().for_each(|integer| plain.extend_from_slice(&integer.to_le_bytes()[..width]));
                Self::even(plain, 0, width)
            }
            (Encoding::DeltaLengths, Width::Varying) => {
                let lengths = deltas(&mut rest, most)?.into_iter();
                let spans = lengths.map(|length| span(&bytes, &mut rest, length as u32));
                let spans = spans.collect::<Result<_, _>>()?;
                Self::spanned(bytes, spans)
            }
            (Encoding::DeltaPrefixes, Width::Varying | Width::Bytes(_)) => Self::prefixed(rest, most, width)?,
            (Encoding::ByteStreams, Width::Bytes(width @ 1..)) if rest.len().is_multiple_of(width) => {
                let mut plain = vec![0; rest.len()];
                for (place, stream) in rest.chunks(rest.len() / width).enumerate() {
                    plain.chunks_exact_mut(width).zip(stream).for_each(|(value, &byte)| value[place] = byte);
                }
                Self::even(plain, 0, width)
            }
            _ => return Err(Fault::damaged("a page's encoding does not fit the column's type")),
        })
    }

    /// Each value starts with some bytes of the one before it.
    fn prefixed(mut rest: &[u8], most: usize, width: Width) -> Result<Self, Fault> {
        let (prefixes, suffixes) = (deltas(&mut rest, most)?, deltas(&mut rest, most)?);
        let (mut bytes, mut spans, mut before) = (Vec::new(), Vec::new(), 0);
        for (prefix, suffix) in prefixes.into_iter().zip(suffixes) {
            let (start, prefix, suffix) = (bytes.len(), prefix as u32 as usize, suffix as u32 as usize);
            if prefix > start - before || ![Width::Varying, Width::Bytes(prefix + suffix)].contains(&width) {
                return Err(Fault::damaged("a value's length is wrong"));
            }
            bytes.extend_from_within(before..before + prefix);
            bytes.extend_from_slice(take(&mut rest, suffix)?);
            if bytes.len() > MAX_PAGE_BYTES {
                return Err(Fault::Unsupported(format!("a page of over {} GiB", MAX_PAGE_BYTES >> 30)));
            }
            spans.push([start as u32, bytes.len() as u32]);
            before = start;
        }
        Ok(Self::spanned(bytes, spans))
    }

    fn even(bytes: Vec<u8>, start: usize, width: usize) -> Self {
        Self {
            count: (bytes.len() - start) / width,
            bytes,
            places: Places::Even { start, width },
            codes: None,
        }
    }

    fn spanned(bytes: Vec<u8>, spans: Vec<[u32; 2]>) -> Self {
        Self { count: spans.len(), bytes, places: Places::Spans(spans), codes: None }
    }
}

/// Takes a value off `rest`, which is the end of `page`, and tells where it lies. A page has under 2³¹ bytes.
#[inline]
fn span(page: &[u8], rest: &mut &[u8], length: u32) -> Result<[u32; 2], Fault> {
    let start = (page.len() - rest.len()) as u32;
    take(rest, length as usize).map(|_| [start, start + length])
}
