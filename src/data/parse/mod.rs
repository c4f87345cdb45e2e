//! From text to rows: records, then cells or tokens, then numbers and keys.

mod cells;
mod encode;
mod encoder;
mod fast_path;
mod header;
mod label;
mod line_ends;
mod lists;
mod parser;
mod records;
mod row;

pub(super) use cells::{CellSplitter, MAX_COLUMNS};
pub(super) use encode::clear;
pub(super) use header::TableLayout;
pub(crate) use header::{check_width, first_rows, folded};
pub(super) use line_ends::count_lines;
pub(crate) use lists::vector_items;
pub(crate) use parser::LineParser;
pub(super) use parser::{FileParser, ParseScratch, check_text, split_tokens};
pub(super) use records::{Chunk, Offset, ReadStatus, Records};
