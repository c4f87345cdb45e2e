//! Where a reader stands, in few enough bytes to go into every checkpoint.

use std::sync::Arc;

use wire::{Codec, Malformed};

use crate::data::files::Seen;
use crate::data::parse::Offset;

/// The files that `--follow` is done with. Shared, since a position is copied for every batch.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Done(pub Option<Arc<Seen>>);

impl Codec for Done {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.as_deref().cloned().put(out);
    }

    fn take(reader: &mut wire::Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self(reader.take::<Option<Seen>>()?.map(Arc::new)))
    }
}

wire::record! {
    /// A place between two records of the input.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(super) struct Cursor {
        /// The part of the plan or, with `--follow`, the file's name.
        pub part: usize,
        pub name: String,
        pub done: Done,
        /// `None` until the file is begun.
        pub offset: Option<Offset>,
    }

    /// A place between two rows.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(super) struct Mark {
        pub cursor: Cursor,
        /// Good rows after the cursor, and bad rows before it.
        pub rows: usize,
        pub bad_rows: u64,
    }

    /// A place between two batches of a pass.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(crate) struct Position {
        /// Where the window starts, which one it is, and how many of its rows were returned.
        pub(super) start: Mark,
        pub(super) window: u64,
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
