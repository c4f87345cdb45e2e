//! When the lead begins, awaits and gives up checkpoints, and what a failed one means for the job.

use std::time::Instant;

use wire::protocol::{BarrierRequest, CheckpointId};

use super::state::StateUse;
use super::trainer::{BegunCheckpoint, Trainer};
use crate::cluster::{CheckpointRequest, CheckpointState, Interrupt, Outcome};
use crate::error::Error;

const FAILED_CHECKPOINT_LIMIT: u32 = 3;

impl Trainer<'_> {
    /// Makes the checkpoint of this barrier, if one is due.
    pub(super) async fn checkpoint(
        &mut self,
        checkpoint: CheckpointId,
        request: BarrierRequest,
    ) -> Outcome<()> {
        let (began, best) = (Instant::now(), self.state.best.as_ref().map(|best| best.checkpoint));
        let is_best = best == Some(checkpoint) && !self.state.is_over;
        // A replacement goes through a barrier again, which its predecessor may have saved.
        if !(request.checkpoint || is_best) || self.client.has_committed(checkpoint) {
            return Ok(());
        }
        // A process may leave or come back after this barrier, and an async job may lose its lead at any time.
        let is_urgent = request.stopping
            || !self.absent.is_empty()
            || (is_best && self.job.options.staleness().is_some());
        self.advance_checkpoint()?;
        if is_urgent {
            self.checkpoint.take_if(|earlier| !earlier.is_best && self.client.abandon_checkpoint());
        }
        if is_urgent || is_best {
            self.await_checkpoint().await?;
        }
        let step = self.state.progress.step;
        if let Some(earlier) = &self.checkpoint {
            log::debug!(
                "step {step} gets no checkpoint, since that of step {} is being written",
                earlier.step
            );
            return Ok(());
        }
        let shared = self.state.encode(StateUse::Checkpoint);
        let request = CheckpointRequest { checkpoint, best, shared, may_outlast_barrier: !is_urgent };
        let (state, outcome) = match self.client.checkpoint(request).await {
            Ok(state) => (state, Ok(())),
            // A server that stops after its part may be gone before another has answered.
            Err(interrupt) if self.client.has_committed(checkpoint) => {
                (CheckpointState::Committed, Err(interrupt))
            }
            Err(interrupt) => return Err(interrupt),
        };
        let in_background_since = matches!(state, CheckpointState::Pending).then_some(began);
        self.checkpoint = Some(BegunCheckpoint { step, is_best, in_background_since });
        self.state.progress.times.checkpoint += began.elapsed().as_secs_f64();
        self.take_checkpoint_state(state)?;
        outcome
    }

    /// Call it after each step.
    pub(super) fn advance_checkpoint(&mut self) -> Outcome<()> {
        if self.checkpoint.is_none() {
            return Ok(());
        }
        let state = self.client.advance_checkpoint();
        self.take_checkpoint_state(state)
    }

    pub(super) async fn await_checkpoint(&mut self) -> Outcome<()> {
        let state = self.client.await_checkpoint().await?;
        self.take_checkpoint_state(state)
    }

    fn take_checkpoint_state(&mut self, state: CheckpointState) -> Outcome<()> {
        let ended = self.checkpoint.take_if(|_| !matches!(state, CheckpointState::Pending));
        let Some(BegunCheckpoint { step, is_best, in_background_since }) = ended else { return Ok(()) };
        let CheckpointState::Failed(why) = state else {
            self.failed_checkpoints = 0;
            let after =
                |began: Instant| format!(", after {:.2} s in the background", began.elapsed().as_secs_f64());
            log::info!(
                "checkpoint of step {step} is saved{}",
                in_background_since.map(after).unwrap_or_default()
            );
            return Ok(());
        };
        self.failed_checkpoints += 1;
        let message = format!("the checkpoint of step {step} failed: {why}. The last checkpoint is kept");
        if is_best || self.failed_checkpoints >= FAILED_CHECKPOINT_LIMIT {
            let cause =
                if is_best { "the best model is kept as a checkpoint" } else { "that is three in a row" };
            let advice = "make room on that disk, and the same command resumes it";
            let error = Error::failure(format!("{message}. The job fails, because {cause}; {advice}"));
            return Err(Interrupt::CheckpointFailed(error));
        }
        log::warn!("{message}");
        Ok(())
    }
}
