//! `--init-from`: loads another run's weights into the servers, and keeps that file for as long as the job needs it.

use std::{fs, io};

use super::config::{SOURCE_COPY, replaces_its_source, state_file};
use super::trainer::Trainer;
use crate::cluster::Outcome;
use crate::error::{Error, Result};
use crate::model::WarmStart;

impl Trainer<'_> {
    pub(super) async fn warm_start(&mut self) -> Outcome<()> {
        let path = state_file(&self.job.options).filter(|_| self.id == 0);
        let path = path
            .ok_or_else(|| Error::failure("trainer 0 has --init-from, and it is missing; start it again"))?;
        let mut state = WarmStart::open(&path, &self.job.spec)?;
        while let Some(piece) = state.next()? {
            self.client.upload(&piece).await?;
        }
        log::info!("{}", state.describe());
        state.warnings(&self.job.graph)?.iter().for_each(|warning| log::warn!("--init-from: {warning}"));
        Ok(())
    }

    /// Comes before the files in `--out` are replaced.
    pub(super) fn keep_source(&mut self) -> Result<()> {
        let options = &self.job.options;
        match state_file(options).filter(|_| replaces_its_source(options)) {
            Some(source) if source.ends_with(SOURCE_COPY) => Ok(()),
            Some(source) => {
                self.out.write(SOURCE_COPY, |copy| io::copy(&mut fs::File::open(source)?, copy).map(drop))
            }
            // A copy that an abandoned job left would outrank the files that are written now.
            None => self.release_source(),
        }
    }

    pub(super) fn release_source(&mut self) -> Result<()> {
        match fs::remove_file(self.job.options.out.join(SOURCE_COPY)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(self.out.cannot_write(SOURCE_COPY, error))
            }
            _ => Ok(()),
        }
    }
}
