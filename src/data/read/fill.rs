//! Fills one shuffle buffer after another from the blocks, and keeps count of the bad rows.

use std::sync::Arc;

use super::blocks::{BlockPlace, BlockReader};
use super::groups::{MAX_SCORED_GROUP_ROWS, OpenGroup, OrderCheck};
use super::limits::MemoryLimits;
use super::options::ReadOptions;
use super::polled::Polled;
use super::position::{Position, RowCursor};
use super::rows::RowBlock;
use super::shuffle::ShuffleBuffer;
use crate::error::{Error, Result};

/// Of the bad rows that are passed over, only the first few are logged.
const LOGGED_BAD_ROWS: u64 = 5;

/// What keeps a buffer from taking more rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FillState {
    /// It has as many as were asked for, and room for more.
    Enough,
    Full,
    Quiet,
    End,
}

struct PartlyUsedBlock {
    block: Arc<RowBlock>,
    place: BlockPlace,
    used: usize,
    /// The rows before the bad row that is one too many, or all.
    usable: usize,
    /// The index of that bad row.
    excess: Option<usize>,
    fraction_before: f64,
    /// How many of its runs of groups are used.
    used_runs: usize,
}

pub(super) struct BufferFiller {
    blocks: BlockReader,
    options: ReadOptions,
    limits: MemoryLimits,
    max_bad_rows: u64,
    capacity: usize,
    buffer: ShuffleBuffer,
    /// False for a buffer that an earlier reader has returned rows of and did not cut short. It must get the same rows.
    may_cut_short: bool,
    /// The ids of the buffer's last batch so far.
    batch_ids: u64,
    /// The place after the last row of the buffer, or of the open group.
    row_cursor: RowCursor,
    /// Rows after the cursor that an earlier reader used.
    rows_to_skip: usize,
    current: Option<PartlyUsedBlock>,
    /// Whether rows come in groups. The last one is kept apart until it has ended, and may then start the next buffer.
    has_groups: bool,
    group: OpenGroup,
    order_check: OrderCheck,
    bad_rows: u64,
    fraction: Option<f64>,
    /// Why the buffer takes no more. An error waits here until the rows before it are used.
    stop: Option<Result<FillState>>,
}

impl BufferFiller {
    pub fn new(
        blocks: BlockReader,
        options: ReadOptions,
        limits: MemoryLimits,
        max_bad_rows: u64,
        position: &Position,
        has_groups: bool,
    ) -> Self {
        let batches = options.shuffle_buffer.max(1).div_ceil(options.batch_size);
        Self {
            blocks,
            options,
            limits,
            max_bad_rows,
            capacity: batches.saturating_mul(options.batch_size),
            buffer: ShuffleBuffer::empty_at(
                Position { taken: 0, is_cut_short: false, ..position.clone() },
                0.0,
            ),
            may_cut_short: position.taken == 0 || position.is_cut_short,
            batch_ids: 0,
            row_cursor: position.start.clone(),
            rows_to_skip: position.start.rows,
            current: None,
            has_groups,
            group: OpenGroup::default(),
            order_check: OrderCheck::default(),
            bad_rows: position.start.bad_rows,
            fraction: None,
            stop: None,
        }
    }

    pub fn rows(&self) -> usize {
        self.buffer.rows()
    }

    /// Adds rows until the buffer has this many, or something stops it.
    pub fn fill(&mut self, rows: usize) -> Result<FillState> {
        while self.stop.is_none() && self.rows() < rows {
            match self.current.take() {
                Some(current) if self.has_groups => self.stop = self.take_run(current).transpose(),
                Some(current) => self.stop = self.take_rows(current, rows - self.rows()).transpose(),
                None => match self.blocks.next() {
                    Ok(Polled::Ready((block, place))) => self.current = Some(self.begin_block(block, place)),
                    Ok(Polled::Quiet) => return Ok(FillState::Quiet),
                    Ok(Polled::End) => {
                        self.order_check.finish();
                        self.stop = Some(Ok(FillState::End));
                    }
                    Err(error) => self.stop = Some(Err(error)),
                },
            }
        }
        self.stop.clone().unwrap_or(Ok(FillState::Enough))
    }

