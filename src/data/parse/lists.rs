//! Columns that hold several items.

use super::encoder::BagShape;
use crate::batch::Bags;
use crate::data::message::RowError;
use crate::math::hash;

const MAX_CROSSED_IDS: usize = 1 << 16;

fn enclosed(text: &[u8], [open, close]: [u8; 2]) -> Option<&[u8]> {
    text.strip_prefix(&[open])?.strip_suffix(&[close])
}

/// The numbers of a cell such as `1 2 3`, `1,,3` or `[1, 2, 3]`.
pub(crate) fn vector_items(cell: &[u8]) -> impl Iterator<Item = &[u8]> {
    let cell = enclosed(cell, *b"[]").unwrap_or(cell);
    let mark = b";|^,".iter().find(|mark| cell.contains(mark)).copied();
    let items = cell.split(move |byte| mark.map_or(byte.is_ascii_whitespace(), |mark| *byte == mark));
    items.map(<[u8]>::trim_ascii).filter(move |item| mark.is_some() || !item.is_empty())
}

/// The trimmed items between the marks that are not empty. A list such as `['a', 'b']` loses its brackets and quotes.
pub(super) fn each_item(cell: &[u8], mark: &str, mut each: impl FnMut(&[u8])) {
    let (mark, inside) = (mark.as_bytes(), enclosed(cell, *b"[]"));
    let mut text = inside.unwrap_or(cell);
    while !text.is_empty() {
        let end = match mark {
            [] => None,
            [byte] => text.iter().position(|each| each == byte),
            _ => text.windows(mark.len()).position(|window| window == mark),
        };
        let item = text[..end.unwrap_or(text.len())].trim_ascii();
        if !item.is_empty() {
            each(inside.and_then(|_| enclosed(item, *b"''").or(enclosed(item, *b"\"\""))).unwrap_or(item));
        }
        text = end.map_or(&[], |end| &text[end + mark.len()..]);
    }
}

/// Crosses one row of two inputs, each given with its bags a row.
pub(super) fn cross(
    [(left, lefts), (right, rights)]: [(&Bags, usize); 2],
    row: usize,
    shape: BagShape,
    out: &mut Bags,
) -> Result<(), RowError> {
    let ids = |bags: &Bags, bag: usize| match bags.ends.get(bag) {
        Some(&end) => bag.checked_sub(1).map_or(0, |before| bags.ends[before] as usize)..end as usize,
        None => bag..bag + 1,
    };
    let value = |bags: &Bags, id: usize| bags.values.get(id).copied().unwrap_or(1.0);
    for left_ids in (0..lefts).map(|bag| ids(left, row * lefts + bag)) {
        for right_ids in (0..rights).map(|bag| ids(right, row * rights + bag)) {
            if left_ids.len().saturating_mul(right_ids.len()) > MAX_CROSSED_IDS {
                let (a, b) = (left_ids.len(), right_ids.len());
                return Err(format!(
                    "cross_ids of {a} ids with {b} ids passes the limit of {MAX_CROSSED_IDS} pairs; shorten the lists"
                ));
            }
            for (a, b) in left_ids.clone().flat_map(|a| right_ids.clone().map(move |b| (a, b))) {
                out.keys.push(hash::combine(left.keys[a], right.keys[b]));
                out.values.extend(shape.valued.then(|| value(left, a) * value(right, b)));
            }
            out.ends.extend(shape.ragged.then_some(out.keys.len() as u32));
        }
    }
    Ok(())
}
