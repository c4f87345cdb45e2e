//! Splits a record of a table into trimmed, unquoted cells.

use super::line_ends::{count_lines, line_end_bytes};
use crate::math::{scan, with_avx2};

pub(crate) const MAX_COLUMNS: usize = 65_536;
/// How far to look for the quote that closes a cell with line breaks.
const MAX_MULTILINE_CELL_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Quoting {
    pub separator: u8,
}

pub(super) enum Quoted {
    /// The cell's bytes up to and with its closing quote, and the line ends among them.
    Closed { length: usize, lines: u64 },
    /// More text is needed to tell.
    Unfinished,
    /// The quote does not enclose the cell.
    Stray,
}

impl Quoting {
    /// Programs that write with tabs or control characters seldom quote, so a quote there may be plain text.
    fn is_lax(self) -> bool {
        self.separator.is_ascii_control()
    }

    fn is_padding(self, byte: u8) -> bool {
        matches!(byte, b' ' | b'\t') && byte != self.separator
    }

    /// Whether a quote after this much of a record starts a cell.
    pub(super) fn opens(self, before: &[u8]) -> bool {
        before.iter().rfind(|&&byte| !self.is_padding(byte)).is_none_or(|&byte| byte == self.separator)
    }

    /// Finds the end of the cell whose opening quote starts `text`. `ended` says that no text follows.
    pub(super) fn close(self, text: &[u8], ended: bool) -> Quoted {
        let (mut at, mut breaks, mut separators) = (1, false, false);
        while let Some(&byte) = text.get(at) {
            at += 1;
            breaks |= matches!(byte, b'\r' | b'\n');
            separators |= byte == self.separator;
            // Two stray quotes could pass for one cell, and swallow the rows between them.
            if breaks && (at > MAX_MULTILINE_CELL_BYTES || (separators && self.is_lax())) {
                return Quoted::Stray;
            }
            if byte == b'"' && text.get(at) == Some(&b'"') {
                at += 1;
            } else if byte == b'"' {
                return match text[at..].iter().find(|&&byte| !self.is_padding(byte)) {
                    None if !ended => Quoted::Unfinished,
                    Some(&next) if next != self.separator && !b"\r\n".contains(&next) => Quoted::Stray,
                    _ => Quoted::Closed {
                        length: at,
                        lines: if breaks { count_lines(&text[..at]) } else { 0 },
                    },
                };
            }
        }
        if ended { Quoted::Stray } else { Quoted::Unfinished }
    }

    /// Whether all cells are empty.
    pub fn is_blank(self, record: &[u8]) -> bool {
        let empty = |cell: &[u8]| matches!(cell.trim_ascii(), b"" | b"\"\"" | b"\x1a");
        record.first().is_none_or(|&first| {
            (first <= b'"' || first == self.separator)
                && record.split(|&byte| byte == self.separator).all(empty)
        })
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

/// One record's cells. Cell `i` lies between the separators at `bounds[i]` and `bounds[i + 1]`.
#[derive(Clone, Copy)]
pub(crate) struct SplitRow<'a> {
    /// Runs on past the record where it can, so that a short cell can be loaded as one word.
    pub(super) text: &'a [u8],
    pub(super) bounds: &'a [u32],
    /// The cell whose opening quote is never closed.
    pub(super) unclosed: Option<usize>,
}

impl<'a> SplitRow<'a> {
    pub fn len(self) -> usize {
        self.bounds.len() - 1
    }

    #[inline]
    pub fn cell(self, cell: usize) -> &'a [u8] {
        &self.text[self.bounds[cell].wrapping_add(1) as usize..self.bounds[cell + 1] as usize]
    }

    pub fn cells(self) -> impl DoubleEndedIterator<Item = &'a [u8]> + ExactSizeIterator {
        (0..self.len()).map(move |cell| self.cell(cell))
    }

    pub fn filled(self) -> usize {
        self.cells().filter(|cell| !cell.is_empty()).count()
    }

    pub fn texts(self) -> Vec<String> {
        self.cells().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect()
    }
}

/// Scratch memory for splitting.
#[derive(Default)]
pub(crate) struct CellSplitter {
    bounds: Vec<u32>,
    cleaned: Vec<u8>,
}

