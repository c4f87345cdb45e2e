//! From a plan to batches. Files are cut into chunks of text, the team parses each chunk into a block of rows,
//! blocks fill the shuffle buffer, and batches are gathered from that.

mod blocks;
mod check;
mod chunks;
mod options;
mod position;
mod reader;
mod shuffle;

pub(crate) use check::check_layout;
pub(crate) use options::{Holdout, ReadOptions};
pub(crate) use position::Position;
pub(crate) use reader::{BatchReader, Next};
