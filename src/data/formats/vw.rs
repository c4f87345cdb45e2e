//! Vowpal Wabbit's `label weight base 'tag|namespace:scale feature:value ... |namespace ...`.

use super::token::{DataToken, Emit, LineOptions, LineSyntax, split_at_colon, words};
use crate::data::cell::{Number, NumberStyle, read_number};
use crate::data::message::{RowError, quoted};
use crate::data::reading::Reading;

pub(super) const VW: LineSyntax = LineSyntax { split, has_values: true };

fn split(line: &[u8], LineOptions { reading, .. }: LineOptions<'_>, emit: Emit<'_>) -> Result<(), RowError> {
    let is_label_alone =
        || reading != Reading::First && words(line).all(|word| number(word).value().is_some());
    if !line.contains(&b'|') && !is_label_alone() {
        return Err(format!("{} has no | before its features; check data(format=...)", quoted(line)));
    }
    let mut sections = line.split(|&byte| byte == b'|');
    let start = sections.next().unwrap_or_default();
    let touches_bar =
        start.len() < line.len() && start.last().is_some_and(|byte| !byte.is_ascii_whitespace());
    let has_tag = split_start(start, touches_bar, emit)?;
    for section in sections {
        let mut words = words(section);
        let named = section.first().is_some_and(|byte| !byte.is_ascii_whitespace());
        let space =
            DataToken::valued(named.then(|| words.next()).flatten().unwrap_or(b"features"), b"namespace")?;
        let column: &[u8] = match space.text {
            name if reading == Reading::First => name,
            b"" => b"features",
            b"label" => b"|label",
            b"weight" => b"|weight",
            b"base" => b"|base",
            b"tag" => b"|tag",
            name => name,
        };
        // A net that says `ids(tag)` of lines without a tag can only mean the namespace.
        let is_also_tag = column == b"|tag" && !has_tag;
        let (mut anonymous, mut place) = (0.., String::new());
        for word in words {
            let mut token = match DataToken::valued(word, column) {
                Err(_) if reading != Reading::First && has_text_value(word) => DataToken::bare(word),
                token => token?,
            };
            if token.text.is_empty() && reading != Reading::First {
                place.clone_from(&anonymous.next().unwrap_or(0u64).to_string());
                token.text = place.as_bytes();
            }
            token.value = space.value.map(|scale| scale * token.value.unwrap_or(1.0)).or(token.value);
            emit(column, token);
            if is_also_tag {
                emit(b"tag", token);
            }
        }
    }
    Ok(())
}

/// What stands before the first bar. Tells whether it has a tag.
fn split_start(start: &[u8], touches_bar: bool, emit: Emit<'_>) -> Result<bool, RowError> {
    let (count, mut has_weight, mut has_tag) = (words(start).count(), false, false);
    for (index, word) in words(start).enumerate() {
        match index {
            _ if index + 1 == count && (touches_bar || word[0] == b'\'') => {
                has_tag = true;
                emit(b"tag", DataToken::bare(word.strip_prefix(b"'").unwrap_or(word)));
            }
            0 => emit(b"label", DataToken::bare(word)),
            1 => {
                has_weight = true;
                emit(b"weight", DataToken::bare(word));
            }
            2 => emit(b"base", DataToken::bare(word)),
            _ => return Err(format!("{} is more than a label, a weight, a base and a tag", quoted(start))),
        }
    }
    if !has_weight {
        emit(b"weight", DataToken::bare(b"1"));
    }
    Ok(has_tag)
}

fn number(text: &[u8]) -> Number {
    read_number(text, NumberStyle::PLAIN)
}

/// Such as `city:paris`, which is one feature.
fn has_text_value(word: &[u8]) -> bool {
    split_at_colon(word).is_some_and(|(_, value)| number(value) == Number::Text)
}
