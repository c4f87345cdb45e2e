//! A look at data without a net: its first text, and its cells by column. Standard input is not used up.

mod added;
mod file;
mod head;
mod join_names;
mod joins;
mod packed;
mod reservoir;
mod sample;
mod scan;
mod visitor;

pub(crate) use added::{added_columns, number_style};
pub(crate) use head::{Head, head};
pub(super) use joins::join_tables;
pub(crate) use reservoir::Limit;
pub(crate) use sample::sample;
pub(crate) use scan::scan;
pub(crate) use visitor::Cell;
