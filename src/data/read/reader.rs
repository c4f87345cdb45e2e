//! Hands out batches, gathered ahead on the team.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::blocks::{BlockReader, ParseRules};
use super::chunks::ChunkReader;
use super::fill::{BufferFiller, FillState};
use super::limits::{AHEAD_BYTES, MemoryLimits};
use super::options::{Holdout, ReadOptions};
use super::parts::PartReader;
use super::position::Position;
use super::shuffle::ShuffleBuffer;
use crate::batch::Batch;
use crate::data::files::{DataSource, ReadPlan};
use crate::data::schema::Schema;
use crate::error::{Error, Result};
use crate::team::{Pending, Team};

const IDLE_AFTER: Duration = Duration::from_millis(200);
/// A program that pipes rows in to be scored may wait for each answer.
const ANSWER_AFTER: Duration = Duration::from_millis(1);
/// Rows that trickle in must not keep the caller from its other duties either.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// A smaller batch is gathered sooner than a worker wakes.
const MIN_AHEAD_ROWS: usize = 128;
/// Enough to hide the gathering of one batch behind the steps before it, on any number of threads.
const MAX_BATCHES_AHEAD: usize = 12;
/// A buffer of this many rows is shuffled by a job, and is filled this many batches early to give that job time.
const MIN_SHUFFLE_JOB_ROWS: usize = if cfg!(test) { 1000 } else { 8192 };
const SHUFFLE_LEAD_BATCHES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Rows,
    /// A followed folder or a stream has had nothing for a while. The batch is empty.
    Idle,
    /// The pass is over. The batch is empty.
    End,
}

/// One pass over a plan. Its batches never depend on the number of threads or on timing.
pub(crate) struct BatchReader {
    schema: Arc<Schema>,
    options: ReadOptions,
    team: Team,
    limits: MemoryLimits,
    filler: BufferFiller,
    /// The buffer after this one, while it is shuffled.
    next_buffer: Option<Pending<ShuffleBuffer>>,
    /// The buffer that batches are being started from, and how many of its rows they take.
    buffer: Arc<ShuffleBuffer>,
    started: usize,
    /// Rows of the first buffer that an earlier reader returned.
    rows_to_skip: usize,
    /// Batches under way, each with its buffer and the rows taken once it is returned.
    ahead: VecDeque<(Pending<Result<Batch>>, Arc<ShuffleBuffer>, usize)>,
    spare: Vec<Batch>,
    /// The buffer of the batch that was returned last, and the rows taken from it.
    returned: (Arc<ShuffleBuffer>, usize),
    has_known_size: bool,
}

impl BatchReader {
    pub(crate) fn open(
        schema: Arc<Schema>,
        plan: &ReadPlan,
        options: ReadOptions,
        position: &Position,
        team: &Team,
    ) -> Result<Self> {
        if options.batch_size == 0 {
            return Err(Error::input("the batch size must be at least 1"));
        }
        if matches!(options.holdout, Holdout::Only(_)) && !plan.kind().is_rereadable() {
            return Err(Error::input(
                "a holdout needs data that can be read again; give --valid-data instead",
            ));
        }
        plan.look_for_new_files();
        let (parts, intact) = PartReader::new(schema.clone(), plan, options, position)?;
        let mut position = position.clone();
        if !intact {
            (position.start.rows, position.taken, position.start.bad_rows) = (0, 0, position.skipped_rows);
        }
        let (has_known_size, max_bad_rows) = (parts.never_waits(), plan.source.max_bad_rows);
        let rules = ParseRules { schema: schema.clone(), is_training: options.training, max_bad_rows };
        let blocks =
            BlockReader::new(ChunkReader::new(parts, team), rules, plan.source.patterns.join(", "), team);
        let limits = MemoryLimits::new(options, 1 + u64::from(fills_ahead(&options, team)));
        let filler =
            BufferFiller::new(blocks, options, limits, max_bad_rows, &position, schema.group.is_some());
        let (rows_to_skip, buffer) = (position.taken, Arc::new(ShuffleBuffer::empty_at(position, 0.0)));
        Ok(Self {
            schema,
            options,
            team: team.clone(),
            limits,
            filler,
            next_buffer: None,
            returned: (buffer.clone(), 0),
            buffer,
            started: 0,
            rows_to_skip,
            ahead: VecDeque::new(),
            spare: Vec::new(),
            has_known_size,
        })
    }

