//! Scoring with a saved model: from files, over TCP, and from Rust.

mod checks;
mod decimal;
mod files;
mod lines;
mod model;
mod scorer;
mod serve;
mod targets;
mod unknown_ids;

pub(crate) use files::{eval, predict};
pub use model::Model;
pub(crate) use serve::{ServeOptions, serve};
pub(crate) use unknown_ids::UnknownIds;
