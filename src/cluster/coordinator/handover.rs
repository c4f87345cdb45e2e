//! What server 0 keeps of each trainer, so that another process can take its place with no rollback.

use std::collections::VecDeque;
use std::mem::take;

use wire::protocol::{Blob, CheckpointId, Handover, Message, Step};

/// As many as a server keeps answers to.
const KEPT_POSITIONS: usize = 4;

#[derive(Clone, Default)]
struct KeptTrainer {
    /// As of the end of the last barrier, and of the one that it is leaving.
    state: Option<Blob>,
    next_state: Option<Blob>,
    positions: VecDeque<Blob>,
    scores: Vec<Blob>,
    /// How many of `Handovers::answers` its present process has had.
    answered: usize,
}

pub(super) struct Handovers {
    trainers: Vec<KeptTrainer>,
    /// To the collective requests since the last barrier ended. A replacement makes those again.
    answers: Vec<Message>,
    turns: u64,
    /// What the generation's checkpoint kept of the pipeline: the dense weights, and each trainer's rows.
    pub pulled: (Blob, Vec<Blob>),
}

impl Handovers {
    pub fn new(trainers: usize, pulled: (Blob, Vec<Blob>)) -> Self {
        Self { trainers: vec![KeptTrainer::default(); trainers], answers: Vec::new(), turns: 0, pulled }
    }

    /// Whether the generation's first barrier is over.
    pub fn has_begun(&self) -> bool {
        self.trainers.iter().all(|trainer| trainer.state.is_some())
    }

    /// Whether a barrier has begun, and a replacement would go through all of it.
    pub fn repeats_barrier(&self) -> bool {
        matches!(self.answers.first(), Some(Message::BarrierEntered { .. }))
    }

    pub fn keep_step(&mut self, trainer: usize, step: &mut Step) {
        let kept = &mut self.trainers[trainer];
        kept.positions.push_back(take(&mut step.position));
        kept.positions.drain(..kept.positions.len().saturating_sub(KEPT_POSITIONS));
        kept.scores.extend(Some(take(&mut step.scores)).filter(|scores| !scores.is_empty()));
        if step.progress.as_ref().is_some_and(|progress| progress.metrics.is_some()) {
            self.drop_scores(trainer);
        }
    }

    /// Their counts have come.
    pub fn drop_scores(&mut self, trainer: usize) {
        self.trainers[trainer].scores.clear();
    }

    pub fn keep_state(&mut self, trainer: usize, state: Blob) {
        self.trainers[trainer].next_state = Some(state);
    }

    /// Notes what all trainers were told.
    pub fn keep_answer(&mut self, answer: &Message) {
        self.answers.push(answer.clone());
        if self.trainers.iter().all(|trainer| trainer.next_state.is_some()) {
            self.trainers.iter_mut().for_each(|trainer| trainer.state = trainer.next_state.take());
            self.answers.clear();
        }
        self.trainers.iter_mut().for_each(|trainer| trainer.answered = self.answers.len());
    }

    /// The answer to this trainer's next collective request, if the others have had it already.
    pub fn earlier_answer(&mut self, trainer: usize) -> Option<Message> {
        let answered = &mut self.trainers[trainer].answered;
        self.answers.get(*answered).cloned().inspect(|_| *answered += 1)
    }

    pub fn hand_over(&mut self, trainer: usize, abandoned: Option<CheckpointId>) -> Handover {
        let kept = &mut self.trainers[trainer];
        (kept.answered, kept.next_state, self.turns) = (0, None, self.turns + 1);
        Handover {
            turn: self.turns,
            state: kept.state.clone().unwrap_or_default(),
            positions: kept.positions.iter().cloned().collect(),
            scores: kept.scores.clone(),
            abandoned,
        }
    }
}
