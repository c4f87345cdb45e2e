//! The lead's part in a checkpoint: every server saves its partition, others copy it, server 0 commits them, the
//! others mark that, and only then older ones go. The cut is made in a barrier, but the rest may happen while training
//! goes on.

use wire::protocol::{Blob, CheckpointId, Message};

use super::connections::Outcome;
use super::session::{CheckpointStage, Client, PendingCheckpoint};
use crate::cluster::errors::printable;

pub(crate) struct CheckpointRequest {
    pub checkpoint: CheckpointId,
    pub best: Option<CheckpointId>,
    pub shared: Blob,
    pub may_outlast_barrier: bool,
}

pub(crate) enum CheckpointState {
    Pending,
    Committed,
    Failed(String),
}

impl Client {
    /// No other may be pending.
    pub async fn checkpoint(&mut self, request: CheckpointRequest) -> Outcome<CheckpointState> {
        let CheckpointRequest { checkpoint, best, shared, may_outlast_barrier } = request;
        let (job_continues, has_copies) = (!self.barrier_is_for_stop, self.copies > 1);
        let prepare = || Message::PrepareCommit { checkpoint, best, shared: shared.clone() };
        // The record is copied too, and server 0's next answer shows that it has one to give.
        if has_copies {
            self.servers.send(0, prepare());
        }
        self.servers.broadcast(&Message::Save { checkpoint, in_background: may_outlast_barrier });
        let (mut failure, mut awaited) = (None, Vec::new());
        for server in 0..self.servers.count() {
            match self.servers.receive(server, false).await? {
                Message::Saved { failure: own } => failure = failure.or(self.blame(server, own)),
                Message::Ack if may_outlast_barrier => awaited.push(server),
                _ => return Err(self.servers.unexpected(server)),
            }
        }
        if let Some(why) = failure {
            self.request_all(&Message::Discard { checkpoint, job_continues }).await?;
            return Ok(CheckpointState::Failed(why));
        }
        if has_copies || !awaited.is_empty() {
            if !has_copies {
                self.servers.send(0, prepare());
            }
            self.pending =
                Some(PendingCheckpoint { checkpoint, best, stage: CheckpointStage::Saving, awaited });
            return if may_outlast_barrier {
                Ok(self.advance_checkpoint())
            } else {
                self.end_now(job_continues).await
            };
        }
        self.servers.send(0, Message::Commit { checkpoint, best, shared });
        let Message::Saved { failure } = self.servers.receive(0, false).await? else {
            return Err(self.servers.unexpected(0));
        };
        // A commit that failed may have reached the disk all the same, so both checkpoints' files stay.
        if let Some(why) = self.blame(0, failure) {
            return Ok(CheckpointState::Failed(why));
        }
        self.servers.last_commit.save();
        self.request_all(&Message::Prune { committed: checkpoint, best, job_continues }).await?;
        Ok(CheckpointState::Committed)
    }

    /// Ends the pending checkpoint within its barrier, and lets the servers stop that were asked to.
    async fn end_now(&mut self, job_continues: bool) -> Outcome<CheckpointState> {
        let Some(PendingCheckpoint { checkpoint, best, .. }) = self.pending else {
            return Ok(CheckpointState::Pending);
        };
        let state = self.await_checkpoint().await?;
        if let CheckpointState::Committed = state {
            self.request_all(&Message::Prune { committed: checkpoint, best, job_continues }).await?;
        }
        Ok(state)
    }

    pub fn has_committed(&self, checkpoint: CheckpointId) -> bool {
        self.servers.last_commit.is(checkpoint)
            && self.pending.as_ref().is_none_or(|pending| pending.checkpoint != checkpoint)
    }

    /// Takes the pending checkpoint as far as the servers' news allows, without waiting.
    pub fn advance_checkpoint(&mut self) -> CheckpointState {
        let Some(mut pending) = self.pending.take() else { return CheckpointState::Pending };
        let (PendingCheckpoint { checkpoint, best, stage, .. }, mut failure) = (pending.clone(), None);
        pending.awaited.retain(|&server| {
            let Some(own) = self.servers.take_written(server, checkpoint) else { return true };
            failure = failure.take().or(self.blame(server, own));
            false
        });
        if let Some(why) = failure {
            if !pending.may_be_committed() {
                self.servers.broadcast(&Message::EndSave { checkpoint, is_committed: false, best });
            }
            return CheckpointState::Failed(why);
        }
        if pending.awaited.is_empty() {
            let (count, has_copies) = (self.servers.count(), self.copies > 1);
            let (stage, request, servers) = match stage {
                CheckpointStage::Saving if has_copies => {
                    (CheckpointStage::Copying, Message::Copy { checkpoint }, 0..count)
                }
                CheckpointStage::Saving | CheckpointStage::Copying => {
                    (CheckpointStage::Committing, Message::BeginCommit { checkpoint }, 0..1)
                }
                CheckpointStage::Committing if has_copies && count > 1 => {
                    (CheckpointStage::Marking, Message::MarkCommitted { checkpoint }, 1..count)
                }
                CheckpointStage::Committing | CheckpointStage::Marking => {
                    self.servers.last_commit.save_in_background();
                    self.servers.broadcast(&Message::EndSave { checkpoint, is_committed: true, best });
                    return CheckpointState::Committed;
                }
            };
            servers.clone().for_each(|server| self.servers.send(server, request.clone()));
            (pending.stage, pending.awaited) = (stage, servers.collect());
        }
        self.pending = Some(pending);
        CheckpointState::Pending
    }

    /// Waits for the end of the pending checkpoint.
    pub async fn await_checkpoint(&mut self) -> Outcome<CheckpointState> {
        let mut state = self.advance_checkpoint();
        while let Some(PendingCheckpoint { checkpoint, awaited, .. }) = self.pending.clone() {
            self.servers.send(awaited[0], Message::AwaitWritten);
            self.servers.await_written(awaited[0], checkpoint).await?;
            state = self.advance_checkpoint();
        }
        Ok(state)
    }

    /// Gives up the pending checkpoint, unless its commit has begun. Tells whether it did.
    pub fn abandon_checkpoint(&mut self) -> bool {
        let abandoned = self.pending.take_if(|pending| !pending.may_be_committed());
        for &PendingCheckpoint { checkpoint, best, .. } in abandoned.iter() {
            self.servers.broadcast(&Message::EndSave { checkpoint, is_committed: false, best });
        }
        abandoned.is_some()
    }

    fn blame(&self, server: usize, failure: Option<String>) -> Option<String> {
        failure.map(|why| format!("{} {}", self.servers.name(server), printable(&why)))
    }
}
