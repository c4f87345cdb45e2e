//! A column that holds values: a leaf of the file's schema.

#[derive(Clone)]
pub(crate) struct Leaf {
    /// The names of the structs around it and its own, with points between them.
    pub name: String,
    pub(super) value_type: ValueType,
    pub(super) width: Width,
    pub(super) levels: Levels,
}

/// How much room a value takes in the plain encoding.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Width {
    Bit,
    Bytes(usize),
    Varying,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Levels {
    /// The definition level of a value. A lower one is a null or an empty list.
    pub definition: u32,
    pub repetition: u32,
    /// The definition level from which the outermost list is not null, if there is a list.
    pub list: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ValueType {
    Null,
    Boolean,
    Signed,
    Unsigned,
    /// Of 2, 4 or 8 bytes.
    Float,
    /// An integer of the file is little-endian, and a byte array big-endian.
    Decimal {
        scale: usize,
        is_big_endian: bool,
    },
    Text,
    /// Bytes that the file does not explain. Old writers store text so.
    Binary,
    Uuid,
    Date,
    Time {
        unit_ns: i64,
    },
    /// One of 12 bytes is an INT96.
    Timestamp {
        unit_ns: i64,
        is_utc: bool,
    },
}

impl Leaf {
    pub fn is_list(&self) -> bool {
        self.levels.list.is_some()
    }

    pub fn is_text(&self) -> bool {
        self.value_type == ValueType::Text
    }

    /// Whether its text is a program's, and does not follow the marks that a net names for numbers.
    pub fn is_typed(&self) -> bool {
        !matches!(self.value_type, ValueType::Text | ValueType::Binary)
    }
}
