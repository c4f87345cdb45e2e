//! Where a reader stands, in few enough bytes to go into every checkpoint.

use std::sync::Arc;

use wire::{Codec, Malformed};

use crate::data::files::FinishedFiles;
use crate::data::parse::Offset;

wire::record! {
    /// A place between two records of the input.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(super) struct Cursor {
        /// The index in the plan or, with `--follow`, the file's name.
        pub file: usize,
        pub name: String,
        /// Shared, since a position is copied for every batch.
        pub finished: Option<Arc<FinishedFiles>>,
        /// `None` until the file is begun.
        pub offset: Option<Offset>,
    }

    /// A place between two rows.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(super) struct RowCursor {
        pub cursor: Cursor,
        /// Good rows after the cursor, and bad rows before it.
        pub rows: usize,
        pub bad_rows: u64,
    }
}

/// A place between two batches of a pass.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Position {
    /// Where the shuffle buffer starts, which one it is, and how many of its rows were returned.
    pub(super) start: RowCursor,
    pub(super) buffer: u64,
    pub(super) taken: usize,
    pub(super) skipped_rows: u64,
    /// Whether that buffer ended at its limit in bytes. Version 0.1.0 has no such limit, and must be able to read
    /// the positions of ordinary jobs, so this is written only when it is set.
    pub(super) is_cut_short: bool,
}

impl Codec for Position {
    fn put(&self, out: &mut Vec<u8>) {
        self.start.put(out);
        u64::put_all(&[self.buffer, self.taken as u64, self.skipped_rows], out);
        if self.is_cut_short {
            true.put(out);
        }
    }

    fn take(reader: &mut wire::Reader<'_>) -> Result<Self, Malformed> {
        let (start, buffer, taken, skipped_rows) =
            (reader.take()?, reader.take()?, reader.take()?, reader.take()?);
        Ok(Self { start, buffer, taken, skipped_rows, is_cut_short: reader.take().unwrap_or(false) })
    }
}

impl Position {
    /// The bad rows passed over so far in this pass.
    pub(crate) fn skipped_rows(&self) -> u64 {
        self.skipped_rows
    }
}
