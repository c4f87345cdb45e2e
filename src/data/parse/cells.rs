//! Splits a record of a table into trimmed, unquoted cells.

use super::quoting::{Quoted, Quoting, unescape};
use crate::math::{scan, with_avx2};

pub(crate) const MAX_COLUMNS: usize = 65_536;

/// One record's cells. Cell `i` lies between the separators at `bounds[i]` and `bounds[i + 1]`.
#[derive(Clone, Copy)]
pub(crate) struct SplitRow<'a> {
    /// Runs on past the record where it can, so that a short cell can be loaded as one word.
    pub(super) text: &'a [u8],
    pub(super) bounds: &'a [u32],
    /// The cell whose opening quote is never closed.
    pub(super) unclosed: Option<usize>,
    /// Whether a backslash was taken for an escape, though a later cell has a quote that nothing escapes.
    pub(super) has_doubtful_escapes: bool,
    /// False only if no cell holds a comma.
    pub(super) has_commas: bool,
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
        let plain = quoting.separator.byte().and_then(|separator| {
            with_avx2(
                #[inline(always)]
                || self.split_plain(text, length, separator, most),
            )
        });
        match plain {
            Some((cells, has_commas)) => SplitRow {
                text,
                bounds: &self.bounds[..=cells],
                unclosed: None,
                has_doubtful_escapes: false,
                has_commas,
            },
            None => self.split_untidy(&text[..length], quoting, most, true),
        }
    }

    pub fn split_all<'a>(&'a mut self, record: &'a [u8], quoting: Quoting) -> SplitRow<'a> {
        self.split(record, record.len(), quoting, MAX_COLUMNS)
    }

    /// Counts the cells and tells whether any holds a comma, unless one needs trimming or unquoting.
    #[inline(always)]
    fn split_plain(
        &mut self,
        text: &[u8],
        length: usize,
        separator: u8,
        most: usize,
    ) -> Option<(usize, bool)> {
        let room = most.min(length) + 2 * 64 + 2;
        if self.bounds.len() < room {
            self.bounds.resize(room, 0);
        }
        self.bounds[0] = u32::MAX;
        let (mut cells, mut start, mut padded) = (1, 0, [0; 64]);
        let (mut after_separator, mut after_space, mut commas) = (1, 0, 0);
        while start < length && cells <= most {
            let block = text[start..].first_chunk().unwrap_or_else(|| {
                padded[..text.len() - start].copy_from_slice(&text[start..]);
                &padded
            });
            let inside = !u64::MAX.unbounded_shl((length - start) as u32);
            let mut separators = scan::mask(block, separator) & inside;
            let suspects = scan::mask_of_any(block, *b" \t\"") & inside & !separators;
            let ends = separators | !inside;
            commas |= scan::mask(block, b',') & !ends;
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
        (after_space == 0).then_some((cells, commas != 0))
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
        let (mut unclosed, mut has_escapes, mut has_bare_quotes) = (None, false, false);
        loop {
            rest = &rest[rest.iter().take_while(|&&byte| quoting.is_padding(byte)).count()..];
            let opens = quotes && rest.first() == Some(&b'"');
            let (enclosed, has_backslashes) = match opens.then(|| quoting.enclose(rest, true)) {
                Some((Quoted::Closed { length, .. }, has_backslashes)) => (length, has_backslashes),
                _ => (0, false),
            };
            let end = quoting.separator.find(&rest[enclosed..]);
            let cell = &rest[..end.map_or(rest.len(), |end| enclosed + end)];
            if enclosed > 0 {
                has_escapes |= has_backslashes;
                unescape(cell[1..enclosed - 1].trim_ascii(), has_backslashes, &mut self.cleaned);
            } else {
                if opens && !quoting.is_lax() && !cell[1..].contains(&b'"') {
                    unclosed.get_or_insert(self.bounds.len() - 1);
                }
                has_bare_quotes |= has_escapes && cell.contains(&b'"');
                self.cleaned.extend_from_slice(cell.trim_ascii_end());
            }
            self.bounds.push(self.cleaned.len() as u32);
            self.cleaned.push(0);
            if end.is_none() || self.bounds.len() > most + 64 {
                break;
            }
            rest = &rest[cell.len() + quoting.separator.as_bytes().len()..];
        }
        self.cleaned.extend([0; 8]);
        SplitRow {
            text: &self.cleaned,
            bounds: &self.bounds,
            unclosed,
            has_doubtful_escapes: has_bare_quotes,
            has_commas: self.cleaned.contains(&b','),
        }
    }
}
