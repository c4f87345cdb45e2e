//! Admission and eviction. Each virtual shard decides alone, from its own keys and the step, so the
//! outcome is the same on any number of servers and threads.

use super::eviction::EvictionQueue;
use super::index::ABSENT;
use super::merge::TablePush;
use super::rows::TableMemory;
use super::shard::Shard;
use super::spec::TableSpec;
use crate::batch::SHARDS;
use crate::error::Result;

/// A shard may count as many waiting ids as it may hold rows, and at least these.
const MIN_COUNTERS_IF_CAPPED: usize = 1024;
/// Without a cap, as many as it does hold rows, and at least these.
const MIN_COUNTERS: usize = 8192;

/// What a shard of a bounded table keeps beside its rows.
#[derive(Default)]
pub(super) struct ShardQueues {
    rows: EvictionQueue,
    counters: EvictionQueue,
}

/// One shard of a bounded table.
pub(super) struct BoundedShard<'a> {
    pub spec: &'a TableSpec,
    pub shard: usize,
    pub rows: &'a mut Shard,
    /// The ids that await admission. Each has one cell, which holds its count as bits.
    pub counters: Option<(&'a mut Shard, &'a TableMemory)>,
    pub queues: &'a mut ShardQueues,
}

/// Indices among the pushed keys.
#[derive(Default)]
pub(super) struct NewIds {
    /// Those that are to get a row.
    pub admitted: Vec<usize>,
    /// Those that are to get a counter.
    waiting: Vec<usize>,
}

impl BoundedShard<'_> {
    /// Takes step `now`, and leaves room for `new.admitted`. Its keys have the rows `found`, which have had
    /// `will_change`.
    pub fn step(&mut self, now: u64, pushed: TablePush, found: &[u32], new: &mut NewIds) -> Result<()> {
        new.admitted.clear();
        new.waiting.clear();
        for (place, &row) in found.iter().enumerate() {
            if row != ABSENT {
                if self.spec.evicts() {
                    self.rows.stamp(row, now);
                }
            } else if let Some((counters, _)) = &self.counters {
                counters.index().prefetch(pushed.keys[place]);
                new.waiting.push(place);
            } else {
                new.admitted.push(place);
            }
        }
        self.count(now, pushed, new);
        self.expire(now);
        if let Some(quota) = self.quota() {
            self.queues.rows.make_room(self.rows, now, quota, pushed.keys, &mut new.admitted);
        }
        let limit = self.counter_limit();
        let Some((counters, memory)) = &mut self.counters else { return Ok(()) };
        for &place in &new.admitted {
            match counters.find(pushed.keys[place]) {
                ABSENT => {}
                counter => counters.remove(counter),
            }
        }
        self.queues.counters.make_room(counters, now, limit, pushed.keys, &mut new.waiting);
        for &place in &new.waiting {
            if counters.find(pushed.keys[place]) == ABSENT {
                let counter = counters.insert(pushed.keys[place], memory)?;
                counters.stamp(counter, now);
                counters.cells_mut(counter)[0] = f32::from_bits(pushed.counts[place]);
            }
        }
        Ok(())
    }

    /// Brings rows that came from a file within the bounds, which may be tighter than they were.
    pub fn enforce(&mut self, now: u64, greatest_age: u32) {
        if self.spec.ttl_steps.is_some_and(|ttl_steps| u64::from(greatest_age) >= ttl_steps) {
            *self.queues = ShardQueues::default();
            self.expire(now);
        }
        if let Some(quota) = self.quota() {
            *self.queues = ShardQueues::default();
            // Seen from the next step, every row may go.
            self.queues.rows.shrink(self.rows, now.wrapping_add(1), quota);
        }
        *self.queues = ShardQueues::default();
    }

    /// Adds to the counters that exist. Only ids that need a new one stay in `new.waiting`.
    fn count(&mut self, now: u64, pushed: TablePush, new: &mut NewIds) {
        let Some((counters, _)) = &mut self.counters else { return };
        new.waiting.retain(|&place| {
            let (counter, mut count) = (counters.find(pushed.keys[place]), pushed.counts[place]);
            if counter != ABSENT {
                counters.will_change(counter);
                counters.stamp(counter, now);
                let cell = &mut counters.cells_mut(counter)[0];
                count = count.saturating_add(cell.to_bits());
                *cell = f32::from_bits(count);
            }
            if count >= self.spec.min_count {
                new.admitted.push(place);
            }
            counter == ABSENT && count < self.spec.min_count
        });
    }

    fn expire(&mut self, now: u64) {
        let Some(ttl_steps) = self.spec.ttl_steps else { return };
        self.queues.rows.expire(self.rows, now, ttl_steps);
        if let Some((counters, _)) = &mut self.counters {
            self.queues.counters.expire(counters, now, ttl_steps);
        }
    }

    /// The shard's share of `max_rows`. The shares add up to it exactly.
    fn quota(&self) -> Option<usize> {
        let share = |rows: u64| rows / SHARDS as u64 + u64::from((self.shard as u64) < rows % SHARDS as u64);
        self.spec.max_rows.map(|rows| share(rows) as usize)
    }

    fn counter_limit(&self) -> usize {
        self.quota().map_or(self.rows.len().max(MIN_COUNTERS), |quota| quota.max(MIN_COUNTERS_IF_CAPPED))
    }
}
