//! From a plan to batches, in stages that each run ahead on the team: files are divided into parts, a part is read
//! as a chunk of records, a chunk is parsed into blocks of rows, blocks fill the shuffle buffer, and batches are
//! gathered from that. The caller's thread only starts jobs and takes their results in order.

mod blocks;
mod check;
mod chunks;
mod context;
mod fill;
mod groups;
mod limits;
mod matches;
mod options;
mod parts;
mod polled;
mod position;
mod reader;
mod rows;
mod shuffle;

pub(crate) use check::check_layout;
pub(crate) use options::{Holdout, ReadOptions};
pub(crate) use position::Position;
pub(crate) use reader::{BatchReader, Next};
