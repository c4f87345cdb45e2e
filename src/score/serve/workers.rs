//! Turns a batch of lines into replies. Each thread takes a run of the lines all the way from text to text.

use super::connection::error_line;
use crate::error::{Error, Result};
use crate::model::Weights;
use crate::score::checks::ScoreChecks;
use crate::score::lines::LineScorer;
use crate::score::scorer::graph_of_targets;
use crate::team::Team;

/// Each worker copies the dense weights. A net with more gets one worker, whose layers use all threads.
const MAX_COPIED_WEIGHTS: usize = 2 << 20;
/// Fewer lines are scored sooner than another thread wakes.
const MIN_WORKER_LINES: usize = 32;
/// The first few rows are often a probe, or one new user's.
const MIN_CHECKED_ROWS: u64 = 100;

#[derive(Clone)]
pub(crate) struct ServeOptions {
    /// The layers to give. Empty for the net's outputs.
    pub targets: Vec<String>,
    /// What each line holds. Empty for the columns of the net's `data(...)`.
    pub columns: Vec<String>,
    pub team: Team,
}

/// Lines, end to end.
#[derive(Default)]
struct PackedLines {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl PackedLines {
    fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    fn get(&self, index: usize) -> &[u8] {
        &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.ends.push(self.bytes.len());
    }
}

/// The lines that are scored together.
#[derive(Default)]
pub(super) struct LineBatch {
    lines: PackedLines,
    /// The lines that were refused before parsing, by rising number.
    refused: Vec<(usize, Error)>,
}

impl LineBatch {
    pub fn clear(&mut self) {
        self.lines.clear();
        self.refused.clear();
    }

    pub fn push(&mut self, line: Result<&[u8]>) {
        let line = line.unwrap_or_else(|error| {
            self.refused.push((self.lines(), error));
            &[]
        });
        self.lines.push(|bytes| bytes.extend_from_slice(line));
    }

    pub fn lines(&self) -> usize {
        self.lines.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.lines.bytes.len()
    }

    fn line(&self, number: usize) -> Result<&[u8]> {
        match self.refused.binary_search_by_key(&number, |(number, _)| *number) {
            Ok(place) => Err(self.refused[place].1.clone()),
            Err(_) => Ok(self.lines.get(number)),
        }
    }
}

/// Aligned so that no two threads write to one cache line.
#[repr(align(128))]
struct ScoringWorker {
    scorer: LineScorer,
    /// For each line, why it is no row.
    errors: Vec<Option<Error>>,
    replies: PackedLines,
}

impl ScoringWorker {
    fn answer<'a>(&mut self, weights: &Weights, lines: impl Iterator<Item = Result<&'a [u8]>>) {
        self.replies.clear();
        self.scorer.begin();
        for line in lines {
            if self.scorer.is_full() {
                self.score(weights);
                self.scorer.begin();
            }
            self.errors.push(line.and_then(|line| self.scorer.push(line)).err());
        }
        self.score(weights);
    }

    fn score(&mut self, weights: &Weights) {
        let (scores, mut rows) = (self.scorer.score(weights), 0..);
        for error in self.errors.drain(..) {
            self.replies.push(|reply| {
                let printed = error.map_or(Ok(()), Err).and_then(|()| {
                    let (scores, row) = (scores.as_ref().map_err(Error::clone)?, rows.next().unwrap_or(0));
                    scores.check(row).map(|()| scores.print(row, reply))
                });
                if let Err(error) = printed {
                    reply.extend(error_line(&error.to_string()));
                }
            });
        }
    }
}

/// A model that is ready to serve.
pub(super) struct WorkerPool {
    pub weights: Weights,
    workers: Vec<ScoringWorker>,
    team: Team,
    /// What all workers had seen at the last `warn`.
    checks: ScoreChecks,
    /// The most lines that a batch should have.
    pub batch_lines: usize,
}

impl WorkerPool {
    pub fn new(weights: Weights, options: &ServeOptions) -> Result<Self> {
        let ServeOptions { targets, columns, team } = options;
        let graph = graph_of_targets(&weights, targets)?;
        let is_small = weights.dense(&weights.select(&graph)?).len() <= MAX_COPIED_WEIGHTS;
        let (count, worker_team) = if is_small { (team.threads(), Team::new(1)) } else { (1, team.clone()) };
        let worker = |_| {
            let scorer = LineScorer::new(&weights, &graph, columns, &worker_team)?;
            Ok(ScoringWorker { scorer, errors: Vec::new(), replies: PackedLines::default() })
        };
        let workers = (0..count).map(worker).collect::<Result<Vec<_>>>()?;
        let batch_lines = count * workers[0].scorer.batch_rows();
        Ok(Self { weights, workers, team: team.clone(), checks: ScoreChecks::new(&graph), batch_lines })
    }

    /// Logs what looks wrong in the rows that this model has scored, each thing once.
    pub fn warn(&mut self) {
        self.workers.iter_mut().for_each(|worker| self.checks.take_from(worker.scorer.checks()));
        if self.checks.rows() >= MIN_CHECKED_ROWS {
            self.checks.warnings().iter().for_each(|warning| log::warn!("{warning}"));
        }
    }

    /// A reply for each line of the batch, which must have some.
    pub fn answer(&mut self, batch: &LineBatch) -> impl Iterator<Item = &[u8]> {
        let lines = batch.lines();
        let count = (lines / MIN_WORKER_LINES).clamp(1, self.workers.len());
        let (workers, weights) = (&mut self.workers[..count], &self.weights);
        self.team.each(workers, |index, worker| {
            let numbers = lines * index / count..lines * (index + 1) / count;
            worker.answer(weights, numbers.map(|number| batch.line(number)));
        });
        workers
            .iter()
            .flat_map(|ScoringWorker { replies, .. }| (0..replies.ends.len()).map(|line| replies.get(line)))
    }
}