    fn begin_block(&mut self, block: RowBlock, mut place: BlockPlace) -> PartlyUsedBlock {
        if let Some(cursor) = place.start.take() {
            self.row_cursor = RowCursor { cursor, rows: 0, bad_rows: self.bad_rows };
            let names_another_file = self.buffer.start.start.cursor.name != self.row_cursor.cursor.name;
            if self.rows() == 0 && self.rows_to_skip == 0 && names_another_file {
                // Names the followed file, so that a restart finds the same one first.
                self.buffer.start.start = self.row_cursor.clone();
            }
        }
        let allowed = usize::try_from(self.max_bad_rows.saturating_sub(self.bad_rows)).unwrap_or(usize::MAX);
        for bad in place.bad_rows.iter().take(allowed) {
            self.bad_rows += 1;
            if self.bad_rows <= LOGGED_BAD_ROWS && self.options.pass == 0 {
                let rest =
                    if self.bad_rows == LOGGED_BAD_ROWS { " (further ones are only counted)" } else { "" };
                log::warn!("skipped a bad row: {}: {}{rest}", place.file.describe_line(bad.line), bad.fault);
            }
        }
        let excess = (allowed < place.bad_rows.len()).then_some(allowed);
        let usable = excess.map_or(block.rows.rows, |excess| place.bad_rows[excess].after);
        let used = self.rows_to_skip.min(usable);
        self.rows_to_skip -= used;
        self.row_cursor.rows += used;
        let is_whole_file = place.end.as_ref().is_some_and(|end| end.offset.is_none());
        let fraction_before = *self.fraction.get_or_insert(if is_whole_file { 0.0 } else { place.fraction });
        PartlyUsedBlock { block: Arc::new(block), place, used, usable, excess, fraction_before, used_runs: 0 }
    }

    /// Takes at most so many of a block's rows, and none beyond the end of a batch. Tells if the buffer is full.
    fn take_rows(&mut self, mut current: PartlyUsedBlock, most: usize) -> Result<Option<FillState>> {
        let rest_of_batch = self.options.batch_size - self.rows() % self.options.batch_size;
        let mut rows =
            current.used..current.used + most.min(rest_of_batch).min(current.usable - current.used);
        let mut size = current.block.size(rows.clone());
        // One block may hold far more than the scorer has room for.
        while rows.len() > 1 && self.options.scoring_bytes.is_some_and(|most| size.bytes > most) {
            rows.end = rows.start + rows.len() / 2;
            size = current.block.size(rows.clone());
        }
        self.limits.check_batch(self.batch_ids + size.ids)?;
        self.limits.check_buffer(self.rows() + rows.len(), self.buffer.size.bytes + size.bytes)?;
        self.buffer.push(&current.block, rows.clone(), size);
        let ends_batch = rows.len() == rest_of_batch;
        self.batch_ids = if ends_batch { 0 } else { self.batch_ids + size.ids };
        self.advance(&mut current, rows.end);
        self.buffer.start.is_cut_short = self.may_cut_short
            && self.buffer.size.bytes >= self.limits.buffer_bytes
            && self.rows() < self.capacity
            && (ends_batch || !self.options.keeps_batches_whole());
        let is_full = self.rows() == self.capacity || self.buffer.start.is_cut_short;
        if current.used < current.usable || (is_full && current.excess.is_some()) {
            self.current = Some(current);
            return Ok(is_full.then_some(FillState::Full));
        }
        Ok(self.end_block(current)?.or(is_full.then_some(FillState::Full)))
    }

    /// Adds a block's next run to the open group, after the buffer has taken the one before. Tells if the buffer is full.
    fn take_run(&mut self, mut current: PartlyUsedBlock) -> Result<Option<FillState>> {
        let run = current.place.runs.get(current.used_runs);
        let ends_file =
            current.excess.is_none() && current.place.end.as_ref().is_some_and(|end| end.offset.is_none());
        if run.map_or(ends_file, |run| run.key != self.group.key) && !self.close_group()? {
            self.current = Some(current);
            return Ok(Some(FillState::Full));
        }
        let Some(run) = run else { return self.end_block(current) };
        let end = run.end.clamp(current.used, current.usable);
        self.group.extend(run, &current.block, current.used..end, &self.row_cursor);
        let batch_size = self.options.batch_size;
        let most = if self.options.training { batch_size } else { batch_size.max(MAX_SCORED_GROUP_ROWS) };
        if self.group.rows > most {
            let problem = format!(
                "the group (query) that starts here has more than {most} adjacent rows, and rank_loss needs all of \
                 them in one batch; raise --batch-size, or check that the group's column tells queries apart"
            );
            return Err(Error::input(problem).at(current.place.file.describe_line(self.group.line)));
        }
        self.advance(&mut current, end);
        current.used_runs += 1;
        self.current = Some(current);
        Ok(None)
    }

