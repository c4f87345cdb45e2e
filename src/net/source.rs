//! A net file's text, and errors that point into it.

use std::io;
use std::path::Path;

use crate::error::{Error, Result};
use crate::os;

pub(super) const MAX_TEXT_BYTES: usize = 16 << 20;

/// Reads a net file saved as UTF-8, with or without a byte-order mark, or as UTF-16 with one.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = os::read_small_file(path, MAX_TEXT_BYTES).map_err(|why| match why.kind() {
        io::ErrorKind::FileTooLarge => too_long().at(path.display()),
        _ => Error::input(format!("cannot read the net file {}: {why}", path.display())),
    })?;
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
        Error::input("this is not UTF-8 text; a net file is text saved as UTF-8 or UTF-16")
            .at(format_args!("{}:{line}", path.display()))
    })
}

pub(super) fn too_long() -> Error {
    Error::input(format!("a net may hold at most {} MiB of text; is this a net file?", MAX_TEXT_BYTES >> 20))
}

/// Byte offsets into the text.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn error(self, message: impl Into<String>) -> NetError {
        NetError { span: self, message: message.into() }
    }
}

/// Something wrong at one place in the text.
pub(super) struct NetError {
    span: Span,
    message: String,
}

impl NetError {
    /// The message under its file, line and column, then the line with carets beneath.
    pub fn into_error(self, text: &str, origin: &str) -> Error {
        const CONTEXT: usize = 60;
        let Span { start, end } = self.span;
        let line_start = text[..start].rfind(['\n', '\r']).map_or(0, |at| at + 1);
        let line_end = text[start..].find(['\n', '\r']).map_or(text.len(), |at| start + at);
        let earlier = &text[..line_start];
        let line = 1 + earlier.matches(['\n', '\r']).count() - earlier.matches("\r\n").count();
        let column = text[line_start..start].chars().count();

        let mut before = printable(text[line_start..start].chars().skip(column.saturating_sub(CONTEXT)));
        if column > CONTEXT {
            before.insert_str(0, "...");
        }
        let marked = printable(text[start..end.min(line_end)].chars().take(CONTEXT));
        let mut rest = printable(text[start..line_end].chars().take(2 * CONTEXT));
        if text[start..line_end].chars().nth(2 * CONTEXT).is_some() {
            rest.push_str("...");
        }
        let margin = " ".repeat(line.to_string().len());
        let (indent, carets) = (" ".repeat(width_of(&before)), "^".repeat(width_of(&marked).max(1)));
        Error::input(format!(
            "{origin}:{line}:{}: {}\n {line} | {before}{rest}\n {margin} | {indent}{carets}",
            column + 1,
            printable(self.message.chars()),
        ))
    }
}

/// Keeps control characters away from the terminal.
pub(super) fn printable(text: impl Iterator<Item = char>) -> String {
    text.map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// How wide a terminal draws `text`: Chinese, Japanese and Korean characters take two cells.
pub(super) fn width_of(text: &str) -> usize {
    let wide = |c| matches!(c, '\u{2e80}'..='\u{a4cf}' | '\u{ac00}'..='\u{d7a3}' | '\u{ff01}'..='\u{ff60}');
    text.chars().map(|c| 1 + usize::from(wide(c))).sum()
}

/// Rows as lines for a terminal, with each column as wide as its widest cell. A row's last cell may run on.
pub(crate) fn aligned(rows: &[impl AsRef<[String]>]) -> String {
    let rows: Vec<&[String]> = rows.iter().map(AsRef::as_ref).collect();
    let width = |column: usize| {
        rows.iter().filter(|row| column + 1 < row.len()).map(|row| width_of(&row[column])).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.iter().map(|row| row.len()).max().unwrap_or(0)).map(width).collect();
    let line = |row: &&[String]| {
        let pad = |(cell, width): (&String, &usize)| {
            cell.clone() + &" ".repeat(width.saturating_sub(width_of(cell)) + 2)
        };
        printable(row.iter().zip(&widths).map(pad).collect::<String>().trim_end().chars()) + "\n"
    };
    rows.iter().map(line).collect()
}
