//! Steps and pulls: cuts keys and gradients by server, and joins the values that come back.

use wire::protocol::{Blob, Floats, JobProgress, Message, Push, Step, TrainerProgress, Values};

use super::connections::Outcome;
use super::pulled::PulledWeights;
use super::session::Client;
use crate::batch::{Batch, BatchWeights, Gradients, Keys};
use crate::cluster::{floats, limits};
use crate::error::Result;
use crate::store::Partition;

/// What comes with a step's values.
#[derive(Default)]
pub(crate) struct StepReply {
    pub job_progress: JobProgress,
    /// Updates that the weights have had. In pipelined mode, this counts the one that is on its way.
    pub updates: u64,
    /// Over all servers. Empty unless the step asked for the numbers of rows.
    pub table_rows: Vec<u64>,
    /// The longest that a server worked on the step.
    pub work_seconds: f64,
}

impl Client {
    /// Sends a trained batch's gradients, and asks for the values of a later batch's keys.
    /// `kept` has that batch's position and the trained one's scores, for a replacement.
    pub fn send_step(
        &mut self,
        trained: Option<(&Batch, &mut Gradients)>,
        keys: Option<&Keys>,
        progress: TrainerProgress,
        mut kept: (Blob, Blob),
    ) -> Result<()> {
        let wants_table_rows = progress.metrics.is_some() || progress.ended;
        let mut progress =
            Some(TrainerProgress { stopping: self.server_is_stopping || self.stop_requested(), ..progress });
        let mut pushes =
            trained.map(|(batch, gradients)| self.pushes(batch, gradients)).unwrap_or_default().into_iter();
        for part in self.partitions() {
            let push = pushes.next();
            let keys = keys.map(|keys| self.keys_of(keys, part)).transpose()?;
            let (position, scores) = std::mem::take(&mut kept);
            let step = Step { push, keys, wants_table_rows, progress: progress.take(), position, scores };
            if !self.replay.is_delivered(part.index) {
                self.servers.send(part.index, Message::Step(step));
            }
        }
        self.open_steps += 1;
        self.replay.next_step += 1;
        Ok(())
    }

    /// The keys that one server holds.
    fn keys_of(&self, keys: &Keys, part: Partition) -> Result<Keys> {
        let keys: Keys = keys.iter().map(|keys| keys[part.keys(keys)].to_vec()).collect();
        if !self.is_in_process() {
            limits::check_batch(&self.spec, part, &keys)?;
        }
        Ok(keys)
    }

    /// For each server, its slice of the gradients. They share the buffers that the gradients were computed in.
    fn pushes(&self, batch: &Batch, gradients: &mut Gradients) -> Vec<Push> {
        let dense = self.packer.pack(&mut gradients.dense, self.bf16);
        let tables: Vec<_> =
            gradients.tables.iter_mut().map(|rows| self.packer.pack(rows, self.bf16)).collect();
        let push = |part: Partition| {
            let dense = dense.slice(part.dense(floats::len(&dense)));
            let mut push = Push { rows: batch.rows as u32, dense, ..Push::default() };
            for (index, table) in self.spec.tables.iter().enumerate() {
                let keys = part.keys(&batch.keys[index]);
                push.tables.push(tables[index].slice(keys.start * table.dim..keys.end * table.dim));
                push.counts.push(gradients.counts[index].get(keys).unwrap_or_default().to_vec());
            }
            push
        };
        self.partitions().map(push).collect()
    }

