//! Parses chunks on the team, ahead of their use, and hands them back in order as blocks of rows.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::chunks::{ChunkReader, PlacedChunk};
use super::context::FileContext;
use super::groups::{GroupRun, last_group, note_record};
use super::matches::MatchCounts;
use super::polled::Polled;
use super::position::Cursor;
use super::rows::{RowBlock, count_ids};
use crate::batch::Batch;
use crate::data::parse::{Chunk, ParseScratch, clear};
use crate::data::schema::Schema;
use crate::error::Result;
use crate::math::random;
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
    /// Empty unless the schema has a group.
    pub runs: Vec<GroupRun>,
}

/// Some of a chunk's records, and the memory to parse them in.
struct ParseJob {
    chunk: Arc<PlacedChunk>,
    records: Range<usize>,
    scratch: ParseScratch,
    rows: Batch,
    runs: Vec<GroupRun>,
    matches: MatchCounts,
}

#[derive(Clone)]
pub(super) struct ParseRules {
    pub schema: Arc<Schema>,
    pub is_training: bool,
    pub max_bad_rows: u64,
}

impl ParseJob {
    /// Parses records until the block is full, and leaves the others in `records`.
    fn run(&mut self, rules: &ParseRules) -> (RowBlock, Vec<BadRow>) {
        let PlacedChunk { chunk, file, lines_before, records_before, side_values, .. } = &*self.chunk;
        let (parser, scratch, mut rows) = (&file.parser, &mut self.scratch, std::mem::take(&mut self.rows));
        let sample = rules.schema.sample.as_ref().filter(|_| rules.is_training);
        let (mut bad_rows, mut rewritten) = (Vec::new(), Vec::new());
        clear(&mut rows, &rules.schema);
        parser.prepare(chunk, self.records.clone(), scratch);
        let (split, count) = (file.planned.split, self.records.len());
        parser.reserve(&mut rows, if split.by_range { count } else { count.div_ceil(split.count as usize) });
        let has_runs =
            parser.has_runs() && rules.schema.group.is_none() && sample.is_none() && side_values.is_empty();
        while let Some(index) = self.records.next() {
            if has_runs {
                let is_wanted = |index: usize| file.wants(records_before + chunk.records[index].number);
                if let count @ 1.. =
                    parser.push_run(chunk, index..self.records.end, is_wanted, scratch, &mut rows)
                {
                    self.records.start = index + count;
                    continue;
                }
            }
            let record = &chunk.records[index];
            let (number, kept) = (records_before + record.number, rows.kept.len());
            // A group shows only once its row is parsed.
            if rules.schema.group.is_none() && !file.wants(number) {
                continue;
            }
            let pushed = match side_values.get(index) {
                None => parser.push_record(chunk, index, scratch, &mut rows),
                Some(values) => values
                    .insert(&chunk.text[record.start..record.end], file.query_key(), &mut rewritten)
                    .and_then(|()| parser.push(&rewritten, rewritten.len(), scratch, &mut rows)),
            };
            let line = lines_before + record.line;
            let group = rules.schema.group.filter(|_| pushed.is_ok()).map(|input| last_group(&rows, input));
            let is_wanted = group.is_none_or(|key| file.wants_group(key));
            for (table, is_unmatched) in parser.joins(scratch).filter(|_| is_wanted && pushed.is_ok()) {
                self.matches.add(table, 1, is_unmatched.into());
            }
            if let Err(fault) = pushed {
                bad_rows.extend(file.wants(number).then_some(BadRow { after: rows.rows, line, fault }));
                if bad_rows.len() as u64 > rules.max_bad_rows {
                    break;
                }
            } else if !is_wanted {
                parser.pop(&mut rows, kept);
            } else if let Some(sample) = sample {
                if rows.numbers[sample.label][rows.rows - 1] > 0.0 {
                    rows.sample_weights.push(1.0);
                } else if f64::from(random::uniform(file.sample_seed, number)) < sample.keep_negatives {
                    rows.sample_weights.push((1.0 / sample.keep_negatives) as f32);
                } else {
                    parser.pop(&mut rows, kept);
                }
            }
            if let Some(key) = group {
                note_record(&mut self.runs, key, line, rows.rows);
            }
            if count_ids(&rows) * size_of::<u64>() > BLOCK_BYTES {
                // Growing by doubling has left much of it unused.
                for bags in &mut rows.ids {
                    bags.keys.shrink_to_fit();
                    bags.values.shrink_to_fit();
                }
                break;
            }
        }
        (RowBlock::new(rows, &rules.schema), bad_rows)
    }
}

