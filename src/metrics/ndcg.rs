//! The mean over groups of the discounted gain of their `k` best-scored rows, as a share of the most possible.
//!
//! A group keeps only the bins that reach into its first `k` places, by score and by gain, so its rows may come
//! in any order and from any trainer. Where groups are too many, each level keeps half of them, chosen by hash.

use super::bins::{Bin, Bins, MAX_BINS, ordered};
use super::definition::{Definition, GradedRow};
use crate::math::scalar::{gain, ln};

pub(super) const NDCG: Definition<Ndcg> = Definition {
    add: |ndcg, scores, pending| {
        ndcg.k = scores.k as u32;
        let rows = scores.rows().zip(scores.groups.unwrap_or_default());
        pending.graded.extend(rows.filter(|((.., weight), _)| *weight > 0.0).map(
            |((score, grade, weight), group)| {
                // An odd factor keeps groups distinct, and spreads even consecutive ones over the top bits.
                let group = group.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                GradedRow { group, score, gain: gain(grade), weight }
            },
        ));
    },
    value: Ndcg::value,
    better: |a, b| a > b,
};

/// A group's bins: one of all its rows with their weights, and then two lists of rows with their gains.
const ALL: u32 = 0;
const BY_SCORE: u32 = 1;
const BY_GAIN: u32 = 2;

wire::record! {
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(super) struct Ndcg {
        k: u32,
        level: u8,
        bins: Bins,
    }
}

impl Ndcg {
    /// Counts `rows`, and leaves them in another order.
    pub fn add(&mut self, rows: &mut [GradedRow]) {
        rows.sort_unstable_by_key(|row| row.group);
        let (mut kept, mut bins) = (Vec::new(), Vec::new());
        for rows in rows.chunk_by(|a, b| a.group == b.group) {
            bins.clear();
            for &GradedRow { group, score, gain, weight } in rows {
                let key = |list: u32, rank: f32| {
                    u128::from(group) << 64 | u128::from(list) << 32 | u128::from(!ordered(rank))
                };
                let keys =
                    [(key(ALL, 0.0), weight), (key(BY_SCORE, score), gain), (key(BY_GAIN, gain), gain)];
                bins.extend(keys.map(|(key, amount)| Bin::of_amount(key, amount)));
            }
            bins.sort_unstable_by_key(|bin| bin.key);
            kept.extend(self.leading(&Bins::collect(bins.len(), bins.iter().copied()).0));
        }
        self.merge(&Self { k: self.k, level: 0, bins: Bins(kept) });
    }

    pub fn merge(&mut self, other: &Self) {
        (self.k, self.level) = (self.k.max(other.k), self.level.max(other.level));
        let mut bins: Vec<Bin> = self.leading(&Bins::merged(&self.bins.0, &other.bins.0, 0).0).collect();
        loop {
            let end = u128::MAX.checked_shr(self.level.into()).unwrap_or(0);
            bins.truncate(bins.partition_point(|bin| bin.key <= end));
            // More rows may leave a group fewer bins, so the level goes by a bound that only grows.
            let most = |group: &[Bin]| 1.0 + 2.0 * group[0].weights().0.min(self.k.into());
            if end == 0 || groups(&bins).map(most).sum::<f64>() <= MAX_BINS as f64 {
                break;
            }
            self.level += 1;
        }
        self.bins = Bins(bins);
    }

    /// The bins that start within the first `k` places of their lists.
    fn leading<'a>(&self, bins: &'a [Bin]) -> impl Iterator<Item = Bin> + use<'a> {
        let k = f64::from(self.k);
        lists(bins).flat_map(move |list| {
            list.iter().scan(0.0, move |place, bin| {
                (std::mem::replace(place, *place + bin.weights().0) < k).then_some(*bin)
            })
        })
    }

    /// Says so when only some of the groups are counted.
    pub fn note(&self) -> Option<String> {
        (self.level > 0).then(|| format!("from 1 group in {}", 1u64 << self.level.min(63)))
    }

    fn value(&self) -> Result<f64, String> {
        let discounts: Vec<f64> =
            (0..self.k.min(MAX_BINS as u32)).map(|place| 1.0 / ln(f64::from(place) + 2.0)).collect();
        // Tied rows share their places, so that the result is the mean over all their orders.
        let discounted_gain = |list: &[Bin]| {
            let mut places = discounts.iter();
            let of_bin =
                |(rows, gain): (f64, f64)| gain / rows * places.by_ref().take(rows as usize).sum::<f64>();
            list.iter().map(Bin::weights).map(of_bin).sum::<f64>()
        };
        let (mut total, mut weights) = (0.0, 0.0);
        for group in groups(&self.bins.0) {
            let mut gains = lists(group).skip(1).map(discounted_gain);
            let (found, best) = (gains.next().unwrap_or(0.0), gains.next().unwrap_or(0.0));
            let (rows, weight) = group[0].weights();
            total += weight / rows * if best > 0.0 { (found / best).min(1.0) } else { 1.0 };
            weights += weight / rows;
        }
        if weights > 0.0 { Ok(total / weights) } else { Err("no rows".into()) }
    }
}

fn groups(bins: &[Bin]) -> impl Iterator<Item = &[Bin]> {
    bins.chunk_by(|a, b| a.key >> 64 == b.key >> 64)
}

fn lists(bins: &[Bin]) -> impl Iterator<Item = &[Bin]> {
    bins.chunk_by(|a, b| a.key >> 32 == b.key >> 32)
}
