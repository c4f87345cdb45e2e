//! What the text of one cell means: a number, a list, a time or words.

mod amount;
mod list;
mod number;
mod style;
mod time;
mod words;

pub(crate) use amount::Amount;
pub(crate) use list::{ListSyntax, strip_brackets, vector_items};
pub(crate) use number::{Number, NumberStyle, read_number};
pub(super) use number::{is_comma_fraction, shows_decimal_comma};
pub(crate) use style::{are_lists_of_ids, guess_number_style};
pub(crate) use time::{Moment, TimeFormat, TimePart};
pub(crate) use words::{each_word, is_unspaced};
