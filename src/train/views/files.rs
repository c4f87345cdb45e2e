//! Trainer 0's `metrics.jsonl` and `report.html`. A failure to write them is a warning, never the job's end.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::journal::{Journal, Scribe, Subject};
use super::report::{Report, State};
use crate::model::MODEL_FILE;
use crate::train::{Event, Progress};

/// Each file's name, and its name while the folder still holds a finished run.
const JOURNAL: [&str; 2] = ["metrics.jsonl", "metrics.new.jsonl"];
const REPORT: [&str; 2] = ["report.html", "report.new.html"];

pub(super) struct Files {
    out: PathBuf,
    is_aside: bool,
    scribe: Scribe,
    journal: Option<Journal>,
    journal_complaint: Complaint,
    report: Report,
    /// The lines of the latest step, which a resumed run may tell again.
    told: Vec<Subject>,
}

impl Files {
    /// Goes on from `progress`, dropping whatever the files say about later steps.
    pub fn open(out: &Path, progress: &Progress, net: &str) -> Self {
        let has = |name| out.join(name).exists();
        let is_aside = if progress.step == 0 { has(MODEL_FILE) && has(JOURNAL[0]) } else { has(JOURNAL[1]) };
        if !is_aside {
            // An abandoned run's.
            [JOURNAL[1], REPORT[1]].into_iter().for_each(|name| drop(fs::remove_file(out.join(name))));
        }
        let [journal_path, report_path] =
            [JOURNAL, REPORT].map(|names| out.join(names[usize::from(is_aside)]));
        if is_aside && progress.step == 0 {
            let page = report_path.display();
            log::info!("the finished run's files stay until this one ends; until then, its report is {page}");
        }
        let (mut report, mut told) = (Report::new(report_path, net), Vec::new());
        let journal = Journal::open(&journal_path, progress.step, |subject, line| {
            is_news(&mut told, subject);
            report.add(subject.kind, line);
        });
        report.update(progress);
        report.keep_fresh();
        let mut journal_complaint = Complaint::about(journal_path);
        let (journal, scribe) = (journal_complaint.check(journal), Scribe::new(progress));
        Self { out: out.into(), is_aside, scribe, journal, journal_complaint, report, told }
    }

    pub fn add(&mut self, event: &Event<'_>) {
        if let Some((subject, line)) = self.scribe.line(event).filter(|it| is_news(&mut self.told, it.0)) {
            if let Some(journal) = &mut self.journal {
                self.journal_complaint.check(journal.append(&line));
            }
            self.report.add(subject.kind, &line);
        }
        self.report.update(event.progress());
    }

    /// Once the run has a model of its own, its files take the place of the last run's.
    pub fn finish(mut self, progress: &Progress, has_model: bool) {
        self.add(&Event::End(progress));
        self.journal_complaint.check(self.journal.map_or(Ok(()), Journal::close));
        let has_report = self.report.finish(if progress.stopped { State::Stopped } else { State::Finished });
        if self.is_aside && has_model {
            // The journal goes last, since a restart looks for it to learn that this is left to do.
            for [name, aside] in [REPORT, JOURNAL].map(|names| names.map(|name| self.out.join(name))) {
                Complaint::about(name.clone()).check(fs::rename(aside, name));
            }
        }
        if has_report {
            log::info!(
                "report: {}",
                self.out.join(REPORT[usize::from(self.is_aside && !has_model)]).display()
            );
        }
    }

    /// Leaves the files as they are, for the next `open`.
    pub fn abandon(self) {
        self.report.finish(State::Running);
    }
}

fn is_news(told: &mut Vec<Subject>, subject: Subject) -> bool {
    told.retain(|earlier| earlier.step == subject.step);
    let is_new = !told.contains(&subject);
    told.extend(is_new.then_some(subject));
    is_new
}

/// Warns of the first failure to write a file.
pub(super) struct Complaint {
    pub path: PathBuf,
    is_made: bool,
}

impl Complaint {
    pub fn about(path: PathBuf) -> Self {
        Self { path, is_made: false }
    }

    pub fn check<T>(&mut self, outcome: io::Result<T>) -> Option<T> {
        let warn = |error: &io::Error| {
            if !std::mem::replace(&mut self.is_made, true) {
                log::warn!("cannot write {}: {error}. The model does not depend on it", self.path.display());
            }
        };
        outcome.inspect_err(warn).ok()
    }
}