    /// The values for the oldest step that has had none. `gradients` gets memory back from those that were sent.
    pub async fn receive_step(
        &mut self,
        keys: Option<&Keys>,
        values: &mut BatchWeights,
        gradients: &mut Gradients,
    ) -> Outcome<StepReply> {
        let answers = match self.drained.pop_front() {
            Some(answers) => answers,
            None => self.next_step().await?,
        };
        self.failed_generations = 0;
        self.server_is_stopping |= answers.iter().any(|answer| answer.stopping);
        let mut reply = self.assemble(answers, keys, true, values)?;
        if self.replay.next_answer < self.replay.state.settled_steps {
            (reply.job_progress.barrier, reply.job_progress.report) = (None, None);
        }
        self.replay.next_answer += 1;
        self.join.step = reply.job_progress.step;
        let kept = std::mem::take(&mut self.kept);
        if let Some(keys) = keys.filter(|_| self.join.pipelined) {
            kept.substitute(keys, values)?;
            if reply.job_progress.barrier.is_some() {
                self.to_keep = PulledWeights::new(keys, values);
            }
        }
        self.packer.refill(&mut gradients.dense, values.dense.len());
        for (rows, weights) in gradients.tables.iter_mut().zip(&values.tables) {
            self.packer.refill(rows, weights.len());
        }
        self.barrier_is_for_stop = reply.job_progress.barrier.is_some_and(|barrier| barrier.stopping);
        Ok(reply)
    }

    async fn next_step(&mut self) -> Outcome<Vec<Values>> {
        let answers = self.gather(true).await?;
        self.open_steps -= 1;
        Ok(answers)
    }

    /// Waits until the servers have applied every gradient that was sent.
    pub(super) async fn drain(&mut self) -> Outcome<()> {
        while self.open_steps > 0 {
            let answers = self.next_step().await?;
            self.drained.push_back(answers);
        }
        Ok(())
    }

    /// Weights to score with, and each table's rows. The dense ones stay as they are unless they are asked for.
    pub async fn pull_to_score(
        &mut self,
        keys: &Keys,
        with_dense: bool,
        values: &mut BatchWeights,
    ) -> Outcome<Vec<u64>> {
        for part in self.partitions() {
            let keys = self.keys_of(keys, part)?;
            self.servers.send(part.index, Message::Pull { keys, with_dense });
        }
        let answers = self.gather(false).await?;
        self.assemble(answers, Some(keys), with_dense, values).map(|answer| answer.table_rows)
    }

    async fn gather(&mut self, is_step: bool) -> Outcome<Vec<Values>> {
        let mut answers = Vec::with_capacity(self.servers.count());
        for server in 0..self.servers.count() {
            match self.servers.receive(server, is_step && server == 0).await? {
                Message::Values(values) => answers.push(values),
                _ => return Err(self.servers.unexpected(server)),
            }
        }
        Ok(answers)
    }

    fn assemble(
        &self,
        answers: Vec<Values>,
        keys: Option<&Keys>,
        with_dense: bool,
        values: &mut BatchWeights,
    ) -> Outcome<StepReply> {
        let join = |whole: &mut Vec<f32>, part: Partition, floats: Floats, expected: usize| {
            if floats::len(&floats) != expected {
                return Err(self.servers.unexpected(part.index));
            }
            if part.count == 1 {
                floats::unpack(floats, whole);
            } else {
                whole.truncate(if part.index == 0 { 0 } else { whole.len() });
                floats::append(&floats, whole);
            }
            Ok(())
        };
        let mut answer = StepReply::default();
        values.tables.resize_with(self.spec.tables.len(), Vec::new);
        for (part, mut from) in self.partitions().zip(answers) {
            if part.index == 0 {
                (answer.job_progress, answer.updates) = (from.job_progress.unwrap_or_default(), from.updates);
                answer.table_rows.resize(from.table_rows.len(), 0);
            }
            answer.work_seconds = answer.work_seconds.max(from.work_seconds);
            answer.table_rows.iter_mut().zip(from.table_rows).for_each(|(sum, rows)| *sum += rows);
            let Some(keys) = keys else { continue };
            if with_dense {
                join(&mut values.dense, part, from.dense, part.dense(self.spec.dense_len()).len())?;
            }
            from.tables.resize(keys.len(), Floats::default());
            for (index, rows) in from.tables.into_iter().enumerate() {
                let expected = part.keys(&keys[index]).len() * self.spec.tables[index].dim;
                join(&mut values.tables[index], part, rows, expected)?;
            }
        }
        Ok(answer)
    }
}
