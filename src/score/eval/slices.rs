//! `eval --by`: the figures for each value of a column.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use crate::batch::Batch;
use crate::data::value_key;
use crate::metrics::{Figures, Metric, SliceMeters};

/// Any further values share one slice.
pub(super) const MOST_SLICES: usize = 1000;
/// A count is short by at most the number of rows over this.
const COUNTERS: usize = 1 << 17;
const OTHERS: usize = 0;

pub(super) struct Slices {
    pub meters: SliceMeters,
    /// By hash: the value as it was first spelled, and its slice, from 1.
    values: HashMap<u64, (Vec<u8>, usize)>,
    /// The hashes of the values that get a slice. The first to come get those that are left.
    chosen: Option<HashSet<u64>>,
    /// By hash, as Misra and Gries count: when there are too many, each loses one.
    counts: HashMap<u64, u64>,
    has_others: bool,
}

impl Slices {
    pub fn new(metrics: Vec<Metric>, chosen: Option<HashSet<u64>>) -> Self {
        let (values, counts) = Default::default();
        Self { meters: SliceMeters::new(metrics), values, chosen, counts, has_others: false }
    }

    /// For a batch that keeps the one column.
    pub fn assign(&mut self, batch: &Batch) {
        let lines = batch.kept.split(|&byte| byte == b'\n').take(batch.rows);
        let slices: Vec<usize> =
            lines.map(|line| self.slice_of(line.strip_suffix(b"\t").unwrap_or(line))).collect();
        self.meters.assign(slices.into_iter());
    }

    fn slice_of(&mut self, value: &[u8]) -> usize {
        let (hash, known) = (value_key(value), self.values.len());
        match &mut self.chosen {
            None => self.count(hash),
            Some(chosen) if chosen.len() < MOST_SLICES => _ = chosen.insert(hash),
            Some(_) => {}
        }
        if let Some(&(_, slice)) = self.values.get(&hash) {
            slice
        } else if known < MOST_SLICES && self.chosen.as_ref().is_none_or(|chosen| chosen.contains(&hash)) {
            self.values.entry(hash).or_insert((value.into(), known + 1)).1
        } else {
            self.has_others = true;
            OTHERS
        }
    }

    fn count(&mut self, hash: u64) {
        *self.counts.entry(hash).or_default() += 1;
        if self.counts.len() > COUNTERS {
            self.counts.retain(|_, count| {
                *count -= 1;
                *count > 0
            });
        }
    }

    pub fn is_all_empty(&self) -> bool {
        self.values.values().all(|(value, _)| value.is_empty())
    }

    /// The commonest values, to choose in another reading, if this one had no room for all.
    pub fn better_choice(&self) -> Option<HashSet<u64>> {
        (self.has_others && self.chosen.is_none()).then(|| {
            let mut counts: Vec<_> =
                self.counts.iter().map(|(&hash, &count)| (Reverse(count), hash)).collect();
            counts.sort_unstable();
            counts.into_iter().take(MOST_SLICES).map(|(_, hash)| hash).collect()
        })
    }

    /// The largest first, and the other values last.
    pub fn figures(mut self) -> Vec<(String, Figures)> {
        let mut figures = |slice| self.meters.take(slice).unwrap_or_default().figures();
        let named =
            |(value, slice): &(Vec<u8>, _)| (String::from_utf8_lossy(value).into_owned(), figures(*slice));
        let mut all: Vec<_> = self.values.values().map(named).collect();
        all.sort_by(|one, other| other.1.examples().cmp(&one.1.examples()).then_with(|| one.0.cmp(&other.0)));
        if self.has_others {
            let mut name = String::from("(other)");
            while self.values.contains_key(&value_key(name.as_bytes())) {
                name = format!("({name})");
            }
            all.push((name, figures(OTHERS)));
        }
        all
    }
}
