//! The net language, from text to a checked graph. docs/nets.md is its reference.

mod builder;
mod builtin;
mod calls;
mod describe;
mod freeze;
mod graph;
mod id_columns;
mod lexer;
mod names;
mod parse;
mod prune;
mod schema;
mod source;
mod statements;
mod syntax;
#[cfg(test)]
mod tests;
mod text;

pub(crate) use builtin::builtin_ctr_dnn;
pub(crate) use graph::Graph;
pub(crate) use id_columns::IdColumn;
pub(crate) use names::{expand_names, listed, suggest};
pub(crate) use source::{aligned, read_text};
pub(crate) use text::{spell, spell_each};
