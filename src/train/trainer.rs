//! The training loop: batch, distinct keys, exchange, forward, backward. Every topology runs this one.

use std::collections::VecDeque;
use std::time::Instant;

use wire::Codec;
use wire::protocol::{CheckpointId, MetricUpdate, Report, Start, TrainerProgress};

use super::best::Best;
use super::event::{Event, Progress};
use super::job::{DataManifest, Job, Plans};
use crate::batch::{Batch, BatchWeights, Gradients};
use crate::cluster::{Client, Disk, Interrupt, JobDone, Joined, Outcome, malformed};
use crate::data::{BatchReader, Next, Position, ReadOptions};
use crate::engine::{Engine, Mode};
use crate::error::{Error, Result};
use crate::metrics::Meter;
use crate::model::MODEL_FILE;
use crate::team::Team;

wire::record! {
    /// What all trainers know alike, and a checkpoint keeps.
    #[derive(Clone, Default)]
    pub(super) struct Shared {
        pub progress: Progress,
        pub best: Option<Best>,
        /// No step is left to take.
        pub is_over: bool,
    }
}

/// A batch whose keys have gone out, and the position that it was read from.
struct Ahead {
    batch: Batch,
    position: Position,
}

pub(crate) struct Trainer<'a> {
    pub(super) job: &'a Job,
    pub(super) id: usize,
    pub(super) client: Client,
    pub(super) team: Team,
    pub(super) engine: Engine,
    pub(super) out: Box<dyn Disk>,
    pub(super) watcher: &'a mut dyn FnMut(&Event<'_>),
    pub(super) shared: Shared,
    pub(super) is_lead: bool,
    /// The trainers that an async job went on without, as of the last barrier.
    pub(super) absent: Vec<u32>,
    pub(super) failed_checkpoints: u32,
    pub(super) publisher: super::publish::Publisher,
    /// Outlives its generation only when its input cannot be read again.
    stream: Option<BatchReader>,
    has_started: bool,
}

