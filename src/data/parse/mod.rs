//! From text to rows: records, then cells or tokens, then numbers and keys.

mod cells;
mod cross;
mod encode;
mod encode_ids;
mod encode_numbers;
mod encoder;
mod fast_path;
mod header;
mod label;
mod line_ends;
mod objects;
mod parser;
mod quoting;
mod ranges;
mod records;
mod row;
mod sequences;
mod side_files;
mod tokens;

pub(super) use cells::{CellSplitter, MAX_COLUMNS};
pub(crate) use encode::clear;
pub(super) use header::TableLayout;
pub(crate) use header::{check_width, first_rows, folded};
pub(crate) use label::LabelReader;
pub(super) use line_ends::count_lines;
pub(crate) use objects::ObjectParser;
pub(super) use parser::{FileParser, ParseScratch, check_text};
pub(crate) use parser::{LineParser, shown_number_style};
pub(crate) use quoting::Separator;
pub(super) use ranges::RangeReader;
pub(super) use records::{CHUNK_BYTES, Chunk, Offset, ReadStatus, RecordSpan, Records};
pub(super) use side_files::{SideFiles, SideValues};
pub(super) use tokens::split_tokens;
