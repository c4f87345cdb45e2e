//! The trainer: its loop, its events, and the views of them.

mod barrier;
mod best;
mod event;
mod export;
mod job;
mod options;
mod publish;
mod run;
mod trainer;
mod views;

pub use event::{Event, Progress};
pub(crate) use export::NET_FILE;
pub(crate) use options::{DEFAULT_OUT, DEFAULT_STALENESS, DEFAULT_TIMEOUT, NetSource, Options, require_data};
pub(crate) use run::run;
pub(crate) use views::{StatusView, Views, write_above_bar};
#[cfg(test)]
pub(crate) use {job::Job, trainer::Trainer};
