//! A net with its weights, in files: saving, loading, exporting and describing it.

mod changed_inputs;
mod delta;
mod dump;
mod export;
mod inspect;
mod pruned;
mod published;
mod reader;
mod table_text;
mod tables;
#[cfg(test)]
mod tests;
mod warm_start;
mod weights;
mod widening;
mod writer;

pub(crate) use delta::Delta;
pub(crate) use export::export;
pub(crate) use inspect::inspect;
pub(crate) use published::{FileVersion, ModelFiles, Published, result_of};
pub(crate) use reader::{MODEL_FILE, PUBLISHED_FOLDER, STATE_FILE, fingerprint, stored_net, verify};
pub(crate) use table_text::TableText;
pub(crate) use tables::Lookups;
pub(crate) use warm_start::WarmStart;
pub(crate) use weights::{Selection, Weights};
pub(crate) use writer::ModelWriter;

pub(crate) use crate::file::{Encoding, FileKind};