enum BlockTask {
    Waiting(Arc<PlacedChunk>, Range<usize>),
    /// With the job's first record.
    Started(usize, Pending<(ParseJob, RowBlock, Vec<BadRow>)>),
}

pub(super) struct BlockReader {
    chunks: ChunkReader,
    rules: ParseRules,
    team: Team,
    tasks: VecDeque<BlockTask>,
    started: usize,
    /// What comes after the tasks.
    outcome: Option<Result<()>>,
    /// Since they were last logged, and the name of the data for that.
    matches: MatchCounts,
    data_name: String,
    spare_scratch: Vec<ParseScratch>,
    pub spare_rows: Vec<Batch>,
}

impl BlockReader {
    pub fn new(chunks: ChunkReader, rules: ParseRules, data_name: String, team: &Team) -> Self {
        let (tasks, spare_scratch, spare_rows) = Default::default();
        Self {
            chunks,
            rules,
            team: team.clone(),
            tasks,
            started: 0,
            outcome: None,
            matches: MatchCounts::default(),
            data_name,
            spare_scratch,
            spare_rows,
        }
    }

    pub fn next(&mut self) -> Result<Polled<(RowBlock, BlockPlace)>> {
        self.start_jobs();
        let Some(BlockTask::Started(first, pending)) = self.tasks.pop_front() else {
            if self.outcome == Some(Ok(())) {
                self.matches.log(&self.data_name);
            }
            return self.outcome.clone().map_or(Ok(Polled::Quiet), |outcome| outcome.map(|()| Polled::End));
        };
        let (ParseJob { chunk, records, scratch, runs, mut matches, .. }, block, bad_rows) = pending.wait();
        self.started -= 1;
        self.spare_scratch.push(scratch);
        let place = BlockPlace {
            file: chunk.file.clone(),
            start: (first == 0).then(|| chunk.start.clone()),
            end: (records.start == chunk.chunk.records.len()).then(|| chunk.end.clone()),
            fraction: chunk.fraction,
            bad_rows,
            runs,
        };
        self.matches.take_from(&mut matches);
        // A followed folder has no end, so each of its files is logged.
        if place.end.as_ref().is_some_and(|end| end.offset.is_none() && end.finished.is_some()) {
            self.matches.log(&place.file.origin.to_string());
        }
        if !records.is_empty() {
            for piece in pieces(records.clone(), records.start - first).rev() {
                self.tasks.push_front(BlockTask::Waiting(chunk.clone(), piece));
            }
        }
        let spare = Arc::into_inner(chunk).map(|placed| Chunk { columns: Vec::new(), ..placed.chunk });
        self.chunks.spare_chunks.extend(spare);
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
                let scratch = self.spare_scratch.pop().unwrap_or_default();
                let rows = self.spare_rows.pop().unwrap_or_default();
                let mut job = ParseJob {
                    chunk: chunk.clone(),
                    records: records.clone(),
                    scratch,
                    rows,
                    runs: Vec::new(),
                    matches: MatchCounts::default(),
                };
                let (first, rules) = (records.start, self.rules.clone());
                let pending = self.team.spawn(move || {
                    let (block, bad_rows) = job.run(&rules);
                    (job, block, bad_rows)
                });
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
