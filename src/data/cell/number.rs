//! Numbers as people and programs write them.

use super::amount::{Amount, Marks};
use crate::data::message::quoted;
use crate::data::reading::Reading;

/// What the second reading takes for missing, besides the words of the first, in lower case.
#[rustfmt::skip]
const MORE_MISSING: [&str; 40] = [
    "none", "nil", "<na>", "nat", "(null)", "<null>", "[null]", "<nil>", "undefined", "missing", "(blank)", "n.a.",
    "n/d", "k.a.", ".", "--", "\u{2013}", "\u{2014}", "\\\\n", "#na", "#nv", "#n/a n/a", "#div/0!", "#value!", "#wert!",
    "#valeur!", "#ref!", "#num!", "#null!", "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan", "空", "无", "暂无", "缺失",
    "unknown", "未知", "n.a",
];

/// How a net reads `1,234` and `1.234`. Every other number shows its own marks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct NumberStyle {
    pub decimal_comma: bool,
    /// Whether the other mark groups thousands. If not, it is refused where it might.
    pub has_thousands: bool,
    pub reading: Reading,
}

impl NumberStyle {
    /// Numbers as programs write them, with no currency and no groups.
    pub const PLAIN: Self = Self { decimal_comma: false, has_thousands: false, reading: Reading::First };

    pub fn decimal_mark(self) -> char {
        if self.decimal_comma { ',' } else { '.' }
    }

    pub fn thousands_mark(self) -> Option<char> {
        self.has_thousands.then_some(if self.decimal_comma { '.' } else { ',' })
    }

