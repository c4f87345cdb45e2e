//! Declares records and choices, with their encoding.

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
                $crate::Codec::write(self, &mut $crate::Writer::new(out));
            }

            fn write(&self, out: &mut $crate::Writer<'_>) {
                $(out.field(&self.$field);)*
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
            $out.field($first);
            $crate::put_trailing!($out, $($rest),*);
        }
    };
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
                $crate::Codec::write(self, &mut $crate::Writer::new(out));
            }

            fn write(&self, out: &mut $crate::Writer<'_>) {
                match self {$(
                    Self::$variant $({ $($field,)* $($($new,)*)? })? $(($inner))? => {
                        out.field::<u8>(&$tag);
                        $(
                            $(out.field($field);)*
                            $($crate::put_trailing!(out, $($new),*);)?
                        )?
                        $($crate::Codec::write($inner, out);)?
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
