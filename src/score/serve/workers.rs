//! Turns a batch of lines into replies. Each thread takes a run of the lines all the way from text to text.

use super::connection::error_line;
use crate::error::{Error, Result};
use crate::model::Weights;
use crate::score::lines::LineScorer;
use crate::score::scorer::graph_of_targets;
use crate::team::Team;

/// Each worker copies the dense weights. A net with more gets one worker, whose layers use all threads.
const MAX_COPIED_WEIGHTS: usize = 2 << 20;
/// Fewer lines are scored sooner than another thread wakes.
const MIN_WORKER_LINES: usize = 32;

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
        self.scorer.begin();
        self.errors.extend(lines.map(|line| line.and_then(|line| self.scorer.push(line)).err()));
        let (scores, mut row) = (self.scorer.score(weights), 0);
        self.replies.clear();
        for error in self.errors.drain(..) {
            self.replies.push(|reply| match (&error, &scores) {
                (Some(error), _) | (None, Err(error)) => reply.extend(error_line(&error.to_string())),
                (None, Ok(scores)) => {
                    scores.print(row, reply);
                    row += 1;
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
        Ok(Self { weights, workers, team: team.clone(), batch_lines })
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
