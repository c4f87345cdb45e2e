//! How much memory parsed rows may take. A limit that shapes batches is the same on every host;
//! one that depends on the host can only refuse.

use std::sync::LazyLock;

use super::options::ReadOptions;
use crate::error::{Error, Result};
use crate::os;

/// A shuffle buffer ends at a batch once it has the larger of these: so many bytes, or so many for each row asked for.
const BUFFER_BYTES: u64 = if cfg!(test) { 1 << 20 } else { 256 << 20 };
const BUFFER_BYTES_A_ROW: u64 = 2 << 10;
/// Scores do not depend on where a batch ends, so one to be scored simply ends at this size.
const SCORING_BATCH_BYTES: u64 = if cfg!(test) { 256 << 10 } else { 32 << 20 };
/// Batches that are gathered ahead take about this much together.
pub(super) const AHEAD_BYTES: u64 = 32 << 20;
/// What a step needs for each id, with room to spare: its copies, its place among the distinct keys, and its row.
const STEP_BYTES_AN_ID: u64 = 128;
/// A batch numbers its ids in 32 bits.
const MAX_BATCH_IDS: u64 = 1 << 31;

#[derive(Clone, Copy)]
pub(super) struct MemoryLimits {
    pub buffer_bytes: u64,
    pub batch_ids: u64,
    /// The most that one buffer can have of the host's memory.
    host_bytes: u64,
    options: ReadOptions,
}

impl MemoryLimits {
    /// `buffers` is how many the reader holds at once.
    pub fn new(options: ReadOptions, buffers: u64) -> Self {
        static MEMORY_BYTES: LazyLock<u64> = LazyLock::new(|| os::total_memory_bytes().unwrap_or(u64::MAX));
        let memory_bytes = if cfg!(test) { 64 << 20 } else { *MEMORY_BYTES };
        let shuffled_bytes =
            BUFFER_BYTES.max(BUFFER_BYTES_A_ROW.saturating_mul(options.shuffle_buffer as u64));
        let scoring_bytes = options.scoring_bytes.unwrap_or(u64::MAX).min(SCORING_BATCH_BYTES);
        Self {
            buffer_bytes: if options.keeps_batches_whole() { shuffled_bytes } else { scoring_bytes },
            batch_ids: MAX_BATCH_IDS.min(memory_bytes / STEP_BYTES_AN_ID),
            host_bytes: memory_bytes / 4 * 3 / buffers,
            options,
        }
    }

    pub fn check_batch(&self, ids: u64) -> Result<()> {
        if ids <= self.batch_ids {
            return Ok(());
        }
        Err(Error::input(format!(
            "a batch of {} rows has over {} ids, which is more than a step has memory for on this host; \
             lower --batch-size, or shorten the lists that the net reads or crosses",
            self.options.batch_size, self.batch_ids
        )))
    }

    pub fn check_buffer(&self, rows: usize, bytes: u64) -> Result<()> {
        if bytes <= self.host_bytes {
            return Ok(());
        }
        Err(Error::input(format!(
            "the shuffle buffer takes {} MiB for its first {rows} rows, which is all that this host has for it; \
             lower --shuffle-buffer to {} or less",
            bytes >> 20,
            rows / 2
        )))
    }
}
