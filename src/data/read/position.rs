//! Where a reader stands, in few enough bytes to go into every checkpoint.

use std::sync::Arc;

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

    /// A place between two batches of a pass.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(crate) struct Position {
        /// Where the shuffle buffer starts, which one it is, and how many of its rows were returned.
        pub(super) start: RowCursor,
        pub(super) buffer: u64,
        pub(super) taken: usize,
        pub(super) skipped_rows: u64,
    }
}

impl Position {
    /// The bad rows passed over so far in this pass.
    pub(crate) fn skipped_rows(&self) -> u64 {
        self.skipped_rows
    }
}
