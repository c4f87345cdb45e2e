//! Turns a batch of rows into replies. Each thread takes a run of the rows all the way from text to text.

use std::ops::Range;
use std::time::SystemTime;

use serde_json::Value;

use super::statistics::ServerStatistics;
use crate::error::{Error, Result};
use crate::model::{FileVersion, Weights};
use crate::score::checks::ScoreChecks;
use crate::score::rows::RowScorer;
use crate::score::scorer::graph_of_targets;
use crate::team::Team;

/// Each worker copies the dense weights. A net with more gets one worker, whose layers use all threads.
const MAX_COPIED_WEIGHTS: usize = 2 << 20;
/// Fewer rows are scored sooner than another thread wakes.
const MIN_WORKER_ROWS: usize = 32;
/// The first few rows are often a probe, or one new user's.
const MIN_CHECKED_ROWS: u64 = 100;

#[derive(Clone)]
pub(crate) struct ServeOptions {
    /// The address of the line protocol.
    pub listen: Option<String>,
    pub http: Option<String>,
    /// The model's name in HTTP routes.
    pub name: String,
    /// The layers to give. Empty for the net's outputs.
    pub targets: Vec<String>,
    /// What each line holds. Empty for the columns of the net's `data(...)`.
    pub columns: Vec<String>,
    pub team: Team,
}

/// Where a row's text lies among the batch's bytes.
enum RowText {
    Line(Range<usize>),
    /// A JSON object, and the one that its request's instances share.
    Object {
        own: Range<usize>,
        context: Range<usize>,
    },
    Refused(Error),
}

impl RowText {
    fn context(&self) -> Range<usize> {
        match self {
            Self::Object { context, .. } if !context.is_empty() => context.clone(),
            _ => 0..0,
        }
    }
}

/// The rows that are scored together.
#[derive(Default)]
pub(super) struct RowBatch {
    bytes: Vec<u8>,
    rows: Vec<RowText>,
}

impl RowBatch {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.rows.clear();
    }

    pub fn push_line(&mut self, line: Result<&[u8]>) {
        let row = line.map_or_else(RowText::Refused, |line| RowText::Line(self.append(line)));
        self.rows.push(row);
    }

    pub fn push_objects<'a>(&mut self, context: &str, objects: impl Iterator<Item = &'a str>) {
        let context = self.append(context.as_bytes());
        for object in objects {
            let own = self.append(object.as_bytes());
            self.rows.push(RowText::Object { own, context: context.clone() });
        }
    }

    fn append(&mut self, text: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(text);
        self.bytes.len() - text.len()..self.bytes.len()
    }

    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }
}

/// Aligned so that no two threads write to one cache line.
#[repr(align(128))]
struct ScoringWorker {
    scorer: RowScorer,
    /// For each row, where its reply lies in `text`, or why it has none.
    replies: Vec<Result<Range<usize>>>,
    text: Vec<u8>,
}

impl ScoringWorker {
    fn answer(&mut self, weights: &Weights, bytes: &[u8], rows: &[RowText]) {
        self.replies.clear();
        self.text.clear();
        for mut rows in rows.chunk_by(|a, b| a.context() == b.context()) {
            self.scorer.set_context(&bytes[rows[0].context()]);
            while !rows.is_empty() {
                let pushed;
                (pushed, rows) = rows.split_at(self.fill_batch(bytes, rows));
                self.score(weights, pushed);
            }
        }
    }

    /// Starts a batch, and tells how many of the rows it has taken.
    fn fill_batch(&mut self, bytes: &[u8], rows: &[RowText]) -> usize {
        self.scorer.begin();
        for (index, row) in rows.iter().enumerate() {
            let pushed = match row {
                RowText::Line(line) => self.scorer.push_line(&bytes[line.clone()]),
                RowText::Object { own, .. } => self.scorer.push_object(&bytes[own.clone()]),
                RowText::Refused(error) => Err(error.clone()),
            };
            self.replies.push(pushed.map(|()| 0..0));
            if self.scorer.is_full() {
                return index + 1;
            }
        }
        rows.len()
    }

