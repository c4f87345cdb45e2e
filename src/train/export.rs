//! Writes the servers' weights to files, a piece at a time through the lead trainer.

use super::config::{NET_FILE, NetSource};
use super::trainer::Trainer;
use crate::cluster::{Outcome, PendingFile};
use crate::error::Result;
use crate::model::{FileKind, MODEL_FILE, ModelWriter, STATE_FILE};

impl Trainer<'_> {
    /// Leaves a net that was guessed from the data where the user can edit it.
    pub(super) fn save_net(&mut self) -> Result<()> {
        if let (0, NetSource::Text { text, save: true }) = (self.id, &self.job.net) {
            self.out.write(NET_FILE, |file| file.write_all(text.as_bytes()))?;
            log::info!("wrote {}; edit it and pass it as --net", self.out.display_path(NET_FILE));
        }
        Ok(())
    }

    /// Neither file replaces an older one until both are whole.
    pub(super) async fn export(&mut self) -> Outcome<()> {
        let files = [(STATE_FILE, FileKind::State), (MODEL_FILE, FileKind::Model)];
        let drafts = self.draft(&files).await?;
        self.keep_source()?;
        for ((name, _), draft) in files.into_iter().zip(drafts) {
            draft.commit().map_err(|error| self.out.cannot_write(name, error))?;
        }
        log::info!("saved {}", self.out.display_path(MODEL_FILE));
        Ok(())
    }

    /// Writes the servers' weights into drafts of these files, in one pass.
    pub(super) async fn draft(&mut self, files: &[(&str, FileKind)]) -> Outcome<Vec<Box<dyn PendingFile>>> {
        let mut writers = Vec::new();
        for &(name, kind) in files {
            let draft = self.out.create(name).map_err(|error| self.out.cannot_write(name, error))?;
            let place = self.out.display_path(name);
            let writer = ModelWriter::new(draft, kind, &self.job.whole, &self.job.spec)
                .map_err(|error| error.at(&place))?;
            writers.push((writer, place));
        }
        let with_state = files.iter().any(|(_, kind)| *kind == FileKind::State);
        let put = |piece: &_| {
            writers
                .iter_mut()
                .try_for_each(|(writer, place)| writer.put(piece).map_err(|error| error.at(place)))
        };
        self.client.download(with_state, put).await?;
        writers
            .into_iter()
            .map(|(writer, place)| Ok(writer.finish().map_err(|error| error.at(place))?))
            .collect()
    }
}
