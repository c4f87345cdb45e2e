//! `report.html`: one page that holds its data and draws it.
//!
//! A thread rewrites it while the run goes on, so that no step waits for the disk.

mod sample;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::incidents;
use super::journal::EntryKind;
use super::write_warning::WriteWarning;
use crate::os::AtomicFile;
use crate::page::{self, PageData};
use crate::train::progress::Progress;
use sample::Downsampled;

const REFRESH: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RunState {
    Running,
    Finished,
    Stopped,
    Failed,
}

struct Page {
    state: RunState,
    net: String,
    progress: Progress,
    /// The journal's lines about steps, passes and tests.
    samples: [Downsampled; 3],
    is_written: bool,
    /// Of the file, when this process last wrote it or first looked.
    modified: Option<SystemTime>,
}

pub(super) struct HtmlReport {
    page: Arc<Mutex<Page>>,
    /// Its lock is held while the file is written.
    warning: Arc<Mutex<WriteWarning>>,
    /// Dropping the sender ends the thread.
    refresher: Option<(Sender<()>, JoinHandle<()>)>,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl HtmlReport {
    pub fn new(path: PathBuf, net: &str) -> Self {
        let ((progress, samples), modified) = (Default::default(), modified(&path));
        let page = Page {
            state: RunState::Running,
            net: net.into(),
            progress,
            samples,
            is_written: false,
            modified,
        };
        Self {
            page: Arc::new(page.into()),
            warning: Arc::new(WriteWarning::about(path).into()),
            refresher: None,
        }
    }

    pub fn keep_fresh(&mut self) {
        let (page, warning, (sender, ended)) = (self.page.clone(), self.warning.clone(), mpsc::channel());
        let thread = thread::Builder::new().name("report".into()).spawn(move || {
            while ended.recv_timeout(REFRESH) == Err(RecvTimeoutError::Timeout) {
                write(&page, &warning);
            }
        });
        self.refresher = lock(&self.warning).check(thread).map(|thread| (sender, thread));
    }

    pub fn add(&mut self, kind: EntryKind, line: &str) {
        if let Some(sample) = lock(&self.page).samples.get_mut(kind as usize) {
            sample.add(line);
        }
    }

    pub fn update(&mut self, progress: &Progress) {
        let mut page = lock(&self.page);
        (page.progress, page.is_written) = (progress.clone(), false);
    }

    /// Tells whether the page was written.
    pub fn finish(mut self, state: RunState) -> bool {
        self.close(state)
    }

    fn close(&mut self, state: RunState) -> bool {
        if let Some((sender, thread)) = self.refresher.take() {
            drop(sender);
            let _ = thread.join();
        }
        let mut page = lock(&self.page);
        (page.state, page.is_written) = (state, false);
        drop(page);
        write(&self.page, &self.warning)
    }
}

impl Drop for HtmlReport {
    /// A run that fails has no last event.
    fn drop(&mut self) {
        if self.refresher.is_some() {
            self.close(RunState::Failed);
        }
    }
}

fn write(page: &Mutex<Page>, warning: &Mutex<WriteWarning>) -> bool {
    let Some(html) = lock(page).take_news() else { return true };
    let mut warning = lock(warning);
    // A trainer that wakes from a freeze must leave its replacement's page alone.
    let is_anothers = |page: &Page| page.modified != modified(&warning.path) && warning.path.exists();
    if Some(lock(page))
        .is_some_and(|page| matches!(page.state, RunState::Running | RunState::Failed) && is_anothers(&page))
    {
        return false;
    }
    let outcome = replace(&warning.path, &html);
    lock(page).modified = modified(&warning.path);
    warning.check(outcome).is_some()
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

fn replace(path: &Path, html: &str) -> io::Result<()> {
    let mut draft = AtomicFile::create(path)?;
    draft.write_all(html.as_bytes())?;
    draft.commit()
}

impl Page {
    fn take_news(&mut self) -> Option<String> {
        (!std::mem::replace(&mut self.is_written, true)).then(|| self.html())
    }

    fn html(&self) -> String {
        let lines: Vec<_> = self.samples.iter().flat_map(Downsampled::lines).collect();
        let data = [
            PageData { id: "run", media_type: "application/json", json: &self.run().to_string() },
            PageData {
                id: "lines",
                media_type: "application/jsonl",
                json: &format!("\n{}\n", lines.join("\n")),
            },
        ];
        page::html(include_str!("page.html"), &data, include_str!("page.js"))
    }

    fn run(&self) -> Value {
        let state = match self.state {
            RunState::Running => "running",
            RunState::Finished => "finished",
            RunState::Stopped => "stopped",
            RunState::Failed => "failed",
        };
        let curves = self.progress.curves.as_ref();
        json!({
            "state": state,
            "written": SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs()),
            "version": env!("CARGO_PKG_VERSION"),
            "net": self.net,
            "passes": self.progress.most_passes,
            "summary": self.progress.summary(),
            "incidents": incidents::json(&self.progress.incidents),
            "roc": curves.map(|curves| &curves.roc),
            "calibration": curves.map(|curves| &curves.calibration),
        })
    }
}