    /// A program wrote the list, whatever a spreadsheet has since done to the numbers beside it.
    pub(crate) fn of_item(self, item: &[u8]) -> Self {
        if self.reading == Reading::First || item.contains(&b',') { self } else { Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    /// Finite, also as an `f32`.
    Value(f64),
    /// Empty, or a word such as `NA` or `null`.
    Missing,
    /// The separator may mark a fraction or thousands.
    Ambiguous,
    /// Its decimal mark is the net's thousands separator.
    OtherMark,
    TooLarge,
    Text,
}

impl Number {
    pub(crate) fn value(&self) -> Option<f64> {
        if let Self::Value(value) = *self { Some(value) } else { None }
    }

    /// The number or its absence; otherwise what is wrong with its text.
    #[inline]
    pub(crate) fn or_error(self, text: &[u8]) -> Result<Option<f64>, String> {
        let problem = match self {
            Self::Value(value) => return Ok(Some(value)),
            Self::Missing => return Ok(None),
            Self::Ambiguous => {
                "may have a decimal or a thousands separator; write plain numbers with a decimal point, or train \
                 with a net that says which it is, by data(decimal=\",\") or data(thousands=...)"
            }
            Self::OtherMark => {
                "has a decimal mark that the net's data(thousands=) takes for a thousands separator; write numbers \
                 as in the data that the net was made for"
            }
            Self::TooLarge => "is too large; a number must be finite and below 3.4e38",
            Self::Text => "is not a number",
        };
        Err(format!("{} {problem}", quoted(text)))
    }
}

/// Reads trimmed text. The value is the nearest `f64`, on every platform.
#[inline]
pub(crate) fn read_number(text: &[u8], style: NumberStyle) -> Number {
    if style.decimal_comma && text.contains(&b'.') {
        return read_unusual(text, style);
    }
    short_decimal(text).map_or_else(|| read_unusual(text, style), Number::Value)
}

/// Up to 15 digits are exact in an `f64`, as is their power of ten, so one division rounds correctly.
#[inline]
fn short_decimal(text: &[u8]) -> Option<f64> {
    const POWERS: [f64; 16] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    if digits.len() > 15 || !digits.last()?.is_ascii_digit() {
        return None;
    }
    let (mut whole, mut decimals) = (0i64, 0);
    for (at, &byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => whole = whole * 10 + i64::from(byte - b'0'),
            b'.' if decimals == 0 => decimals = digits.len() - at - 1,
            _ => return None,
        }
    }
    let size = whole as f64 / POWERS[decimals];
    Some(if digits.len() < text.len() { 0.0 - size } else { size })
}

fn read_unusual(text: &[u8], style: NumberStyle) -> Number {
    let plain = read_plain(text, style.decimal_comma);
    let has_group_mark = || style.thousands_mark().is_some_and(|mark| text.contains(&(mark as u8)));
    match plain {
        Number::Missing | Number::TooLarge => plain,
        Number::Value(_) if !has_group_mark() => plain,
        _ if style.reading == Reading::First && !style.has_thousands => plain,
        _ => str::from_utf8(text).ok().and_then(|text| read_formatted(text, style)).unwrap_or(plain),
    }
}

fn read_formatted(text: &str, style: NumberStyle) -> Option<Number> {
    let is = |word: &&str| text.eq_ignore_ascii_case(word);
    if MORE_MISSING.iter().any(is) {
        return Some(Number::Missing);
    }
    if let Some(value) = ["false", "true"].iter().position(is) {
        return Some(Number::Value(value as f64));
    }
    let amount = Amount::parse(text)?;
    let decimal = match amount.marks {
        Marks::Known { decimal: Some(mark), .. } if Some(mark) == style.thousands_mark() => {
            return Some(Number::OtherMark);
        }
        Marks::Known { decimal, .. } => decimal,
        Marks::Either(mark) if mark == style.decimal_mark() => Some(mark),
        Marks::Either(_) if style.has_thousands => None,
        Marks::Either(_) => return Some(Number::Ambiguous),
    };
    let value = amount.value(decimal);
    Some(if (value as f32).is_finite() { Number::Value(value) } else { Number::TooLarge })
}

/// All that the first reading knows.
fn read_plain(text: &[u8], decimal_comma: bool) -> Number {
    if decimal_comma && could_mark_thousands(text, b'.') {
        return Number::Ambiguous;
    }
    const MISSING: [&str; 10] = ["", "-", "na", "nan", "-nan", "null", "?", "n/a", "#n/a", "\\n"];
    let Ok(text) = str::from_utf8(text).map(str::trim) else { return Number::Text };
    let parsed =
        text.parse::<f64>().or_else(|_| text.replacen(',', ".", 1).replacen('\u{2212}', "-", 1).parse());
    match parsed {
        Ok(_) if !decimal_comma && could_mark_thousands(text.as_bytes(), b',') => Number::Ambiguous,
        // Adding zero makes -0 and 0 the same bits.
        Ok(value) if (value as f32).is_finite() => Number::Value(value + 0.0),
        Ok(value) if !value.is_nan() => Number::TooLarge,
        _ if MISSING.iter().any(|word| text.eq_ignore_ascii_case(word)) => Number::Missing,
        _ if text.contains([',', '.']) && text.replace([',', '.'], "").parse::<i64>().is_ok() => {
            Number::Ambiguous
        }
        _ => Number::Text,
    }
}

/// One to three digits that do not start with 0, the mark, and three digits.
fn could_mark_thousands(text: &[u8], mark: u8) -> bool {
    let signs = [&b"-"[..], b"+", "\u{2212}".as_bytes()];
    let text = signs.iter().find_map(|sign| text.strip_prefix(*sign)).unwrap_or(text);
    let Some((whole, [found, fraction @ ..])) = text.split_last_chunk::<4>() else { return false };
    *found == mark
        && matches!(whole, [b'1'..=b'9', ..])
        && whole.len() <= 3
        && whole.iter().chain(fraction).all(u8::is_ascii_digit)
}

/// Whether the text can only be a number with a decimal comma.
pub(crate) fn shows_decimal_comma(text: &[u8]) -> bool {
    text.contains(&b',') && matches!(read_plain(text, false), Number::Value(_))
}

/// Whether the text is a plain number with a decimal comma, if commas are decimal.
#[inline]
pub(crate) fn is_comma_fraction(text: &[u8]) -> bool {
    // Most ids with a comma are words or lists, which this turns away far sooner than parsing does.
    let may_be_in_number =
        |byte: &u8| !byte.is_ascii_graphic() || matches!(byte, b'0'..=b'9' | b'+'..=b'-' | b'e' | b'E');
    text.iter().all(may_be_in_number)
        && text.iter().filter(|&&byte| byte == b',').count() == 1
        && matches!(read_plain(text, true), Number::Value(_))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_reading_takes_a_comma_only_when_it_can_mean_one_thing() {
        use Number::*;
        for (text, unknown, decimal) in [
            ("1,5", Value(1.5), Value(1.5)),
            ("-0,125", Value(-0.125), Value(-0.125)),
            ("1234,500", Value(1234.5), Value(1234.5)),
            ("1,5E3", Value(1500.0), Value(1500.0)),
            ("1,234", Ambiguous, Value(1.234)),
            ("-1.234", Value(-1.234), Ambiguous),
            ("1,234,567", Ambiguous, Ambiguous),
            ("1.234,5", Ambiguous, Ambiguous),
            ("NULL", Missing, Missing),
            ("inf", TooLarge, TooLarge),
            ("1e39", TooLarge, TooLarge),
            ("5%", Text, Text),
        ] {
            let read = [false, true].map(|decimal_comma| {
                read_number(text.as_bytes(), NumberStyle { decimal_comma, ..NumberStyle::PLAIN })
            });
            assert_eq!(read, [unknown, decimal], "{text}");
        }
    }
}
