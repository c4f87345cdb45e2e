//! Paddle's two formats.

use super::token::{DataToken, Emit, LineOptions, LineSyntax, split_at_colon, words};
use crate::data::message::{RowError, quoted};

pub(super) const SLOT: LineSyntax = LineSyntax { split: slot, has_values: false };
pub(super) const MULTISLOT: LineSyntax = LineSyntax { split: multislot, has_values: false };

/// `name:value ...`, or `value:name ...`.
fn slot(line: &[u8], LineOptions { value_first, .. }: LineOptions, emit: Emit<'_>) -> Result<(), RowError> {
    for (index, word) in words(line).enumerate() {
        let last_colon =
            || word.iter().rposition(|&byte| byte == b':').map(|at| (&word[at + 1..], &word[..at]));
        let Some((name, text)) = (if value_first { last_colon() } else { split_at_colon(word) }) else {
            let form = if value_first { "value:slot" } else { "slot:value" };
            return Err(format!(
                "word {}: {} is not {form}; check data(format=...)",
                index + 1,
                quoted(word)
            ));
        };
        emit(name, DataToken::bare(text));
    }
    Ok(())
}

/// For each column in order, a count and then that many values.
fn multislot(line: &[u8], slots: LineOptions, emit: Emit<'_>) -> Result<(), RowError> {
    let LineOptions { columns, optional, .. } = slots;
    let count = |word: &[u8]| str::from_utf8(word).ok()?.parse::<usize>().ok();
    let mut short = false;
    if !optional.is_empty() {
        let (mut words, mut slots) = (words(line), 0);
        while let Some(values) = words.next().and_then(count) {
            slots += 1;
            words.by_ref().take(values).for_each(drop);
        }
        short = slots == columns.iter().filter(|name| !optional.contains(name)).count();
    }
    let mut words = words(line);
    for name in columns.iter().filter(|name| !(short && optional.contains(name))).map(String::as_bytes) {
        let error = |problem: String| {
            format!("slot {}: {problem}; check the order of data(columns=...)", quoted(name))
        };
        let word = words.next().ok_or_else(|| error("the line ends before it".into()))?;
        let values =
            count(word).ok_or_else(|| error(format!("{} is not a count of values", quoted(word))))?;
        let found = words.by_ref().take(values).map(|word| emit(name, DataToken::bare(word))).count();
        if found < values {
            return Err(error(format!("its count is {values}, but the line ends after {found} of them")));
        }
    }
    words.next().map_or(Ok(()), |word| {
        let last = quoted(columns.last().map_or(&[][..], String::as_bytes));
        Err(format!("{} follows the last slot, {last}; data(columns=...) must list every slot", quoted(word)))
    })
}