impl<'a> Trainer<'a> {
    pub fn new(
        job: &'a Job,
        id: usize,
        client: Client,
        team: Team,
        out: Box<dyn Disk>,
        watcher: &'a mut dyn FnMut(&Event<'_>),
    ) -> Self {
        Self {
            job,
            id,
            client,
            team,
            engine: Engine::new(&job.graph, job.precision),
            out,
            watcher,
            shared: Shared::default(),
            is_lead: false,
            absent: Vec::new(),
            failed_checkpoints: 0,
            publisher: Default::default(),
            stream: None,
            has_started: false,
        }
    }

    /// Takes part in the job until it ends, joining again after each rollback.
    pub async fn run(mut self) -> Result<Progress> {
        let (error, reason) = loop {
            match self.generation().await {
                Ok(done) => return self.end(&done).await,
                Err(Interrupt::Lost) => {}
                Err(Interrupt::Stopped) => {
                    log::info!("stopped; the same command resumes the job from its last checkpoint");
                    self.shared.progress.stopped = true;
                    (self.watcher)(&Event::End(&self.shared.progress));
                    return Ok(self.shared.progress);
                }
                Err(Interrupt::Refused(error)) => return Err(self.job.explain_refusal(error)),
                Err(Interrupt::Aborted(error)) => break (error.clone(), error.to_string()),
                Err(Interrupt::Failed(error)) => {
                    break (error.clone(), format!("trainer {} failed: {error}", self.id));
                }
            }
        };
        self.client.abort(reason);
        Err(error)
    }

    async fn end(mut self, done: &JobDone) -> Result<Progress> {
        self.client.leave(done).await;
        let progress = Progress::from_bytes(&done.summary).map_err(malformed)?;
        if done.lead == self.id && self.out.open(MODEL_FILE).is_err() {
            let model = self.out.display_path(MODEL_FILE);
            return Err(Error::failure(format!("this job had finished, but {model} is gone; run it again")));
        }
        (self.watcher)(&Event::End(&progress));
        Ok(progress)
    }

    async fn generation(&mut self) -> Outcome<JobDone> {
        let start = match self.client.join().await? {
            Joined::Start(start) => start,
            Joined::Done(done) => return Ok(done),
        };
        let (plans, mut position) = self.begin(&start).await?;
        self.client.leave_barrier().await?;
        let mut meter = Meter::new(&self.job.graph.metrics());
        while !self.shared.is_over {
            let options = ReadOptions { pass: self.shared.progress.passes_done, ..self.job.reading };
            let mut reader = match self.stream.take() {
                Some(reader) => reader,
                None => {
                    BatchReader::open(self.job.schema.clone(), &plans.train, options, &position, &self.team)?
                }
            };
            let outcome = self.pass(&plans, &mut reader, &mut meter).await;
            self.stream = (!self.job.rereadable && !self.job.options.follow).then_some(reader);
            position = outcome.map(|()| Position::default())?;
        }
        self.conclude(&plans).await
    }

    /// Takes up the state of the generation's checkpoint.
    async fn begin(&mut self, start: &Start) -> Outcome<(Plans, Position)> {
        let manifest = |holder: &u32| {
            DataManifest::from_bytes(start.manifests.get(*holder as usize).map_or(&[], Vec::as_slice))
        };
        let everyone =
            start.manifest_indices.iter().map(manifest).collect::<Result<Vec<_>, _>>().map_err(malformed)?;
        let plans = self.job.plans(&everyone, self.id)?;
        let was_started = std::mem::replace(&mut self.has_started, true);
        if !was_started {
            log::info!("trainer {} reads {}", self.id, plans.train);
            self.save_net()?;
        }
        self.is_lead = start.lead as usize == self.id;
        self.shared = Shared { is_over: self.job.passes == 0, ..Shared::default() };
        self.shared.progress.most_passes = self.job.passes;
        let mut position = Position::default();
        if start.checkpoint.is_some() {
            self.shared = Shared::from_bytes(&start.shared).map_err(malformed)?;
            log::info!(
                "trainer {} resumes from the checkpoint of step {}",
                self.id,
                self.shared.progress.step
            );
            if !start.position.is_empty() {
                position = Position::from_bytes(&start.position).map_err(malformed)?;
            }
        } else if everyone.first().is_some_and(|first| first.warm_start) && self.is_lead {
            self.warm_start().await?;
        }
        if !self.job.rereadable && !self.job.options.follow && (was_started || start.checkpoint.is_some()) {
            let step = self.shared.progress.step;
            log::warn!(
                "a stream cannot be read again: the rows that it gave after step {step} are a gap in training"
            );
        }
        (self.watcher)(&Event::Start(&self.shared.progress));
        Ok((plans, position))
    }

    /// Steps until the pass is over, or training stops early.
    async fn pass(&mut self, plans: &Plans, reader: &mut BatchReader, meter: &mut Meter) -> Outcome<()> {
        // In async mode one batch's values travel while another is computed.
        let depth = if self.job.options.staleness.is_some() { 2 } else { 1 };
        let mut ahead: VecDeque<Ahead> = VecDeque::with_capacity(depth);
        let (mut values, mut gradients) = (BatchWeights::default(), Gradients::default());
        let (mut trained, mut spare, mut metrics_due) = (Batch::default(), Batch::default(), false);
        let mut clock = Instant::now();
        loop {
            let mut waited = 0.0;
            while ahead.len() < depth {
                let (mut batch, position) = (std::mem::take(&mut spare), reader.position());
                let next = self.read(reader, &mut batch)?;
                self.shared.progress.times.read += lap(&mut clock);
                let untrained = ahead.front().map_or(&position, |first| &first.position);
                let progress = TrainerProgress {
                    ended: next == Next::End,
                    stopping: false,
                    fraction: reader.fraction(),
                    position: (depth > 1).then(|| untrained.to_bytes()),
                    metrics: std::mem::take(&mut metrics_due).then(|| metrics(meter, reader)),
                };
                let keys = (batch.rows > 0).then_some(&batch.keys);
                self.client.send_step(
                    (trained.rows > 0).then_some((&trained, &mut gradients)),
                    keys,
                    progress,
                );
                ahead.push_back(Ahead { batch, position });
                waited += lap(&mut clock);
            }
            let Some(Ahead { batch, position }) = ahead.pop_front() else { continue };
            let answer = self
                .client
                .receive_step((batch.rows > 0).then_some(&batch.keys), &mut values, &mut gradients)
                .await?;
            waited += lap(&mut clock);

            let progress = &mut self.shared.progress;
            progress.times.update += answer.work_seconds.min(waited);
            progress.times.wait += waited - answer.work_seconds.min(waited);
            let (job_progress, has_stepped) = (answer.job_progress, progress.step);
            // In async mode an answer may date from before the last barrier.
            if job_progress.examples >= progress.examples {
                (progress.step, progress.examples) = (job_progress.step, job_progress.examples);
                progress.seconds = job_progress.seconds;
            }
            progress.fraction = reader.fraction();
            self.count_rows(&answer.table_rows);
            metrics_due = job_progress.metrics_due;
            if job_progress.step > has_stepped {
                (self.watcher)(&Event::Step(&self.shared.progress));
            }
            if let Some(report) = job_progress.report {
                self.take_report(&report)?;
                (self.watcher)(&Event::Log(&self.shared.progress));
            }
            if let Some(barrier) = job_progress.barrier {
                self.meet(barrier, metrics(meter, reader), &position, plans).await?;
                if barrier.pass_over || self.shared.is_over {
                    self.client.end_pass();
                    return Ok(());
                }
                lap(&mut clock);
            }

            if batch.rows > 0 {
                let mode =
                    Mode::Train { seed: self.job.reading.seed, step: answer.updates, trainer: self.id };
                self.engine.load(&self.team, &values.dense);
                self.engine.forward(&self.team, &batch, &values, mode);
                self.engine
                    .observe(&batch, meter)
                    .map_err(|error| error.at(format_args!("step {}", job_progress.step + 1)))?;
                self.engine.backward(&self.team, &batch, &values, &mut gradients);
            }
            meter.end_step();
            spare = std::mem::replace(&mut trained, batch);
            self.shared.progress.times.compute += lap(&mut clock);
        }
    }

    fn read(&self, reader: &mut BatchReader, batch: &mut Batch) -> Result<Next> {
        loop {
            match reader.next(batch)? {
                // A step without this trainer's rows would make the result depend on timing.
                Next::Idle if self.job.rereadable => {}
                next => return Ok(next),
            }
        }
    }

    pub(super) fn count_rows(&mut self, table_rows: &[u64]) {
        if !table_rows.is_empty() {
            let names = self.job.spec.tables.iter().map(|table| table.name.clone());
            self.shared.progress.table_rows = names.zip(table_rows.iter().copied()).collect();
        }
    }

    pub(super) fn take_report(&mut self, report: &Report) -> Result<()> {
        let progress = &mut self.shared.progress;
        (progress.step, progress.examples, progress.seconds) = (report.step, report.examples, report.seconds);
        progress.train = Codec::from_bytes(&report.figures).map_err(malformed)?;
        progress.window = Codec::from_bytes(&report.window).map_err(malformed)?;
        progress.skipped_rows = report.skipped_rows;
        let allowed = self.job.options.train_data.max_bad_rows;
        if report.skipped_rows > allowed {
            return Err(Error::input(format!(
                "the trainers together have met {} bad rows, more than --max-bad-rows {allowed}; their logs show them",
                report.skipped_rows
            )));
        }
        Ok(())
    }

    pub(super) fn best_checkpoint(&self) -> Option<CheckpointId> {
        self.shared.best.as_ref().map(|best| best.checkpoint)
    }
}

fn metrics(meter: &mut Meter, reader: &BatchReader) -> MetricUpdate {
    MetricUpdate {
        window: meter.window().to_bytes(),
        counts: meter.take().to_bytes(),
        skipped_rows: reader.position().skipped_rows(),
    }
}

/// The seconds since the last lap.
fn lap(clock: &mut Instant) -> f64 {
    let now = Instant::now();
    (now - std::mem::replace(clock, now)).as_secs_f64()
}
