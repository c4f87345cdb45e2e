//! Values as little-endian bytes. Decoding checks each length against the bytes in hand.

use std::fmt;
use std::sync::Arc;

use byteorder::{ByteOrder, LittleEndian};

use crate::array::Floats;

/// Why some bytes do not hold the value that was expected of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed(pub &'static str);

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Malformed {}

/// The bytes that are not decoded yet.
pub struct Reader<'a> {
    bytes: &'a [u8],
    /// Arrays that came in frames of their own, each with the number of bytes before it, out of `whole`.
    arrays: &'a [(usize, Floats)],
    whole: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self::with_arrays(bytes, &[])
    }

    pub(crate) fn with_arrays(bytes: &'a [u8], arrays: &'a [(usize, Floats)]) -> Self {
        Self { bytes, arrays, whole: bytes.len() }
    }

    /// The array that stands here, if one does.
    fn take_array(&mut self) -> Option<Floats> {
        self.arrays.first().filter(|(at, _)| *at == self.whole - self.bytes.len())?;
        self.arrays.split_off_first().map(|(_, floats)| floats.clone())
    }

    pub(crate) fn has_taken_arrays(&self) -> bool {
        self.arrays.is_empty()
    }

    #[inline]
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.bytes.split_off(..count).ok_or(Malformed("it ends too early"))
    }

    pub fn take<T: Codec>(&mut self) -> Result<T, Malformed> {
        T::take(self)
    }

    /// Takes the next byte if it is this one. That is how a record that lies within others grows at its start.
    pub fn take_mark(&mut self, mark: u8) -> bool {
        self.bytes.strip_prefix(&[mark]).map(|rest| self.bytes = rest).is_some()
    }

    /// A trailing field, which an earlier release did not write.
    pub fn take_or_default<T: Codec + Default>(&mut self) -> Result<T, Malformed> {
        if self.bytes.is_empty() { Ok(T::default()) } else { self.take() }
    }

    /// Fails when bytes are left over.
    pub fn finish(self) -> Result<(), Malformed> {
        if self.bytes.is_empty() { Ok(()) } else { Err(Malformed("bytes follow its end")) }
    }
}

/// Takes an array's values, if it can send them without a copy. Tells whether it did.
type PutApart<'a> = &'a mut dyn FnMut(&mut Vec<u8>, &Floats) -> bool;

/// Where a value that may hold `Floats` is encoded.
pub struct Writer<'a> {
    pub(crate) bytes: &'a mut Vec<u8>,
    pub(crate) put_apart: Option<PutApart<'a>>,
}

impl<'a> Writer<'a> {
    pub fn new(bytes: &'a mut Vec<u8>) -> Self {
        Self { bytes, put_apart: None }
    }

    pub fn field<T: Codec>(&mut self, value: &T) {
        const { assert!(!T::CAN_GROW, "only a blob can hold what grows") };
        value.write(self);
    }
}

/// A value with one encoding, the same on every platform.
pub trait Codec: Sized {
    /// Whether it reads to the end of its bytes, and so can be no part of another value but the last.
    const CAN_GROW: bool = false;

    fn put(&self, out: &mut Vec<u8>);

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed>;

    /// As `put`. Only a value that may hold `Floats` needs its own.
    fn write(&self, out: &mut Writer<'_>) {
        self.put(out.bytes);
    }

    /// As `put_all`.
    fn write_all(items: &[Self], out: &mut Writer<'_>) {
        Self::put_all(items, out.bytes);
    }

    /// Writes the items of a list. Numbers do it in one copy.
    fn put_all(items: &[Self], out: &mut Vec<u8>) {
        items.iter().for_each(|item| item.put(out));
    }

    /// Reads the items of a list, taking memory only for those that are really there.
    fn take_all(count: usize, reader: &mut Reader<'_>) -> Result<Vec<Self>, Malformed> {
        (0..count).map(|_| reader.take()).collect()
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.put(&mut out);
        out
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        let value = reader.take()?;
        reader.finish().map(|()| value)
    }
}

macro_rules! numbers {
    ($($number:ty: $read:ident, $write_all:ident;)*) => {$(
        impl Codec for $number {
            fn put(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }

            fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
                reader.bytes(size_of::<Self>()).map(LittleEndian::$read)
            }

            fn put_all(items: &[Self], out: &mut Vec<u8>) {
                let start = out.len();
                out.resize(start + size_of_val(items), 0);
                LittleEndian::$write_all(items, &mut out[start..]);
            }

            fn take_all(count: usize, reader: &mut Reader<'_>) -> Result<Vec<Self>, Malformed> {
                let bytes = reader.bytes(count.saturating_mul(size_of::<Self>()))?;
                Ok(bytes.as_chunks().0.iter().map(|item| Self::from_le_bytes(*item)).collect())
            }
        }
    )*};
}

