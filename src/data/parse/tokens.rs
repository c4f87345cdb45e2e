//! The formats whose lines are words: libsvm, libffm, Vowpal Wabbit, slot and multislot.

use super::number::{Commas, Number, read_number};
use super::{RowError, quoted};
use crate::data::{DataLayout, Format};

/// One entry of a column: its text, and the value written after it.
#[derive(Clone, Copy)]
pub(crate) struct DataToken<'a> {
    pub text: &'a [u8],
    pub value: Option<f64>,
}

impl<'a> DataToken<'a> {
    fn bare(text: &'a [u8]) -> Self {
        Self { text, value: None }
    }

    /// Reads `id` or `id:value`.
    fn valued(word: &'a [u8], column: &[u8]) -> Result<Self, RowError> {
        let Some((text, value)) = split_at_colon(word) else { return Ok(Self::bare(word)) };
        match read_number(value, Commas::Unknown) {
            Number::Value(value) => Ok(Self { text, value: Some(value) }),
            Number::Missing if !value.is_empty() => Ok(Self { text, value: Some(0.0) }),
            other => {
                let problem = other.or_error(value).err().unwrap_or_else(|| "the value is empty".into());
                Err(format!("column {}: in {}, {problem}", quoted(column), quoted(word)))
            }
        }
    }
}

fn split_at_colon(word: &[u8]) -> Option<(&[u8], &[u8])> {
    word.iter().position(|&byte| byte == b':').map(|at| (&word[..at], &word[at + 1..]))
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// Gives each token of a line to `emit`, with its column's name.
/// `optional` names the multislot columns that a line may lack, all together.
pub(crate) fn split_tokens<'a>(
    layout: &DataLayout,
    optional: &[String],
    line: &'a [u8],
    emit: impl FnMut(&[u8], DataToken<'a>),
) -> Result<(), RowError> {
    match layout.format {
        Format::Libsvm => libsvm(line, false, emit),
        Format::Libffm => libsvm(line, true, emit),
        Format::Vw => vw(line, emit),
        Format::Slot => slot(line, layout.value_first, emit),
        Format::Multislot => multislot(line, &layout.columns, optional, emit),
        Format::Tsv | Format::Csv => Err("a table has cells, not tokens".into()),
    }
}

/// `label qid:n index:value ... # comment`, or with fields `label field:index:value ...`.
fn libsvm<'a>(
    line: &'a [u8],
    fields: bool,
    mut emit: impl FnMut(&[u8], DataToken<'a>),
) -> Result<(), RowError> {
    let line = line.split(|&byte| byte == b'#').next().unwrap_or_default();
    for (index, word) in words(line).enumerate() {
        match split_at_colon(word) {
            None if index == 0 && !word.contains(&b',') => emit(b"label", DataToken::bare(word)),
            Some((b"qid", query)) => emit(b"qid", DataToken::bare(query)),
            Some((field, rest)) if fields && rest.contains(&b':') => {
                emit(field, DataToken::valued(rest, field)?)
            }
            Some(([_, ..], _)) if !fields => emit(b"features", DataToken::valued(word, b"features")?),
            _ => {
                let form = if fields { "libffm's field:index:value" } else { "libsvm's index:value" };
                return Err(format!(
                    "word {}: {} is not {form}; check data(format=...)",
                    index + 1,
                    quoted(word)
                ));
            }
        }
    }
    Ok(())
}

/// `label weight base 'tag|namespace:scale feature:value ... |namespace ...`
fn vw<'a>(line: &'a [u8], mut emit: impl FnMut(&[u8], DataToken<'a>)) -> Result<(), RowError> {
    if !line.contains(&b'|') {
        return Err(format!("{} has no | before its features; check data(format=...)", quoted(line)));
    }
    let mut sections = line.split(|&byte| byte == b'|');
    let start = sections.next().unwrap_or_default();
    let count = words(start).count();
    let touches_bar = start.last().is_some_and(|byte| !byte.is_ascii_whitespace());
    let mut weighted = false;
    for (index, word) in words(start).enumerate() {
        match index {
            _ if index + 1 == count && (touches_bar || word[0] == b'\'') => {
                emit(b"tag", DataToken::bare(word.strip_prefix(b"'").unwrap_or(word)));
            }
            0 => emit(b"label", DataToken::bare(word)),
            1 => {
                weighted = true;
                emit(b"weight", DataToken::bare(word));
            }
            2 => emit(b"base", DataToken::bare(word)),
            _ => return Err(format!("{} is more than a label, a weight, a base and a tag", quoted(start))),
        }
    }
    if !weighted {
        emit(b"weight", DataToken::bare(b"1"));
    }
    for section in sections {
        let mut words = words(section);
        let named = section.first().is_some_and(|byte| !byte.is_ascii_whitespace());
        let space =
            DataToken::valued(named.then(|| words.next()).flatten().unwrap_or(b"features"), b"namespace")?;
        for word in words {
            let token = DataToken::valued(word, space.text)?;
            let value = space.value.map(|scale| scale * token.value.unwrap_or(1.0)).or(token.value);
            emit(space.text, DataToken { value, ..token });
        }
    }
    Ok(())
}

/// `name:value ...`, or `value:name ...`.
fn slot<'a>(
    line: &'a [u8],
    value_first: bool,
    mut emit: impl FnMut(&[u8], DataToken<'a>),
) -> Result<(), RowError> {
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
fn multislot<'a>(
    line: &'a [u8],
    columns: &[String],
    optional: &[String],
    mut emit: impl FnMut(&[u8], DataToken<'a>),
) -> Result<(), RowError> {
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
