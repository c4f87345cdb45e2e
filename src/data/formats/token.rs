//! What the formats share whose lines are words that name their column.

use crate::data::cell::{Number, NumberStyle, read_number};
use crate::data::message::{RowError, quoted};
use crate::data::reading::Reading;

/// Takes each token of a line, with its column's name.
pub(crate) type Emit<'e> = &'e mut dyn FnMut(&[u8], DataToken<'_>);

pub(crate) struct LineSyntax {
    pub split: fn(&[u8], LineOptions<'_>, Emit<'_>) -> Result<(), RowError>,
    /// Whether an id may be written with a value, as in `3:0.5`.
    pub has_values: bool,
}

/// What a net's `data(...)` says of its lines.
#[derive(Clone, Copy)]
pub(crate) struct LineOptions<'a> {
    pub reading: Reading,
    pub has_values: bool,
    pub label_weight: bool,
    pub value_first: bool,
    pub columns: &'a [String],
    /// The columns that a line may lack, all together.
    pub optional: &'a [String],
}

/// One entry of a column: its text, and the value written after it.
#[derive(Clone, Copy)]
pub(crate) struct DataToken<'a> {
    pub text: &'a [u8],
    pub value: Option<f64>,
    /// Whether it is one item of a list, which is not split any further. An empty list has one empty item.
    pub is_item: bool,
    /// Whether the format says that it is a number, and not text.
    pub is_typed: bool,
}

impl<'a> DataToken<'a> {
    pub fn bare(text: &'a [u8]) -> Self {
        Self { text, value: None, is_item: false, is_typed: false }
    }

    /// Reads `id` or `id:value`.
    pub(super) fn valued(word: &'a [u8], column: &[u8]) -> Result<Self, RowError> {
        split_at_colon(word).map_or(Ok(Self::bare(word)), |(id, _)| Self::valued_at(word, id.len(), column))
    }

    /// The same, for a word whose first colon is known.
    #[inline]
    pub(super) fn valued_at(word: &'a [u8], colon: usize, column: &[u8]) -> Result<Self, RowError> {
        let (text, value) = (&word[..colon], &word[colon + 1..]);
        match read_number(value, NumberStyle::PLAIN) {
            Number::Value(value) => Ok(Self { value: Some(value), ..Self::bare(text) }),
            Number::Missing if !value.is_empty() => Ok(Self { value: Some(0.0), ..Self::bare(text) }),
            other => {
                let problem = other.or_error(value).err().unwrap_or_else(|| "the value is empty".into());
                Err(format!("column {}: in {}, {problem}", quoted(column), quoted(word)))
            }
        }
    }
}

pub(super) fn split_at_colon(word: &[u8]) -> Option<(&[u8], &[u8])> {
    word.iter().position(|&byte| byte == b':').map(|at| (&word[..at], &word[at + 1..]))
}

pub(super) fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}