impl CellSplitter {
    /// Splits the record that is the first `length` bytes of `text`. Gives up some way past `most` cells.
    #[inline]
    pub fn split<'a>(
        &'a mut self,
        text: &'a [u8],
        length: usize,
        quoting: Quoting,
        most: usize,
    ) -> SplitRow<'a> {
        match with_avx2(
            #[inline(always)]
            || self.split_plain(text, length, quoting.separator, most),
        ) {
            Some(cells) => SplitRow { text, bounds: &self.bounds[..=cells], unclosed: None },
            None => self.split_untidy(&text[..length], quoting, most, true),
        }
    }

    pub fn split_all<'a>(&'a mut self, record: &'a [u8], quoting: Quoting) -> SplitRow<'a> {
        self.split(record, record.len(), quoting, MAX_COLUMNS)
    }

    /// Counts the cells, unless one needs trimming or unquoting.
    #[inline(always)]
    fn split_plain(&mut self, text: &[u8], length: usize, separator: u8, most: usize) -> Option<usize> {
        let room = most.min(length) + 2 * 64 + 2;
        if self.bounds.len() < room {
            self.bounds.resize(room, 0);
        }
        self.bounds[0] = u32::MAX;
        let (mut cells, mut start, mut padded) = (1, 0, [0; 64]);
        let (mut after_separator, mut after_space) = (1, 0);
        while start < length && cells <= most {
            let block = text[start..].first_chunk().unwrap_or_else(|| {
                padded[..text.len() - start].copy_from_slice(&text[start..]);
                &padded
            });
            let inside = !u64::MAX.unbounded_shl((length - start) as u32);
            let mut separators = scan::mask(block, separator) & inside;
            let suspects = scan::mask_of_any(block, *b" \t\"") & inside & !separators;
            let ends = separators | !inside;
            if suspects & (separators << 1 | after_separator | ends >> 1) | (after_space & ends) != 0 {
                return None;
            }
            (after_separator, after_space) = (separators >> 63, suspects >> 63);
            let count = separators.count_ones() as usize;
            // Eight at a time and with no test between, since their number cannot be predicted.
            for eight in self.bounds[cells..].as_chunks_mut::<8>().0.iter_mut().take(count.div_ceil(8)) {
                for bound in eight {
                    *bound = start as u32 + separators.trailing_zeros();
                    separators &= separators.wrapping_sub(1);
                }
            }
            (cells, start) = (cells + count, start + 64);
        }
        self.bounds[cells] = length as u32;
        (after_space == 0).then_some(cells)
    }

    /// Splits with quotes taken as plain text, where the format leaves that open.
    pub(super) fn split_literally(&mut self, record: &[u8], quoting: Quoting, most: usize) -> SplitRow<'_> {
        self.split_untidy(record, quoting, most, !quoting.is_lax())
    }

    /// Copies the cells' clean text, so that it can be read as that of a tidy record.
    #[inline(never)]
    fn split_untidy(&mut self, mut rest: &[u8], quoting: Quoting, most: usize, quotes: bool) -> SplitRow<'_> {
        self.cleaned.clear();
        self.bounds.clear();
        self.bounds.push(u32::MAX);
        let mut unclosed = None;
        loop {
            rest = &rest[rest.iter().take_while(|&&byte| quoting.is_padding(byte)).count()..];
            let opens = quotes && rest.first() == Some(&b'"');
            let enclosed = match opens.then(|| quoting.close(rest, true)) {
                Some(Quoted::Closed { length, .. }) => length,
                _ => 0,
            };
            let end = rest[enclosed..].iter().position(|&byte| byte == quoting.separator);
            let cell = &rest[..end.map_or(rest.len(), |end| enclosed + end)];
            if enclosed > 0 {
                unescape(cell[1..enclosed - 1].trim_ascii(), &mut self.cleaned);
            } else {
                if opens && !quoting.is_lax() && !cell[1..].contains(&b'"') {
                    unclosed.get_or_insert(self.bounds.len() - 1);
                }
                self.cleaned.extend_from_slice(cell.trim_ascii_end());
            }
            self.bounds.push(self.cleaned.len() as u32);
            self.cleaned.push(quoting.separator);
            if end.is_none() || self.bounds.len() > most + 64 {
                break;
            }
            rest = &rest[cell.len() + 1..];
        }
        self.cleaned.extend([0; 8]);
        SplitRow { text: &self.cleaned, bounds: &self.bounds, unclosed }
    }
}

/// Undoubles quotes, and writes every kind of line end as a line feed.
fn unescape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = text.iter().position(|byte| matches!(byte, b'"' | b'\r')) {
        out.extend_from_slice(&text[..at]);
        out.push(if text[at] == b'"' { b'"' } else { b'\n' });
        let passed = if text[at] == b'"' { 2 } else { line_end_bytes(&text[at..]) };
        text = text.get(at + passed..).unwrap_or_default();
    }
    out.extend_from_slice(text);
}
