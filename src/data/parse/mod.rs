//! From text to rows: records, then cells or tokens, then numbers and keys.

mod cells;
mod encode;
mod encoder;
mod fast_path;
mod header;
mod label;
mod lists;
mod number;
mod parser;
mod records;
mod tokens;

pub(super) use cells::CellSplitter;
pub(super) use encode::clear;
pub(super) use header::TableLayout;
pub(crate) use header::{MAX_COLUMNS, first_rows, folded};
pub(crate) use lists::vector_items;
pub(super) use number::shows_decimal_comma;
pub(crate) use number::{Commas, Number, read_number};
pub(crate) use parser::LineParser;
pub(super) use parser::{FileParser, ParseScratch, check_text};
pub(super) use records::{Chunk, Offset, ReadStatus, Records, count_lines};
pub(super) use tokens::split_tokens;

/// Users' text for a message: in quotes, short, and with control characters spelled out.
pub(crate) fn quoted(text: &[u8]) -> String {
    const MAX_SHOWN_BYTES: usize = 80;
    let mut out = String::from('"');
    for letter in String::from_utf8_lossy(&text[..text.len().min(MAX_SHOWN_BYTES)]).chars() {
        if letter == '\'' { out.push(letter) } else { out.extend(letter.escape_debug()) }
    }
    out + if text.len() > MAX_SHOWN_BYTES { "...\"" } else { "\"" }
}

/// Why a row is bad. The reader adds the file and the line.
pub(super) type RowError = String;
