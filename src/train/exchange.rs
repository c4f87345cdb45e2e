//! Pulls and pushes for the training loop, and the time that each part of a step takes.
//!
//! A step costs one round trip: a batch's gradients travel in the message that asks for a later batch's weights.

use std::collections::VecDeque;
use std::mem::{replace, take};
use std::time::Instant;

use wire::Codec;
use wire::protocol::{MetricUpdate, TrainerProgress};

use super::job::Job;
use super::progress::Times;
use crate::batch::{Batch, BatchWeights, Gradients};
use crate::cluster::{Client, Outcome, StepReply};
use crate::data::{BatchReader, Next, Position};
use crate::error::Result;
use crate::metrics::Meter;

/// Server 0 holds at most about this much of a trainer's scores. Then it gets their counts instead.
const KEPT_SCORES_BYTES: usize = if cfg!(test) { 400 } else { 2 << 20 };

pub(super) struct PulledBatch {
    pub batch: Batch,
    /// Where the batch was read from, and so where a rollback to this step reads on.
    pub position: Position,
    pub reply: StepReply,
}

pub(super) struct Exchange {
    /// Those of the batch that was pulled last.
    pub weights: BatchWeights,
    pub gradients: Gradients,
    /// Batches whose weights are on their way, oldest first.
    requested: VecDeque<(Batch, Position)>,
    /// In pipelined and async mode the next batch is prefetched while this one is computed.
    prefetches: bool,
    /// A step without this trainer's rows would make the result depend on timing.
    waits_for_rows: bool,
    /// The batch that `gradients` belong to, and an older one whose memory the next read uses.
    pushed: Batch,
    spare: Batch,
    metrics_due: bool,
    kept_scores_bytes: usize,
    times: Times,
    clock: Instant,
}

impl Exchange {
    pub fn new(job: &Job) -> Self {
        Self {
            weights: BatchWeights::default(),
            gradients: Gradients::default(),
            requested: VecDeque::new(),
            prefetches: job.options.is_pipelined() || job.options.staleness().is_some(),
            waits_for_rows: job.source_kind().is_rereadable(),
            pushed: Batch::default(),
            spare: Batch::default(),
            metrics_due: false,
            kept_scores_bytes: 0,
            times: Times::default(),
            clock: Instant::now(),
        }
    }

    /// Reads the next batch and sends its keys, along with the last push.
    pub fn read_and_send(
        &mut self,
        reader: &mut BatchReader,
        meter: &mut Meter,
        client: &mut Client,
    ) -> Result<()> {
        while self.requested.len() <= usize::from(self.prefetches) {
            let (mut batch, position) = (take(&mut self.spare), reader.position());
            let mut next = reader.next(&mut batch)?;
            while next == Next::Idle && self.waits_for_rows {
                next = reader.next(&mut batch)?;
            }
            self.times.read += lap(&mut self.clock);
            let untrained = self.requested.front().map_or(&position, |(_, position)| position);
            let progress = TrainerProgress {
                ended: next == Next::End,
                stopping: false,
                fraction: reader.fraction(),
                position: self.prefetches.then(|| untrained.to_bytes()),
                metrics: take(&mut self.metrics_due).then(|| metric_update(meter, reader)),
            };
            let kept = if client.is_replaceable() {
                (position.to_bytes(), meter.take_log())
            } else {
                Default::default()
            };
            let is_counted = client.is_replaying();
            self.kept_scores_bytes += kept.1.len();
            if is_counted || progress.metrics.is_some() {
                self.kept_scores_bytes = 0;
            }
            let push = (self.pushed.rows > 0).then_some((&self.pushed, &mut self.gradients));
            client.send_step(push, (batch.rows > 0).then_some(&batch.keys), progress, kept)?;
            if is_counted {
                meter.take();
            } else if self.kept_scores_bytes > KEPT_SCORES_BYTES {
                self.kept_scores_bytes = 0;
                client.merge_counts(meter.take().to_bytes());
            }
            self.requested.push_back((batch, position));
            self.times.wait += lap(&mut self.clock);
        }
        Ok(())
    }

    /// Waits for the weights of the oldest batch that was read.
    pub async fn receive_weights(&mut self, client: &mut Client) -> Outcome<PulledBatch> {
        let (batch, position) = self.requested.pop_front().unwrap_or_default();
        let keys = (batch.rows > 0).then_some(&batch.keys);
        let reply = client.receive_step(keys, &mut self.weights, &mut self.gradients).await?;
        let waited = self.times.wait + lap(&mut self.clock);
        self.times.update = reply.work_seconds.min(waited);
        self.times.wait = waited - self.times.update;
        self.metrics_due = reply.job_progress.metrics_due;
        Ok(PulledBatch { batch, position, reply })
    }

    /// Queues `gradients`, which are this batch's, to go out with the next keys.
    pub fn queue_push(&mut self, batch: Batch) {
        self.spare = replace(&mut self.pushed, batch);
        self.times.compute += lap(&mut self.clock);
    }

    /// The times since the last call, which comes after each pull.
    pub fn take_times(&mut self) -> Times {
        take(&mut self.times)
    }

    /// Leaves the time since the pull uncounted.
    pub fn restart_clock(&mut self) {
        self.clock = Instant::now();
    }
}

/// Hands over the meter's counts, for the coordinator to merge.
pub(super) fn metric_update(meter: &mut Meter, reader: &BatchReader) -> MetricUpdate {
    MetricUpdate {
        window: meter.window().to_bytes(),
        counts: meter.take().to_bytes(),
        skipped_rows: reader.position().skipped_rows(),
    }
}

/// The seconds since the last lap.
fn lap(clock: &mut Instant) -> f64 {
    let now = Instant::now();
    (now - replace(clock, now)).as_secs_f64()
}
