//! Where a table's cells and records end: separators, quotes, and what escapes them.

use super::line_ends::{count_lines, line_end_bytes};
use crate::data::reading::Reading;
use crate::math::scan;

/// How far to look for the quote that closes a cell with line breaks.
const MAX_MULTILINE_CELL_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Separator {
    bytes: [u8; 4],
    length: u8,
}

impl Separator {
    pub const RULE: &str =
        r#"a character, or up to 4 bytes, without a quote or a line end, such as ",", "\t" or "::""#;

    pub fn new(text: &str) -> Option<Self> {
        // Cells are trimmed, so spaces around the separator say nothing.
        let text = Some(text.trim_matches(' ')).filter(|text| !text.is_empty()).unwrap_or(text);
        let mut bytes = [0; 4];
        bytes.get_mut(..text.len())?.copy_from_slice(text.as_bytes());
        (!text.is_empty() && !text.contains(['"', '\r', '\n', '\0']))
            .then_some(Self { bytes, length: text.len() as u8 })
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }

    /// The separator, unless it is longer.
    #[inline]
    pub(super) fn byte(self) -> Option<u8> {
        (self.length == 1).then_some(self.bytes[0])
    }

    #[inline]
    pub(super) fn find(self, text: &[u8]) -> Option<usize> {
        match self.byte() {
            Some(separator) => text.iter().position(|&byte| byte == separator),
            None => text.windows(self.length.into()).position(|window| window == self.as_bytes()),
        }
    }

