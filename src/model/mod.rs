//! A net with its weights, in files: saving, loading, exporting and describing it.

mod delta;
mod dump;
mod export;
mod inspect;
mod published;
mod stored;
#[cfg(test)]
mod tests;
mod warm_start;
mod weights;
mod writer;

pub(crate) use delta::{Delta, write_delta};
pub(crate) use export::export;
pub(crate) use inspect::inspect;
pub(crate) use published::{Chain, Published, Stamp};
pub(crate) use stored::{fingerprint, stored_net};
pub(crate) use warm_start::WarmStart;
pub(crate) use weights::{View, Weights};
pub(crate) use writer::ModelWriter;

pub(crate) use crate::file::FileKind;

/// The files that a run leaves in its folder.
pub(crate) const MODEL_FILE: &str = "model.sculler";
pub(crate) const STATE_FILE: &str = "state.sculler";
pub(crate) const PUBLISHED_FOLDER: &str = "published";
