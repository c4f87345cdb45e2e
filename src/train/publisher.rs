//! The published folder: a base, then deltas, and a new base when the deltas outweigh it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::cluster::Disk;
use crate::error::{Error, Result};
use crate::model::{self, PUBLISHED_FOLDER, Published};
use crate::os;

/// The whole model as last published, and its successor. Each delta is the difference of the two.
const PUBLISHED: &str = ".published.sculler";
pub(super) const FRESH: &str = ".fresh.sculler";
/// A new base is due after this many deltas, or when they weigh this many whole models.
const DELTA_LIMIT: usize = 100;
const DELTA_WEIGHT_LIMIT: u64 = 4;

/// The chain that this process has published. A restart begins a new one.
#[derive(Default)]
pub(super) struct Publisher {
    /// The number in the name of its last file, and the fingerprint of the model that it gives.
    last: Option<(u64, String)>,
    /// Where that model lies whole.
    whole: Option<PathBuf>,
}

impl Publisher {
    /// Publishes the fresh model if it differs from the last, and gives the new file's path. `disk` is `out`.
    pub fn add(&mut self, disk: &mut dyn Disk, out: &Path, step: u64) -> Result<Option<PathBuf>> {
        let (folder, published, fresh) = (out.join(PUBLISHED_FOLDER), out.join(PUBLISHED), out.join(FRESH));
        let failed = |error| Error::failure(format!("cannot publish to {}: {error}", folder.display()));
        let size = |path: &Path| fs::metadata(path).map(|file| file.len()).map_err(failed);
        os::create_folders(&folder).map_err(failed)?;
        let Published { base, deltas, .. } = Published::list(&folder)?;
        let newest = deltas.last().or(base.as_ref()).map(|(number, _)| *number);
        let fingerprint = model::fingerprint(&fresh)?;
        // Another trainer may have led in between, or somebody may have tidied up.
        let is_own_chain =
            self.last.is_some() && self.last == newest.zip(model::fingerprint(&published).ok());
        if is_own_chain && self.last.as_ref().is_some_and(|(_, last)| *last == fingerprint) {
            return fs::remove_file(&fresh).map(|()| None).map_err(failed);
        }
        // Names must rise even after a rollback or a new job, since readers go by them.
        let number = step.max(newest.map_or(0, |newest| newest.saturating_add(1)));
        let delta_bytes = deltas.iter().map(|(_, path)| size(path)).sum::<Result<u64>>()?;
        let path;
        if is_own_chain && deltas.len() < DELTA_LIMIT && delta_bytes < DELTA_WEIGHT_LIMIT * size(&fresh)? {
            path = Published::delta_path(&folder, number);
            model::write_delta(&published, &fresh, &path)?;
        } else {
            path = Published::base_path(&folder, number);
            let name = Published::base_path(Path::new(PUBLISHED_FOLDER), number);
            disk.write(&name.to_string_lossy(), |base| {
                io::copy(&mut fs::File::open(&fresh)?, base).map(drop)
            })?;
        }
        fs::rename(&fresh, &published).map_err(failed)?;
        (self.last, self.whole) = (Some((number, fingerprint)), Some(published));
        // A file that a reader holds open on Windows stays until the next time.
        Published::list(&folder)?.replaced.iter().for_each(|path| drop(fs::remove_file(path)));
        Ok(Some(path))
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.whole.iter().for_each(|path| drop(fs::remove_file(path)));
    }
}
