//! Publishes a running job's model: a base, then deltas, and a new base when the deltas outweigh it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::trainer::Trainer;
use crate::cluster::Outcome;
use crate::error::{Error, Result};
use crate::model::{self, Kind, Published};
use crate::os::Draft;

const FOLDER: &str = "published";
/// The whole model as last published, and its successor. Each delta is the difference of the two.
const PUBLISHED: &str = ".published.sculler";
const FRESH: &str = ".fresh.sculler";
/// A new base is due after this many deltas, or when they weigh this many whole models.
const DELTA_LIMIT: usize = 100;
const DELTA_WEIGHT_LIMIT: u64 = 4;

/// The chain that this process has published. A restart begins a new one.
#[derive(Default)]
pub(super) struct Publisher {
    /// The step of its last file, and the step in that file's name.
    last: Option<(u64, u64)>,
}

impl Trainer<'_> {
    pub(super) async fn publish(&mut self) -> Outcome<()> {
        let step = self.shared.progress.step;
        if self.publisher.last.is_some_and(|(last, _)| last == step) && !self.shared.is_over {
            return Ok(());
        }
        for draft in self.draft(&[(FRESH, Kind::Model)]).await? {
            draft.commit().map_err(|error| self.out.cannot_write(FRESH, error))?;
        }
        let path = self.publisher.add(&self.job.options.out, step)?;
        log::info!("published {}", path.display());
        Ok(())
    }
}

impl Publisher {
    /// Publishes the fresh model, and gives the new file's path.
    fn add(&mut self, out: &Path, step: u64) -> Result<PathBuf> {
        let (folder, published, fresh) = (out.join(FOLDER), out.join(PUBLISHED), out.join(FRESH));
        let failed = |error| Error::failure(format!("cannot publish to {}: {error}", folder.display()));
        let size = |path: &Path| fs::metadata(path).map(|file| file.len()).map_err(failed);
        fs::create_dir_all(&folder).map_err(failed)?;
        let Published { base, deltas, .. } = Published::list(&folder)?;
        let newest = deltas.last().or(base.as_ref()).map(|(number, _)| *number);
        // Names must rise even after a rollback or a new job, since readers go by them.
        let number = step.max(newest.map_or(0, |newest| newest.saturating_add(1)));
        let delta_bytes = deltas.iter().map(|(_, path)| size(path)).sum::<Result<u64>>()?;
        let is_own_chain = newest.is_some() && self.last.map(|(_, number)| number) == newest;
        let path;
        if is_own_chain && deltas.len() < DELTA_LIMIT && delta_bytes < DELTA_WEIGHT_LIMIT * size(&fresh)? {
            path = Published::delta_path(&folder, number);
            model::write_delta(&published, &fresh, &path)?;
        } else {
            path = Published::base_path(&folder, number);
            let mut base = Draft::create(&path).map_err(failed)?;
            fs::File::open(&fresh).and_then(|mut model| io::copy(&mut model, &mut base)).map_err(failed)?;
            base.commit().map_err(failed)?;
        }
        fs::rename(&fresh, &published).map_err(failed)?;
        self.last = Some((step, number));
        // A file that a reader holds open on Windows stays until the next time.
        Published::list(&folder)?.replaced.iter().for_each(|path| drop(fs::remove_file(path)));
        Ok(path)
    }
}
