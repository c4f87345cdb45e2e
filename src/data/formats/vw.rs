//! Vowpal Wabbit's `label weight base 'tag|namespace:scale feature:value ... |namespace ...`.

use super::token::{DataToken, Emit, LineSyntax, words};
use crate::data::message::{RowError, quoted};

pub(super) const VW: LineSyntax = LineSyntax { split: |line, _, emit| split(line, emit), has_values: true };

fn split(line: &[u8], emit: Emit<'_>) -> Result<(), RowError> {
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
