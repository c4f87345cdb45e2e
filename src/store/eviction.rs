//! Which rows of a shard go: always the first by (last step, key).

use std::cmp::Reverse;

use super::rows::Rows;
use super::shard::Shard;
use crate::math::hash::combine;

/// One walk over a shard lines up this share of it, which is what makes eviction cheap on average.
const LINED_UP_SHARE: usize = 8;
const AHEAD: usize = 4;

/// A shard's oldest rows. Only a cache: a row that is used or added later is younger than all that are
/// still waiting, so the order of eviction is the same whenever the queue was filled, or lost in a restart.
#[derive(Default)]
pub(super) struct EvictionQueue {
    /// The oldest last. Some may since have been used or freed.
    rows: Vec<u32>,
    filled_at: u64,
    /// No row was last used before this step, if it is known.
    oldest_step: Option<u64>,
}

impl EvictionQueue {
    /// Removes the rows that `ttl_steps` steps have not used.
    pub fn expire(&mut self, rows: &mut Shard, now: u64, ttl_steps: u64) {
        if self.oldest_step.is_some_and(|step| now.wrapping_sub(step) < ttl_steps) {
            return;
        }
        let mut oldest_age = 0;
        while let Some(row) = self.oldest(rows, now) {
            let age = rows.age(row, now).into();
            if age < ttl_steps {
                oldest_age = age;
                break;
            }
            self.evict(rows, row);
        }
        self.oldest_step = Some(now.wrapping_sub(oldest_age));
    }

    /// Evicts down to `len` rows, but none that step `now` has used.
    pub fn shrink(&mut self, rows: &mut Shard, now: u64, len: usize) {
        while rows.len() > len
            && let Some(row) = self.oldest(rows, now)
        {
            self.evict(rows, row);
        }
    }

    /// Makes room under `limit` for the new ids, which are places in `keys`, and drops those that still
    /// do not fit. So a flood of new ids cannot push out an id that occurs in every step.
    pub fn make_room(
        &mut self,
        rows: &mut Shard,
        now: u64,
        limit: usize,
        keys: &[u64],
        new: &mut Vec<usize>,
    ) {
        if new.is_empty() {
            return;
        }
        self.shrink(rows, now, limit.saturating_sub(new.len()));
        let room = limit.saturating_sub(rows.len());
        if room < new.len() {
            // A fresh draw each step, or an id with a high key would never get in.
            new.select_nth_unstable_by_key(room, |&place| combine(now, keys[place]));
            new.truncate(room);
        }
    }

    fn oldest(&mut self, rows: &Rows, now: u64) -> Option<u32> {
        while let Some(&row) = self.rows.last() {
            if rows.is_live(row) && u64::from(rows.age(row, now)) > now.wrapping_sub(self.filled_at) {
                return Some(row);
            }
            self.advance(rows);
        }
        self.fill(rows, now);
        self.rows.last().copied()
    }

    fn evict(&mut self, rows: &mut Shard, row: u32) {
        rows.remove(row);
        self.advance(rows);
    }

    fn advance(&mut self, rows: &Rows) {
        self.rows.pop();
        let ahead = |distance| self.rows.iter().rev().nth(distance).copied();
        if let Some(row) = ahead(2 * AHEAD) {
            rows.prefetch(row, 0);
        }
        if let Some(row) = ahead(AHEAD) {
            rows.index().prefetch(rows.key(row));
        }
    }

    fn fill(&mut self, rows: &Rows, now: u64) {
        if rows.len() == 0 {
            return;
        }
        let ranked = rows.keys().map(|(key, row)| (Reverse(rows.age(row, now)), key, row));
        let mut idle: Vec<_> = ranked.filter(|&(Reverse(age), ..)| age > 0).collect();
        let wanted = rows.peak_len() / LINED_UP_SHARE + 1;
        if wanted < idle.len() {
            idle.select_nth_unstable(wanted);
            idle.truncate(wanted);
        }
        idle.sort_unstable();
        self.rows.extend(idle.iter().rev().map(|&(.., row)| row));
        self.filled_at = now;
    }
}