    /// Moves the open group into the buffer, unless that has no room for it.
    fn close_group(&mut self) -> Result<bool> {
        if self.group.rows == 0 {
            return Ok(true);
        }
        let is_full = self.rows() + self.group.rows > self.capacity
            || self.buffer.size.bytes >= self.limits.buffer_bytes;
        if is_full && self.rows() > 0 {
            return Ok(false);
        }
        if self.options.training && self.options.pass == 0 {
            self.order_check.add(self.group.rows);
        }
        self.group.rows = 0;
        self.group.parts.drain(..).for_each(|(block, rows, size)| self.buffer.push(&block, rows, size));
        self.buffer.end_group();
        self.limits.check_buffer(self.rows(), self.buffer.size.bytes).map(|()| true)
    }

    /// Notes that a block's rows before `end` are used.
    fn advance(&mut self, current: &mut PartlyUsedBlock, end: usize) {
        self.row_cursor.rows += end - std::mem::replace(&mut current.used, end);
        let block_rows = current.block.rows.rows;
        let share = if block_rows > 0 { end as f64 / block_rows as f64 } else { 1.0 };
        self.fraction =
            Some(current.fraction_before + share * (current.place.fraction - current.fraction_before));
    }

    /// Leaves a block whose usable rows are all taken. Tells if the buffer must end with it.
    fn end_block(&mut self, current: PartlyUsedBlock) -> Result<Option<FillState>> {
        if let Some(excess) = current.excess {
            return Err(self.too_many_bad_rows(&current.place, excess));
        }
        let mut is_full = false;
        if let Some(cursor) = current.place.end {
            // A batch never spans two followed files.
            is_full = cursor.offset.is_none() && cursor.finished.is_some();
            self.row_cursor = RowCursor { cursor, rows: 0, bad_rows: self.bad_rows };
        }
        self.blocks.spare_rows.extend(Arc::into_inner(current.block).map(|block| block.rows));
        Ok(is_full.then_some(FillState::Full))
    }

    fn too_many_bad_rows(&self, place: &BlockPlace, excess: usize) -> Error {
        let bad = &place.bad_rows[excess];
        let advice = match self.max_bad_rows {
            0 => "--max-bad-rows N skips up to N bad rows".into(),
            most => format!("that is more bad rows than --max-bad-rows {most}"),
        };
        place
            .file
            .explain(Error::input(format!("{} ({advice})", bad.fault)).at(place.file.describe_line(bad.line)))
    }

    /// Hands the buffer over, not shuffled yet, and begins the next.
    pub fn finish(&mut self) -> ShuffleBuffer {
        self.stop.take_if(|stop| *stop == Ok(FillState::Full));
        (self.may_cut_short, self.batch_ids) = (true, 0);
        let number = self.buffer.start.buffer + u64::from(self.rows() > 0);
        let start = if self.group.rows > 0 { &self.group.start } else { &self.row_cursor }.clone();
        let end = Position { start, buffer: number, skipped_rows: self.bad_rows, ..Position::default() };
        let fraction = self.fraction.unwrap_or(1.0);
        let mut buffer = std::mem::replace(&mut self.buffer, ShuffleBuffer::empty_at(end.clone(), fraction));
        (buffer.end, buffer.fractions.end) = (end, fraction);
        buffer
    }

    /// Takes back a drained buffer's memory, unless a job still reads it.
    pub fn recycle(&mut self, buffer: Arc<ShuffleBuffer>) {
        let Some(buffer) = Arc::into_inner(buffer) else { return };
        buffer.give_memory_to(&mut self.buffer, &mut self.blocks.spare_rows);
    }
}