    /// Fills in the last replies, which are those of `rows`.
    fn score(&mut self, weights: &Weights, rows: &[RowText]) {
        let (scores, first) = (self.scorer.score(weights), self.replies.len() - rows.len());
        let parsed = self.replies[first..].iter_mut().zip(rows).filter(|(reply, _)| reply.is_ok());
        for (index, (reply, row)) in parsed.enumerate() {
            // What fails a whole batch, such as a damaged page of the model, is no client's fault.
            *reply = scores.as_ref().map_err(|error| Error::failure(error.to_string())).and_then(|scores| {
                scores.check(index)?;
                let start = self.text.len();
                match row {
                    RowText::Object { .. } => scores.print_json(index, &mut self.text),
                    _ => scores.print(index, &mut self.text),
                }
                Ok(start..self.text.len())
            });
        }
    }
}

/// A model that is ready to serve.
pub(super) struct WorkerPool {
    pub weights: Weights,
    /// When the newest of its files was.
    pub written: SystemTime,
    pub metadata: Value,
    /// How many numbers a row's scores are.
    pub width: usize,
    /// The most rows that a batch should have.
    pub batch_rows: usize,
    workers: Vec<ScoringWorker>,
    team: Team,
    /// What all workers had seen when it was last collected.
    checks: ScoreChecks,
}

impl WorkerPool {
    pub fn new(weights: Weights, files: &[FileVersion], options: &ServeOptions) -> Result<Self> {
        let ServeOptions { targets, columns, team, .. } = options;
        let graph = graph_of_targets(&weights, targets)?;
        let is_small = weights.dense(&weights.select(&graph)?).len() <= MAX_COPIED_WEIGHTS;
        let (count, worker_team) = if is_small { (team.threads(), Team::new(1)) } else { (1, team.clone()) };
        let worker = |_| {
            let scorer = RowScorer::new(&weights, &graph, columns, &worker_team)?;
            Ok(ScoringWorker { scorer, replies: Vec::new(), text: Vec::new() })
        };
        let workers = (0..count).map(worker).collect::<Result<Vec<_>>>()?;
        let scorer = &workers[0].scorer;
        if options.listen.is_some() {
            scorer.check_lines()?;
        }
        Ok(Self {
            written: files.iter().filter_map(|file| file.modified).max().unwrap_or_else(SystemTime::now),
            metadata: serde_json::json!({"columns": scorer.columns(), "targets": graph.outputs(), "sizes": scorer.sizes()}),
            width: scorer.sizes().iter().sum(),
            batch_rows: count * scorer.batch_rows(),
            checks: ScoreChecks::new(&graph),
            team: team.clone(),
            weights,
            workers,
        })
    }

    /// Takes the workers' counts, and logs what looks wrong in this model's rows, each thing once.
    pub fn collect_checks(&mut self, statistics: &mut ServerStatistics) {
        let before = self.checks.rows();
        for checks in self.workers.iter_mut().map(|it| it.scorer.checks()).filter(|checks| checks.rows() > 0)
        {
            for column in checks.unknown_ids.columns() {
                statistics.add_ids(&column.name, column.ids, column.unknown);
            }
            self.checks.take_from(checks);
        }
        if self.checks.rows() > before && self.checks.rows() >= MIN_CHECKED_ROWS {
            self.checks.warnings().iter().for_each(|warning| log::warn!("{warning}"));
        }
    }

    /// For each row of the batch, its line or its JSON value.
    pub fn answer(&mut self, batch: &RowBatch) -> impl Iterator<Item = Result<&[u8], &Error>> + use<'_> {
        let rows = batch.rows();
        let count = (rows / MIN_WORKER_ROWS).clamp(1, self.workers.len());
        let (workers, weights) = (&mut self.workers[..count], &self.weights);
        self.team.each(workers, |index, worker| {
            worker.answer(
                weights,
                &batch.bytes,
                &batch.rows[rows * index / count..rows * (index + 1) / count],
            );
        });
        workers.iter().flat_map(|ScoringWorker { replies, text, .. }| {
            replies.iter().map(|reply| reply.as_ref().map(|range| &text[range.clone()]))
        })
    }
}
