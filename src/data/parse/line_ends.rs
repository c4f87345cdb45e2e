//! Lines end in LF, CRLF or CR.

use crate::math::scan;

pub(super) fn line_end_bytes(text: &[u8]) -> usize {
    1 + usize::from(text.starts_with(b"\r\n"))
}

/// How many line ends there are, CRLF being one.
pub(crate) fn count_lines(text: &[u8]) -> u64 {
    scan::positions(text, *b"\r\n").filter(|&at| !text[at..].starts_with(b"\r\n")).count() as u64
}
