//! The mean of each group's AUC, weighted by the group's rows. Groups of one class are skipped.
//!
//! It is exact until there are too many bins. Level 1 then joins near scores, and each further level keeps
//! half of the groups, chosen by hash. The level depends only on the set of rows, so merging is exact.

use super::bins::{Area, Bin, Bins, MAX_BINS, PackedRow};
use super::definition::Definition;

pub(super) const GAUC: Definition<Gauc> = Definition {
    add: |_, scores, pending| {
        let groups = scores.groups.unwrap_or_default();
        scores.each_binary(|number, row| pending.grouped.push((groups[number], row)));
    },
    value: Gauc::value,
    better: |a, b| a > b,
};

/// Leaves 1,024 bins for each doubling of a score.
const DROPPED_BITS: u32 = 13;

wire::record! {
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(super) struct Gauc {
        level: u8,
        bins: Bins,
    }
}

impl Gauc {
    /// Counts `rows`, each with its group, and leaves them changed.
    pub fn add(&mut self, rows: &mut [(u64, PackedRow)]) {
        // An odd factor keeps groups distinct, and spreads even consecutive ones over the top bits.
        rows.iter_mut()
            .for_each(|(group, _)| *group = group.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        rows.sort_unstable();
        let bins =
            rows.iter().map(|&(group, row)| row.bin(u128::from(group) << 64 | u128::from(row.score_key())));
        self.merge(&Self { level: 0, bins: Bins::collect(rows.len(), bins) });
    }

    pub fn merge(&mut self, other: &Self) {
        self.level = self.level.max(other.level);
        self.bins = self.merged(&other.bins.0);
        while self.bins.0.len() > MAX_BINS {
            self.level += 1;
            self.bins = self.merged(&[]);
        }
    }

    fn merged(&self, other: &[Bin]) -> Bins {
        let end = u128::MAX.checked_shr(self.halvings()).unwrap_or(0);
        let [mine, other] =
            [&self.bins.0, other].map(|bins| &bins[..bins.partition_point(|bin| bin.key <= end)]);
        Bins::merged(mine, other, if self.level == 0 { 0 } else { DROPPED_BITS })
    }

    fn halvings(&self) -> u32 {
        self.level.saturating_sub(1).into()
    }

    /// Says so when only some of the groups are counted.
    pub fn note(&self) -> Option<String> {
        let stride = 1u64 << self.halvings().min(63);
        (stride > 1).then(|| format!("from 1 group in {stride}"))
    }

    fn value(&self) -> Result<f64, String> {
        let (mut groups, mut total, mut weights) = (0, 0.0, 0.0);
        for area in self.bins.0.chunk_by(|a, b| a.key >> 64 == b.key >> 64).map(Area::of) {
            groups += 1;
            if let Some(auc) = area.auc() {
                total += auc * (area.negative + area.positive);
                weights += area.negative + area.positive;
            }
        }
        if weights > 0.0 {
            Ok(total / weights)
        } else {
            Err(format!("none of {groups} groups has both classes"))
        }
    }
}
