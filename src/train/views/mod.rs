//! Shows a run to people: a progress bar, log lines, `metrics.jsonl`, `report.html`, and `status`.

mod bar;
mod files;
mod journal;
mod lines;
mod report;
mod status;
mod units;

use std::path::PathBuf;

use super::event::{Event, Teller};
use super::options::Options;
use bar::Bar;
pub(crate) use bar::write_above_bar;
use files::Files;
use lines::Lines;
pub(crate) use status::StatusView;

pub(crate) struct Views {
    bar: Option<Bar>,
    lines: Lines,
    out: PathBuf,
    /// A followed folder's job writes its model when it is stopped.
    follows: bool,
    files: Option<Files>,
}

pub(crate) trait Told {
    fn parts(&self) -> (usize, Option<&super::job::Job>);
}

impl Told for usize {
    fn parts(&self) -> (usize, Option<&super::job::Job>) {
        (*self, None)
    }
}

impl Told for Teller<'_> {
    fn parts(&self) -> (usize, Option<&super::job::Job>) {
        (self.trainer, Some(self.job))
    }
}

impl Views {
    pub fn new(options: &Options) -> Self {
        Self { bar: Bar::on_terminal(), ..Self::without_bar(options) }
    }

    /// For a program whose terminal is its own.
    pub fn without_bar(options: &Options) -> Self {
        Self {
            bar: None,
            lines: Lines::default(),
            out: options.out.clone(),
            follows: options.follow,
            files: None,
        }
    }

    pub fn show(&mut self, teller: impl Told, event: &Event<'_>) {
        if let Some(bar) = &mut self.bar {
            bar.show(event);
        }
        if matches!(event, Event::Step(_)) {
            return;
        }
        let (trainer, job) = teller.parts();
        let log_every = job.map_or(Some(1), |job| job.options.log_every);
        let is_asked_for = log_every.is_some_and(|steps| steps > 0);
        if !matches!(event, Event::Log(_)) || is_asked_for || (self.bar.is_none() && self.lines.is_due(event))
        {
            self.lines.show(event);
        }
        if trainer == 0 {
            self.record(event, || job.map(|job| job.whole.text()).unwrap_or_default());
        }
    }

    fn record(&mut self, event: &Event<'_>, net: impl Fn() -> String) {
        match event {
            Event::Start(progress) => {
                // The old report's writer must be gone before the new one begins.
                self.files.take().into_iter().for_each(Files::abandon);
                self.files = Some(Files::open(&self.out, progress, &net()));
            }
            Event::End(progress) => {
                // A process that was restarted after the job's last step hears nothing but the end.
                let late = || (!progress.stopped).then(|| Files::open(&self.out, progress, &net()));
                if let Some(files) = self.files.take().or_else(late) {
                    files.finish(progress, !progress.stopped || self.follows);
                }
            }
            _ => self.files.iter_mut().for_each(|files| files.add(event)),
        }
    }
}
