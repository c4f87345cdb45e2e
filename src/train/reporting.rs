//! Brings what the servers say of the job into the trainer's `Progress`, and raises the events of a step.

use wire::Codec;
use wire::protocol::Report;

use super::progress::{Event, Times};
use super::trainer::Trainer;
use crate::cluster::{StepReply, malformed};
use crate::error::{Error, Result};

impl Trainer<'_> {
    pub(super) fn report_step(
        &mut self,
        reply: &StepReply,
        fraction: Option<f64>,
        times: Times,
    ) -> Result<()> {
        self.take_table_rows(&reply.table_rows);
        let (job, progress) = (&reply.job_progress, &mut self.state.progress);
        let has_stepped = job.step > progress.step;
        // In async mode a reply may date from before the last barrier.
        if job.examples >= progress.examples {
            progress.advance_to(job.step, job.examples, job.seconds);
        }
        progress.fraction = fraction;
        progress.times.add_step(&times);
        if has_stepped {
            (self.on_event)(&Event::Step(progress));
        }
        if let Some(report) = &job.report {
            self.take_report(report)?;
            (self.on_event)(&Event::Log(&self.state.progress));
        }
        Ok(())
    }

    pub(super) fn take_table_rows(&mut self, table_rows: &[u64]) {
        if !table_rows.is_empty() {
            let names = self.job.spec.tables.iter().map(|table| table.name.clone());
            self.state.progress.table_rows = names.zip(table_rows.iter().copied()).collect();
        }
    }

    pub(super) fn take_report(&mut self, report: &Report) -> Result<()> {
        let progress = &mut self.state.progress;
        progress.advance_to(report.step, report.examples, report.seconds);
        progress.train = Codec::from_bytes(&report.figures).map_err(malformed)?;
        progress.window = Codec::from_bytes(&report.window).map_err(malformed)?;
        (progress.skipped_rows, progress.incidents) = (report.skipped_rows, self.client.incidents().into());
        let allowed = self.job.input.max_bad_rows;
        if report.skipped_rows > allowed {
            return Err(Error::input(format!(
                "the trainers together have met {} bad rows, more than --max-bad-rows {allowed}; their logs show them",
                report.skipped_rows
            )));
        }
        Ok(())
    }
}
