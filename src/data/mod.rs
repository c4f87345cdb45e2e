//! From files to batches. docs/data.md states the formats and the rules.

mod cell;
mod dataset;
mod files;
mod formats;
mod join;
mod lock;
mod message;
mod parquet;
mod parse;
mod profile;
pub(crate) mod raw;
mod read;
mod reading;
mod schema;
mod synth;
#[cfg(test)]
mod tests;

pub(crate) use cell::{
    Amount, ListSyntax, Moment, Number, NumberStyle, TimeFormat, TimePart, are_lists_of_ids, each_word,
    is_unspaced, read_number, strip_brackets, vector_items,
};
pub(crate) use dataset::Dataset;
pub(crate) use files::{
    DataSource, FileManifest, FileSharing, ReadPlan, SourceKind, SourceManifest, name_order,
};
pub(crate) use formats::{has_label_weights, starts_with_object};
pub(crate) use join::Join;
pub(crate) use message::quoted;
pub(crate) use parse::{
    ColumnMixer, LabelReader, LineParser, ObjectParser, Separator, check_width, clear, first_rows, folded,
    transform, value_key,
};
pub(crate) use profile::{Column, Entry, Profile};
pub(crate) use read::{BatchReader, Holdout, Next, Position, ReadOptions, check_layout};
pub(crate) use reading::Reading;
pub(crate) use schema::*;
pub(crate) use synth::{SynthLayout, synth};
