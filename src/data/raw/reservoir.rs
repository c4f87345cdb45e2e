//! A uniform sample of records in bounded memory: each draws a random priority, and the lowest stay.

use std::collections::BinaryHeap;

use super::packed::ends_token;
use crate::math::hash::combine;

/// How large a sample may be.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub rows: u64,
    /// Of the records' text, and a little for each cell.
    pub bytes: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SampledRecord {
    priority: u64,
    /// Its file's number, and its own among those offered from that file.
    pub place: (usize, u64),
    pub line: Option<u64>,
    pub text: Box<[u8]>,
    bytes: u64,
}

pub(super) struct Reservoir {
    limit: Limit,
    records: BinaryHeap<SampledRecord>,
    bytes: u64,
    /// The lowest priority that was turned out. Were a higher one let in, short records would be favoured.
    threshold: u64,
}

impl Reservoir {
    pub fn new(limit: Limit) -> Self {
        Self { limit, records: BinaryHeap::new(), bytes: 0, threshold: u64::MAX }
    }

    /// `coverage` is the share of its file that is offered. The smaller it is, the more records this one stands for.
    pub fn offer(&mut self, place: (usize, u64), line: Option<u64>, text: &[u8], coverage: f64) {
        const CELL_BYTES: usize = 3;
        let priority = priority(place, coverage);
        if priority >= self.threshold {
            return;
        }
        let cells = text
            .iter()
            .filter(|&&byte| b" ,;|".contains(&byte) || byte.is_ascii_control() || ends_token(byte))
            .count();
        let bytes = (text.len() + CELL_BYTES * cells) as u64;
        self.records.push(SampledRecord { priority, place, line, text: text.into(), bytes });
        self.bytes += bytes;
        while self.records.len() > 1
            && (self.records.len() as u64 > self.limit.rows || self.bytes > self.limit.bytes)
            && let Some(dropped) = self.records.pop()
        {
            (self.bytes, self.threshold) = (self.bytes - dropped.bytes, dropped.priority);
        }
    }

    /// Whether `offer` would take the record, at least for now.
    pub fn wants(&self, place: (usize, u64), coverage: f64) -> bool {
        priority(place, coverage) < self.threshold
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn is_full(&self) -> bool {
        self.threshold < u64::MAX
    }

    /// The records, in the order of the data.
    pub fn into_records(self) -> Vec<SampledRecord> {
        let mut records = self.records.into_vec();
        records.sort_unstable_by_key(|record| record.place);
        records
    }
}

fn priority(place: (usize, u64), coverage: f64) -> u64 {
    let draw = combine(combine(0, place.0 as u64), place.1) >> 11;
    (draw as f64 * coverage * 1024.0) as u64
}
