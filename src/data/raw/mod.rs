//! A look at data without a net: its first text, and its cells by column. Standard input is not used up.

mod file;
mod reservoir;
mod sample;
mod scan;

pub(crate) use file::Cell;
pub(crate) use reservoir::Limit;
pub(crate) use sample::sample;
pub(crate) use scan::{head, scan};
