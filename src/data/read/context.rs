//! What the chunks of one file share.

use std::fs::File;
use std::io::Read;
use std::sync::{Arc, OnceLock};

use super::options::{Holdout, ReadOptions};
use crate::data::files::{FileSplit, Origin, Split};
use crate::data::parse::{FileParser, count_lines};
use crate::error::Error;
use crate::math::{hash, random};

pub(super) struct FileContext {
    pub parser: FileParser,
    pub planned: FileSplit,
    pub origin: Arc<Origin>,
    /// Tells this file's rows from all others, for `sample`.
    pub sample_seed: u64,
    holdout: Holdout,
    holdout_seed: u64,
    /// The same for all files, so that a group that recurs in another is on the same side there.
    group_holdout_seed: u64,
    /// Whether the queries that a side file numbers may meet those of other files.
    pub names_queries_apart: bool,
    /// The byte at which line numbers start, and how many lines lie before it, which is found only for a message.
    pub lines_counted_from: u64,
    lines_before: OnceLock<u64>,
}

impl FileContext {
    pub fn new(parser: FileParser, planned: &FileSplit, origin: Arc<Origin>, options: &ReadOptions) -> Self {
        let FileSplit { file, number, split } = planned;
        let range_start = if split.by_range { split.range(file.bytes).start } else { 0 };
        Self {
            parser,
            planned: planned.clone(),
            origin,
            sample_seed: options.seed_for("sample", [options.pass, *number, range_start]),
            holdout: options.holdout,
            holdout_seed: options.seed_for("holdout", [*number]),
            group_holdout_seed: options.seed_for("holdout", []),
            names_queries_apart: true,
            lines_counted_from: 0,
            lines_before: OnceLock::new(),
        }
    }

    /// Whether the record with this number is this trainer's, and on the wanted side of the holdout.
    #[inline]
    pub fn wants(&self, record: u64) -> bool {
        self.has_share(record) && self.is_on_wanted_side(self.holdout_seed, record)
    }

    /// The same for the rows of a group, which go by its key.
    pub fn wants_group(&self, key: u64) -> bool {
        self.has_share(hash::mix(key)) && self.is_on_wanted_side(self.group_holdout_seed, key)
    }

    #[inline]
    fn has_share(&self, number: u64) -> bool {
        let Split { index, count, by_range } = self.planned.split;
        count == 1 || by_range || number % count == index
    }

    #[inline]
    fn is_on_wanted_side(&self, seed: u64, number: u64) -> bool {
        let draw = || f64::from(random::uniform(seed, number));
        match self.holdout {
            Holdout::None => true,
            Holdout::Skip(fraction) => draw() >= fraction,
            Holdout::Only(fraction) => draw() < fraction,
        }
    }

    /// What the names of its queries start with.
    pub fn query_key(&self) -> Option<u32> {
        let FileSplit { file, number, .. } = &self.planned;
        self.names_queries_apart.then(|| file.content_key().unwrap_or(*number as u32))
    }

    /// Puts the real cause in an error's place, if the file has changed or its command has failed.
    pub fn explain(&self, error: Error) -> Error {
        self.planned.file.explain(self.origin.explain(error))
    }

    pub fn describe_line(&self, line: u64) -> String {
        let before = self.lines_before.get_or_init(|| self.count_lines_before().unwrap_or(0));
        format!("{}, {} {}", self.origin, self.parser.line_word(), before + line)
    }

    fn count_lines_before(&self) -> Option<u64> {
        let path = self.origin.location.path().filter(|_| self.lines_counted_from > 0)?;
        let (mut start, mut text, mut lines) =
            (File::open(path).ok()?.take(self.lines_counted_from), Vec::new(), 0);
        while start.by_ref().take(1 << 20).read_to_end(&mut text).ok()? > 0 {
            // A carriage return waits for the line feed that may follow it.
            let whole = text.len() - usize::from(text.ends_with(b"\r"));
            lines += count_lines(&text[..whole]);
            text.drain(..whole);
        }
        Some(lines + text.len() as u64)
    }
}