    #[inline]
    fn starts(self, text: &[u8]) -> bool {
        text.first() == Some(&self.bytes[0]) && (self.length == 1 || text.starts_with(self.as_bytes()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Quoting {
    pub separator: Separator,
    /// Whether `\"` may be a quote within a cell, as Spark and MySQL write it.
    pub(super) backslashes: bool,
    /// A record of so many empty cells is a row. Zero for none.
    pub(super) empty_row_widths: [usize; 2],
}

#[derive(Clone, Copy)]
pub(super) enum Quoted {
    /// The cell's bytes up to and with its closing quote, and the line ends among them.
    Closed { length: usize, lines: u64 },
    /// More text is needed to tell.
    Unfinished,
    /// The quote does not enclose the cell.
    Stray,
}

impl Quoting {
    pub(super) fn new(separator: Separator, reading: Reading) -> Self {
        Self { separator, backslashes: reading != Reading::First, empty_row_widths: [0; 2] }
    }

    /// Programs that write with tabs, control characters or `::` seldom quote, so a quote there may be plain text.
    pub(super) fn is_lax(self) -> bool {
        self.separator.byte().is_none_or(|byte| byte.is_ascii_control())
    }

    pub(super) fn is_padding(self, byte: u8) -> bool {
        matches!(byte, b' ' | b'\t') && byte != self.separator.bytes[0]
    }

    /// Whether a quote after this much of a record starts a cell.
    pub(super) fn opens(self, before: &[u8]) -> bool {
        let Some(last) = before.iter().rposition(|&byte| !self.is_padding(byte)) else { return true };
        (last + 1)
            .checked_sub(self.separator.length.into())
            .is_some_and(|at| self.separator.starts(&before[at..]))
    }

    /// Finds the end of the cell whose opening quote starts `text`. `ended` says that no text follows.
    #[inline]
    pub(super) fn close(self, text: &[u8], ended: bool) -> Quoted {
        self.enclose(text, ended).0
    }

    /// As `close`, and whether backslashes escape the cell's quotes. They do if that ends the cell on its own line,
    /// or if nothing else ends it.
    #[inline(always)]
    pub(super) fn enclose(self, text: &[u8], ended: bool) -> (Quoted, bool) {
        // Nearly every cell has no escape and no line end, and a separator follows it.
        let plain = text[1..].iter().position(|byte| matches!(byte, b'"' | b'\\' | b'\r' | b'\n'));
        match plain.map(|plain| (plain + 2, &text[1 + plain..])) {
            Some((length, &[b'"', next, ..])) if Some(next) == self.separator.byte() => {
                (Quoted::Closed { length, lines: 0 }, false)
            }
            _ => self.enclose_with_escapes(text, ended),
        }
    }

    #[inline(never)]
    fn enclose_with_escapes(self, text: &[u8], ended: bool) -> (Quoted, bool) {
        let mut met_backslash = false;
        let doubled = self.scan::<false>(text, ended, &mut met_backslash);
        if !(met_backslash && self.backslashes) {
            return (doubled, false);
        }
        let is_one_line = || scan::positions(text, *b"\r\n").next().is_none();
        match (self.scan::<true>(text, ended, &mut met_backslash), doubled) {
            (Quoted::Closed { length, .. }, Quoted::Closed { length: same, .. }) if length == same => {
                (doubled, false)
            }
            (escaped @ Quoted::Closed { lines: 0, .. }, _) | (escaped, Quoted::Stray) => (escaped, true),
            (Quoted::Unfinished, _) if is_one_line() => (Quoted::Unfinished, false),
            _ => (doubled, false),
        }
    }

    /// `met_backslash` is set if one stands before a quote.
    #[inline]
    fn scan<const BACKSLASHES: bool>(self, text: &[u8], ended: bool, met_backslash: &mut bool) -> Quoted {
        let mut at = 1;
        let (mut breaks, mut separators) = (false, false);
        while let Some(&byte) = text.get(at) {
            at += 1;
            breaks |= matches!(byte, b'\r' | b'\n');
            separators |= byte == self.separator.bytes[0];
            // Two stray quotes could pass for one cell, and swallow the rows between them.
            if breaks && (at > MAX_MULTILINE_CELL_BYTES || (separators && self.is_lax())) {
                return Quoted::Stray;
            }
            if BACKSLASHES && byte == b'\\' && matches!(text.get(at), Some(b'"' | b'\\')) {
                at += 1;
            } else if byte == b'"' {
                *met_backslash |= text[at - 2] == b'\\';
                if !BACKSLASHES && text.get(at) == Some(&b'"') {
                    at += 1;
                    continue;
                }
                let rest = &text[at + text[at..].iter().take_while(|&&byte| self.is_padding(byte)).count()..];
                let is_end =
                    matches!(rest.first(), None | Some(b'\r' | b'\n')) || self.separator.starts(rest);
                return if !ended
                    && rest.len() < self.separator.length.into()
                    && self.separator.as_bytes().starts_with(rest)
                {
                    Quoted::Unfinished
                } else if is_end {
                    Quoted::Closed { length: at, lines: if breaks { count_lines(&text[..at]) } else { 0 } }
                } else {
                    Quoted::Stray
                };
            }
        }
        if ended { Quoted::Stray } else { Quoted::Unfinished }
    }

    /// Whether the record is no row, since all its cells are empty.
    #[inline]
    pub fn is_blank(self, record: &[u8]) -> bool {
        record.first().is_none_or(|&first| first <= b'"' || first == self.separator.bytes[0])
            && self
                .empty_cells(record)
                .is_some_and(|cells| !self.empty_row_widths.contains(&cells) || record == b"\x1a")
    }

    /// How many cells a record has, if all are empty.
    pub(super) fn empty_cells(self, mut record: &[u8]) -> Option<usize> {
        for cells in 1.. {
            let end = self.separator.find(record);
            if !matches!(record[..end.unwrap_or(record.len())].trim_ascii(), b"" | b"\"\"" | b"\x1a") {
                break;
            }
            let Some(end) = end else { return Some(cells) };
            record = &record[end + self.separator.as_bytes().len()..];
        }
        None
    }

    /// The length of the record that starts the text, and that with its line end.
    pub(super) fn measure(self, text: &[u8]) -> (usize, usize) {
        let mut passed = 0;
        for at in scan::positions(text, *b"\r\n\"") {
            if at >= passed && text[at] != b'"' {
                return (at, at + line_end_bytes(&text[at..]));
            }
            if at >= passed
                && self.opens(&text[..at])
                && let Quoted::Closed { length, .. } = self.close(&text[at..], true)
            {
                passed = at + length;
            }
        }
        (text.len(), text.len())
    }
}

/// Copies a quoted cell's inside without its escapes, and writes every kind of line end as a line feed.
#[inline]
pub(super) fn unescape(mut text: &[u8], has_backslashes: bool, out: &mut Vec<u8>) {
    let escape = if has_backslashes { b'\\' } else { b'"' };
    while let Some(at) = text.iter().position(|&byte| byte == escape || byte == b'\r') {
        out.extend_from_slice(&text[..at]);
        let (byte, passed) = match text[at..] {
            [b'\r', ..] => (b'\n', line_end_bytes(&text[at..])),
            [_, next, ..] if next == b'"' || next == escape => (next, 2),
            _ => (escape, 1),
        };
        out.push(byte);
        text = &text[at + passed..];
    }
    out.extend_from_slice(text);
}
