//! The trainer. `trainer` has the loop, `generation` what surrounds it, and `barrier` what happens between steps.

mod barrier;
mod compute;
mod config;
mod early_stop;
mod exchange;
mod export;
mod generation;
mod job;
mod job_net;
mod output_lock;
mod progress;
mod publish;
mod reporting;
mod run;
mod state;
mod tracing;
mod trainer;
mod views;
mod warm_start;

pub(crate) use config::NET_FILE;
pub(crate) use config::{JobConfig, NetSource, require_data};
pub use progress::{Event, Progress};
pub(crate) use run::run;
pub(crate) use views::{StatusView, Views, json_line, write_above_bar};
#[cfg(test)]
pub(crate) use {job::Job, trainer::Trainer};
