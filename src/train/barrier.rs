//! What happens between steps, while no weight changes: tests, the end of a pass, checkpoints and the end.

use std::time::Instant;

use wire::Codec;
use wire::protocol::{BarrierRequest, CheckpointId, MetricUpdate};

use super::best::Best;
use super::event::Event;
use super::job::Plans;
use super::trainer::Trainer;
use crate::batch::{Batch, BatchWeights};
use crate::cluster::{Interrupt, JobDone, Outcome};
use crate::data::{BatchReader, Holdout, Next, Position, ReadOptions, ReadPlan};
use crate::engine::Mode;
use crate::error::Error;
use crate::metrics::{Curves, Figures, Meter};

const FAILED_CHECKPOINT_LIMIT: u32 = 3;

impl Trainer<'_> {
    /// `position` is that of this trainer's first batch that is not trained yet.
    pub(super) async fn meet(
        &mut self,
        barrier: BarrierRequest,
        metrics: MetricUpdate,
        position: &Position,
        plans: &Plans,
    ) -> Outcome<()> {
        let paused = self.client.enter_barrier(metrics, position.to_bytes()).await?;
        self.is_lead = paused.is_lead;
        if self.is_lead
            && paused.absent.len() > self.absent.len()
            && (plans.test.is_some() || plans.valid.is_some())
        {
            log::warn!(
                "tests go on without trainers {:?}, and leave out any rows that only those can read",
                paused.absent
            );
        }
        self.absent = paused.absent;
        self.take_report(&paused.report)?;
        if barrier.pass_over {
            self.end_pass(&paused.report.unread)?;
        }
        // A job that follows a folder has no other end than a stop.
        let winds_up = barrier.stopping && self.job.options.follow;
        let is_due = barrier.test || self.shared.is_over || (barrier.pass_over && self.job.test_every == 0);
        if is_due || ((barrier.publish || winds_up) && self.job.test_every == 0) {
            // Publishing may go by the clock, so its tests must not choose the model.
            self.validate(plans, is_due.then_some(paused.checkpoint)).await?;
            self.test(plans).await?;
        }
        if self.is_lead {
            if barrier.publish
                || (winds_up && self.job.options.export_every != wire::protocol::Interval::Never)
            {
                self.publish().await?;
            }
            if winds_up {
                self.export().await?;
            }
            let is_best = self.best_checkpoint() == Some(paused.checkpoint) && !self.shared.is_over;
            if barrier.checkpoint || is_best {
                self.checkpoint(paused.checkpoint, is_best).await?;
            }
        }
        self.client.leave_barrier().await?;
        if barrier.stopping && self.client.stop_requested() { Err(Interrupt::Stopped) } else { Ok(()) }
    }

    fn end_pass(&mut self, unread: &[(u32, Option<f64>)]) -> Outcome<()> {
        let progress = &mut self.shared.progress;
        if let (0, Some((trainer, _))) = (progress.examples, unread.first()) {
            let message = format!(
                "trainer {trainer} is gone, and no trainer that is left has any rows; start the job again"
            );
            return Err(Error::failure(message).into());
        }
        if progress.examples == 0 {
            return Err(Error::input("the training data has no rows; check --train-data").into());
        }
        (progress.passes_done, progress.fraction) = (progress.passes_done + 1, Some(0.0));
        self.shared.is_over = progress.passes_done >= progress.most_passes;
        for (trainer, fraction) in unread.iter().filter(|_| self.is_lead) {
            let part =
                fraction.map_or("some or all".into(), |read| format!("about {:.0}%", 100.0 * (1.0 - read)));
            log::warn!(
                "pass {} ended without trainer {trainer}: {part} of its rows went unread",
                progress.passes_done
            );
        }
        (self.watcher)(&Event::Pass(progress));
        Ok(())
    }

    /// With a checkpoint's name, the model competes to be the best.
    async fn validate(&mut self, plans: &Plans, checkpoint: Option<CheckpointId>) -> Outcome<()> {
        let stand_in = self.plans_without_the_absent(plans);
        let Some((plan, holdout)) = &stand_in.as_ref().unwrap_or(plans).valid else { return Ok(()) };
        let (figures, curves) = self.score(plan, *holdout).await?;
        let shared = &mut self.shared;
        if let Some((early_stop, checkpoint)) = self.job.early_stop.as_ref().zip(checkpoint) {
            let candidate =
                Best { checkpoint, step: shared.progress.step, figures: figures.clone(), misses: 0 };
            shared.is_over |= early_stop.judge(&mut shared.best, candidate);
            shared.progress.best_step = shared.best.as_ref().map(|best| best.step);
        }
        (shared.progress.valid, shared.progress.curves) = (Some(figures), curves);
        Ok(())
    }

    async fn test(&mut self, plans: &Plans) -> Outcome<()> {
        let stand_in = self.plans_without_the_absent(plans);
        if let Some(plan) = &stand_in.as_ref().unwrap_or(plans).test {
            let (figures, curves) = self.score(plan, Holdout::None).await?;
            (self.shared.progress.test, self.shared.progress.curves) = (Some(figures), curves);
        }
        if plans.test.is_some() || plans.valid.is_some() {
            (self.watcher)(&Event::Test(&self.shared.progress));
        }
        Ok(())
    }

    /// In async mode, the trainers that are left divide the files that they hold among themselves.
    fn plans_without_the_absent(&self, plans: &Plans) -> Option<Plans> {
        if self.absent.is_empty() {
            return None;
        }
        let mut everyone = plans.everyone.clone();
        for &trainer in &self.absent {
            everyone.get_mut(trainer as usize).map(std::mem::take);
        }
        self.job.plans(&everyone, self.id).ok()
    }

    /// Scores this trainer's share of some data, and gives the figures of all shares together.
    async fn score(&mut self, plan: &ReadPlan, holdout: Holdout) -> Outcome<(Figures, Option<Curves>)> {
        let options = ReadOptions { shuffle_buffer: 0, training: false, holdout, ..self.job.reading };
        let mut reader =
            BatchReader::open(self.job.schema.clone(), plan, options, &Position::default(), &self.team)?;
        let mut meter = Meter::new(&self.job.graph.metrics());
        let (mut batch, mut values, mut is_first) = (Batch::default(), BatchWeights::default(), true);
        while reader.next(&mut batch)? != Next::End {
            let table_rows = self.client.pull(&batch.keys, is_first, &mut values).await?;
            if std::mem::take(&mut is_first) {
                self.engine.load(&self.team, &values.dense);
                self.count_rows(&table_rows);
            }
            self.engine.forward(&self.team, &batch, &values, Mode::Score);
            let step = self.shared.progress.step;
            self.engine
                .observe(&batch, &mut meter)
                .map_err(|error| error.at(format_args!("the test at step {step}")))?;
        }
        self.client.merge_test_counts(&meter.take()).await
    }

    async fn checkpoint(&mut self, checkpoint: CheckpointId, is_best: bool) -> Outcome<()> {
        let (began, step) = (Instant::now(), self.shared.progress.step);
        let failure =
            self.client.checkpoint(checkpoint, self.best_checkpoint(), self.shared.to_bytes()).await?;
        self.shared.progress.times.checkpoint += began.elapsed().as_secs_f64();
        let Some(why) = failure else {
            self.failed_checkpoints = 0;
            log::info!("checkpoint of step {step} is saved");
            return Ok(());
        };
        self.failed_checkpoints += 1;
        let message = format!("the checkpoint of step {step} failed: {why}. The last checkpoint is kept");
        if is_best || self.failed_checkpoints >= FAILED_CHECKPOINT_LIMIT {
            let cause =
                if is_best { "the best model is kept as a checkpoint" } else { "that is three in a row" };
            let advice = "make room on that disk, and the same command resumes it";
            return Err(Error::failure(format!("{message}. The job fails, because {cause}; {advice}")).into());
        }
        log::warn!("{message}");
        Ok(())
    }

    /// Puts the best model back, writes the files, and ends the job.
    pub(super) async fn conclude(&mut self, plans: &Plans) -> Outcome<JobDone> {
        if let Some(best) = self.shared.best.clone().filter(|best| best.misses > 0) {
            if self.is_lead {
                log::info!("keeping the model of step {}, which validated best", best.step);
                self.client.restore(best.checkpoint).await?;
            }
            self.client.leave_barrier().await?;
            self.shared.progress.valid = Some(best.figures);
            self.test(plans).await?;
        } else if self.job.passes == 0 {
            self.test(plans).await?;
        }
        if self.is_lead {
            if self.job.options.export_every != wire::protocol::Interval::Never {
                self.publish().await?;
            }
            self.export().await?;
        }
        self.client.finish(self.shared.progress.to_bytes()).await
    }
}