    /// All of a source, from its start.
    pub(crate) fn alone(
        schema: Schema,
        source: &DataSource,
        options: ReadOptions,
        team: &Team,
    ) -> Result<Self> {
        let plan = ReadPlan::alone(source, &schema.layout)?;
        Self::open(Arc::new(schema), &plan, options, &Position::default(), team)
    }

    /// Like `next`, but waits out a quiet stream. Tells whether there were rows.
    pub(crate) fn next_rows(&mut self, batch: &mut Batch) -> Result<bool> {
        loop {
            match self.next(batch)? {
                Next::Idle => {}
                next => return Ok(next == Next::Rows),
            }
        }
    }

    /// Replaces the batch, whose memory is used again.
    pub(crate) fn next(&mut self, batch: &mut Batch) -> Result<Next> {
        if let Some((pending, buffer, taken)) = self.ahead.pop_front() {
            self.spare.push(std::mem::replace(batch, pending.wait()?));
            self.note_returned(buffer, taken);
        } else {
            let next = self.wait_for_rows()?;
            let rows = self.start_batch();
            self.buffer.gather(rows, &self.schema, &self.limits, batch)?;
            self.note_returned(self.buffer.clone(), self.started);
            if next != Next::Rows {
                return Ok(next);
            }
        }
        self.run_ahead();
        Ok(Next::Rows)
    }

    /// A reader opened here gives exactly the batches that this one has not returned.
    pub(crate) fn position(&self) -> Position {
        let (buffer, taken) = &self.returned;
        if *taken == buffer.rows() {
            return buffer.end.clone();
        }
        Position { taken: *taken, skipped_rows: buffer.end.skipped_rows, ..buffer.start.clone() }
    }

    /// How much of the pass is done, where its size is known.
    pub(crate) fn fraction(&self) -> Option<f64> {
        let (buffer, taken) = &self.returned;
        let share = if buffer.rows() > 0 { *taken as f64 / buffer.rows() as f64 } else { 1.0 };
        self.has_known_size
            .then_some(buffer.fractions.start + share * (buffer.fractions.end - buffer.fractions.start))
    }

    fn fills_ahead(&self) -> bool {
        fills_ahead(&self.options, &self.team)
    }

    fn note_returned(&mut self, buffer: Arc<ShuffleBuffer>, taken: usize) {
        let (before, _) = std::mem::replace(&mut self.returned, (buffer, taken));
        self.filler.recycle(before);
    }

    fn start_batch(&mut self) -> std::ops::Range<usize> {
        let start = self.started;
        self.started = self.buffer.batch_end(start, self.options.batch_size);
        start..self.started
    }

    fn take_next_buffer(&mut self) {
        let next = self
            .next_buffer
            .take()
            .map_or_else(|| self.filler.finish().shuffled(&self.options), Pending::wait);
        let before = std::mem::replace(&mut self.buffer, Arc::new(next));
        self.started = std::mem::take(&mut self.rows_to_skip).min(self.buffer.rows());
        self.filler.recycle(before);
    }

