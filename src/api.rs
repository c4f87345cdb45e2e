//! Training from Rust.

pub use crate::train::{Event, Progress};
