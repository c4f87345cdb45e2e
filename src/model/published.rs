//! The folder that a run publishes to: base models, and deltas that each build on the file before.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// What such a folder holds. Each file comes with its step.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Published {
    /// The newest base.
    pub base: Option<(u64, PathBuf)>,
    /// The deltas after it, in order.
    pub deltas: Vec<(u64, PathBuf)>,
    /// The bases and deltas that it replaces.
    pub replaced: Vec<PathBuf>,
}

impl Published {
    pub fn base_path(folder: &Path, step: u64) -> PathBuf {
        folder.join(format!("base-{step:012}.sculler"))
    }

    pub fn delta_path(folder: &Path, step: u64) -> PathBuf {
        folder.join(format!("delta-{step:012}.sculler"))
    }

    /// A folder that does not exist yet holds nothing.
    pub fn list(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let entries = fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
        let paths: Vec<PathBuf> = match entries {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            listed => listed
                .map_err(|error| Error::failure(format!("cannot list {}: {error}", folder.display())))?,
        };
        let named = |prefix| {
            let mut files: Vec<_> =
                paths.iter().filter_map(|path| Some((step_of(path, prefix)?, path.clone()))).collect();
            files.sort();
            files
        };
        let (mut bases, mut deltas) = (named("base-"), named("delta-"));
        let Some(base) = bases.pop() else { return Ok(Self::default()) };
        let later = deltas.split_off(deltas.partition_point(|&(step, _)| step <= base.0));
        let replaced = bases.into_iter().chain(deltas).map(|(_, path)| path).collect();
        Ok(Self { base: Some(base), deltas: later, replaced })
    }
}

fn step_of(path: &Path, prefix: &str) -> Option<u64> {
    path.file_name()?.to_str()?.strip_prefix(prefix)?.strip_suffix(".sculler")?.parse().ok()
}
