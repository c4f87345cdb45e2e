//! Hands out batches, gathered ahead on the team.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::blocks::Blocks;
use super::feed::Feed;
use super::position::Position;
use super::window::{Fill, Filler, Window};
use super::{Holdout, ReadOptions};
use crate::batch::Batch;
use crate::data::Schema;
use crate::data::files::{DataSource, Input, ReadPlan};
use crate::data::parse::{Chunk, FileParser, ParseScratch, ReadStatus, Records, clear, quoted};
use crate::error::{Error, Result};
use crate::team::{Pending, Team};

const IDLE_AFTER: Duration = Duration::from_millis(200);
/// A program that pipes rows in to be scored may wait for each answer.
const ANSWER_AFTER: Duration = Duration::from_millis(1);
/// Rows that trickle in must not keep the caller from its other duties either.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// A smaller batch is gathered sooner than a worker wakes.
const MIN_AHEAD_ROWS: usize = 128;
const MAX_AHEAD_ROWS: usize = 1 << 16;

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
    filler: Filler,
    /// The window that batches are being started from, and how many of its rows they take.
    window: Arc<Window>,
    started: usize,
    /// Rows of the first window that an earlier reader returned.
    passed: usize,
    /// Batches under way, each with its window and the rows taken once it is returned.
    ahead: VecDeque<(Pending<Batch>, Arc<Window>, usize)>,
    spare: Vec<Batch>,
    /// The window of the batch that was returned last, and the rows taken from it.
    returned: (Arc<Window>, usize),
    sized: bool,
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
        if matches!(options.holdout, Holdout::Only(_)) && !plan.rereadable() {
            return Err(Error::input(
                "a holdout needs data that can be read again; give --valid-data instead",
            ));
        }
        let (feed, intact) = Feed::new(schema.clone(), plan, options, position)?;
        let mut position = position.clone();
        if !intact {
            (position.start.rows, position.taken, position.start.bad_rows) = (0, 0, position.skipped_rows);
        }
        let blocks = Blocks::new(schema.clone(), feed, options, plan.max_bad_rows, team);
        let filler = Filler::new(blocks, options, plan.max_bad_rows, &position);
        let (passed, window) = (position.taken, Arc::new(Window::empty_at(position, 0.0)));
        let (returned, sized) = ((window.clone(), 0), plan.rereadable() && plan.pipe_command.is_none());
        Ok(Self {
            schema,
            options,
            team: team.clone(),
            filler,
            window,
            started: 0,
            passed,
            ahead: VecDeque::new(),
            spare: Vec::new(),
            returned,
            sized,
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
        if let Some((pending, window, taken)) = self.ahead.pop_front() {
            self.spare.push(std::mem::replace(batch, pending.wait()));
            self.note_returned(window, taken);
        } else {
            let next = self.wait_for_rows()?;
            let rows = self.start_batch();
            self.window.gather(rows, &self.schema, batch);
            self.note_returned(self.window.clone(), self.started);
            if next != Next::Rows {
                return Ok(next);
            }
        }
        self.run_ahead();
        Ok(Next::Rows)
    }

    /// A reader opened here gives exactly the batches that this one has not returned.
    pub(crate) fn position(&self) -> Position {
        let (window, taken) = &self.returned;
        if *taken == window.rows() {
            return window.end.clone();
        }
        Position { taken: *taken, skipped_rows: window.end.skipped_rows, ..window.start.clone() }
    }

    /// How much of the pass is done, where its size is known.
    pub(crate) fn fraction(&self) -> Option<f64> {
        let (window, taken) = &self.returned;
        let share = if window.rows() > 0 { *taken as f64 / window.rows() as f64 } else { 1.0 };
        self.sized.then_some(window.fractions.start + share * (window.fractions.end - window.fractions.start))
    }

    fn fills_ahead(&self) -> bool {
        self.team.threads() > 1 && !self.options.saves_memory
    }

    fn note_returned(&mut self, window: Arc<Window>, taken: usize) {
        let (before, _) = std::mem::replace(&mut self.returned, (window, taken));
        self.filler.recycle(before);
    }

    fn start_batch(&mut self) -> std::ops::Range<usize> {
        let start = self.started;
        self.started = self.window.rows().min(start.saturating_add(self.options.batch_size));
        start..self.started
    }

    fn turn_window(&mut self) {
        let before = std::mem::replace(&mut self.window, Arc::new(self.filler.seal()));
        self.started = std::mem::take(&mut self.passed).min(self.window.rows());
        self.filler.recycle(before);
    }

    fn wait_for_rows(&mut self) -> Result<Next> {
        let (mut began, mut quiet, mut pause) = (None, Duration::ZERO, Duration::ZERO);
        while self.started == self.window.rows() {
            if !self.fills_ahead() && self.window.rows() > self.options.batch_size {
                // Nothing was read ahead, so the next window can have this one's memory.
                let drained = Arc::new(Window::empty_at(self.window.end.clone(), self.window.fractions.end));
                (self.window, self.started) = (drained.clone(), 0);
                self.note_returned(drained, 0);
            }
            let before = self.filler.rows();
            let fill = match self.filler.fill(usize::MAX) {
                // Scoring gives every row before a bad one. The error comes again with the next window.
                Err(_) if !self.options.training && self.filler.rows() > 0 => Fill::Full,
                fill => fill?,
            };
            match fill {
                Fill::End if self.filler.rows() == 0 => {
                    self.turn_window();
                    return Ok(Next::End);
                }
                Fill::Quiet => {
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
                        self.turn_window();
                    }
                }
                _ => self.turn_window(),
            }
        }
        Ok(Next::Rows)
    }

    /// Starts the next batches, and fills the next window as fast as this one drains. Errors wait for their turn.
    fn run_ahead(&mut self) {
        let (threads, batch_size) = (self.team.threads(), self.options.batch_size);
        if threads == 1 {
            return;
        }
        let wanted = if batch_size < MIN_AHEAD_ROWS {
            0
        } else {
            (threads + 1).min(MAX_AHEAD_ROWS.div_ceil(batch_size))
        };
        while self.ahead.len() < wanted {
            if self.started == self.window.rows() {
                if !self.fills_ahead()
                    || !matches!(self.filler.fill(usize::MAX), Ok(Fill::Full | Fill::End))
                    || self.filler.rows() == 0
                {
                    return;
                }
                self.turn_window();
            }
            let (rows, window, schema) = (self.start_batch(), self.window.clone(), self.schema.clone());
            let mut batch = self.spare.pop().unwrap_or_default();
            let pending = self.team.spawn(move || {
                window.gather(rows, &schema, &mut batch);
                batch
            });
            self.ahead.push_back((pending, self.window.clone(), self.started));
        }
        if self.fills_ahead() && self.filler.rows() < self.started {
            let _ = self.filler.fill(self.started);
        }
    }
}