numbers! {
    u16: read_u16, write_u16_into;
    u32: read_u32, write_u32_into;
    u64: read_u64, write_u64_into;
    u128: read_u128, write_u128_into;
    i128: read_i128, write_i128_into;
    f32: read_f32, write_f32_into;
    f64: read_f64, write_f64_into;
}

impl Codec for u8 {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(*self);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(reader.bytes(1)?[0])
    }

    fn put_all(items: &[Self], out: &mut Vec<u8>) {
        out.extend_from_slice(items);
    }

    fn take_all(count: usize, reader: &mut Reader<'_>) -> Result<Vec<Self>, Malformed> {
        reader.bytes(count).map(<[u8]>::to_vec)
    }
}

/// Travels as a `u64`.
impl Codec for usize {
    fn put(&self, out: &mut Vec<u8>) {
        (*self as u64).put(out);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        reader.take::<u64>()?.try_into().map_err(|_| Malformed("a size is too large for this machine"))
    }
}

impl Codec for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        reader.take::<u8>()?.try_into().map_err(|_| Malformed("a flag is neither 0 nor 1"))
    }
}

impl<const N: usize> Codec for [u8; N] {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        reader.bytes(N).map(|bytes| std::array::from_fn(|i| bytes[i]))
    }
}

/// A `u32` count, then the items.
impl<T: Codec> Codec for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.write(&mut Writer::new(out));
    }

    fn write(&self, out: &mut Writer<'_>) {
        const { assert!(!T::CAN_GROW, "only a blob can hold what grows") };
        out.field(&(self.len() as u32));
        T::write_all(self, out);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let count: u32 = reader.take()?;
        T::take_all(count as usize, reader)
    }
}

impl Codec for String {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u32).put(out);
        out.extend_from_slice(self.as_bytes());
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        String::from_utf8(reader.take()?).map_err(|_| Malformed("a text is not UTF-8"))
    }
}

/// A flag, then the value if the flag is set.
impl<T: Codec> Codec for Option<T> {
    const CAN_GROW: bool = T::CAN_GROW;

    fn put(&self, out: &mut Vec<u8>) {
        self.write(&mut Writer::new(out));
    }

    fn write(&self, out: &mut Writer<'_>) {
        out.field(&self.is_some());
        self.iter().for_each(|value| value.write(out));
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        reader.take::<bool>()?.then(|| reader.take()).transpose()
    }
}

impl<T: Codec> Codec for Arc<T> {
    fn put(&self, out: &mut Vec<u8>) {
        T::put(self, out);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        reader.take().map(Arc::new)
    }
}

impl<A: Codec, B: Codec> Codec for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        let out = &mut Writer::new(out);
        out.field(&self.0);
        out.field(&self.1);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok((reader.take()?, reader.take()?))
    }
}

/// A tag, then a list.
impl Codec for Floats {
    fn put(&self, out: &mut Vec<u8>) {
        self.write(&mut Writer::new(out));
    }

    fn write(&self, out: &mut Writer<'_>) {
        out.field(&match self {
            Self::F32(values) => (0u8, values.len() as u32),
            Self::Bf16(halves) => (1, halves.len() as u32),
        });
        match self {
            _ if out.put_apart.as_mut().is_some_and(|put_apart| put_apart(out.bytes, self)) => {}
            Self::F32(values) => f32::put_all(values, out.bytes),
            Self::Bf16(halves) => u16::put_all(halves, out.bytes),
        }
    }

    fn write_all(items: &[Self], out: &mut Writer<'_>) {
        items.iter().for_each(|item| item.write(out));
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (tag, count) = reader.take::<(u8, u32)>()?;
        match (reader.take_array(), tag) {
            (Some(floats), _) => Ok(floats),
            (None, 0) => f32::take_all(count as usize, reader).map(|values| Self::F32(values.into())),
            (None, 1) => u16::take_all(count as usize, reader).map(|halves| Self::Bf16(halves.into())),
            (None, _) => Err(Malformed("it has an unknown Floats tag")),
        }
    }
}
