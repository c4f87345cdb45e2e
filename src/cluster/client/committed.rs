//! A trainer's own note of the job's last checkpoint, which detects a server 0 that has lost its disk.

use wire::protocol::{CheckpointId, JobId, Start};

use crate::cluster::checkpoint_store;
use crate::cluster::disk::{BackgroundWork, Disk};
use crate::error::{Error, Result};

#[derive(Default)]
pub(super) struct LastCommit {
    known: Option<(JobId, CheckpointId)>,
    /// Where the note outlives this process. Otherwise a supervisor's next restart would start the job afresh.
    disk: Option<Box<dyn Disk>>,
    saving: Option<Box<dyn BackgroundWork>>,
}

impl LastCommit {
    pub fn load(disk: Box<dyn Disk>) -> Result<Self> {
        Ok(Self { known: checkpoint_store::read_marker(disk.as_ref())?, disk: Some(disk), saving: None })
    }

    pub fn remember(&mut self, job: JobId, checkpoint: CheckpointId) {
        self.known = Some((job, checkpoint));
    }

    pub fn known(&self) -> Option<(JobId, CheckpointId)> {
        self.known
    }

    pub fn is(&self, checkpoint: CheckpointId) -> bool {
        self.known.is_some_and(|(_, known)| known == checkpoint)
    }

    pub fn save_in_background(&mut self) {
        self.saving = None;
        self.saving = self.known.zip(self.disk.as_ref()).map(|((job, checkpoint), disk)| {
            disk.in_background(Box::new(move |disk| {
                checkpoint_store::write_marker(disk, job, checkpoint);
                Ok(())
            }))
        });
    }

    pub fn save(&mut self) {
        self.saving = None;
        if let (Some((job, checkpoint)), Some(disk)) = (self.known, &mut self.disk) {
            checkpoint_store::write_marker(disk.as_mut(), job, checkpoint);
        }
    }

    /// The job's checkpoints are about to go, and the same job may then run again.
    pub fn forget(&mut self) {
        (self.known, self.saving) = (None, None);
        self.disk.iter_mut().for_each(|disk| disk.retain(&|_| false));
    }

    /// Fails if a generation would begin before a checkpoint that its job is known to have committed.
    pub fn check(&mut self, start: &Start, server: &str) -> Result<()> {
        if self.known.is_some_and(|(job, known)| job == start.job && Some(known) > start.checkpoint) {
            let own = self.disk.as_ref().map(|disk| format!(" and {}", disk.display_path("")));
            return Err(Error::input(format!(
                "this job has made a checkpoint that {server} has no record of, so its disk was lost or replaced. \
                 Put back server 0's checkpoints folder, or delete every server's{} to train from the start",
                own.unwrap_or_default()
            )));
        }
        // Another job has taken the place of the noted one, whose checkpoints are discarded.
        if self.known.is_some_and(|(job, _)| job != start.job) {
            self.forget();
        }
        self.known = start.checkpoint.map(|checkpoint| (start.job, checkpoint));
        Ok(())
    }
}
