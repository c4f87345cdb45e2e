//! `log_count(ids)`: for each column, ln(1 + n), where n is how often other training rows had the id.
//!
//! The counts are a table. In the first pass it gets each id's count in place of a gradient, which `Rule::Count` adds up.
//! A row to be scored was never counted, so later passes leave a row's own id out too.

use super::prelude::*;
use super::table;
use crate::math::{Optimizer, Rule, scalar};

pub(super) static CALL: Signature =
    Signature { name: "log_count", parameters: &[table::IDS, table::MAX_ROWS, table::TTL_STEPS], build };

fn build(mut site: CallSite) -> Built {
    let (name, ids) = (site.name.clone(), site.get("ids").nodes());
    let limits = (site.get("max_rows").whole(), site.get("ttl_steps").whole());
    let table = table::declare_statistic(&mut site, name, Optimizer::plain(Rule::Count, 1.0), limits)?;
    let layer = Layer::new(site.total_width("ids", 1)?, Vec::new(), LogCount);
    site.layer(layer.with_table(TableUse { table, ids, mean: true }))
}

struct LogCount;

impl Op for LogCount {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        let is_counted = matches!(layer.shared.mode, Mode::Train { pass: 1.., .. }) && !layer.plan.is_frozen;
        let others = |&count: &f32| (count - f32::from(is_counted)).max(0.0);
        let (counts, width) = (layer.table(), layer.width());
        out.fill(0.0);
        for ids in layer.ids() {
            ids.for_each(layer.rows.clone(), |id| {
                out[(id.row as usize - layer.rows.start) * width + id.column as usize] +=
                    id.weight * scalar::ln(1.0 + others(&counts[id.key as usize]));
            });
        }
    }

    fn scatter(&self, result: &LayerResult, ids: Occurrences, keys: KeyGradients) {
        if let Mode::Train { pass: 0, .. } = result.layer.shared.mode {
            super::frequencies::count(ids, keys);
        }
    }
}
