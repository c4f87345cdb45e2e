//! Numbers as people and programs write them.

use super::message::quoted;

/// What a comma in a number means in one file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Commas {
    /// Unknown: `1,5` can only be a fraction, but `1,234` is refused.
    #[default]
    Unknown,
    /// The file has shown decimal commas, so `1,234` is a fraction and `1.234` is refused.
    Decimal,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    /// Finite, also as an `f32`.
    Value(f64),
    /// Empty, `NA`, `NaN`, `null` or `?`.
    Missing,
    /// The separator may mark a fraction or thousands.
    Ambiguous,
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
                "may have a decimal or a thousands separator; write numbers with a decimal point and no thousands separator"
            }
            Self::TooLarge => "is too large; a number must be finite and below 3.4e38",
            Self::Text => "is not a number",
        };
        Err(format!("{} {problem}", quoted(text)))
    }
}

/// Reads trimmed text. The value is the nearest `f64`, on every platform.
#[inline]
pub(crate) fn read_number(text: &[u8], commas: Commas) -> Number {
    if commas == Commas::Decimal && could_mark_thousands(text, b'.') {
        return Number::Ambiguous;
    }
    short_decimal(text).map_or_else(|| read_unusual(text, commas), Number::Value)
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

fn read_unusual(text: &[u8], commas: Commas) -> Number {
    const MISSING: [&str; 10] = ["", "-", "na", "nan", "-nan", "null", "?", "n/a", "#n/a", "\\n"];
    let Ok(text) = str::from_utf8(text).map(str::trim) else { return Number::Text };
    let parsed =
        text.parse::<f64>().or_else(|_| text.replacen(',', ".", 1).replacen('\u{2212}', "-", 1).parse());
    match parsed {
        Ok(_) if commas == Commas::Unknown && could_mark_thousands(text.as_bytes(), b',') => {
            Number::Ambiguous
        }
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
    text.contains(&b',') && matches!(read_number(text, Commas::Unknown), Number::Value(_))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comma_is_read_only_when_it_can_mean_one_thing() {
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
            let read = [Commas::Unknown, Commas::Decimal].map(|commas| read_number(text.as_bytes(), commas));
            assert_eq!(read, [unknown, decimal], "{text}");
        }
    }
}
