//! What happens at a barrier, while no weight changes: tests, the end of a pass, checkpoints and the end.

use wire::Codec;
use wire::protocol::{BarrierRequest, CheckpointId, Interval, MetricUpdate};

use super::early_stop::Best;
use super::job::Plans;
use super::progress::Event;
use super::state::StateUse;
use super::trainer::Trainer;
use crate::batch::{Batch, BatchWeights};
use crate::cluster::{Interrupt, JobDone, Outcome};
use crate::data::{BatchReader, Holdout, Next, Position, ReadOptions, ReadPlan};
use crate::engine::{Engine, Mode};
use crate::error::Error;
use crate::math::Precision;
use crate::metrics::{Curves, Figures, Meter};
use crate::score::UnknownIds;

impl Trainer<'_> {
    /// `position` is that of this trainer's first batch that is not trained yet.
    pub(super) async fn barrier(
        &mut self,
        request: BarrierRequest,
        metrics: MetricUpdate,
        position: &Position,
        plans: &Plans,
    ) -> Outcome<()> {
        let entered = self.client.enter_barrier(metrics, position.to_bytes()).await?;
        self.is_lead = entered.is_lead;
        if self.is_lead
            && entered.absent.len() > self.absent.len()
            && (plans.test.is_some() || plans.valid.is_some())
        {
            log::warn!(
                "tests go on without trainers {:?}, and leave out any rows that only those can read",
                entered.absent
            );
        }
        self.absent = entered.absent;
        self.take_report(&entered.report)?;
        if request.pass_over {
            self.end_pass(&entered.report.unread)?;
        }
        // A job that follows a folder has no other end than a stop.
        let is_final_stop = request.stopping && self.job.source_kind().is_endless();
        let is_due =
            request.test || self.state.is_over || (request.pass_over && self.job.options.test_every() == 0);
        if is_due || ((request.publish || is_final_stop) && self.job.options.test_every() == 0) {
            // Publishing may go by the clock, so its tests must not choose the model.
            self.validate(plans, is_due.then_some(entered.checkpoint)).await?;
            self.test(plans).await?;
        }
        if self.is_lead {
            if request.publish || (is_final_stop && self.job.options.export_every != Interval::Never) {
                self.publish().await?;
            }
            if is_final_stop {
                self.export().await?;
            }
            self.checkpoint(entered.checkpoint, request).await?;
        }
        let next_pass = (request.pass_over || self.state.is_over).then(Vec::new);
        self.client.leave_barrier(self.state.encode(StateUse::Checkpoint), next_pass).await?;
        if request.stopping && self.client.stop_requested() { Err(Interrupt::Stopped) } else { Ok(()) }
    }

    fn end_pass(&mut self, unread: &[(u32, Option<f64>)]) -> Outcome<()> {
        let progress = &mut self.state.progress;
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
        self.state.is_over = progress.passes_done >= progress.most_passes;
        for (trainer, fraction) in unread.iter().filter(|_| self.is_lead) {
            let part =
                fraction.map_or("some or all".into(), |read| format!("about {:.0}%", 100.0 * (1.0 - read)));
            log::warn!(
                "pass {} ended without trainer {trainer}: {part} of its rows went unread",
                progress.passes_done
            );
        }
        (self.on_event)(&Event::Pass(progress));
        Ok(())
    }

    /// With a checkpoint's name, the model competes to be the best.
    async fn validate(&mut self, plans: &Plans, checkpoint: Option<CheckpointId>) -> Outcome<()> {
        let replanned = self.plans_without_the_absent(plans);
        let Some((plan, holdout)) = &replanned.as_ref().unwrap_or(plans).valid else { return Ok(()) };
        let (figures, curves) = self.score(plan, *holdout, "the validation data").await?;
        let state = &mut self.state;
        if let Some((early_stop, checkpoint)) = self.job.early_stop.as_ref().zip(checkpoint) {
            let candidate =
                Best { checkpoint, step: state.progress.step, figures: figures.clone(), misses: 0 };
            state.is_over |= early_stop.should_stop(&mut state.best, candidate);
            state.progress.best_step = state.best.as_ref().map(|best| best.step);
        }
        (state.progress.valid, state.progress.curves) = (Some(figures), curves);
        Ok(())
    }

    async fn test(&mut self, plans: &Plans) -> Outcome<()> {
        let replanned = self.plans_without_the_absent(plans);
        if let Some(plan) = &replanned.as_ref().unwrap_or(plans).test {
            let (figures, curves) = self.score(plan, Holdout::None, "the test data").await?;
            (self.state.progress.test, self.state.progress.curves) = (Some(figures), curves);
        }
        if plans.test.is_some() || plans.valid.is_some() {
            (self.on_event)(&Event::Test(&self.state.progress));
        }
        Ok(())
    }

    /// In async mode, the trainers that are left divide the files that they hold among themselves.
    fn plans_without_the_absent(&self, plans: &Plans) -> Option<Plans> {
        if self.absent.is_empty() {
            return None;
        }
        let mut manifests = plans.manifests.clone();
        for &trainer in &self.absent {
            manifests.get_mut(trainer as usize).map(std::mem::take);
        }
        self.job.plans(manifests, self.id).ok()
    }

    /// Scores this trainer's split of some data, and gives the figures of all splits together.
    async fn score(
        &mut self,
        plan: &ReadPlan,
        holdout: Holdout,
        what: &str,
    ) -> Outcome<(Figures, Option<Curves>)> {
        let options = ReadOptions { shuffle_buffer: 0, training: false, holdout, ..self.job.read_options };
        let mut reader =
            BatchReader::open(self.job.schema.clone(), plan, options, &Position::default(), &self.team)?;
        let mut meter = Meter::new(&self.job.graph.metrics());
        // A model is scored in f32 wherever it is used, so its figures must not come from bf16 products.
        let mut in_f32 =
            (self.job.precision != Precision::F32).then(|| Engine::new(&self.job.graph, Precision::F32));
        let (mut batch, mut weights, mut is_first) = (Batch::default(), BatchWeights::default(), true);
        // Until the last test, training may yet come to the ids. Held-out rows are spelled as the others are.
        let is_checked = self.is_lead && self.state.is_over && matches!(holdout, Holdout::None);
        let mut unknown_ids = is_checked.then(|| UnknownIds::in_training(&self.job.graph));
        while reader.next(&mut batch)? != Next::End {
            let table_rows = self.client.pull_to_score(&batch.keys, is_first, &mut weights).await?;
            self.take_table_rows(&table_rows);
            let (engine, step) =
                (in_f32.as_mut().unwrap_or(&mut self.compute.engine), self.state.progress.tested_step());
            if std::mem::take(&mut is_first) {
                engine.pack_weights(&self.team, &weights.dense);
            }
            unknown_ids.iter_mut().for_each(|ids| ids.count_zero_rows(&batch, &weights));
            engine.forward(&self.team, &batch, &weights, Mode::Score);
            engine
                .observe(&batch, &mut meter)
                .map_err(|error| error.at(format_args!("the test at step {step}")))?;
        }
        if let Some(warning) = unknown_ids.as_mut().and_then(UnknownIds::warning) {
            log::warn!("in {what}, {warning}");
        }
        self.client.merge_test_counts(&meter.take()).await
    }

    /// Puts the best model back, writes the files, and ends the job.
    pub(super) async fn finish(&mut self, plans: &Plans) -> Outcome<JobDone> {
        self.await_checkpoint().await?;
        if let Some(best) = self.state.best.clone().filter(|best| best.misses > 0) {
            if self.is_lead {
                log::info!("keeping the model of step {}, which validated best", best.step);
                self.client.restore(best.checkpoint).await?;
            }
            self.client.wait_for_all().await?;
            (self.state.progress.valid, self.state.progress.is_best_restored) = (Some(best.figures), true);
            self.test(plans).await?;
        } else if self.job.options.passes() == 0 {
            self.test(plans).await?;
        }
        if self.is_lead {
            if self.job.options.export_every != Interval::Never {
                self.publish().await?;
            }
            self.export().await?;
        }
        self.client.finish(self.state.encode(StateUse::Summary)).await
    }
}
