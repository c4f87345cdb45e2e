//! The area under the ROC curve, in bounded memory.
//!
//! Each distinct score has its own bin until there are too many; then keys lose as few low bits as will
//! do. How many depends only on the set of scores, never on their order, so merging is exact.

use wire::{Codec, Malformed, Reader};

use super::bins::{Area, Bin, Bins, PackedRow, SCORE_KEY_BITS, score_of};
use super::definition::Definition;

pub(super) const AUC: Definition<Auc> = Definition {
    add: |_, scores, pending| scores.each_binary(|_, row| pending.rows.push(row)),
    value: Auc::value,
    better: |a, b| a > b,
};

const MAX_BINS: usize = 1 << 14;
const ROC_POINTS: f64 = 100.0;
const CALIBRATION_POINTS: f64 = 20.0;

wire::record! {
    /// Points to draw, each as (x, y).
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(crate) struct Curves {
        /// False positive rate and true positive rate, from (0, 0) to (1, 1).
        pub roc: Vec<(f64, f64)>,
        /// Mean score and share of positives, for slices of about equal weight.
        pub calibration: Vec<(f64, f64)>,
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Auc {
    positive_rows: u64,
    negative_rows: u64,
    pub dropped_bits: u32,
    bins: Bins,
}

impl Auc {
    /// Counts `rows`, and leaves them in another order. `expected_bits` is what `dropped_bits` was for
    /// earlier rows like these: it changes the speed, never the result.
    pub fn add(&mut self, rows: &mut Vec<PackedRow>, expected_bits: u32) {
        let tried_bits = expected_bits.saturating_sub(1).max(self.dropped_bits);
        // Bins that are still too many prove that these bits had to go.
        let had_to_go = |bins: &Bins| tried_bits == self.dropped_bits || bins.0.len() > MAX_BINS;
        let (dropped_bits, bins) = match count_unsorted(rows, tried_bits).filter(had_to_go) {
            Some(bins) => (tried_bits, bins),
            None => count_sorted(rows, self.dropped_bits),
        };
        let positive_rows = rows.iter().filter(|row| row.is_positive()).count() as u64;
        let negative_rows = rows.len() as u64 - positive_rows;
        self.merge(&Self { positive_rows, negative_rows, dropped_bits, bins });
    }

    pub fn merge(&mut self, other: &Self) {
        self.positive_rows = self.positive_rows.saturating_add(other.positive_rows);
        self.negative_rows = self.negative_rows.saturating_add(other.negative_rows);
        self.dropped_bits = self.dropped_bits.max(other.dropped_bits);
        self.bins = Bins::merged(&self.bins.0, &other.bins.0, self.dropped_bits);
        if self.bins.0.len() > MAX_BINS {
            self.dropped_bits = bits_to_drop(self.bins.0.iter().map(|bin| bin.key as u64));
            self.bins = Bins::merged(&self.bins.0, &[], self.dropped_bits);
        }
    }

    fn value(&self) -> Result<f64, String> {
        Area::of(&self.bins.0).auc().ok_or_else(|| {
            let weightless = self.positive_rows > 0 && self.negative_rows > 0;
            let reason = if weightless { "; one class has no weight" } else { "" };
            format!("{} positive and {} negative rows{reason}", self.positive_rows, self.negative_rows)
        })
    }

    pub fn curves(&self) -> Option<Curves> {
        let all = Area::of(&self.bins.0);
        all.auc().map(|_| Curves { roc: self.roc(&all), calibration: self.calibration(&all) })
    }

    fn roc(&self, all: &Area) -> Vec<(f64, f64)> {
        let mut points = vec![(0.0, 0.0)];
        let (mut x, mut y, mut drawn) = (0.0, 0.0, 0.0);
        for (negative, positive) in self.bins.0[1..].iter().rev().map(Bin::weights) {
            x += negative / all.negative;
            y += positive / all.positive;
            if x + y - drawn >= 2.0 / ROC_POINTS {
                points.push((x, y));
                drawn = x + y;
            }
        }
        points.push((1.0, 1.0));
        points
    }

    fn calibration(&self, all: &Area) -> Vec<(f64, f64)> {
        let slice = (all.negative + all.positive) / CALIBRATION_POINTS;
        let half_bin = (1 << self.dropped_bits) / 2;
        let mut points = Vec::new();
        let (mut weight, mut scores, mut positives, mut seen) = (0.0, 0.0, 0.0, 0.0);
        for (index, bin) in self.bins.0.iter().enumerate() {
            let (negative, positive) = bin.weights();
            weight += negative + positive;
            scores += (negative + positive) * score_of(bin.key | half_bin);
            positives += positive;
            let is_full = ((seen + weight) / slice).floor() > (seen / slice).floor();
            if weight > 0.0 && (is_full || index + 1 == self.bins.0.len()) {
                points.push((scores / weight, positives / weight));
                seen += weight;
                (weight, scores, positives) = (0.0, 0.0, 0.0);
            }
        }
        points
    }
}

impl Codec for Auc {
    fn put(&self, out: &mut Vec<u8>) {
        ((self.positive_rows, self.negative_rows), self.dropped_bits).put(out);
        self.bins.put(out);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let ((positive_rows, negative_rows), dropped_bits) = reader.take()?;
        let bins: Bins = reader.take()?;
        if dropped_bits > SCORE_KEY_BITS || bins.0.last().is_some_and(|bin| bin.key >> SCORE_KEY_BITS != 0) {
            return Err(Malformed("an AUC's bins are out of range"));
        }
        Ok(Self { positive_rows, negative_rows, dropped_bits, bins })
    }
}

/// The quick way, for rows of weight 1 once keys are short: a page of counters for each sign and exponent.
fn count_unsorted(rows: &[PackedRow], dropped_bits: u32) -> Option<Bins> {
    const MANTISSA_BITS: u32 = 23;
    const NO_PAGE: usize = usize::MAX;
    let page_len = 1 << MANTISSA_BITS.checked_sub(dropped_bits)?;
    let mut page_starts = [NO_PAGE; 1 << (SCORE_KEY_BITS - MANTISSA_BITS)];
    let mut counts: Vec<[u32; 2]> = Vec::new();
    for row in rows {
        let key = row.score_key() as usize;
        let start = &mut page_starts[key >> MANTISSA_BITS];
        if !row.weighs_one() || *start == NO_PAGE && counts.len() + page_len > 4 * rows.len() {
            return None;
        }
        if *start == NO_PAGE {
            *start = counts.len();
            counts.resize(counts.len() + page_len, [0; 2]);
        }
        counts[*start + (key >> dropped_bits & (page_len - 1))][usize::from(row.is_positive())] += 1;
    }
    let mut bins = Vec::with_capacity(2 * MAX_BINS);
    for (page, &start) in page_starts.iter().enumerate().filter(|&(_, &start)| start != NO_PAGE) {
        let filled = counts[start..][..page_len].iter().enumerate().filter(|&(_, &count)| count != [0; 2]);
        bins.extend(
            filled.map(|(cell, &count)| Bin::of_rows(page << MANTISSA_BITS | cell << dropped_bits, count)),
        );
    }
    Some(Bins(bins))
}

/// Also returns how many bits it dropped, which are at least `least_bits`.
fn count_sorted(rows: &mut Vec<PackedRow>, least_bits: u32) -> (u32, Bins) {
    sort_by_score(rows);
    let bits = bits_to_drop(rows.iter().map(|row| row.score_key())).max(least_bits);
    let bins = rows.iter().map(|row| row.bin((row.score_key() >> bits << bits).into()));
    (bits, Bins::collect(rows.len().min(MAX_BINS), bins))
}

/// The fewest low bits that sorted keys must lose to leave at most `MAX_BINS` distinct.
fn bits_to_drop(mut keys: impl Iterator<Item = u64>) -> u32 {
    // Two neighbours stay apart until their highest differing bit is dropped.
    let mut pairs_joined_at = [0; 65];
    let mut previous = keys.next().unwrap_or(0);
    for key in keys {
        pairs_joined_at[(u64::BITS - (key ^ previous).leading_zeros()) as usize] += 1;
        previous = key;
    }
    let mut distinct = 1;
    let too_few_dropped = (1..=u64::BITS).rev().find(|&bits| {
        distinct += pairs_joined_at[bits as usize];
        distinct > MAX_BINS
    });
    too_few_dropped.unwrap_or(0)
}

/// A radix sort.
fn sort_by_score(rows: &mut Vec<PackedRow>) {
    const DIGIT_BITS: usize = 11;
    let digit =
        |row: &PackedRow, place: usize| row.rank() as usize >> (place * DIGIT_BITS) & ((1 << DIGIT_BITS) - 1);
    if rows.len() < 1 << 9 {
        return rows.sort_unstable();
    }
    let mut counts = [[0u32; 1 << DIGIT_BITS]; 3];
    for row in rows.iter() {
        for (place, counts) in counts.iter_mut().enumerate() {
            counts[digit(row, place)] += 1;
        }
    }
    let mut spare = vec![PackedRow::default(); rows.len()];
    for (place, next) in counts.iter_mut().enumerate() {
        next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for row in rows.iter() {
            let slot = &mut next[digit(row, place)];
            spare[*slot as usize] = *row;
            *slot += 1;
        }
        std::mem::swap(rows, &mut spare);
    }
}
