//! A trainer's life: one generation after another. Each begins at the last checkpoint, and ends in a rollback or
//! with the job. A trainer's replacement comes in where its predecessor left off.

use wire::Codec;
use wire::protocol::{Blob, JobProgress, Start};

use super::job::{DataManifest, Plans};
use super::progress::{Event, Progress};
use super::state::{JobState, StateUse};
use super::trainer::Trainer;
use crate::cluster::{Interrupt, JobDone, Joined, Outcome, malformed};
use crate::data::{BatchReader, Position, ReadOptions};
use crate::error::{Error, Result};
use crate::metrics::Meter;
use crate::model::MODEL_FILE;

impl Trainer<'_> {
    /// Takes part in the job until it ends.
    pub async fn run(mut self) -> Result<Progress> {
        let (error, reason) = loop {
            let mut outcome = self.run_generation().await;
            // A rollback makes a copy fail too, and the news of the two may come in either order.
            if matches!(outcome, Err(Interrupt::CheckpointFailed(_)))
                && matches!(self.client.probe().await, Err(Interrupt::Lost))
            {
                outcome = Err(Interrupt::Lost);
            }
            match outcome {
                Ok(done) => return self.leave(&done).await,
                // A rollback: the next generation replaces all that this trainer knows.
                Err(Interrupt::Lost) => {}
                Err(Interrupt::Stopped) => {
                    log::info!("stopped; the same command resumes the job from its last checkpoint");
                    self.state.progress.stopped = true;
                    (self.on_event)(&Event::End(&self.state.progress));
                    return Ok(self.state.progress);
                }
                Err(Interrupt::Refused(error)) => return Err(self.job.explain_refusal(error)),
                Err(Interrupt::Aborted(error)) => break (error.clone(), error.to_string()),
                Err(Interrupt::Failed(error) | Interrupt::CheckpointFailed(error)) => {
                    break (error.clone(), format!("trainer {} failed: {error}", self.id));
                }
            }
        };
        self.client.abort(reason);
        Err(error)
    }

    async fn run_generation(&mut self) -> Outcome<JobDone> {
        self.checkpoint = None;
        let (start, progress) = match self.client.join().await? {
            Joined::Start(start, progress) => (start, progress),
            Joined::Done(done) => return Ok(done),
        };
        let (plans, mut position) = self.load_state(&start, progress.as_deref()).await?;
        match &start.handover {
            Some(handover) => self.count_scores(&handover.scores)?,
            // A generation opens with a barrier, so that no step is taken before every server has its checkpoint.
            None => {
                self.client
                    .leave_barrier(self.state.encode(StateUse::Checkpoint), Some(start.position))
                    .await?
            }
        }
        let mut meter = Meter::new(&self.job.graph.metrics());
        while !self.state.is_over {
            let options = ReadOptions { pass: self.state.progress.passes_done, ..self.job.read_options };
            let open =
                || BatchReader::open(self.job.schema.clone(), &plans.train, options, &position, &self.team);
            let mut reader = self.stream.take().map_or_else(open, Ok)?;
            let outcome = self.train_pass(&plans, &mut reader, &mut meter).await;
            self.stream = (!self.job.source_kind().can_rewind()).then_some(reader);
            position = outcome.map(|()| Position::default())?;
        }
        self.finish(&plans).await
    }

    /// Turns what its predecessor had scored, and not yet reported, into counts.
    fn count_scores(&mut self, scores: &[Blob]) -> Result<()> {
        let mut meter = Meter::new(&self.job.graph.metrics());
        scores.iter().try_for_each(|log| meter.replay(log)).map_err(malformed)?;
        self.client.merge_counts(meter.take().to_bytes());
        Ok(())
    }

    /// Takes up the state of the generation's checkpoint or of its predecessor, and gives what to read and from where.
    async fn load_state(&mut self, start: &Start, ahead: Option<&JobProgress>) -> Outcome<(Plans, Position)> {
        let manifests = DataManifest::of_all_trainers(start).map_err(malformed)?;
        let is_warm_start = manifests.first().is_some_and(|first| first.warm_start);
        self.job.check_data_version(self.id, &start.data_version)?;
        let plans = self.job.plans(manifests, self.id)?;
        let was_started = std::mem::replace(&mut self.has_started, true);
        if !was_started {
            log::info!("trainer {} reads {}", self.id, plans.train);
            self.save_net()?;
        }
        (self.is_lead, self.absent) = (start.lead as usize == self.id, start.absent.clone());
        self.state = JobState::new(self.job.options.passes());
        let mut position = Position::default();
        if start.checkpoint.is_some() || start.handover.is_some() {
            self.state = JobState::decode(&start.shared, StateUse::Checkpoint).map_err(malformed)?;
            let progress = &mut self.state.progress;
            if let Some(job) = ahead.filter(|job| job.step > progress.step) {
                progress.advance_to(job.step, job.examples, job.seconds);
            }
            let how =
                if start.handover.is_some() { "takes over at" } else { "resumes from the checkpoint of" };
            log::info!("trainer {} {how} step {}", self.id, progress.step);
            if !start.position.is_empty() {
                position = Position::from_bytes(&start.position).map_err(malformed)?;
            }
        } else if is_warm_start && self.is_lead {
            self.warm_start().await?;
        }
        if !self.job.source_kind().can_rewind() && (was_started || start.checkpoint.is_some()) {
            let step = self.state.progress.step;
            log::warn!(
                "a stream cannot be read again: the rows that it gave after step {step} are a gap in training"
            );
        }
        self.state.progress.incidents = self.client.incidents().into();
        (self.on_event)(&Event::Start(&self.state.progress));
        Ok((plans, position))
    }

    async fn leave(mut self, done: &JobDone) -> Result<Progress> {
        self.client.leave(done).await;
        let mut progress = JobState::decode(&done.summary, StateUse::Summary).map_err(malformed)?.progress;
        progress.incidents = self.client.incidents().into();
        if done.lead == self.id && self.out.open(MODEL_FILE).is_err() {
            let model = self.out.display_path(MODEL_FILE);
            return Err(Error::failure(format!("this job had finished, but {model} is gone; run it again")));
        }
        (self.on_event)(&Event::End(&progress));
        if done.lead == self.id {
            self.release_source()?;
        }
        Ok(progress)
    }
}
