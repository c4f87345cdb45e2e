//! From files to batches.

mod schema;

pub(crate) use schema::*;
