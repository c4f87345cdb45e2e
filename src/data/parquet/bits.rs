//! Parquet's two ways to pack integers: runs that repeat or are bit-packed, and deltas.

use super::fault::Fault;
use crate::math::bit_packing::{unpack, word};

/// The hybrid of run-length encoding and bit packing, which holds levels, dictionary indices and booleans.
pub(super) struct Runs {
    bytes: Vec<u8>,
    width: usize,
    /// Where the next run starts.
    next: usize,
    run: Run,
    /// Its values that are not read yet.
    left: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Run {
    Repeated(u32),
    Packed { bit: usize },
}

impl Runs {
    pub fn new(bytes: Vec<u8>, start: usize, width: usize) -> Result<Self, Fault> {
        if width > 32 {
            return Err(Fault::damaged("a page's indices have over 32 bits"));
        }
        Ok(Self { bytes, width, next: start, run: Run::Repeated(0), left: 0 })
    }

    /// Single bits with no header, as plain booleans are.
    pub fn of_bits(bytes: Vec<u8>, start: usize) -> Self {
        let (next, left) = (bytes.len(), 8 * bytes.len().saturating_sub(start));
        Self { bytes, width: 1, next, run: Run::Packed { bit: 8 * start }, left }
    }

    fn begin_run(&mut self) -> Result<(), Fault> {
        let mut rest = self.bytes.get(self.next..).unwrap_or_default();
        let header = u32::try_from(varint(&mut rest)?).map_err(|_| Fault::damaged("a run is too long"))?;
        let (start, length) = (self.bytes.len() - rest.len(), header as usize / 2);
        if header % 2 == 1 {
            // Some writers leave out the padding of the last run.
            let stored = (8 * rest.len()).checked_div(self.width).unwrap_or(usize::MAX);
            (self.run, self.left) = (Run::Packed { bit: 8 * start }, stored.min(8 * length));
            self.next = start + length * self.width;
        } else {
            let value = take(&mut rest, self.width.div_ceil(8))?;
            (self.run, self.left) = (Run::Repeated(word(value, 0) as u32), length);
            self.next = start + value.len();
        }
        Ok(())
    }

    /// Passes over the next values if they all lie in a run of this one, and tells whether they did.
    pub fn skip_run_of(&mut self, value: u32, count: usize) -> Result<bool, Fault> {
        if self.left == 0 {
            self.begin_run()?;
        }
        let is_run = self.run == Run::Repeated(value) && self.left >= count;
        self.left -= if is_run { count } else { 0 };
        Ok(is_run)
    }

    pub fn append(&mut self, count: usize, out: &mut Vec<u32>) -> Result<(), Fault> {
        let start = out.len();
        out.resize(start + count, 0);
        let mut rest = &mut out[start..];
        while !rest.is_empty() {
            if self.left == 0 {
                self.begin_run()?;
            }
            let room;
            (room, rest) = rest.split_at_mut(rest.len().min(self.left));
            match &mut self.run {
                Run::Repeated(value) => room.fill(*value),
                Run::Packed { bit } => {
                    unpack(&self.bytes, *bit, self.width, room);
                    *bit += room.len() * self.width;
                }
            }
            self.left -= room.len();
        }
        Ok(())
    }
}

/// Reads at most `most` integers in the encoding DELTA_BINARY_PACKED, and moves past them.
/// Sums wrap, so the low half of each is right for a column of 32 bits.
pub(super) fn deltas(bytes: &mut &[u8], most: usize) -> Result<Vec<i64>, Fault> {
    let (block, miniblocks, count) = (varint(bytes)?, varint(bytes)?, varint(bytes)?);
    let mut value = zigzag(varint(bytes)?);
    let miniblock = block.checked_div(miniblocks).unwrap_or(0) as usize;
    if count > most as u64 || !(8..=1 << 24).contains(&miniblock) || !miniblock.is_multiple_of(8) {
        return Err(Fault::damaged("the header of a page's deltas is wrong"));
    }
    let count = count as usize;
    let mut values = Vec::from_iter((count > 0).then_some(value));
    while values.len() < count {
        let least = zigzag(varint(bytes)?);
        for &width in take(bytes, miniblocks as usize)? {
            let (width, wanted) = (usize::from(width), miniblock.min(count - values.len()));
            if wanted == 0 {
                break;
            }
            if width > 64 || wanted * width > 8 * bytes.len() {
                return Err(Fault::short_page());
            }
            let packed = take(bytes, bytes.len().min(miniblock * width / 8))?;
            let mask = !u64::MAX.unbounded_shl(width as u32);
            values.extend((0..wanted).map(|index| {
                let (byte, shift) = (index * width / 8, (index * width % 8) as u32);
                let high = if width > 56 { word(packed, byte + 8).unbounded_shl(64 - shift) } else { 0 };
                let delta = (word(packed, byte) >> shift | high) & mask;
                value = value.wrapping_add(least).wrapping_add(delta as i64);
                value
            }));
        }
    }
    Ok(values)
}

pub(super) fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8], Fault> {
    bytes.split_off(..count).ok_or_else(Fault::short_page)
}

fn varint(bytes: &mut &[u8]) -> Result<u64, Fault> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first().ok_or_else(Fault::short_page)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Fault::damaged("a number has over 64 bits"))
}

fn zigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The packed bytes are those of the format's Encodings.md.
    #[test]
    fn runs_are_read_across_calls_and_end_in_a_fault() {
        let bytes = vec![0b11, 0b1000_1000, 0b1100_0110, 0b1111_1010, 3 << 1, 5];
        let (mut runs, mut values) = (Runs::new(bytes, 0, 3).unwrap(), Vec::new());
        [3, 6, 2].into_iter().try_for_each(|count| runs.append(count, &mut values)).unwrap();
        assert_eq!(values, [0, 1, 2, 3, 4, 5, 6, 7, 5, 5, 5]);
        assert_eq!(runs.append(1, &mut values), Err(Fault::short_page()));
    }

    /// The second example of Encodings.md.
    #[test]
    fn deltas_are_summed_and_leave_the_bytes_after_them() {
        let mut bytes = &[8, 1, 8, 14, 3, 2, 0b1100_0000, 0b0011_1111, 99][..];
        assert_eq!(deltas(&mut bytes, 8), Ok(vec![7, 5, 3, 1, 2, 3, 4, 5]));
        assert_eq!(bytes, [99]);
    }
}
