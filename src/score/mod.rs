//! Scoring with a saved model: from files, over TCP, and from Rust.

mod decimal;
mod files;
mod lines;
mod model;
mod scorer;
mod serve;

pub(crate) use files::{eval, predict};
pub use model::Model;
pub(crate) use serve::{ServeOptions, serve};
