//! Follows a folder of models, without holding up a request.
//!
//! A thread brings a second copy of the weights up to date, and trades it for the one in use between two
//! rounds. The copy that it gets back is the next to be updated, so a delta costs no more than its size.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use crate::error::{Error, Result};
use crate::model::{MODEL_FILE, PUBLISHED_FOLDER, Published, Weights};
use crate::score::lines::{LineOptions, LineScorer};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// The fault may have been a passing one, such as a lack of memory.
const RETRY_AFTER: Duration = Duration::from_secs(60);

/// The event loop's end.
pub(super) struct Reloader {
    fresh: Receiver<LineScorer>,
    retired: Sender<LineScorer>,
}

impl Reloader {
    pub fn start(folder: &Path, options: LineOptions) -> Result<Self> {
        if folder.is_file() {
            return Err(Error::input("--reload takes a folder, such as OUT/published").at(folder.display()));
        }
        if !folder.exists() {
            log::warn!("{} does not exist yet; watching for it", folder.display());
        }
        let ((offers, fresh), (retired, returns)) = (mpsc::channel(), mpsc::channel());
        let (folder, served) = (folder.to_owned(), Vec::new());
        let watcher = Watcher { folder, options, offers, returns, served, spare: None, refused: None };
        let started = thread::Builder::new().name("reload".into()).spawn(|| watcher.run());
        started.map_err(|error| Error::failure(format!("cannot start a thread to reload: {error}")))?;
        Ok(Self { fresh, retired })
    }

    /// Puts a newer model in place, if one is ready.
    pub fn update(&self, scorer: &mut LineScorer) {
        if let Ok(fresh) = self.fresh.try_recv() {
            let _ = self.retired.send(std::mem::replace(scorer, fresh));
        }
    }
}

/// One version of a file.
#[derive(Clone, PartialEq)]
struct Stamp {
    path: PathBuf,
    bytes: u64,
    modified: Option<SystemTime>,
}

/// A base, then the deltas that build on it.
type Chain = Vec<Stamp>;

struct Watcher {
    folder: PathBuf,
    options: LineOptions,
    offers: Sender<LineScorer>,
    returns: Receiver<LineScorer>,
    served: Chain,
    spare: Option<(Chain, Weights)>,
    /// A chain whose last file could not be used, and when it was tried.
    refused: Option<(Chain, Instant)>,
}

impl Watcher {
    /// Ends with the process.
    fn run(mut self) {
        loop {
            let wanted = self.wanted();
            if self.served.starts_with(&wanted) {
                thread::sleep(LOOK_EVERY);
                continue;
            }
            let mut tried = Chain::new();
            match self.build(&wanted, &mut tried) {
                Ok(scorer) => {
                    if self.trade(scorer, wanted).is_none() {
                        return;
                    }
                }
                Err(error) => {
                    log::warn!("keeping the old model: {error}");
                    self.refused = Some((tried, Instant::now()));
                }
            }
        }
    }

    /// The newest chain in the folder, up to the first file that is known to be bad.
    fn wanted(&self) -> Chain {
        let published = |folder: &Path| {
            let Published { base, deltas, .. } = Published::list(folder).ok()?;
            Some([base?].into_iter().chain(deltas).map(|(_, path)| path).collect())
        };
        let paths = published(&self.folder).or_else(|| published(&self.folder.join(PUBLISHED_FOLDER)));
        let stamp = |path: PathBuf| {
            let found = fs::metadata(&path).ok()?;
            Some(Stamp { path, bytes: found.len(), modified: found.modified().ok() })
        };
        let paths = paths.unwrap_or_else(|| vec![self.folder.join(MODEL_FILE)]);
        let mut chain: Chain = paths.into_iter().map_while(stamp).collect();
        if let Some((refused, when)) = &self.refused
            && chain.starts_with(refused)
            && when.elapsed() < RETRY_AFTER
        {
            chain.truncate(refused.len() - 1);
        }
        chain
    }

    /// On an error, `tried` ends with the file at fault.
    fn build(&mut self, wanted: &[Stamp], tried: &mut Chain) -> Result<LineScorer> {
        let mut weights;
        match self.spare.take().filter(|(chain, _)| wanted.starts_with(chain)) {
            Some(spare) => (*tried, weights) = spare,
            None => {
                tried.push(wanted[0].clone());
                weights = Weights::load(&wanted[0].path)?;
            }
        }
        for delta in &wanted[tried.len()..] {
            tried.push(delta.clone());
            weights.apply_delta(&delta.path)?;
        }
        LineScorer::new(weights, &self.options)
            .map_err(|error| error.at(wanted[tried.len() - 1].path.display()))
    }

    /// Gives `None` once the event loop has ended.
    fn trade(&mut self, scorer: LineScorer, chain: Chain) -> Option<()> {
        let step = scorer.scorer.weights.step();
        self.offers.send(scorer).ok()?;
        let old_weights = self.returns.recv().ok()?.scorer.weights;
        log::info!("now serving step {step}, from {}", chain.last()?.path.display());
        let old_chain = std::mem::replace(&mut self.served, chain);
        self.spare = (old_chain.first() == self.served.first()).then_some((old_chain, old_weights));
        Some(())
    }
}
