//! Parses chunks on the team, ahead of their use, and hands them back in order as blocks of rows.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::chunks::{ChunkReader, PlacedChunk};
use super::context::FileContext;
use super::polled::Polled;
use super::position::Cursor;
use super::rows::{RowBlock, count_ids};
use crate::batch::Batch;
use crate::data::parse::{ParseScratch, clear};
use crate::data::schema::Schema;
use crate::error::Result;
use crate::math::random;
use crate::os::Arena;
use crate::team::{Pending, Team};

const MAX_BLOCKS_AHEAD: usize = 32;
/// Parsed rows can be far larger than their text, so a chunk may need several blocks.
const BLOCK_BYTES: usize = if cfg!(test) { 32 << 10 } else { 4 << 20 };

pub(super) struct BadRow {
    /// How many of the block's good rows come before it.
    pub after: usize,
    pub line: u64,
    pub fault: String,
}

/// Where a block came from.
pub(super) struct BlockPlace {
    pub file: Arc<FileContext>,
    /// The place before its chunk if it is the chunk's first block, and that after if it is the last.
    pub start: Option<Cursor>,
    pub end: Option<Cursor>,
    /// How much of the pass lies before its chunk's end.
    pub fraction: f64,
    pub bad_rows: Vec<BadRow>,
}

/// What all jobs of a reader share.
pub(super) struct BlockParser {
    pub schema: Arc<Schema>,
    pub is_training: bool,
    pub max_bad_rows: u64,
    pub arena: Arena<u8>,
}

struct ParsedBlock {
    chunk: Arc<PlacedChunk>,
    /// The records that the block had no room for.
    rest: Range<usize>,
    block: RowBlock,
    bad_rows: Vec<BadRow>,
}

impl BlockParser {
    fn parse(
        &self,
        chunk: Arc<PlacedChunk>,
        mut rest: Range<usize>,
        mut block: RowBlock,
    ) -> Result<ParsedBlock> {
        thread_local! {
            // One a thread, so that it stays in that core's cache.
            static SCRATCH: RefCell<(ParseScratch, Batch)> = RefCell::default();
        }
        SCRATCH.with_borrow_mut(|(scratch, rows)| {
            let bad_rows = self.parse_rows(&chunk, &mut rest, scratch, rows);
            block.pack(rows, &self.arena)?;
            Ok(ParsedBlock { chunk, rest, block, bad_rows })
        })
    }

    /// Parses records until a block is full, and leaves the others in `wanted`.
    fn parse_rows(
        &self,
        placed: &PlacedChunk,
        wanted: &mut Range<usize>,
        scratch: &mut ParseScratch,
        rows: &mut Batch,
    ) -> Vec<BadRow> {
        let PlacedChunk { chunk, file, lines_before, records_before, side_values, .. } = placed;
        let parser = &file.parser;
        let sample = self.schema.sample.as_ref().filter(|_| self.is_training);
        let (mut bad_rows, mut rewritten) = (Vec::new(), Vec::new());
        let records = &chunk.records[wanted.clone()];
        clear(rows, &self.schema);
        scratch
            .prepare(records.first().zip(records.last()).map_or(&[], |(a, b)| &chunk.text[a.start..b.end]));
        for (index, record) in wanted.by_ref().zip(records) {
            let (number, kept) = (records_before + record.number, rows.kept.len());
            if !file.wants(number) {
                continue;
            }
            let (text, length) = (&chunk.text[record.start..], record.end - record.start);
            let pushed = match side_values.get(index) {
                None => parser.push(text, length, scratch, rows),
                Some(values) => values
                    .insert(&text[..length], file.query_key(), &mut rewritten)
                    .and_then(|()| parser.push(&rewritten, rewritten.len(), scratch, rows)),
            };
            if let Err(fault) = pushed {
                bad_rows.push(BadRow { after: rows.rows, line: lines_before + record.line, fault });
                if bad_rows.len() as u64 > self.max_bad_rows {
                    break;
                }
            } else if let Some(sample) = sample {
                if rows.numbers[sample.label][rows.rows - 1] > 0.0 {
                    rows.sample_weights.push(1.0);
                } else if f64::from(random::uniform(file.sample_seed, number)) < sample.keep_negatives {
                    rows.sample_weights.push((1.0 / sample.keep_negatives) as f32);
                } else {
                    parser.pop(rows, kept);
                }
            }
            if count_ids(rows) * size_of::<u64>() > BLOCK_BYTES {
                break;
            }
        }
        bad_rows
    }
}

