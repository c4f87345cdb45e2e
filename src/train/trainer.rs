//! A trainer and its training loop. Every topology and mode runs this one loop.

use std::time::Instant;

use super::compute::Compute;
use super::exchange::{Exchange, PulledBatch, metric_update};
use super::job::{Job, Plans};
use super::progress::Event;
use super::state::JobState;
use crate::cluster::{Client, Disk, Outcome};
use crate::data::BatchReader;
use crate::engine::{Engine, Mode};
use crate::metrics::Meter;
use crate::team::Team;

impl Trainer<'_> {
    /// Takes steps until the pass is over, or training stops early.
    pub(super) async fn train_pass(
        &mut self,
        plans: &Plans,
        reader: &mut BatchReader,
        meter: &mut Meter,
    ) -> Outcome<()> {
        let mut exchange = Exchange::new(self.job);
        loop {
            if self.is_lead {
                self.team.mark_step();
            }
            // Read a batch, and pull its weights. The request carries the last push too.
            exchange.read_and_send(reader, meter, &mut self.client)?;
            let PulledBatch { mut batch, position, reply } =
                exchange.receive_weights(&mut self.client).await?;
            self.report_step(&reply, reader.fraction(), exchange.take_times())?;
            self.advance_checkpoint()?;

            // The coordinator may want all trainers at a barrier first, to test, publish or checkpoint.
            if let Some(request) = reply.job_progress.barrier {
                self.barrier(request, metric_update(meter, reader), &position, plans).await?;
                if request.pass_over || self.state.is_over {
                    return Ok(());
                }
                exchange.restart_clock();
            }

            // Forward and backward. A trainer that has run out of rows only keeps in step.
            if batch.rows > 0 {
                // Dropout draws by the weights' own count of updates, which goes on across `--init-from`.
                let (pass, seed) = (self.state.progress.passes_done, self.job.read_options.seed);
                let mode = Mode::Train { pass, seed, step: reply.updates, trainer: self.id };
                let step = reply.job_progress.step + 1;
                let computed = self.compute.forward_backward(&mut batch, &mut exchange, mode, meter).await;
                computed.map_err(|error| error.at(format_args!("step {step}")))?;
            }
            meter.end_step();

            // Push the gradients: they go out with the next request.
            exchange.queue_push(batch);
        }
    }
}

/// A checkpoint that has not ended.
pub(super) struct BegunCheckpoint {
    pub step: u64,
    pub is_best: bool,
    pub in_background_since: Option<Instant>,
}

pub(crate) struct Trainer<'a> {
    pub(super) job: &'a Job,
    pub(super) id: usize,
    pub(super) client: Client,
    pub(super) team: Team,
    pub(super) compute: Compute,
    pub(super) out: Box<dyn Disk>,
    pub(super) on_event: &'a mut dyn FnMut(&Event<'_>),
    pub(super) state: JobState,
    /// The lead is the lowest trainer present. It asks for checkpoints, and writes the models.
    pub(super) is_lead: bool,
    /// The trainers that an async job went on without, as of the last barrier or rollback.
    pub(super) absent: Vec<u32>,
    pub(super) checkpoint: Option<BegunCheckpoint>,
    pub(super) failed_checkpoints: u32,
    /// The reader of a stream, which a rollback cannot open again.
    pub(super) stream: Option<BatchReader>,
    pub(super) has_started: bool,
}

impl<'a> Trainer<'a> {
    pub fn new(
        job: &'a Job,
        id: usize,
        client: Client,
        team: Team,
        out: Box<dyn Disk>,
        on_event: &'a mut dyn FnMut(&Event<'_>),
    ) -> Self {
        Self {
            job,
            id,
            client,
            compute: Compute::new(Engine::new(&job.graph, job.precision), &team, job.local_trainers),
            team,
            out,
            on_event,
            state: JobState::default(),
            is_lead: false,
            absent: Vec::new(),
            checkpoint: None,
            failed_checkpoints: 0,
            stream: None,
            has_started: false,
        }
    }
}
