//! Shows a run to people: a progress bar, log lines, `metrics.jsonl`, `report.html`, and `status`.

mod bar;
mod files;
mod incidents;
mod journal;
mod json_line;
mod lines;
mod recent;
mod report;
mod status;
mod units;
mod write_warning;

use super::job::Job;
use super::progress::Event;
use bar::Bar;
pub(crate) use bar::write_above_bar;
use files::RunFiles;
pub(crate) use json_line::json_line;
use lines::LogLines;
pub(crate) use status::StatusView;

/// The default leaves the terminal to its program.
#[derive(Default)]
pub(crate) struct Views {
    bar: Option<Bar>,
    lines: LogLines,
    /// `launch` merges the logs, in which trainer 0 alone then speaks for the job.
    is_launched: bool,
    files: Option<RunFiles>,
}

impl Views {
    pub fn for_terminal(is_launched: bool) -> Self {
        Self { bar: Bar::on_terminal(), is_launched, ..Self::default() }
    }

    pub fn show(&mut self, trainer: usize, job: &Job, event: &Event<'_>) {
        if let Some(bar) = &mut self.bar {
            bar.show(event);
        }
        if matches!(event, Event::Step(_)) || (self.is_launched && trainer > 0) {
            return;
        }
        let is_asked_for = job.options.log_every.is_some_and(|steps| steps > 0);
        if !matches!(event, Event::Log(_)) || is_asked_for || (self.bar.is_none() && self.lines.is_due(event))
        {
            self.lines.show(event);
        }
        if trainer == 0 {
            self.record(event, job);
        }
    }

    fn record(&mut self, event: &Event<'_>, job: &Job) {
        let open = |progress| RunFiles::open(&job.options.out, progress, &job.whole.text());
        match event {
            Event::Start(progress) => {
                // The old report's writer must be gone before the new one begins.
                self.files.take().into_iter().for_each(RunFiles::abandon);
                self.files = Some(open(progress));
            }
            Event::End(progress) => {
                // A process that was restarted after the job's last step gets nothing but the end.
                let late = || (!progress.stopped).then(|| open(progress));
                if let Some(files) = self.files.take().or_else(late) {
                    // A followed folder's job writes its model when it is stopped.
                    files.finish(progress, !progress.stopped || job.source_kind().is_endless());
                }
            }
            _ => self.files.iter_mut().for_each(|files| files.add(event)),
        }
    }
}