/// Parses the first rows of the first file that has some, so that a wrong layout shows before training.
/// Standard input and named pipes are left alone.
pub(crate) fn check_layout(schema: &Schema, source: &DataSource, trainer: usize) -> Result<()> {
    for (place, _) in source.places(trainer)?.into_iter().filter(|(place, _)| place.is_file()) {
        let mut records = Records::new(Input::open(&place, source.pipe_command.as_deref())?);
        let Some(parser) = FileParser::open(schema, &mut records)? else { continue };
        let (mut chunk, mut scratch, mut batch) =
            (Chunk::default(), ParseScratch::default(), Batch::default());
        while records.next(&mut chunk)? == ReadStatus::More && chunk.records.is_empty() {}
        let (mut absent, mut faults, mut first_fault) = (None::<Vec<String>>, 0, None);
        scratch.prepare(&chunk.text);
        for record in &chunk.records {
            clear(&mut batch, schema);
            match parser.push(
                &chunk.text[record.start..],
                record.end - record.start,
                &mut scratch,
                &mut batch,
            ) {
                Ok(()) => {
                    let absent = absent.get_or_insert_with(|| parser.absent(&scratch).cloned().collect());
                    absent.retain(|name| parser.absent(&scratch).any(|other| other == name));
                }
                Err(fault) => {
                    faults += 1;
                    first_fault.get_or_insert((record.line, fault));
                }
            }
        }
        let origin = &records.input.origin;
        // With no good row at all, the layout is wrong, and skipping rows will not help.
        if let Some((line, fault)) =
            first_fault.filter(|_| faults > source.max_bad_rows || (absent.is_none() && faults > 10))
        {
            let advice = match source.max_bad_rows {
                _ if absent.is_none() => String::new(),
                0 => " (--max-bad-rows N skips up to N bad rows)".into(),
                most => format!(" (the first of more bad rows than --max-bad-rows {most})"),
            };
            return Err(origin.explain(Error::input(format!("{origin}, line {line}: {fault}{advice}"))));
        }
        if let Some(absent) = absent {
            if !absent.is_empty() {
                let names: Vec<String> = absent.iter().map(|name| quoted(name.as_bytes())).collect();
                log::warn!(
                    "the first {} rows of {origin} lack {}; check the names in the net",
                    chunk.records.len(),
                    names.join(", ")
                );
            }
            break;
        }
    }
    Ok(())
}
