//! Trainer 0's `metrics.jsonl` and `report.html`. A failure to write them is a warning, never the job's end.

use std::fs;
use std::path::{Path, PathBuf};

use super::journal::{EntryId, Journal, LineEncoder};
use super::report::{HtmlReport, RunState};
use super::write_warning::WriteWarning;
use crate::model::MODEL_FILE;
use crate::train::progress::{Event, Progress};

/// Each file's name, and its name while the folder still holds a finished run.
const JOURNAL: [&str; 2] = ["metrics.jsonl", "metrics.new.jsonl"];
const REPORT: [&str; 2] = ["report.html", "report.new.html"];

pub(super) struct RunFiles {
    out: PathBuf,
    uses_new_names: bool,
    encoder: LineEncoder,
    journal: Option<Journal>,
    journal_warning: WriteWarning,
    report: HtmlReport,
    /// The lines of the latest step, which a resumed run may report again.
    written: Vec<EntryId>,
}

impl RunFiles {
    /// Goes on from `progress`, dropping whatever the files say about later steps.
    pub fn open(out: &Path, progress: &Progress, net: &str) -> Self {
        let has = |name| out.join(name).exists();
        let uses_new_names =
            if progress.step == 0 { has(MODEL_FILE) && has(JOURNAL[0]) } else { has(JOURNAL[1]) };
        if !uses_new_names {
            // An abandoned run's.
            [JOURNAL[1], REPORT[1]].into_iter().for_each(|name| drop(fs::remove_file(out.join(name))));
        }
        let [journal_path, report_path] =
            [JOURNAL, REPORT].map(|names| out.join(names[usize::from(uses_new_names)]));
        if uses_new_names && progress.step == 0 {
            let page = report_path.display();
            log::info!("the finished run's files stay until this one ends; until then, its report is {page}");
        }
        let (mut report, mut written) = (HtmlReport::new(report_path, net), Vec::new());
        let journal = Journal::open(&journal_path, progress.step, |entry, line| {
            is_new_entry(&mut written, entry);
            report.add(entry.kind, line);
        });
        report.update(progress);
        report.keep_fresh();
        let mut journal_warning = WriteWarning::about(journal_path);
        let (journal, encoder) = (journal_warning.check(journal), LineEncoder::new(progress));
        Self { out: out.into(), uses_new_names, encoder, journal, journal_warning, report, written }
    }

    pub fn add(&mut self, event: &Event<'_>) {
        if let Some((entry, line)) =
            self.encoder.line(event).filter(|it| is_new_entry(&mut self.written, it.0))
        {
            if let Some(journal) = &mut self.journal {
                self.journal_warning.check(journal.append(&line));
            }
            self.report.add(entry.kind, &line);
        }
        self.report.update(event.progress());
    }

    /// Once the run has a model of its own, its files take the place of the last run's.
    pub fn finish(mut self, progress: &Progress, has_model: bool) {
        self.add(&Event::End(progress));
        self.journal_warning.check(self.journal.map_or(Ok(()), Journal::close));
        let has_report =
            self.report.finish(if progress.stopped { RunState::Stopped } else { RunState::Finished });
        if self.uses_new_names && has_model {
            // The journal goes last, since a restart looks for it to learn that this is left to do.
            for [name, new_name] in [REPORT, JOURNAL].map(|names| names.map(|name| self.out.join(name))) {
                WriteWarning::about(name.clone()).check(crate::os::move_file(&new_name, &name));
            }
        }
        if has_report {
            log::info!(
                "report: {}",
                self.out.join(REPORT[usize::from(self.uses_new_names && !has_model)]).display()
            );
        }
    }

    /// Leaves the files as they are, for the next `open`.
    pub fn abandon(self) {
        self.report.finish(RunState::Running);
    }
}

fn is_new_entry(written: &mut Vec<EntryId>, entry: EntryId) -> bool {
    written.retain(|earlier| earlier.step == entry.step);
    let is_new = !written.contains(&entry);
    written.extend(is_new.then_some(entry));
    is_new
}
