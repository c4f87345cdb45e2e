//! Values as little-endian bytes. Decoding checks each length against the bytes in hand.

use std::fmt;
use std::sync::Arc;

use byteorder::{ByteOrder, LittleEndian};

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
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    #[inline]
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(Malformed("it ends too early"))
    }

    pub fn take<T: Codec>(&mut self) -> Result<T, Malformed> {
        T::take(self)
    }

    /// A trailing field, which an earlier release did not write.
    pub fn take_or_default<T: Codec + Default>(&mut self) -> Result<T, Malformed> {
        if self.0.is_empty() { Ok(T::default()) } else { self.take() }
    }

    /// Fails when bytes are left over.
    pub fn finish(self) -> Result<(), Malformed> {
        if self.0.is_empty() { Ok(()) } else { Err(Malformed("bytes follow its end")) }
    }
}

/// A value with one encoding, the same on every platform.
pub trait Codec: Sized {
    /// Whether it reads to the end of its bytes, and so can be no part of another value but the last.
    const CAN_GROW: bool = false;

    fn put(&self, out: &mut Vec<u8>);

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed>;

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
    ($($number:ty: $read:ident;)*) => {$(
        impl Codec for $number {
            fn put(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }

            fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
                reader.bytes(size_of::<Self>()).map(LittleEndian::$read)
            }

            fn put_all(items: &[Self], out: &mut Vec<u8>) {
                out.extend(items.iter().flat_map(|item| item.to_le_bytes()));
            }

            fn take_all(count: usize, reader: &mut Reader<'_>) -> Result<Vec<Self>, Malformed> {
                let bytes = reader.bytes(count.saturating_mul(size_of::<Self>()))?;
                Ok(bytes.as_chunks().0.iter().map(|item| Self::from_le_bytes(*item)).collect())
            }
        }
    )*};
}

numbers! {
    u16: read_u16;
    u32: read_u32;
    u64: read_u64;
    u128: read_u128;
    i128: read_i128;
    f32: read_f32;
    f64: read_f64;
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
        const { assert!(!T::CAN_GROW, "only a blob can hold what grows") };
        (self.len() as u32).put(out);
        T::put_all(self, out);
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
        self.is_some().put(out);
        self.iter().for_each(|value| value.put(out));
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
        put_field(&self.0, out);
        put_field(&self.1, out);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok((reader.take()?, reader.take()?))
    }
}

/// Defines structs that are encoded as their fields, in order.
///
/// Fields after a line `..` are trailing fields, which is how a released record grows. One is read as its default
/// when the bytes have ended, and written only if it or a later one is not the default. Such a record must be the
/// whole of a message, blob or file: as a field of another record, it does not compile.
///
/// ```compile_fail
/// sculler_wire::record! {
///     struct Inner { a: u8, .. pub b: u8, }
///     struct Outer { inner: Inner, c: u8, }
/// }
/// sculler_wire::Codec::to_bytes(&Outer { inner: Inner { a: 1, b: 0 }, c: 2 });
/// ```
#[macro_export]
macro_rules! record {
    ($(
        $(#[$meta:meta])*
        $vis:vis struct $name:ident {
            $($(#[$field_meta:meta])* $field_vis:vis $field:ident: $type:ty,)*
            $(.. $($(#[$new_meta:meta])* pub $new:ident: $new_type:ty,)*)?
        }
    )*) => {$(
        $(#[$meta])*
        $vis struct $name {
            $($(#[$field_meta])* $field_vis $field: $type,)*
            $($($(#[$new_meta])* pub $new: $new_type,)*)?
        }

        impl $crate::Codec for $name {
            $(const CAN_GROW: bool = { $(_ = stringify!($new);)* true };)?

            fn put(&self, out: &mut Vec<u8>) {
                $($crate::put_field(&self.$field, out);)*
                $($crate::put_trailing!(out, $(&self.$new),*);)?
            }

            fn take(reader: &mut $crate::Reader<'_>) -> ::std::result::Result<Self, $crate::Malformed> {
                Ok(Self { $($field: reader.take()?,)* $($($new: reader.take_or_default()?,)*)? })
            }
        }
    )*};
}

/// Writes trailing fields, up to the last that is not its default.
#[doc(hidden)]
#[macro_export]
macro_rules! put_trailing {
    ($out:expr,) => {};
    ($out:expr, $first:expr $(, $rest:expr)*) => {
        if !($crate::is_default($first) $(&& $crate::is_default($rest))*) {
            $crate::put_field($first, $out);
            $crate::put_trailing!($out, $($rest),*);
        }
    };
}

#[doc(hidden)]
pub fn put_field<T: Codec>(value: &T, out: &mut Vec<u8>) {
    const { assert!(!T::CAN_GROW, "only a blob can hold what grows") };
    value.put(out);
}

#[doc(hidden)]
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Defines an enum that is encoded as a tag byte, then the variant's fields in order.
/// A variant is written `1 => Unit`, `2 => Named { field: Type }` or `3 => Wrapped(name: Type)`.
/// Named fields after a `;` are trailing fields, as in [`record!`].
#[macro_export]
macro_rules! choice {
    (
        $(#[$meta:meta])*
        $vis:vis enum $name:ident {$(
            $(#[$variant_meta:meta])*
            $tag:literal => $variant:ident
                $({ $($(#[$field_meta:meta])* $field:ident: $type:ty),* $(,)? $(; $($new:ident: $new_type:ty),*)? })?
                $(($inner:ident: $inner_type:ty))?,
        )*}
    ) => {
        $(#[$meta])*
        $vis enum $name {$(
            $(#[$variant_meta])*
            $variant $({ $($(#[$field_meta])* $field: $type,)* $($($new: $new_type,)*)? })? $(($inner_type))?,
        )*}

        impl $crate::Codec for $name {
            const CAN_GROW: bool = false $(
                $($(|| !stringify!($($new)*).is_empty())?)?
                $(|| <$inner_type as $crate::Codec>::CAN_GROW)?
            )*;

            fn put(&self, out: &mut Vec<u8>) {
                match self {$(
                    Self::$variant $({ $($field,)* $($($new,)*)? })? $(($inner))? => {
                        out.push($tag);
                        $(
                            $($crate::put_field($field, out);)*
                            $($crate::put_trailing!(out, $($new),*);)?
                        )?
                        $($crate::Codec::put($inner, out);)?
                    }
                )*}
            }

            fn take(reader: &mut $crate::Reader<'_>) -> ::std::result::Result<Self, $crate::Malformed> {
                match reader.take::<u8>()? {
                    $($tag => Ok(Self::$variant
                        $({ $($field: reader.take()?,)* $($($new: reader.take_or_default()?,)*)? })?
                        $((reader.take::<$inner_type>()?))?),)*
                    _ => Err($crate::Malformed(concat!("it has an unknown ", stringify!($name), " tag"))),
                }
            }
        }
    };
}
