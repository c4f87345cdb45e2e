//! A Parquet row as one record, so that it can be sampled as a line of text is.
//! Each token's text is followed by one of three bytes that UTF-8 never has.

use crate::data::formats::DataToken;
use crate::data::parquet::{ColumnCells, Leaf};

const ITEM_END: u8 = 0xfd;
const LIST_END: u8 = 0xfe;
const CELL_END: u8 = 0xff;

pub(super) fn ends_token(byte: u8) -> bool {
    byte >= ITEM_END
}

pub(super) fn pack(leaves: &[Leaf], columns: &[ColumnCells], row: usize, record: &mut Vec<u8>) {
    let mut scratch = Vec::new();
    record.clear();
    for (leaf, cells) in leaves.iter().zip(columns) {
        let mut end = CELL_END;
        cells.each_token(leaf, row, &mut scratch, |token| {
            record.extend_from_slice(String::from_utf8_lossy(token.text).as_bytes());
            record.push(ITEM_END);
            end = if token.is_item { LIST_END } else { CELL_END };
        });
        record.pop();
        record.push(end);
    }
}

/// Gives `emit` each token, with its column's name.
pub(super) fn unpack(leaves: &[Leaf], record: &[u8], mut emit: impl FnMut(&[u8], DataToken<'_>)) {
    let mut column = 0;
    for (&end, text) in record.split_inclusive(|&byte| ends_token(byte)).filter_map(<[u8]>::split_last) {
        let leaf = &leaves[column];
        emit(
            leaf.name.as_bytes(),
            DataToken { text, value: None, is_item: end != CELL_END, is_typed: leaf.is_typed() },
        );
        column += usize::from(end != ITEM_END);
    }
}
