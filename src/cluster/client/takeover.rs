//! How a process takes a lost trainer's place in a running generation.

use std::mem::take;

use wire::Codec;
use wire::protocol::{Blob, JobProgress, Message, Start};

use super::connections::Outcome;
use super::pulled::PulledWeights;
use super::replay::{KeptState, Replay};
use super::session::Client;
use crate::cluster::errors::malformed;

impl Client {
    pub fn is_replaceable(&self) -> bool {
        self.kept_steps > 0
    }

    /// Whether server 0 has had the next step, with its counts, from this trainer's predecessor.
    pub fn is_replaying(&self) -> bool {
        self.replay.is_delivered(0)
    }

    /// Hands over counts that stand for all the scores that its steps have carried.
    pub fn merge_counts(&mut self, counts: Blob) {
        self.servers.send(0, Message::MergeCounts { counts });
    }

    /// Follows a replacement's `Attach`. Puts the state and the position to go on from into `start`, and gives the
    /// job's progress at that position if steps have been taken since the state.
    ///
    /// A trainer with n steps open sends a step only when every server has answered the one n before. So the
    /// servers differ by at most n steps, and one that some lack has the gradients of an answer at most 2 n back.
    pub(super) async fn take_over(&mut self, start: &mut Start) -> Outcome<Option<JobProgress>> {
        let Some(handover) = &start.handover else { return Ok(None) };
        let mut state = KeptState::from_bytes(&handover.state).map_err(malformed)?;
        let (mut delivered, mut answers) = (Vec::new(), Vec::new());
        for server in 0..self.servers.count() {
            let Message::Replies { received, answered, kept } = self.servers.receive(server, false).await?
            else {
                return Err(self.servers.unexpected(server));
            };
            let mut own = Vec::new();
            for _ in 0..kept {
                own.push(self.servers.receive(server, false).await?);
            }
            delivered.push(received);
            answers.push((answered, own));
        }
        let foremost = delivered.iter().copied().max().unwrap_or(0);
        let first = foremost.saturating_sub(self.kept_steps.into()).max(state.first_step);
        // The place of step `first` in a list that ends before step `end`.
        let place = |end: u64, len: usize| len.checked_sub(end.checked_sub(first)? as usize);
        let mut progress = None;
        for (server, (answered, mut own)) in answers.into_iter().enumerate() {
            let own =
                own.split_off(place(answered, own.len()).ok_or_else(|| self.servers.unexpected(server))?);
            if let (0, Some(Message::Values(values))) = (server, own.first()) {
                progress = values.job_progress.clone();
            }
            self.servers.put_back(server, own);
        }
        let position = match first == state.first_step {
            true => Some(&state.first_position),
            false => place(delivered[0], handover.positions.len()).and_then(|at| handover.positions.get(at)),
        };
        start.position = position.ok_or_else(|| self.servers.unexpected(0))?.clone();
        start.shared = take(&mut state.shared);
        if first > 0 {
            self.kept = PulledWeights::default();
        }
        self.replay = Replay { next_step: first, next_answer: first, state, delivered };
        // The last lead may have left a checkpoint half made, or the one before it half removed.
        let ended = [(start.checkpoint, true), (handover.abandoned, false)];
        for (checkpoint, is_committed) in ended.into_iter().filter(|_| start.lead == self.join.trainer) {
            let end =
                checkpoint.map(|checkpoint| Message::EndSave { checkpoint, is_committed, best: start.best });
            end.iter().for_each(|end| self.servers.broadcast(end));
        }
        Ok(progress)
    }
}
