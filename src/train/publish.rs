//! Publishes a running job's model: a base, then deltas, and a new base when the deltas outweigh it.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use super::trainer::Trainer;
use crate::cluster::{Disk, Outcome};
use crate::error::{Error, Result};
use crate::model::{self, FileKind, ModelWriter, PUBLISHED_FOLDER, Published};
use crate::os;

/// The whole model as last published, and its successor. Each delta is the difference of the two.
const PUBLISHED: &str = ".published.sculler";
const FRESH: &str = ".fresh.sculler";
/// A new base is due after this many deltas, or when they weigh this many whole models.
const DELTA_LIMIT: usize = 100;
const DELTA_WEIGHT_LIMIT: u64 = 4;
const RETRY_PAUSES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];

/// The chain that this process has published. A restart begins a new one.
#[derive(Default)]
pub(super) struct Publisher {
    /// The number in the name of its last file, and the fingerprint of the model that it gives.
    last: Option<(u64, String)>,
    /// Where that model lies whole.
    whole: Option<PathBuf>,
}

impl Trainer<'_> {
    /// A disk or a network mount may fail for a moment, so this tries several times before it fails the job.
    pub(super) async fn publish(&mut self) -> Outcome<()> {
        let mut pauses = RETRY_PAUSES.into_iter();
        while let Err(error) = self.try_to_publish().await? {
            let Some(pause) = pauses.next() else {
                return Err(Error::failure(format!(
                    "publishing failed {} times: {error}. What was published before is kept; mend that \
                     folder or disk, and the same command resumes the job from its last checkpoint",
                    RETRY_PAUSES.len() + 1
                ))
                .into());
            };
            log::warn!("publishing failed: {error}. Trying again in {pause:?}");
            self.out.wait_before_retry(pause);
        }
        Ok(())
    }

    /// The inner error is this host's own, and leaves the connections to the servers in good order.
    async fn try_to_publish(&mut self) -> Outcome<Result<()>> {
        let (job, path) = (self.job, self.out.display_path(FRESH));
        let file = self.out.create(FRESH).map_err(|error| Error::failure(error.to_string()));
        let mut writer = file.and_then(|file| ModelWriter::new(file, FileKind::Model, &job.whole, &job.spec));
        let put = |piece: &_| {
            if let Ok(Err(error)) = writer.as_mut().map(|writer| writer.put(piece)) {
                writer = Err(error);
            }
            Ok(())
        };
        self.client.download(false, put).await?;
        Ok(writer.and_then(ModelWriter::finish).map_err(|error| error.at(path)).and_then(|file| {
            file.commit().map_err(|error| self.out.cannot_write(FRESH, error))?;
            let published =
                self.publisher.add(self.out.as_mut(), &job.options.out, self.state.progress.step)?;
            published.iter().for_each(|path| log::info!("published {}", path.display()));
            Ok(())
        }))
    }
}

impl Publisher {
    /// Publishes the fresh model if it differs from the last, and gives the new file's path. `disk` is `out`.
    fn add(&mut self, disk: &mut dyn Disk, out: &Path, step: u64) -> Result<Option<PathBuf>> {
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
