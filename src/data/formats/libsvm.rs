//! libsvm's `label qid:n index:value ... # comment`, and libffm's `label field:index:value ...`.

use super::token::{DataToken, Emit, LineSyntax, split_at_colon, words};
use crate::data::message::{RowError, quoted};

pub(super) const LIBSVM: LineSyntax =
    LineSyntax { split: |line, _, emit| split(line, false, emit), has_values: true };
pub(super) const LIBFFM: LineSyntax = LineSyntax { split: |line, _, emit| split(line, true, emit), ..LIBSVM };

fn split(line: &[u8], fields: bool, emit: Emit<'_>) -> Result<(), RowError> {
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
