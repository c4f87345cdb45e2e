//! Learnable rows for the example nets. The seed picks the rows; the planted signal is fixed.
//!
//! Only exactly rounded arithmetic is used, so the bytes are the same on every platform.

use std::io::{self, Write};

use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SynthLayout {
    /// A label, 13 counts and 26 ids.
    Criteo,
    /// A label and 13 numbers.
    Dense,
    /// Two bags of words and a label.
    Pairs,
}

pub(crate) fn synth(layout: SynthLayout, rows: u64, seed: u64, out: &mut dyn Write) -> io::Result<()> {
    const BLOCK_BYTES: usize = 1 << 16;
    let write_row = match layout {
        SynthLayout::Criteo => criteo_row,
        SynthLayout::Dense => dense_row,
        SynthLayout::Pairs => pairs_row,
    };
    let mut random = Random::new(Random::new(seed).bits());
    let mut text = Vec::new();
    for _ in 0..rows {
        write_row(&mut random, &mut text);
        text.push(b'\n');
        if text.len() >= BLOCK_BYTES {
            out.write_all(&text)?;
            text.clear();
        }
    }
    out.write_all(&text)?;
    out.flush()
}

/// For each count: how often it is empty, and the base-2 logarithm of its typical size.
#[rustfmt::skip]
const COUNTS: [(f64, f64); 13] = [
    (0.45, 1.0), (0.0, 3.0), (0.2, 3.0), (0.2, 2.0), (0.03, 10.0), (0.2, 5.0), (0.04, 2.0),
    (0.0, 3.0), (0.04, 5.0), (0.45, 0.5), (0.04, 1.0), (0.75, 0.5), (0.2, 2.0),
];

/// For each id column: how often it is empty, and about how many ids Criteo's public set has there.
#[rustfmt::skip]
const SLOTS: [(f64, u32); 26] = [
    (0.0, 1500), (0.0, 580), (0.03, 10_000_000), (0.03, 2_200_000), (0.0, 300), (0.12, 24), (0.0, 12_500),
    (0.0, 630), (0.0, 3), (0.0, 93_000), (0.0, 5700), (0.03, 8_400_000), (0.0, 3200), (0.0, 27),
    (0.0, 15_000), (0.03, 5_500_000), (0.0, 10), (0.0, 5700), (0.44, 2200), (0.44, 4), (0.03, 7_000_000),
    (0.76, 18), (0.0, 15), (0.03, 290_000), (0.44, 100), (0.44, 140_000),
];

/// Columns whose ids also matter in pairs, which a linear model cannot see.
const CROSSED_SLOTS: [(usize, usize); 3] = [(5, 13), (8, 16), (19, 22)];

fn criteo_row(random: &mut Random, text: &mut Vec<u8>) {
    let label_at = text.len();
    text.push(b'0');
    let mut logit = -0.6;
    for (column, (empty, typical)) in COUNTS.into_iter().enumerate() {
        text.push(b'\t');
        if !random.chance(empty) {
            let size = (typical + 4.0 * random.bell()).max(0.0);
            logit += (size - typical) * alternating(column) * 0.2;
            put_number(rough_exp2(size) as u64 - 1, text);
        }
    }
    let mut effects = [0.0; SLOTS.len()];
    for (column, (empty, ids)) in SLOTS.into_iter().enumerate() {
        text.push(b'\t');
        let rank = if random.chance(empty) { 0 } else { random.rank(ids) };
        let mut planted = Random::new((column as u64) << 32 | rank);
        effects[column] = planted.bell();
        if rank > 0 {
            let id = planted.bits();
            text.extend((0..8).map(|digit| b"0123456789abcdef"[(id >> (4 * digit)) as usize % 16]));
        }
    }
    logit += 0.7 * effects.iter().sum::<f64>();
    logit += CROSSED_SLOTS.iter().map(|&(a, b)| 3.0 * effects[a] * effects[b]).sum::<f64>();
    text[label_at] += u8::from(random.chance(1.0 / (1.0 + rough_exp2(-logit * std::f64::consts::LOG2_E))));
}

