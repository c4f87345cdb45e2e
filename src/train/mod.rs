//! The trainer: its loop, its events, and the views of them.

mod event;
mod options;

pub use event::{Event, Progress};
pub(crate) use options::{DEFAULT_OUT, DEFAULT_STALENESS, DEFAULT_TIMEOUT, NetSource, Options};
