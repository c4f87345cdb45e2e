//! Numbers as they are written for people: with a currency, a percent sign, or their digits in groups.

#[rustfmt::skip]
const SYMBOLS: [&str; 29] = [
    "US$", "HK$", "NT$", "NZ$", "CA$", "AU$", "R$", "A$", "C$", "S$", "CN¥", "JP¥", "$", "€", "£", "¥", "￥",
    "＄", "₹", "₩", "₽", "₺", "₫", "฿", "₪", "₱", "元", "円", "원",
];
#[rustfmt::skip]
const CODES: [&str; 32] = [
    "USD", "EUR", "GBP", "CHF", "JPY", "CNY", "RMB", "INR", "CAD", "AUD", "NZD", "HKD", "SGD", "KRW", "BRL",
    "MXN", "RUB", "SEK", "NOK", "DKK", "PLN", "CZK", "ZAR", "SFr.", "Fr.", "Rs.", "Rs", "kr.", "kr", "zł", "Kč",
    "Euro",
];
/// Each with the power of ten that it stands for.
const SCALES: [(&str, i32); 5] = [("%", -2), ("％", -2), ("‰", -3), ("万", 4), ("亿", 8)];
/// Of all that stands before and after the digits.
const MAX_SIGN_BYTES: usize = 24;
const MINUS_SIGNS: [char; 3] = ['-', '\u{2212}', '\u{2013}'];
/// These never mark a fraction. France has the spaces, and Switzerland the apostrophes.
const GROUP_MARKS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '\u{2019}'];

pub(crate) struct Amount<'a> {
    pub currency: Option<&'static str>,
    /// The digits, and the marks among them.
    pub digits: &'a str,
    pub(super) marks: Marks,
    is_negative: bool,
    exponent: i32,
}

/// What the marks among some digits are, as far as the digits alone show it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Marks {
    Known {
        decimal: Option<char>,
        group: Option<char>,
    },
    /// The only mark of `1,234` or `1.234`.
    Either(char),
}

impl<'a> Amount<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        // Most ids end here.
        let is_digit = |letter: char| letter.is_ascii_digit();
        let inner = text.trim_matches(|letter| !is_digit(letter));
        if text.len() > inner.len() + MAX_SIGN_BYTES || inner.contains(char::is_alphabetic) {
            return None;
        }
        let (mut text, mut signs) = (text.trim(), 0);
        // Accounts put a loss in brackets, or its sign last, and any of these may stand on either side of the currency.
        let mut strip_sign = |text: &'a str| {
            let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
            let rest = bracketed.or(text.strip_prefix(MINUS_SIGNS)).or(text.strip_suffix(MINUS_SIGNS));
            signs += usize::from(rest.is_some());
            rest.or(text.strip_prefix('+')).unwrap_or(text).trim()
        };
        text = strip_sign(strip_dash_for_cents(text));
        let currency = strip_currency(text).map(|(currency, rest)| {
            text = rest;
            currency
        });
        text = strip_sign(strip_dash_for_cents(text));
        let scale = SCALES.iter().find_map(|&(sign, exponent)| Some((text.strip_suffix(sign)?, exponent)));
        let (digits, exponent) = match scale {
            Some((rest, exponent)) => (rest.trim_end(), exponent),
            // A spreadsheet's accounting format writes zero as `$ -`.
            None if text.is_empty() && currency.is_some() && signs == 1 => ("0", 0),
            None => (text, 0),
        };
        let marks = marks(digits).filter(|_| signs < 2)?;
        Some(Self { currency, digits, marks, is_negative: signs == 1, exponent })
    }

    pub(super) fn value(&self, decimal: Option<char>) -> f64 {
        let plain = self.digits.chars().filter_map(|letter| match letter {
            '0'..='9' => Some(letter),
            _ => (Some(letter) == decimal).then_some('.'),
        });
        // Parsed with its exponent, so that `12.3%` has the bits of `0.123`.
        let size: f64 =
            format!("{}e{}", plain.collect::<String>(), self.exponent).parse().unwrap_or(f64::NAN);
        if self.is_negative { 0.0 - size } else { size }
    }
}

/// `12.-` and `12,--` are twelve francs or euros.
fn strip_dash_for_cents(text: &str) -> &str {
    let rest = text.trim_end_matches(['-', '\u{2013}', '\u{2014}']);
    let whole = rest.strip_suffix(['.', ',']).filter(|whole| whole.ends_with(|it: char| it.is_ascii_digit()));
    whole.filter(|_| rest.len() < text.len()).unwrap_or(text)
}

fn strip_currency(text: &str) -> Option<(&'static str, &str)> {
    let around = |sign: &'static str, is_code: bool| {
        // `CAD12` is more likely an id.
        let is_apart = |rest: &&str| {
            !is_code
                || sign.ends_with('.')
                || rest.starts_with(char::is_whitespace)
                || rest.contains(['.', ','])
        };
        Some((sign, text.strip_prefix(sign).filter(is_apart).or(text.strip_suffix(sign))?.trim()))
    };
    if text.starts_with(|it: char| it.is_ascii_digit()) && text.ends_with(|it: char| it.is_ascii_digit()) {
        return None;
    }
    let symbol = SYMBOLS.iter().find_map(|sign| around(sign, false));
    symbol.or_else(|| CODES.iter().find_map(|code| around(code, true)))
}

fn marks(digits: &str) -> Option<Marks> {
    let is_mark = |letter: char| !letter.is_ascii_digit();
    if !digits.ends_with(|letter| !is_mark(letter)) {
        return None;
    }
    let Some((at, last)) = digits.char_indices().rfind(|&(_, letter)| is_mark(letter)) else {
        return Some(Marks::Known { decimal: None, group: None });
    };
    let is_point = |mark| matches!(mark, '.' | ',');
    let group = digits[..at].chars().find(|&letter| is_mark(letter));
    match group {
        None if is_point(last) && is_grouped(digits, last) => Some(Marks::Either(last)),
        None if is_point(last) => Some(Marks::Known { decimal: Some(last), group: None }),
        Some(mark) if !is_point(mark) && !GROUP_MARKS.contains(&mark) => None,
        Some(mark) if mark != last => (is_point(last) && is_grouped(&digits[..at], mark))
            .then_some(Marks::Known { decimal: Some(last), group }),
        _ => ((is_point(last) || GROUP_MARKS.contains(&last)) && is_grouped(digits, last))
            .then_some(Marks::Known { decimal: None, group: Some(last) }),
    }
}

/// In threes or, as in India, in twos before the last three.
fn is_grouped(whole: &str, mark: char) -> bool {
    let Some((first, rest)) = whole.split_once(mark) else { return false };
    let mut groups = rest.rsplit(mark).map(str::len);
    whole.chars().all(|letter| letter.is_ascii_digit() || letter == mark)
        && first.starts_with(|digit| digit != '0')
        && groups.next() == Some(3)
        && [3, 2].iter().any(|&size| {
            (size == 3 || mark == ',') && first.len() <= size && groups.clone().all(|digits| digits == size)
        })
}
