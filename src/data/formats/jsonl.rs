//! JSON Lines: an object a line, whose fields are the columns.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::token::{DataToken, Emit, LineOptions, LineSyntax, words};
use crate::data::message::{RowError, quoted};

pub(crate) const JSONL: LineSyntax = LineSyntax { split, has_values: false };

/// Each level is parsed once more than the one around it.
const MAX_DEPTH: usize = 16;

/// Values stay text, so that a number keeps the digits that make it an id.
type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// Whether the text starts with a line that is a JSON object.
pub(crate) fn starts_with_object(text: &[u8]) -> bool {
    let line = text.trim_ascii_start().split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    serde_json::from_slice::<Fields<'_>>(&nan_as_null(line)).is_ok_and(|fields| !fields.is_empty())
}

fn split(line: &[u8], options: LineOptions<'_>, emit: Emit<'_>) -> Result<(), RowError> {
    let (mut flattener, mended) = (Flattener { emit, has_values: options.has_values }, OnceCell::new());
    // Names without escapes can be borrowed, which is much quicker.
    if let Ok(Ok(fields)) = str::from_utf8(line).map(serde_json::from_str::<BTreeMap<&str, &RawValue>>) {
        return fields.iter().try_for_each(|(name, value)| flattener.add(name, value, false, 0));
    }
    let fields: Fields<'_> = serde_json::from_slice(line)
        .or_else(|_| serde_json::from_slice(mended.get_or_init(|| nan_as_null(line))))
        .map_err(|error| format!("{} is not one whole JSON object: {}", quoted(line), cause(&error)))?;
    fields.iter().try_for_each(|(name, value)| flattener.add(name, value, false, 0))
}

/// Python writes a missing number as `NaN`, which JSON does not have.
fn nan_as_null(mut line: &[u8]) -> Vec<u8> {
    let (mut mended, mut in_string) = (Vec::new(), false);
    while let Some(&byte) = line.first() {
        let (taken, written) = match line {
            [b'N', b'a', b'N', ..] if !in_string => (3, &b"null"[..]),
            [b'\\', _, ..] => (2, &line[..2]),
            _ => (1, &line[..1]),
        };
        in_string ^= byte == b'"';
        mended.extend_from_slice(written);
        line = &line[taken..];
    }
    mended
}

/// The reader knows the true line.
fn cause(error: &serde_json::Error) -> String {
    error.to_string().replace("at line 1 column", "at byte")
}

struct Flattener<'e> {
    emit: Emit<'e>,
    /// Whether the row stands for one of a format whose ids have values.
    has_values: bool,
}

impl Flattener<'_> {
    fn add(&mut self, name: &str, value: &RawValue, is_item: bool, depth: usize) -> Result<(), RowError> {
        let at_column = |problem: String| format!("column {}: {problem}", quoted(name.as_bytes()));
        let invalid = |error| at_column(cause(&error));
        if depth > MAX_DEPTH {
            return Err(at_column(format!("it is nested deeper than the limit of {MAX_DEPTH} levels")));
        }
        let (json, column) = (value.get(), name.as_bytes());
        let token = |text| DataToken { is_item, ..DataToken::bare(text) };
        match json.as_bytes()[0] {
            b'{' => {
                for (field, value) in serde_json::from_str::<Fields<'_>>(json).map_err(invalid)? {
                    if self.has_values {
                        let value = Some(serde_json::from_str(value.get()).map_err(invalid)?);
                        (self.emit)(column, DataToken { value, ..DataToken::bare(field.as_bytes()) });
                    } else {
                        self.add(&format!("{name}.{field}"), value, is_item, depth + 1)?;
                    }
                }
            }
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(json).map_err(invalid)?;
                if items.is_empty() {
                    (self.emit)(column, DataToken { is_item: true, ..token(b"") });
                }
                items.iter().try_for_each(|item| self.add(name, item, true, depth + 1))?;
            }
            b'"' => {
                let text = match json.contains('\\') {
                    true => Cow::Owned(serde_json::from_str(json).map_err(invalid)?),
                    false => Cow::Borrowed(&json[1..json.len() - 1]),
                };
                if self.has_values {
                    for word in words(text.as_bytes()) {
                        (self.emit)(column, DataToken::valued(word, column)?);
                    }
                } else {
                    (self.emit)(
                        column,
                        DataToken { is_item, ..DataToken::bare(text.trim_ascii().as_bytes()) },
                    );
                }
            }
            b'n' => (self.emit)(column, token(b"")),
            _ => (self.emit)(column, DataToken { is_typed: true, ..token(json.as_bytes()) }),
        }
        Ok(())
    }
}
