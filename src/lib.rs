//! A parameter-server trainer for click-through, ranking and two-tower models.

// A module imports only those that stand above it. The blank lines keep rustfmt from sorting them.

mod error;

mod os;

mod math;

mod team;

mod batch;

mod metrics;

mod file;

mod store;

mod data;

mod ops;

mod options;

mod net;

mod engine;

mod init;

mod model;

mod cluster;

mod page;

mod score;

mod train;

mod launch;

mod api;

mod cli;

#[cfg(test)]
#[path = "../tests/simulator/mod.rs"]
mod simulator;

pub use api::*;
pub use cli::run_command_line;
pub use error::{Error, ErrorKind};
pub use metrics::Figures;
pub use score::{Matches, Model, TopK};
