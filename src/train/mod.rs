//! The trainer. `Trainer`'s methods are in one file for each thing that it does:
//!
//! - `generation`: joins the job, and joins again after a rollback. It calls `warm_start`, and for each pass:
//! - `trainer`: the loop of steps. It calls `reporting` after each pull, and when the coordinator asks:
//! - `barrier`: tests, checkpoints and the end. It calls `publish` and `export`.

mod barrier;
mod checkpoint;
mod compute;
mod config;
mod early_stop;
mod exchange;
mod export;
mod first_weights;
mod generation;
mod job;
mod job_net;
mod output_lock;
mod progress;
mod publish;
mod publisher;
mod reporting;
mod run;
mod state;
mod tracing;
mod trainer;
mod views;
mod warm_start;

pub(crate) use config::{JobConfig, NET_FILE, NetSource, require_data};
pub use progress::{Event, Progress};
pub(crate) use run::run;
pub(crate) use views::{StatusView, Views, json_line, write_above_bar};
#[cfg(test)]
pub(crate) use {job::Job, trainer::Trainer};
