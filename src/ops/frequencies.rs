//! How often each id occurs in training, for a loss whose negatives are drawn from the batch.
//!
//! The frequencies are a table of one number a row. In place of a gradient it gets each id's count, and
//! `Rule::Frequency` turns the counts into an estimate. So it is stored, merged and saved as any table is.

use super::inputs::fingerprint;
use super::prelude::*;
use super::site::Problem;
use super::table;
use crate::math::scalar::ln;
use crate::math::{Optimizer, Rule};

/// An estimate rests on about the last 1 / this many steps that had the id.
const FORGETTING: f32 = 0.005;

/// Declares the table `NAME.frequency` of the id input `ids`. The call's node must be the next one added.
pub(super) fn declare(site: &mut CallSite, ids: usize) -> Result<TableUse, Problem> {
    let name = format!("{}.frequency", site.name);
    // It forgets ids as the table that holds their vectors does.
    let tables = (0..site.nodes.len()).filter_map(|node| site.nodes[node].layer()?.table.as_ref());
    let mut alike = tables
        .filter(|used| used.ids.iter().any(|&it| fingerprint(site, &[it]) == fingerprint(site, &[ids])));
    let limits = alike.next().map_or((None, None), |used| (used.table.max_rows, used.table.ttl_steps));
    let table = table::declare_statistic(site, name, Optimizer::plain(Rule::Frequency, FORGETTING), limits)?;
    Ok(TableUse { table, ids: vec![ids], mean: false })
}

/// An id has no frequency until it has been in two steps, and till then counts as the rarest of the batch's others.
pub(super) fn rarest(table: &[f32]) -> f32 {
    table.iter().copied().filter(|&frequency| frequency >= f32::MIN_POSITIVE).reduce(f32::min).unwrap_or(1.0)
}

/// The logarithm of the frequency of each of the table's keys in the batch.
pub(super) fn logarithms(table: &[f32]) -> Vec<f32> {
    let rarest = rarest(table);
    table.iter().map(|frequency| ln(frequency.max(rarest))).collect()
}

/// The `Op::scatter` of a layer that has such a table.
pub(super) fn count(ids: Occurrences, mut keys: KeyGradients) {
    ids.for_each(|id| *keys.only(id) += 1.0);
}

/// For a layer that has such a table beside its own: counts the ids of the first column at all positions.
pub(crate) fn count_positions(layer: &LayerRows, mut keys: KeyGradients) {
    let Some((ids, _)) = layer.frequencies() else { return };
    ids.for_each_position(0, layer.sequences(), |_, id| *keys.only(id) += f32::from(id.column == 0));
}
