//! What a user asks for, before it is checked: a net, and options.

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::model;
use crate::options::{InputOptions, Options};

pub(crate) const NET_FILE: &str = "model.net";

#[derive(Clone, Debug)]
pub(crate) struct JobConfig {
    pub net: NetSource,
    pub options: Options,
    pub input: InputOptions,
}

#[derive(Clone, Debug)]
pub(crate) enum NetSource {
    /// The net of `init_from`, or else the built-in ctr-dnn with these changes.
    Default {
        dim: Option<usize>,
        buckets: Option<u64>,
    },
    File(PathBuf),
    /// With `save`, trainer 0 leaves the text in the output folder.
    Text {
        text: String,
        save: bool,
    },
    /// Canonical text, as in a model file. It means reading 1 unless it names another.
    Stored(String),
}

/// In `--out`: the source of a run that continues in its own folder, from just before the run replaces that file
/// until the job is done. Without it, a restart in between would start from the result, and train twice.
pub(super) const SOURCE_COPY: &str = ".init-from.sculler";

/// The file that holds the weights of `--init-from`.
pub(super) fn state_file(options: &Options) -> Option<PathBuf> {
    let copy = options.out.join(SOURCE_COPY);
    if replaces_its_source(options) && copy.exists() { Some(copy) } else { named_state_file(options) }
}

fn named_state_file(options: &Options) -> Option<PathBuf> {
    let path = options.init_from.as_ref()?;
    Some(if path.is_dir() { path.join(model::STATE_FILE) } else { path.clone() })
}

pub(super) fn replaces_its_source(options: &Options) -> bool {
    let source = named_state_file(options).and_then(|path| path.canonicalize().ok());
    let is_source = |name| options.out.join(name).canonicalize().ok() == source;
    source.is_some() && (is_source(model::STATE_FILE) || is_source(model::MODEL_FILE))
}

pub(crate) fn require_data(patterns: &[String]) -> Result<()> {
    if patterns.is_empty() {
        return Err(Error::input("there is nothing to train on; give --train-data"));
    }
    Ok(())
}
