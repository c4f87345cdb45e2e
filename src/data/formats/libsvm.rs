//! libsvm's `label qid:n index:value ... # comment`, and libffm's `label field:index:value ...`.

use super::token::{DataToken, Emit, LineOptions, LineSyntax, split_at_colon, words};
use crate::data::cell::{NumberStyle, read_number};
use crate::data::message::{RowError, quoted};
use crate::data::reading::Reading;
use crate::math::scan;

pub(super) const LIBSVM: LineSyntax =
    LineSyntax { split: |line, options, emit| split(line, false, options, emit), has_values: true };
pub(super) const LIBFFM: LineSyntax =
    LineSyntax { split: |line, options, emit| split(line, true, options, emit), ..LIBSVM };

fn split(line: &[u8], fields: bool, options: LineOptions<'_>, emit: Emit<'_>) -> Result<(), RowError> {
    let line = &line[..scan::positions(line, *b"#").next().unwrap_or(line.len())];
    for (index, word) in words(line).enumerate() {
        match split_at_colon(word) {
            None if index == 0 && !word.contains(&b',') => emit(b"label", DataToken::bare(word)),
            Some((label, weight))
                if index == 0 && options.label_weight && !weight.contains(&b':') && label != b"qid" =>
            {
                emit(b"label", DataToken::bare(label));
                emit(b"weight", DataToken::bare(weight));
            }
            Some((b"weight", weight)) if options.reading != Reading::First && !weight.contains(&b':') => {
                emit(b"weight", DataToken::bare(weight));
            }
            Some((b"qid", query)) => emit(b"qid", DataToken::bare(query)),
            Some((field, rest)) if fields && rest.contains(&b':') => {
                emit(field, DataToken::valued(rest, field)?)
            }
            Some((id @ [_, ..], _)) if !fields => {
                emit(b"features", DataToken::valued_at(word, id.len(), b"features")?)
            }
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

/// Whether the lines start with XGBoost's `label:weight`, rather than with a label or, lacking one, a feature.
/// A feature's index is a whole number without a sign, differs from the next one's, and is not always 0 or 1.
pub(crate) fn has_label_weights(head: &[u8]) -> bool {
    let number = |text| read_number(text, NumberStyle::PLAIN).value();
    let (mut pairs, mut is_shown, mut are_classes, mut weights_differ) = (0, false, true, false);
    for line in head.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.starts_with(b"#")) {
        let mut words = words(line).map(split_at_colon);
        let Some(Some((label, weight))) = words.next() else { continue };
        let (Some(value), Some(weight)) = (number(label), number(weight)) else { continue };
        let next = words.next().flatten();
        pairs += 1;
        is_shown |= !label.iter().all(u8::is_ascii_digit)
            || next.is_some_and(|(index, rest)| index == b"qid" || index == label || rest.contains(&b':'));
        are_classes &= value == 0.0 || value == 1.0;
        weights_differ |= weight != 1.0;
    }
    is_shown || (pairs >= 20 && are_classes && weights_differ)
}
