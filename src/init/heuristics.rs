//! What a column's name or its text suggests that it holds.

use super::statistics::ValueGroup;
use crate::data::{Column, Number};

const ID_WORDS: [&str; 18] = [
    "id", "uid", "userid", "itemid", "movieid", "adid", "idx", "key", "code", "zip", "zipcode", "postcode",
    "sku", "user", "item", "category", "type", "hash",
];
/// Such a word makes `item_price` or `user_count` a number again.
const NUMBER_WORDS: [&str; 13] =
    ["count", "cnt", "num", "n", "total", "per", "age", "price", "amount", "days", "length", "score", "size"];
#[rustfmt::skip]
const TIME_WORDS: [&str; 22] = [
    "time", "timestamp", "ts", "date", "datetime", "dt", "at", "clock", "epoch", "unix", "unixtime", "created", "updated",
    "hour", "day", "when", "zeit", "zeitstempel", "uhrzeit", "datum", "heure", "horodatage",
];
/// Fewer rows may rise by chance, or by design of a small table.
const FEWEST_RISING_ROWS: usize = 32;

/// The lower-case words of a name, so that `userId` and `user_id` both give `user` and `id`.
pub(super) fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for letter in name.chars() {
        if !letter.is_alphabetic() || (after_lower && letter.is_uppercase()) {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase().filter(|letter| letter.is_alphabetic()));
        after_lower = letter.is_lowercase();
    }
    spaced.split_whitespace().map(String::from).collect()
}

pub(super) fn is_named_id(name: &str) -> bool {
    let words = words(name);
    let has = |known: &[&str]| words.iter().any(|word| known.contains(&word.as_str()));
    words.last().is_some_and(|last| ID_WORDS.contains(&last.as_str())) && !has(&NUMBER_WORDS)
        || words.first().is_some_and(|first| first == "id")
}

pub(super) fn is_named_time(name: &str) -> bool {
    words(name).iter().any(|word| TIME_WORDS.contains(&word.as_str()))
        || name.contains("时间")
        || name.contains("日期")
}

/// No quantity is written with a leading zero, or with more digits than a measurement has.
pub(super) fn is_code(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
        && (text.len() > 15 || (text.len() > 1 && text.starts_with('0')))
}

/// A few values that lie far from zero and close together, with gaps, such as 1001, 1005 and 1010.
pub(super) fn is_set_of_codes(groups: &[ValueGroup]) -> bool {
    let [first, .., last] = groups else { return false };
    let span = last.value - first.value;
    first.value > 20.0 * span && span >= 1.5 * groups.len() as f64 && !(1800.0..2200.0).contains(&first.value)
}

/// Rows may have been filtered out, but most are still there. Data that is sorted by a feature has wider gaps.
pub(super) fn is_row_number(column: &Column, numbers: &[Number], total_rows: u64) -> bool {
    let values = || column.entries.iter().map(|entry| numbers[entry.text as usize].value());
    let span =
        values().next_back().flatten().zip(values().next().flatten()).map(|(last, first)| last - first);
    column.entries.len() > FEWEST_RISING_ROWS
        && span.is_some_and(|span| span < 2.0 * total_rows as f64)
        && values().is_sorted_by(|one, next| one.is_some() && one < next)
}

/// Whether it has a name such as `month`, and values whose rows each stand together. A whole cycle can bring no new value.
pub(super) fn is_period(column: &Column) -> bool {
    let (words, runs) =
        (words(&column.name), column.entries.chunk_by(|one, next| one.text == next.text).count());
    let has = |word: &str| words.iter().any(|it| it == word);
    let is_cycle =
        (has("day") && has("week")) || (has("month") && runs == 12) || (has("quarter") && runs == 4);
    ["day", "week", "month", "quarter", "year", "period"].into_iter().any(has)
        && !is_cycle
        && runs == column.texts.len()
        && (2..=column.entries.len() / FEWEST_RISING_ROWS).contains(&runs)
}

pub(super) fn is_date(text: &str) -> bool {
    let date = text.split([' ', 'T']).next().unwrap_or_default();
    let parts: Vec<usize> =
        date.split(['-', '/', '.']).map(|part| part.parse::<u16>().map_or(0, |_| part.len())).collect();
    matches!(parts[..], [4, 1..=2, 1..=2] | [1..=2, 1..=2, 4])
}

/// The word after the number, in such as `15.9 kg` and `3days`.
pub(super) fn unit(text: &str) -> Option<&str> {
    let unit = text.trim_start_matches(|letter: char| letter.is_ascii_digit() || "-.,".contains(letter));
    let is_word = !unit.is_empty() && unit.trim_start().chars().all(char::is_alphabetic);
    (is_word && unit.len() < text.len()).then_some(unit.trim_start())
}

/// Whether a column follows the order of the rows, up or down, though near rows may have changed places.
/// `value` takes a text's place.
pub(super) fn is_rising(column: &Column, value: impl Fn(usize) -> Option<f64>) -> bool {
    const STRETCHES: usize = 16;
    let values: Vec<f64> = column.entries.iter().filter_map(|entry| value(entry.text as usize)).collect();
    let bounds = |stretch: &[f64]| {
        stretch.iter().fold((f64::MAX, f64::MIN), |(least, most), &it| (it.min(least), it.max(most)))
    };
    let stretches: Vec<_> = values.chunks(values.len().div_ceil(STRETCHES).max(1)).map(bounds).collect();
    // Neighbouring stretches may overlap, but not those on both sides of one.
    let all = |is_before: fn((f64, f64), (f64, f64)) -> bool| {
        stretches.windows(3).all(|it| is_before(it[0], it[2]))
    };
    values.len() > FEWEST_RISING_ROWS
        && (all(|one, later| one.1 <= later.0) || all(|one, later| one.0 >= later.1))
}
