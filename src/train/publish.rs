//! Fetches a running job's model for the publisher, and tries again when the disk fails.

use std::time::Duration;

use super::publisher::FRESH;
use super::trainer::Trainer;
use crate::cluster::Outcome;
use crate::error::{Error, Result};
use crate::model::{FileKind, ModelWriter};

const RETRY_PAUSES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];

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
