//! Loads the first weights into the servers, and keeps the file of `--init-from` for as long as the job needs it.

use std::{fs, io};

use super::config::{SOURCE_COPY, replaces_its_source, state_file};
use super::first_weights::FirstWeights;
use super::trainer::Trainer;
use crate::cluster::Outcome;
use crate::error::{Error, Result};
use crate::store::Piece;

impl Trainer<'_> {
    pub(super) async fn warm_start(&mut self) -> Outcome<()> {
        if self.id != 0 {
            let message = "trainer 0 has --init-from or --load-table, and it is missing; start it again";
            return Err(Error::failure(message).into());
        }
        let job = self.job;
        let (FirstWeights { state, tables }, mut step) =
            (FirstWeights::open(&job.options, job.input.max_bad_rows, &job.graph, &job.spec)?, 0);
        if let Some(mut state) = state {
            while let Some(piece) = state.next()? {
                step = piece.step;
                self.client.upload(&piece).await?;
            }
            log::info!("{}", state.describe());
            state.warnings(&job.graph)?.iter().for_each(|warning| log::warn!("--init-from: {warning}"));
        }
        for table in &tables {
            let mut rows = table.open(&self.team)?;
            while let Some(block) = rows.next()? {
                self.client.upload(&Piece { step, block }).await?;
            }
            log::info!("--load-table: loaded {} lines into table {:?}", rows.lines, table.table());
        }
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
