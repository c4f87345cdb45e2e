//! The published folder: a base, then deltas, and a new base when the deltas outweigh it.

use std::fs;
use std::path::{Path, PathBuf};

use wire::Codec;
use wire::protocol::{Blob, TableStatus};

use super::progress::Progress;
use crate::error::{Error, Result};
use crate::file::Fingerprint;
use crate::model::{self, PUBLISHED_FOLDER, Published};
use crate::os;

/// A new base is due after so many deltas that weigh so many whole models. Going by weight keeps the cost of bases
/// in proportion to that of deltas, however large the tables are. The last limit only keeps the folder listable.
const DELTA_LIMITS: [(u64, u64); 3] = [(1, 4), (100, 1), (10_000, 0)];

wire::record! {
    /// The last file that was published. The servers keep it, and count their changes from it.
    #[derive(Clone, Copy)]
    struct Mark {
        /// The one in its name.
        number: u64,
        model: Fingerprint,
        /// Unlike the step, these rise with every update in async mode too.
        examples: u64,
        /// Those since the base, with itself.
        deltas: u64,
        delta_bytes: u64,
    }
}

/// The next file of a published folder.
pub(super) struct Publication {
    folder: PathBuf,
    number: u64,
    examples: u64,
    /// What it builds on, if it is a delta.
    parent: Option<(PathBuf, Mark)>,
}

impl Publication {
    /// None if these weights are published already. `model_bytes` is about the size of a base.
    pub fn next(
        out: &Path,
        status: &TableStatus,
        progress: &Progress,
        model_bytes: u64,
    ) -> Result<Option<Self>> {
        let (mark, step, examples) = (status.mark.as_deref(), progress.step, progress.examples);
        let folder = out.join(PUBLISHED_FOLDER);
        os::create_folders(&folder).map_err(|error| failed(&folder, error))?;
        remove_drafts(&folder);
        let Published { base, mut deltas, .. } = Published::list(&folder)?;
        let (count, newest) = (deltas.len() as u64, deltas.pop().or(base));
        // Names must rise even after a rollback or a new job, since readers go by them.
        let number = step.max(newest.as_ref().map_or(0, |(newest, _)| newest.saturating_add(1)));
        // The job may have been rolled back, another trainer may have led, or somebody may have tidied up.
        let parent = newest.zip(mark.and_then(|mark| Mark::from_bytes(mark).ok())).and_then(
            |((number, path), mark)| {
                let is_marked = (number, count) == (mark.number, mark.deltas)
                    && model::result_of(&path) == Some(mark.model);
                is_marked.then_some((path, mark))
            },
        );
        let has_changes = status.changed.iter().chain(&status.deleted).any(|&rows| rows > 0);
        if !has_changes && parent.as_ref().is_some_and(|(_, mark)| mark.examples == examples) {
            return Ok(None);
        }
        let parent = parent.filter(|(_, mark)| !is_base_due(mark.deltas, mark.delta_bytes, model_bytes));
        Ok(Some(Self { folder, number, examples, parent }))
    }

    /// None for a base.
    pub fn parent(&self) -> Option<&Path> {
        self.parent.as_ref().map(|(path, _)| path.as_path())
    }

    /// Its name within `--out`.
    pub fn name(&self) -> String {
        self.path_in(Path::new(PUBLISHED_FOLDER)).to_string_lossy().into_owned()
    }

    fn path_in(&self, folder: &Path) -> PathBuf {
        match self.parent {
            Some(_) => Published::delta_path(folder, self.number),
            None => Published::base_path(folder, self.number),
        }
    }

    /// Comes once the file is on disk. Clears out what it replaces, and gives the servers' next mark.
    pub fn finish(self) -> Result<Blob> {
        let path = self.path_in(&self.folder);
        let bytes = fs::metadata(&path).map_err(|error| failed(&self.folder, error))?.len();
        let model =
            model::result_of(&path).ok_or_else(|| failed(&self.folder, "the new file cannot be read"))?;
        let (deltas, delta_bytes) =
            self.parent.map_or((0, 0), |(_, mark)| (mark.deltas + 1, mark.delta_bytes + bytes));
        // A file that a reader has mapped on Windows stays until the next time.
        Published::list(&self.folder)?.replaced.iter().for_each(|path| drop(fs::remove_file(path)));
        log::info!("published {}", path.display());
        Ok(Mark { number: self.number, model, examples: self.examples, deltas, delta_bytes }.to_bytes())
    }
}

fn is_base_due(deltas: u64, delta_bytes: u64, model_bytes: u64) -> bool {
    DELTA_LIMITS.iter().any(|&(count, models)| deltas >= count && delta_bytes >= models * model_bytes)
}

/// What a killed trainer was writing has a name that may never come again.
fn remove_drafts(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let stem = name.to_str().and_then(|name| name.strip_suffix(".sculler.partial"));
        if stem.is_some_and(|stem| stem.starts_with(".base-") || stem.starts_with(".delta-")) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn failed(folder: &Path, why: impl std::fmt::Display) -> Error {
    Error::failure(format!("cannot publish to {}: {why}", folder.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bases_write_no_more_bytes_than_the_deltas_between_them() {
        let deltas_to_a_base =
            |model_bytes| (1..).find(|&count| is_base_due(count, count * 1000, model_bytes));
        let counts = [1000, 50_000, 1_000_000, 1_000_000_000].map(deltas_to_a_base);
        assert_eq!(counts, [4, 100, 1000, 10_000].map(Some));
    }
}
