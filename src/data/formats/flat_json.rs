//! The fast path for what most JSON rows are: one object of numbers, nulls and strings without escapes.
//! Building `serde_json`'s map of such a row takes about as long as scoring it.

use serde_json::value::RawValue;

use super::token::DataToken;
use crate::math::scan;

/// Gives `accept` each field, in the order written. `None`, perhaps after some fields, if `accept` says so,
/// or if the line is anything but such an object.
#[inline(always)]
pub(crate) fn flat_fields(
    line: &[u8],
    mut accept: impl FnMut(&[u8], DataToken<'_>) -> Option<()>,
) -> Option<()> {
    // Without escapes, each quote starts or ends a string. Control bytes are left to the general path.
    let line = line[..=line.iter().rposition(|byte| !b" \r\n".contains(byte))?].strip_suffix(b"}")?;
    let is_odd = line.iter().fold(false, |is_odd, &byte| is_odd | (byte < b' ') | (byte == b'\\'));
    if is_odd || str::from_utf8(line).is_err() {
        return None;
    }
    let mut quotes = scan::positions(line, [b'"']);
    let mut open = quotes.next().filter(|&open| line[..open].trim_ascii() == b"{")?;
    loop {
        let close = quotes.next()?;
        let (name, mut next) = (&line[open + 1..close], quotes.next());
        let after = line[close + 1..next.unwrap_or(line.len())].trim_ascii().strip_prefix(b":")?;
        let token = match next {
            Some(start) if after.is_empty() => {
                let end = quotes.next()?;
                next = quotes.next();
                let rest = line[end + 1..next.unwrap_or(line.len())].trim_ascii();
                matches!((rest, next), (b",", Some(_)) | (b"", None)).then_some(())?;
                DataToken::bare(line[start + 1..end].trim_ascii())
            }
            Some(_) => unquoted(after.strip_suffix(b",")?.trim_ascii())?,
            None => unquoted(after.trim_ascii())?,
        };
        accept(name, token)?;
        let Some(next) = next else { return Some(()) };
        open = next;
    }
}

#[inline(always)]
fn unquoted(value: &[u8]) -> Option<DataToken<'_>> {
    let is_valid = match value {
        b"null" => return Some(DataToken::bare(b"")),
        [] | [b'[' | b'{', ..] => false,
        [b'0'] => true,
        [b'1'..=b'9', digits @ ..] if digits.iter().all(u8::is_ascii_digit) => true,
        _ => serde_json::from_slice::<&RawValue>(value).is_ok(),
    };
    is_valid.then_some(DataToken { is_typed: true, ..DataToken::bare(value) })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::data::formats::{JSONL, LineOptions};
    use crate::data::reading::Reading;
    use crate::math::random;

    type Fields = BTreeMap<Vec<u8>, (Vec<u8>, bool)>;

    fn add(fields: &mut Fields, name: &[u8], token: DataToken<'_>) {
        fields.insert(name.into(), (token.text.into(), token.is_typed));
    }

    #[test]
    fn whatever_it_takes_reads_as_on_the_general_path() {
        const ROW: &str = r#"{"a":120,"é": " x y " , "c" :null,"d":-0.5e3,"e":"","f":true, "g":0}"#;
        const BYTES: &[u8] = b"\"\"\"{}[]:,,  \t\n\x0c\\01.-en\xc3";
        let options = LineOptions {
            reading: Reading::First,
            has_values: false,
            label_weight: false,
            value_first: false,
            columns: &[],
            optional: &[],
        };
        let mut taken = 0;
        for case in 0..30_000 {
            let (mut line, draw) = (Vec::from(ROW), |at, most| random::below(case, at, most as u64) as usize);
            for edit in 0..case % 4 {
                let (at, byte) = (draw(4 * edit, line.len()), BYTES[draw(4 * edit + 1, BYTES.len())]);
                line.splice(at..at + draw(4 * edit + 2, 2), vec![byte; draw(4 * edit + 3, 2)]);
            }
            let (mut fast, mut general) = (Fields::new(), Fields::new());
            let outcome = flat_fields(&line, |name, token| {
                add(&mut fast, name, token);
                Some(())
            });
            assert!(outcome.is_some() || line != ROW.as_bytes());
            if outcome.is_some() {
                let outcome =
                    (JSONL.split)(&line, options, &mut |name, token| add(&mut general, name, token));
                assert_eq!((outcome, fast), (Ok(()), general), "{}", line.escape_ascii());
                taken += usize::from(line != ROW.as_bytes());
            }
        }
        assert!(taken > 1000, "{taken}");
    }
}
