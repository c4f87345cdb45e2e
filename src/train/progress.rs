//! A job's progress, and the events that report it.

use std::time::Duration;

use serde_json::{Value, json};
use wire::protocol::Incident;

use crate::math;
use crate::metrics::{Curves, Figures};

/// Something that happened in a training run, with the job's progress at that moment.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Training begins, or goes on from a checkpoint. Steps past that checkpoint will be reported again.
    Start(&'a Progress),
    /// A step has ended.
    Step(&'a Progress),
    /// The training figures are new.
    Log(&'a Progress),
    /// A pass has ended, and the training figures cover all of it.
    Pass(&'a Progress),
    /// The test or validation figures are new.
    Test(&'a Progress),
    /// The run is over, and its files are written.
    End(&'a Progress),
}

impl<'a> Event<'a> {
    /// The job's progress, whatever the event.
    pub fn progress(&self) -> &'a Progress {
        let (Self::Start(progress)
        | Self::Step(progress)
        | Self::Log(progress)
        | Self::Pass(progress)
        | Self::Test(progress)
        | Self::End(progress)) = self;
        progress
    }
}

/// How far the whole job has come.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub(crate) step: u64,
    pub(crate) examples: u64,
    /// Passes that are complete.
    pub(crate) passes_done: u64,
    pub(crate) most_passes: u64,
    /// How much of the current pass this trainer has read, where its input has a known size.
    pub(crate) fraction: Option<f64>,
    /// Of training, with its reading, checkpoints and publishing, but without tests and the final save.
    pub(crate) seconds: f64,
    /// Bad rows in the latest pass.
    pub(crate) skipped_rows: u64,
    /// The latest pass so far, and the sliding metrics over the last few steps.
    pub(crate) train: Figures,
    pub(crate) window: Figures,
    pub(crate) test: Option<Figures>,
    pub(crate) valid: Option<Figures>,
    /// Of the latest test, or else of the latest validation.
    pub(crate) curves: Option<Curves>,
    /// With early stopping, the step of the model that is kept.
    pub(crate) best_step: Option<u64>,
    /// The weights are back at `best_step`, for the last test and the export.
    pub(crate) is_best_restored: bool,
    pub(crate) times: Times,
    pub(crate) table_rows: Vec<(String, u64)>,
    /// A signal ended the run.
    pub(crate) stopped: bool,
    /// As server 0 last told them.
    pub(crate) incidents: Vec<Incident>,
}

/// Where this trainer's seconds went.
#[derive(Clone, Debug, Default)]
pub(crate) struct Times {
    pub read: f64,
    pub compute: f64,
    /// The servers' own work on its steps: updating weights and looking them up.
    pub update: f64,
    /// For the network and for other trainers.
    pub wait: f64,
    pub checkpoint: f64,
    pub publish: f64,
}

impl Progress {
    /// Steps taken so far.
    pub fn steps(&self) -> u64 {
        self.step
    }

    /// Rows trained on so far, over all trainers and passes.
    pub fn examples(&self) -> u64 {
        self.examples
    }

    /// Passes that are complete.
    pub fn passes(&self) -> u64 {
        self.passes_done
    }

    /// The time spent on training, without tests and the final save.
    pub fn elapsed(&self) -> Duration {
        Duration::try_from_secs_f64(self.seconds).unwrap_or_default()
    }

    /// The loss and metrics of the latest pass, as of the last [`Event::Log`] or [`Event::Pass`].
    pub fn train(&self) -> &Figures {
        &self.train
    }

    /// The loss and metrics of the latest test, if there was one.
    pub fn test(&self) -> Option<&Figures> {
        self.test.as_ref()
    }

    /// The loss and metrics of the latest validation, if there was one. At the end, those of the model that is kept.
    pub fn valid(&self) -> Option<&Figures> {
        self.valid.as_ref()
    }

    /// The step of the weights that [`test`](Self::test) and [`valid`](Self::valid) describe, at an [`Event::Test`].
    /// It is below [`steps`](Self::steps) when a run that validates has gone back to its best model.
    pub fn tested_step(&self) -> u64 {
        self.best_step.filter(|_| self.is_best_restored).unwrap_or(self.step)
    }

    /// Takes the coordinator's counts. Its clock stands still in a barrier that publishes.
    pub(super) fn advance_to(&mut self, step: u64, examples: u64, seconds: f64) {
        (self.step, self.examples, self.seconds) = (step, examples, seconds + self.times.publish);
    }

    pub(crate) fn examples_per_s(&self) -> f64 {
        if self.seconds > 0.0 { self.examples as f64 / self.seconds } else { 0.0 }
    }

    /// The line that `--json` prints.
    pub(crate) fn summary(&self) -> Value {
        let train = [("loss", self.train.get("loss"))].into_iter().chain(self.train.metrics());
        let mut summary = json!({
            "examples": self.examples,
            "steps": self.step,
            "passes": self.passes_done,
            "seconds": self.seconds,
            "examples_per_s": self.examples_per_s(),
            "skipped_rows": self.skipped_rows,
            "kernel": math::kernel().name(),
            "train": Value::from_iter(train),
            "test": self.test.as_ref().map(Figures::json),
        });
        if let Some(valid) = &self.valid {
            summary["valid"] = valid.json();
            summary["best_step"] = json!(self.best_step);
        }
        summary["time"] = Value::from_iter(self.times.named());
        summary["stopped"] = json!(self.stopped);
        summary
    }
}

impl Times {
    pub fn add_step(&mut self, step: &Self) {
        self.read += step.read;
        self.compute += step.compute;
        self.update += step.update;
        self.wait += step.wait;
    }

    pub fn named(&self) -> [(&'static str, f64); 6] {
        let Self { read, compute, update, wait, checkpoint, publish } = *self;
        [
            ("read", read),
            ("compute", compute),
            ("update", update),
            ("wait", wait),
            ("checkpoint", checkpoint),
            ("publish", publish),
        ]
    }
}
