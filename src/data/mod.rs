//! From files to batches. docs/data.md states the formats and the rules.

mod dataset;
mod files;
mod formats;
mod message;
mod number;
mod parse;
mod profile;
pub(crate) mod raw;
mod read;
mod schema;
mod synth;
#[cfg(test)]
mod tests;

pub(crate) use dataset::Dataset;
pub(crate) use files::{
    DataSource, FileManifest, FileSharing, ReadPlan, SourceKind, SourceManifest, name_order,
};
pub(crate) use message::quoted;
pub(crate) use number::{Commas, Number, read_number};
pub(crate) use parse::{LineParser, check_width, first_rows, folded, vector_items};
pub(crate) use profile::{Column, Entry, Profile};
pub(crate) use read::{BatchReader, Holdout, Next, Position, ReadOptions, check_layout};
pub(crate) use schema::*;
pub(crate) use synth::{SynthLayout, synth};
