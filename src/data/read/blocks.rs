//! Parses chunks on the team, ahead of their use, and hands them back in the order of the input.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use super::ReadOptions;
use super::feed::{Fed, Feed, Span};
use crate::batch::Batch;
use crate::data::Schema;
use crate::data::files::lock;
use crate::data::parse::{Chunk, ParseScratch, clear};
use crate::error::Result;
use crate::math::{random, scan};
use crate::team::{Pending, Team};

const MAX_BLOCKS_AHEAD: usize = 64;

pub(super) struct BadRow {
    /// How many of the block's good rows come before it.
    pub after: usize,
    pub line: u64,
    pub fault: String,
}

/// A parsed chunk.
pub(super) struct Block {
    pub rows: Batch,
    pub bad_rows: Vec<BadRow>,
    pub span: Span,
    /// Where each row's kept text starts, and where the last ends.
    kept_bounds: Vec<usize>,
}

impl Block {
    pub fn kept(&self, row: usize) -> &[u8] {
        &self.rows.kept[self.kept_bounds[row]..self.kept_bounds[row + 1]]
    }
}

pub(super) enum Parsed {
    Block(Box<Block>),
    Quiet,
    End,
}

/// The buffers that one job works in.
#[derive(Default)]
struct Bench {
    chunk: Chunk,
    scratch: ParseScratch,
}

struct Shared {
    schema: Arc<Schema>,
    options: ReadOptions,
    max_bad_rows: u64,
    /// The feed, until it ends or fails, and the number of its next chunk.
    feed: Mutex<(Option<Feed>, u64)>,
}

impl Shared {
    fn read(&self, chunk: &mut Chunk) -> (u64, Result<Fed>) {
        let (feed, number) = &mut *lock(&self.feed);
        let fed = feed.as_mut().map_or(Ok(Fed::End), |feed| feed.next(chunk));
        if matches!(fed, Ok(Fed::End) | Err(_)) {
            *feed = None;
        }
        let next = *number + u64::from(!matches!(fed, Ok(Fed::Quiet)));
        (std::mem::replace(number, next), fed)
    }

    fn parse(&self, span: Span, Bench { chunk, scratch }: &mut Bench, mut rows: Batch) -> Box<Block> {
        let (parser, mut bad_rows) = (&span.document.parser, Vec::new());
        let sample = self.schema.sample.as_ref().filter(|_| self.options.training);
        let stream = self
            .options
            .stream("sample", [self.options.pass, span.document.stream[0], span.document.stream[1]]);
        clear(&mut rows, &self.schema);
        scratch.prepare(&chunk.text);
        parser.reserve(&mut rows, chunk.records.len());
        for record in &chunk.records {
            let kept = rows.kept.len();
            if let Err(fault) =
                parser.push(&chunk.text[record.start..], record.end - record.start, scratch, &mut rows)
            {
                bad_rows.push(BadRow { after: rows.rows, line: record.line, fault });
                if bad_rows.len() as u64 > self.max_bad_rows {
                    break;
                }
            } else if let Some(sample) = sample {
                if rows.numbers[sample.label][rows.rows - 1] > 0.0 {
                    rows.sample_weights.push(1.0);
                } else if f64::from(random::uniform(stream, record.number)) < sample.keep_negatives {
                    rows.sample_weights.push((1.0 / sample.keep_negatives) as f32);
                } else {
                    parser.pop(&mut rows, kept);
                }
            }
        }
        let kept_bounds =
            [0].into_iter().chain(scan::positions(&rows.kept, *b"\n").map(|end| end + 1)).collect();
        Box::new(Block { rows, bad_rows, span, kept_bounds })
    }
}

pub(super) struct Blocks {
    shared: Arc<Shared>,
    team: Team,
    /// Whether jobs read as well as parse. A read that may wait must not hold a worker.
    jobs_read: bool,
    jobs: VecDeque<Pending<(u64, Result<Parsed>, Bench)>>,
    /// Jobs take chunks in the order in which they get to the feed, so results may come early.
    early: BTreeMap<u64, Result<Parsed>>,
    next_number: u64,
    ended: bool,
    benches: Vec<Bench>,
    pub spare_rows: Vec<Batch>,
}

impl Blocks {
    pub fn new(
        schema: Arc<Schema>,
        feed: Feed,
        options: ReadOptions,
        max_bad_rows: u64,
        team: &Team,
    ) -> Self {
        let jobs_read = feed.is_prompt();
        let shared = Arc::new(Shared { schema, options, max_bad_rows, feed: Mutex::new((Some(feed), 0)) });
        let (jobs, early, benches, spare_rows) = Default::default();
        Self {
            shared,
            team: team.clone(),
            jobs_read,
            jobs,
            early,
            next_number: 0,
            ended: false,
            benches,
            spare_rows,
        }
    }

    /// Not to be called after the end or an error.
    pub fn next(&mut self) -> Result<Parsed> {
        loop {
            if let Some(parsed) = self.early.remove(&self.next_number) {
                self.next_number += 1;
                return parsed;
            }
            self.start_jobs();
            let Some(job) = self.jobs.pop_front() else { return Ok(Parsed::Quiet) };
            let (number, parsed, bench) = job.wait();
            self.ended |= !matches!(parsed, Ok(Parsed::Block(_)));
            self.benches.push(bench);
            self.early.insert(number, parsed);
        }
    }

    fn start_jobs(&mut self) {
        let ahead = (4 * self.team.threads() - 3).min(MAX_BLOCKS_AHEAD);
        while !self.ended && self.jobs.len() < ahead {
            let (shared, mut bench) = (self.shared.clone(), self.benches.pop().unwrap_or_default());
            let read = (!self.jobs_read).then(|| shared.read(&mut bench.chunk));
            match read {
                Some((_, Ok(Fed::Quiet))) => return self.benches.push(bench),
                Some((_, Ok(Fed::End) | Err(_))) => self.ended = true,
                _ => {}
            }
            let rows = self.spare_rows.pop().unwrap_or_default();
            self.jobs.push_back(self.team.spawn(move || {
                let (number, fed) = read.unwrap_or_else(|| shared.read(&mut bench.chunk));
                let parsed = fed.map(|fed| match fed {
                    Fed::Chunk(span) => Parsed::Block(shared.parse(span, &mut bench, rows)),
                    Fed::Quiet => Parsed::Quiet,
                    Fed::End => Parsed::End,
                });
                (number, parsed, bench)
            }));
        }
    }
}