    fn wait_for_rows(&mut self) -> Result<Next> {
        let (mut began, mut quiet, mut pause) = (None, Duration::ZERO, Duration::ZERO);
        while self.started == self.buffer.rows() {
            if self.next_buffer.is_some() {
                self.take_next_buffer();
                continue;
            }
            if !self.fills_ahead() && self.buffer.rows() > self.options.batch_size {
                // Nothing was read ahead, so the next buffer can have this one's memory.
                let drained =
                    Arc::new(ShuffleBuffer::empty_at(self.buffer.end.clone(), self.buffer.fractions.end));
                (self.buffer, self.started) = (drained.clone(), 0);
                self.note_returned(drained, 0);
            }
            let before = self.filler.rows();
            let fill = match self.filler.fill(usize::MAX) {
                // Scoring gives every row before a bad one. The error comes again with the next buffer.
                Err(_) if !self.options.training && self.filler.rows() > 0 => FillState::Full,
                fill => fill?,
            };
            match fill {
                FillState::End if self.filler.rows() == 0 => {
                    self.take_next_buffer();
                    return Ok(Next::End);
                }
                FillState::Quiet => {
                    if self.filler.rows() > before {
                        (quiet, pause) = (Duration::ZERO, Duration::ZERO);
                    }
                    let is_awaited = !self.options.training && self.filler.rows() > 0;
                    let patience = if is_awaited { ANSWER_AFTER } else { IDLE_AFTER };
                    if quiet < patience && began.get_or_insert_with(Instant::now).elapsed() < LONGEST_WAIT {
                        pause = (2 * pause).clamp(Duration::from_micros(200), Duration::from_millis(20));
                        thread::sleep(pause);
                        quiet += pause;
                    } else if self.options.training || self.filler.rows() == 0 {
                        return Ok(Next::Idle);
                    } else {
                        self.take_next_buffer();
                    }
                }
                _ => self.take_next_buffer(),
            }
        }
        Ok(Next::Rows)
    }

    /// Starts the next batches, and fills the next buffer as fast as this one drains. Errors wait for their turn.
    fn run_ahead(&mut self) {
        let (threads, batch_size) = (self.team.threads(), self.options.batch_size);
        if threads == 1 {
            return;
        }
        let row_bytes = self.buffer.size.bytes / self.buffer.rows().max(1) as u64;
        let affordable = AHEAD_BYTES.div_ceil(row_bytes.saturating_mul(batch_size as u64).max(1)) as usize;
        let wanted = if batch_size < MIN_AHEAD_ROWS {
            0
        } else {
            (threads + 1).min(MAX_BATCHES_AHEAD).min(affordable)
        };
        while self.ahead.len() < wanted {
            if self.started == self.buffer.rows() {
                if self.next_buffer.is_none() && !self.fill_ahead(usize::MAX) {
                    return;
                }
                self.take_next_buffer();
            }
            let (rows, buffer, schema) = (self.start_batch(), self.buffer.clone(), self.schema.clone());
            let (mut batch, limits) = (self.spare.pop().unwrap_or_default(), self.limits);
            let pending =
                self.team.spawn(move || buffer.gather(rows, &schema, &limits, &mut batch).map(|()| batch));
            self.ahead.push_back((pending, self.buffer.clone(), self.started));
        }
        let is_shuffled_ahead = self.options.shuffle_buffer > 1 && self.buffer.rows() >= MIN_SHUFFLE_JOB_ROWS;
        let lead = if is_shuffled_ahead { batch_size.saturating_mul(SHUFFLE_LEAD_BATCHES) } else { 0 };
        // The lead builds up, so that no one call has much to do.
        let goal = self.started + lead.min(self.started / 4);
        if self.next_buffer.is_none() && self.fill_ahead(goal) && is_shuffled_ahead {
            let (buffer, options) = (self.filler.finish(), self.options);
            self.next_buffer = Some(self.team.spawn(move || buffer.shuffled(&options)));
        }
    }

    /// Fills the next buffer up to so many rows, and tells whether it is ready for use.
    fn fill_ahead(&mut self, rows: usize) -> bool {
        self.fills_ahead()
            && matches!(self.filler.fill(rows), Ok(FillState::Full | FillState::End))
            && self.filler.rows() > 0
    }
}

fn fills_ahead(options: &ReadOptions, team: &Team) -> bool {
    team.threads() > 1 && !options.saves_memory
}
