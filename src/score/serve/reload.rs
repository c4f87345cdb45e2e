//! Follows a folder of models, without holding up a request.
//!
//! A thread brings a second copy of the weights up to date, and swaps it for the one in use between two
//! batches. The copy that it gets back is the next to be updated, so a delta costs no more than its size.
//! The two copies share a mapped base.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use super::statistics::ServerStatistics;
use super::workers::{ServeOptions, WorkerPool};
use crate::error::{Error, Result};
use crate::model::{self, Delta, FileVersion, ModelFiles, Weights};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// The error may have been a passing one, such as a lack of memory.
const RETRY_AFTER: Duration = Duration::from_secs(60);

/// A job may take a while to publish for the first time.
pub(super) fn wait_for_first(folder: &Path) -> Result<()> {
    let mut is_told = false;
    while ModelFiles::newest(folder, &[])?.files.is_empty() {
        if !std::mem::replace(&mut is_told, true) {
            log::info!("waiting for a model in {}", folder.display());
        }
        thread::sleep(LOOK_EVERY);
    }
    Ok(())
}

/// The event loop's end.
pub(super) struct Reloader {
    fresh: Receiver<WorkerPool>,
    retired: Sender<WorkerPool>,
}

impl Reloader {
    /// `first` holds the files of the model in use.
    pub fn start(folder: &Path, first: Vec<FileVersion>, options: ServeOptions) -> Result<Self> {
        if !folder.exists() {
            log::warn!("{} does not exist yet; watching for it", folder.display());
        }
        let ((offers, fresh), (retired, returns)) = (mpsc::channel(), mpsc::channel());
        let watcher = ModelWatcher {
            folder: folder.to_owned(),
            options,
            offers,
            returns,
            served: first,
            spare: None,
            refused: None,
            listing: Ok(Vec::new()),
        };
        let started = thread::Builder::new().name("reload".into()).spawn(|| watcher.run());
        started.map_err(|error| Error::failure(format!("cannot start a thread to reload: {error}")))?;
        Ok(Self { fresh, retired })
    }

    /// Puts a newer model in place, if one is ready.
    pub fn update(&self, pool: &mut WorkerPool, statistics: &mut ServerStatistics) {
        if let Ok(fresh) = self.fresh.try_recv() {
            pool.collect_checks(statistics);
            let _ = self.retired.send(std::mem::replace(pool, fresh));
        }
    }
}

struct ModelWatcher {
    folder: PathBuf,
    options: ServeOptions,
    offers: Sender<WorkerPool>,
    returns: Receiver<WorkerPool>,
    served: Vec<FileVersion>,
    spare: Option<(Vec<FileVersion>, Weights)>,
    /// Files of which the last could not be used, and when it was tried.
    refused: Option<(Vec<FileVersion>, Instant)>,
    /// What the last look had to warn of: orphan deltas, or a folder that cannot be listed.
    listing: Result<Vec<FileVersion>>,
}

impl ModelWatcher {
    /// Ends with the process.
    fn run(mut self) {
        loop {
            let began = Instant::now();
            let wanted = self.wanted();
            if self.served.starts_with(&wanted) {
                // A large or distant folder must not take much of a core.
                thread::sleep(LOOK_EVERY.max(20 * began.elapsed()).min(RETRY_AFTER));
                continue;
            }
            let mut tried = Vec::new();
            match self.build(&wanted, &mut tried) {
                Ok(pool) => {
                    if self.swap(pool, wanted).is_none() {
                        return;
                    }
                }
                // A newer base has cleared it out meanwhile.
                Err(_) if tried.last().is_some_and(|file| !file.path.exists()) => thread::sleep(LOOK_EVERY),
                Err(error) => {
                    log::warn!("keeping the old model: {error}");
                    self.refused = Some((tried, Instant::now()));
                }
            }
        }
    }

    /// The files of the folder's newest model, up to the first that is known to be bad.
    fn wanted(&mut self) -> Vec<FileVersion> {
        let (mut files, listing) = match ModelFiles::newest(&self.folder, &self.served) {
            Ok(ModelFiles { files, orphans }) => (files, Ok(orphans)),
            Err(error) => (Vec::new(), Err(error)),
        };
        match &listing {
            _ if listing == self.listing => {}
            Ok(orphans) => orphans.last().into_iter().for_each(ModelFiles::warn_of_orphan),
            Err(error) => log::warn!("keeping the old model: {error}"),
        }
        self.listing = listing;
        if let Some((refused, when)) = &self.refused
            && files.starts_with(refused)
            && when.elapsed() < RETRY_AFTER
        {
            files.truncate(refused.len() - 1);
        }
        files
    }

    /// On an error, `tried` ends with the file at error.
    fn build(&mut self, wanted: &[FileVersion], tried: &mut Vec<FileVersion>) -> Result<WorkerPool> {
        let mut weights;
        match self.spare.take().filter(|(files, _)| wanted.starts_with(files)) {
            Some(spare) => (*tried, weights) = spare,
            None => {
                tried.push(wanted[0].clone());
                weights = Weights::load(&wanted[0].path)?;
                // A model that works must not give way to one whose damage shows only in some request.
                if weights.is_mapped() && self.served.first() != wanted.first() {
                    model::verify(&wanted[0].path)?;
                }
            }
        }
        for (place, file) in wanted.iter().enumerate().skip(tried.len()) {
            tried.push(file.clone());
            match Delta::read(&file.path) {
                Ok(delta) => weights.apply(delta)?,
                // It may be half copied, which should not cost a load of the base each time.
                Err(error) => {
                    self.spare = Some((wanted[..place].to_vec(), weights));
                    return Err(error);
                }
            }
        }
        WorkerPool::new(weights, wanted, &self.options)
            .map_err(|error| error.at(wanted[tried.len() - 1].path.display()))
    }

    /// Gives `None` once the event loop has ended.
    fn swap(&mut self, pool: WorkerPool, files: Vec<FileVersion>) -> Option<()> {
        let step = pool.weights.step();
        self.offers.send(pool).ok()?;
        let old_weights = self.returns.recv().ok()?.weights;
        log::info!("now serving step {step}, from {}", files.last()?.path.display());
        let old_files = std::mem::replace(&mut self.served, files);
        self.spare = (old_files.first() == self.served.first()).then_some((old_files, old_weights));
        Some(())
    }
}
