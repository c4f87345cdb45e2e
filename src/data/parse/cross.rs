//! The ids of `cross_ids`.

use super::encoder::BagShape;
use crate::batch::Bags;
use crate::data::message::RowError;
use crate::math::hash;

const MAX_CROSSED_IDS: usize = 1 << 16;

/// Crosses one row of two inputs, each given with its bags a row.
pub(super) fn cross(
    [(left, lefts), (right, rights)]: [(&Bags, usize); 2],
    row: usize,
    shape: BagShape,
    out: &mut Bags,
) -> Result<(), RowError> {
    let value = |bags: &Bags, id: usize| bags.values.get(id).copied().unwrap_or(1.0);
    for left_ids in (0..lefts).map(|bag| left.range(row * lefts + bag)) {
        for right_ids in (0..rights).map(|bag| right.range(row * rights + bag)) {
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
