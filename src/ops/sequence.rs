//! `sequence(ids, dim=, last=)`: a position for each of a list's last ids, which holds its table row.
//! Several columns stand side by side at each position.

use super::node::Positions;
use super::prelude::*;
use super::table::{self, MAX_DIM};
use crate::data::IdInput;
use crate::math::add_to_row;

pub(super) static CALL: Signature = Signature {
    name: "sequence",
    parameters: &{
        let mut parameters = table::parameters(Parameter::new("dim", ArgumentKind::Whole(1, MAX_DIM)));
        // In the place of `pool`.
        parameters[2] = Parameter::new("last", ArgumentKind::Whole(1, MAX_LAST)).or(Fallback::Whole(50));
        parameters
    },
    build,
};

/// Self-attention takes time for the square of this.
const MAX_LAST: u64 = 1 << 14;
const DEFAULT_INIT: f64 = 0.01;

fn build(mut site: CallSite) -> Built {
    let (dim, ids) = (site.size("dim"), site.get("ids").nodes());
    if let Some(&single) = ids.iter().find(|&&ids| !gives_lists(&site, ids)) {
        let name = &site.nodes[single].name;
        let hint = r#"say what stands between a cell's ids, as in ids(history, split=" ")"#;
        return refuse(
            "ids",
            format!("a sequence is made of a list of ids, but `{name}` reads none; {hint}"),
        );
    }
    let positions = Positions { ids: ids[0], last: site.size("last") };
    let layer = Layer::new(site.total_width("ids", dim)?, Vec::new(), Sequence { dim });
    let table = table::declare(&mut site, dim, DEFAULT_INIT)?;
    site.layer(layer.with_table(table).with_positions(positions))
}

fn gives_lists(site: &CallSite, ids: usize) -> bool {
    let NodeKind::Ids(source) = &site.nodes[ids].kind else { return false };
    matches!(&source.input, IdInput::Ids(ids) if site.nodes.has_lists || ids.split.is_some() || ids.ngrams.is_some())
}

struct Sequence {
    dim: usize,
}

impl Op for Sequence {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        let (dim, width, table) = (self.dim, layer.width(), layer.table());
        for ids in layer.ids() {
            ids.for_each_position(layer.rows.start, layer.sequences(), |position, id| {
                let to = &mut out[position * width + id.column as usize * dim..][..dim];
                set_scaled(to, id.weight, row(table, id.key as usize, dim));
            });
        }
    }

    fn scatter(&self, result: &LayerResult, ids: Occurrences, mut keys: KeyGradients) {
        let (dim, width) = (self.dim, result.layer.width());
        ids.ids.for_each_position(0, result.layer.sequences(), |position, id| {
            if ids.includes(id) {
                let gradient = &result.gradient[position * width + id.column as usize * dim..][..dim];
                add_to_row(keys.row(id, dim), id.weight, gradient);
            }
        });
    }
}
