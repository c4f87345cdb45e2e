//! Parses chunks on the team, ahead of their use, and hands them back in the order of the input.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use super::chunks::{ChunkPlace, ChunkReader, Polled};
use crate::batch::Batch;
use crate::data::files::lock;
use crate::data::parse::{Chunk, ParseScratch, clear};
use crate::data::schema::Schema;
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
pub(super) struct RowBlock {
    pub rows: Batch,
    pub bad_rows: Vec<BadRow>,
    pub place: ChunkPlace,
    /// Where each row's kept text starts, and where the last ends.
    kept_bounds: Vec<usize>,
}

impl RowBlock {
    pub fn kept(&self, row: usize) -> &[u8] {
        &self.rows.kept[self.kept_bounds[row]..self.kept_bounds[row + 1]]
    }
}

type NextBlock = Result<Polled<RowBlock>>;

/// The buffers that one job works in.
#[derive(Default)]
struct ParseBuffers {
    chunk: Chunk,
    scratch: ParseScratch,
}

struct BlockJobContext {
    schema: Arc<Schema>,
    is_training: bool,
    max_bad_rows: u64,
    /// The reader, until it ends or fails, and the number of its next chunk.
    chunks: Mutex<(Option<ChunkReader>, u64)>,
}

impl BlockJobContext {
    fn read(&self, chunk: &mut Chunk) -> (u64, Result<Polled<ChunkPlace>>) {
        let (chunks, number) = &mut *lock(&self.chunks);
        let read = chunks.as_mut().map_or(Ok(Polled::End), |chunks| chunks.next(chunk));
        if matches!(read, Ok(Polled::End) | Err(_)) {
            *chunks = None;
        }
        let next = *number + u64::from(!matches!(read, Ok(Polled::Quiet)));
        (std::mem::replace(number, next), read)
    }

    fn parse(&self, place: ChunkPlace, buffers: &mut ParseBuffers, mut rows: Batch) -> RowBlock {
        let ParseBuffers { chunk, scratch } = buffers;
        let (parser, mut bad_rows) = (&place.file.parser, Vec::new());
        let sample = self.schema.sample.as_ref().filter(|_| self.is_training);
        clear(&mut rows, &self.schema);
        scratch.prepare(&chunk.text);
        parser.reserve(&mut rows, chunk.records.len());
        for record in &chunk.records {
            let kept = rows.kept.len();
            let (text, length) = (&chunk.text[record.start..], record.end - record.start);
            if let Err(fault) = parser.push(text, length, scratch, &mut rows) {
                bad_rows.push(BadRow { after: rows.rows, line: record.line, fault });
                if bad_rows.len() as u64 > self.max_bad_rows {
                    break;
                }
            } else if let Some(sample) = sample {
                if rows.numbers[sample.label][rows.rows - 1] > 0.0 {
                    rows.sample_weights.push(1.0);
                } else if f64::from(random::uniform(place.file.sample_seed, record.number))
                    < sample.keep_negatives
                {
                    rows.sample_weights.push((1.0 / sample.keep_negatives) as f32);
                } else {
                    parser.pop(&mut rows, kept);
                }
            }
        }
        let kept_bounds =
            [0].into_iter().chain(scan::positions(&rows.kept, *b"\n").map(|end| end + 1)).collect();
        RowBlock { rows, bad_rows, place, kept_bounds }
    }
}

pub(super) struct BlockReader {
    context: Arc<BlockJobContext>,
    team: Team,
    /// Whether jobs read as well as parse. A read that may wait must not hold a worker.
    jobs_read: bool,
    jobs: VecDeque<Pending<(u64, NextBlock, ParseBuffers)>>,
    /// Jobs take chunks in the order in which they get to the reader, so results may come out of order.
    finished: BTreeMap<u64, NextBlock>,
    next_number: u64,
    ended: bool,
    spare_buffers: Vec<ParseBuffers>,
    pub spare_rows: Vec<Batch>,
}

impl BlockReader {
    pub fn new(chunks: ChunkReader, team: &Team) -> Self {
        let (schema, is_training) = (chunks.schema.clone(), chunks.options.training);
        let (max_bad_rows, jobs_read) = (chunks.plan.source.max_bad_rows, chunks.never_waits());
        let chunks = Mutex::new((Some(chunks), 0));
        let context = Arc::new(BlockJobContext { schema, is_training, max_bad_rows, chunks });
        let (team, (jobs, finished, spare_buffers, spare_rows)) = (team.clone(), Default::default());
        Self {
            context,
            team,
            jobs_read,
            jobs,
            finished,
            next_number: 0,
            ended: false,
            spare_buffers,
            spare_rows,
        }
    }

    /// Not to be called after the end or an error.
    pub fn next(&mut self) -> NextBlock {
        loop {
            if let Some(parsed) = self.finished.remove(&self.next_number) {
                self.next_number += 1;
                return parsed;
            }
            self.start_jobs();
            let Some(job) = self.jobs.pop_front() else { return Ok(Polled::Quiet) };
            let (number, parsed, buffers) = job.wait();
            self.ended |= !matches!(parsed, Ok(Polled::Ready(_)));
            self.spare_buffers.push(buffers);
            self.finished.insert(number, parsed);
        }
    }

    fn start_jobs(&mut self) {
        let ahead = (4 * self.team.threads() - 3).min(MAX_BLOCKS_AHEAD);
        while !self.ended && self.jobs.len() < ahead {
            let (context, mut buffers) = (self.context.clone(), self.spare_buffers.pop().unwrap_or_default());
            let read = (!self.jobs_read).then(|| context.read(&mut buffers.chunk));
            match read {
                Some((_, Ok(Polled::Quiet))) => return self.spare_buffers.push(buffers),
                Some((_, Ok(Polled::End) | Err(_))) => self.ended = true,
                _ => {}
            }
            let rows = self.spare_rows.pop().unwrap_or_default();
            self.jobs.push_back(self.team.spawn(move || {
                let (number, read) = read.unwrap_or_else(|| context.read(&mut buffers.chunk));
                let parsed = read.map(|read| match read {
                    Polled::Ready(place) => Polled::Ready(context.parse(place, &mut buffers, rows)),
                    Polled::Quiet => Polled::Quiet,
                    Polled::End => Polled::End,
                });
                (number, parsed, buffers)
            }));
        }
    }
}
