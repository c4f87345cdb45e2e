//! Writes a running job's model, or its changes, to the published folder, and tries again when the disk fails.

use std::time::{Duration, Instant};

use wire::protocol::Blob;

use super::publisher::Publication;
use super::trainer::Trainer;
use crate::cluster::Outcome;
use crate::error::{Error, Result};
use crate::model::{FileKind, ModelWriter};
use crate::store::Spec;

const RETRY_PAUSES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];

impl Trainer<'_> {
    /// A disk or a network mount may fail for a moment, so this tries several times before it fails the job.
    pub(super) async fn publish(&mut self) -> Outcome<()> {
        let (began, mut pauses) = (Instant::now(), RETRY_PAUSES.into_iter());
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
        let (progress, seconds) = (&mut self.state.progress, began.elapsed().as_secs_f64());
        progress.times.publish += seconds;
        progress.seconds += seconds;
        Ok(())
    }

    /// The inner error is this host's own, and leaves the connections to the servers in good order.
    async fn try_to_publish(&mut self) -> Outcome<Result<()>> {
        let (job, status) = (self.job, self.client.table_status().await?);
        let bytes = model_bytes(&job.spec, &status.rows);
        let written = match Publication::next(&job.options.out, &status, &self.state.progress, bytes) {
            Ok(Some(publication)) => self.write_publication(publication).await?,
            nothing => return Ok(nothing.map(drop)),
        };
        // The servers forget their changes only now that those are on disk.
        match written {
            Ok(mark) => self.client.mark_published(mark).await.map(Ok),
            Err(error) => Ok(Err(error)),
        }
    }

    /// Gives the servers' next mark.
    async fn write_publication(&mut self, publication: Publication) -> Outcome<Result<Blob>> {
        let (job, name) = (self.job, publication.name());
        let file = self.out.create(&name).map_err(|error| Error::failure(error.to_string()));
        let mut writer = file.and_then(|file| match publication.parent() {
            Some(parent) => ModelWriter::delta(file, parent, &job.whole, &job.spec),
            None => ModelWriter::new(file, FileKind::Model, &job.whole, &job.spec),
        });
        let put = |piece: &_| {
            if let Ok(Err(error)) = writer.as_mut().map(|writer| writer.put(piece)) {
                writer = Err(error);
            }
            Ok(())
        };
        match publication.parent() {
            Some(_) => self.client.download_changes(put).await?,
            None => self.client.download(false, put).await?,
        }
        let file =
            writer.and_then(ModelWriter::finish).map_err(|error| error.at(self.out.display_path(&name)));
        let committed =
            file.and_then(|file| file.commit().map_err(|error| self.out.cannot_write(&name, error)));
        Ok(committed.and_then(|()| publication.finish()))
    }
}

/// What the keys and weights take in f32, as a delta holds them.
fn model_bytes(spec: &Spec, table_rows: &[u64]) -> u64 {
    let dense: usize = spec.tensors.iter().map(|tensor| tensor.shape.iter().product::<usize>()).sum();
    let tables = spec.tables.iter().zip(table_rows).map(|(table, rows)| rows * (8 + 4 * table.dim as u64));
    4 * dense as u64 + tables.sum::<u64>()
}