enum BlockTask {
    Waiting(Arc<PlacedChunk>, Range<usize>),
    /// With the job's first record.
    Started(usize, Pending<Result<ParsedBlock>>),
}

pub(super) struct BlockReader {
    chunks: ChunkReader,
    parser: Arc<BlockParser>,
    team: Team,
    tasks: VecDeque<BlockTask>,
    started: usize,
    /// What comes after the tasks.
    outcome: Option<Result<()>>,
    pub spare_blocks: Vec<RowBlock>,
}

impl BlockReader {
    pub fn new(chunks: ChunkReader, parser: BlockParser, team: &Team) -> Self {
        let (parser, tasks, spare_blocks) = (Arc::new(parser), VecDeque::new(), Vec::new());
        Self { chunks, parser, team: team.clone(), tasks, started: 0, outcome: None, spare_blocks }
    }

    pub fn next(&mut self) -> Result<Polled<(RowBlock, BlockPlace)>> {
        self.start_jobs();
        let Some(BlockTask::Started(first, pending)) = self.tasks.pop_front() else {
            return self.outcome.clone().map_or(Ok(Polled::Quiet), |outcome| outcome.map(|()| Polled::End));
        };
        let ParsedBlock { chunk, rest, block, bad_rows } = pending.wait()?;
        self.started -= 1;
        let place = BlockPlace {
            file: chunk.file.clone(),
            start: (first == 0).then(|| chunk.start.clone()),
            end: (rest.start == chunk.chunk.records.len()).then(|| chunk.end.clone()),
            fraction: chunk.fraction,
            bad_rows,
        };
        if !rest.is_empty() {
            for piece in pieces(rest.clone(), rest.start - first).rev() {
                self.tasks.push_front(BlockTask::Waiting(chunk.clone(), piece));
            }
        }
        self.chunks.spare_chunks.extend(Arc::into_inner(chunk).map(|placed| placed.chunk));
        Ok(Polled::Ready((block, place)))
    }

    fn start_jobs(&mut self) {
        let ahead = (3 * self.team.threads() - 2).min(MAX_BLOCKS_AHEAD);
        for index in 0..ahead {
            if index == self.tasks.len() && !self.take_chunk() {
                return;
            }
            if let BlockTask::Waiting(chunk, records) = &self.tasks[index]
                && (index == 0 || self.started < ahead)
            {
                let (parser, block) = (self.parser.clone(), self.spare_blocks.pop().unwrap_or_default());
                let (first, chunk, records) = (records.start, chunk.clone(), records.clone());
                let pending = self.team.spawn(move || parser.parse(chunk, records, block));
                self.tasks[index] = BlockTask::Started(first, pending);
                self.started += 1;
            }
        }
    }

    /// Queues the next chunk's tasks, and tells whether there was one.
    fn take_chunk(&mut self) -> bool {
        if self.outcome.is_some() {
            return false;
        }
        match self.chunks.next() {
            Ok(Polled::Ready(chunk)) => {
                let most_rows = (BLOCK_BYTES / chunk.file.parser.least_row_bytes().max(1)).max(1);
                let chunk = Arc::new(chunk);
                let pieces = pieces(0..chunk.chunk.records.len(), most_rows);
                self.tasks.extend(pieces.map(|piece| BlockTask::Waiting(chunk.clone(), piece)));
                return true;
            }
            Ok(Polled::Quiet) => {}
            end => self.outcome = Some(end.map(drop)),
        }
        false
    }
}

/// Divides a range into pieces of at most `length`. An empty range is one piece.
fn pieces(range: Range<usize>, length: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    let starts = (range.start..range.end.max(range.start + 1)).step_by(length);
    starts.map(move |start| start..range.end.min(start + length))
}