/// Every number leans with one hidden cause, so a few hundred tiny steps find it from any start.
fn dense_row(random: &mut Random, text: &mut Vec<u8>) {
    let cause = 2.0 * random.uniform() - 1.0;
    text.push(b'0' + u8::from(cause + random.bell() > 0.0));
    for column in 0..13 {
        let value = cause * alternating(column) + random.bell();
        text.extend_from_slice(if value < 0.0 { b"\t-" } else { b"\t" });
        let units = (value.abs() * 10_000.0) as u64;
        put_number(units / 10_000, text);
        text.push(b'.');
        text.extend([1000, 100, 10, 1].map(|place| b'0' + (units / place % 10) as u8));
    }
}

/// A query and a title, which mostly match when they are about the same topic.
fn pairs_row(random: &mut Random, text: &mut Vec<u8>) {
    const TOPICS: u64 = 16;
    const WORDS_A_TOPIC: u32 = 500;
    let is_match = random.chance(0.5);
    let source = random.bits() % TOPICS;
    let target = if is_match { source } else { (source + 1 + random.bits() % (TOPICS - 1)) % TOPICS };
    for (topic, fewest_words) in [(source, 2), (target, 5)] {
        for word in 0..fewest_words + random.bits() % 5 {
            // One more topic holds the words that are common to all.
            let topic = if random.chance(0.25) { TOPICS } else { topic };
            text.extend((word > 0).then_some(b' '));
            put_number(random.rank(WORDS_A_TOPIC) * (TOPICS + 1) + topic, text);
        }
        text.push(b'\t');
    }
    text.push(b'0' + u8::from(is_match != random.chance(0.05)));
}

fn alternating(column: usize) -> f64 {
    if column.is_multiple_of(2) { 1.0 } else { -1.0 }
}

fn put_number(number: u64, text: &mut Vec<u8>) {
    if number >= 10 {
        put_number(number / 10, text);
    }
    text.push(b'0' + (number % 10) as u8);
}

/// A float's bits are its logarithm, to within straight lines between the powers of two.
const OCTAVE: f64 = (1u64 << 52) as f64;

fn rough_exp2(x: f64) -> f64 {
    f64::from_bits(((x + 1023.0) * OCTAVE) as u64)
}

fn rough_log2(x: f64) -> f64 {
    x.to_bits() as f64 / OCTAVE - 1023.0
}

struct Random(SplitMix64);

impl Random {
    fn new(seed: u64) -> Self {
        Self(SplitMix64::seed_from_u64(seed))
    }

    fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    fn uniform(&mut self) -> f64 {
        f64::from(self.bits() as u32) / (1u64 << 32) as f64
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.uniform() < probability
    }

    /// Between −1 and 1, and most often near 0.
    fn bell(&mut self) -> f64 {
        self.uniform() - self.uniform()
    }

    /// From 1 to `count`, a little more skewed than Zipf's law.
    fn rank(&mut self, count: u32) -> u64 {
        let u = self.uniform();
        rough_exp2(u * (1.0 + u) / 2.0 * rough_log2(f64::from(count + 1))) as u64
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn text(layout: SynthLayout, rows: u64, seed: u64) -> String {
        let mut out = Vec::new();
        synth(layout, rows, seed, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn the_bytes_are_frozen_and_the_seed_picks_the_rows() {
        let layouts = [SynthLayout::Criteo, SynthLayout::Dense, SynthLayout::Pairs];
        let sums = layouts.map(|layout| crc32fast::hash(text(layout, 1000, 7).as_bytes()));
        assert_eq!(sums, [871452794, 764677856, 2106782043]);
        assert!(layouts.iter().all(|&layout| text(layout, 10, 0) != text(layout, 10, 1)));
    }

    #[test]
    fn criteo_rows_have_skewed_ids_and_empty_cells() {
        let text = text(SynthLayout::Criteo, 10_000, 0);
        let rows: Vec<Vec<&str>> = text.lines().map(|line| line.split('\t').collect()).collect();
        assert!(rows.len() == 10_000 && rows.iter().all(|row| row.len() == 40));
        let clicks = rows.iter().filter(|row| row[0] == "1").count();
        assert!((2000..3000).contains(&clicks), "{clicks}");
        let mut counts = HashMap::new();
        rows.iter().for_each(|row| *counts.entry(row[16]).or_insert(0) += 1);
        assert!((200..400).contains(&counts[""]));
        assert!(counts.len() > 3000 && counts.values().any(|&count| count > 500));
    }
}
