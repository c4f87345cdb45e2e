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
pub(super) fn is_row_number(column: &Column, numbers: &[Number]) -> bool {
    let values = || column.entries.iter().map(|entry| numbers[entry.text as usize].value());
    let span =
        values().next_back().flatten().zip(values().next().flatten()).map(|(last, first)| last - first);
    column.entries.len() > FEWEST_RISING_ROWS
        && span.is_some_and(|span| span < 2.0 * column.entries.len() as f64)
        && values().is_sorted_by(|one, next| one.is_some() && one < next)
}

pub(super) fn is_date(text: &str) -> bool {
    let date = text.split([' ', 'T']).next().unwrap_or_default();
    let parts: Vec<usize> =
        date.split(['-', '/', '.']).map(|part| part.parse::<u16>().map_or(0, |_| part.len())).collect();
    matches!(parts[..], [4, 1..=2, 1..=2] | [1..=2, 1..=2, 4])
}

/// Whether the text could be a number with its digits in threes, such as `1,234` or `1.234.567,5`.
pub(super) fn has_thousands(text: &str) -> bool {
    [[',', '.'], ['.', ',']].into_iter().any(|[mark, point]| {
        let whole = text.trim_start_matches(['-', '+']).split(point).next().unwrap_or_default();
        let mut groups = whole.split(mark).map(str::len);
        whole.contains(mark)
            && groups.next().is_some_and(|first| first <= 3)
            && groups.all(|digits| digits == 3)
    })
}

/// Such as `12.5%`, `$49.90`, `69,40 €` or `1 200,50`. Without a sign or a fraction, `1 200` may be two ids.
pub(super) fn has_unit(text: &str) -> bool {
    let number = text.trim_matches(|letter: char| "%$€£¥₹+-".contains(letter) || letter.is_whitespace());
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| b"0123456789.,".contains(&byte));
    let mut groups = number.split(char::is_whitespace);
    let is_signed = text.contains(['%', '$', '€', '£', '¥', '₹']);
    groups
        .next()
        .is_some_and(|first| is_digits(first) && (is_signed || (first.len() <= 3 && first != number)))
        && groups.all(|group| {
            is_digits(group) && group.find(['.', ',']).or(is_signed.then_some(group.len())) == Some(3)
        })
}
