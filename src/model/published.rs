//! Folders of models: the one that a run publishes to, and which files of any folder make its newest model.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::delta::{Delta, Lineage};
use super::reader::{MODEL_FILE, ModelReader, PUBLISHED_FOLDER, STATE_FILE};
use super::weights::Weights;
use crate::error::{Error, Result};
use crate::file::{FileKind, Fingerprint};

/// What a published folder holds. Each file comes with the number in its name.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Published {
    /// The newest base.
    pub base: Option<(u64, PathBuf)>,
    /// The deltas after it, in order.
    pub deltas: Vec<(u64, PathBuf)>,
    /// The bases and deltas that it replaces.
    pub replaced: Vec<PathBuf>,
}

impl Published {
    pub fn base_path(folder: &Path, step: u64) -> PathBuf {
        folder.join(format!("base-{step:012}.sculler"))
    }

    pub fn delta_path(folder: &Path, step: u64) -> PathBuf {
        folder.join(format!("delta-{step:012}.sculler"))
    }

    pub fn list(folder: impl AsRef<Path>) -> Result<Self> {
        let paths = model_files(folder.as_ref())?;
        let named = |prefix| {
            let mut files: Vec<_> =
                paths.iter().filter_map(|path| Some((step_of(path, prefix)?, path.clone()))).collect();
            files.sort();
            files
        };
        let (mut bases, mut deltas) = (named("base-"), named("delta-"));
        let Some(base) = bases.pop() else { return Ok(Self::default()) };
        let later = deltas.split_off(deltas.partition_point(|&(step, _)| step <= base.0));
        let replaced = bases.into_iter().chain(deltas).map(|(_, path)| path).collect();
        Ok(Self { base: Some(base), deltas: later, replaced })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FileVersion {
    pub path: PathBuf,
    pub modified: Option<SystemTime>,
    bytes: u64,
}

impl FileVersion {
    fn of(path: PathBuf) -> Self {
        let file = fs::metadata(&path).ok();
        let modified = file.as_ref().and_then(|file| file.modified().ok());
        Self { path, modified, bytes: file.map_or(0, |file| file.len()) }
    }
}

/// The files that make one model: a whole one, then deltas that each build on the file before.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ModelFiles {
    pub files: Vec<FileVersion>,
    /// Newer deltas beside them, which build on some other model.
    pub orphans: Vec<FileVersion>,
}

impl ModelFiles {
    /// Loads a model file, or the newest model of a folder.
    pub fn load(path: &Path) -> Result<(Self, Weights)> {
        Self::load_for(path, 0)
    }

    /// As `load`, to score so many bytes of data.
    pub fn load_for(path: &Path, data_bytes: u64) -> Result<(Self, Weights)> {
        let find = || match path.is_dir() {
            true => Self::newest(path, &[]),
            false => Ok(Self { files: vec![FileVersion::of(path.into())], orphans: Vec::new() }),
        };
        loop {
            let found = find()?;
            let Some((base, deltas)) = found.files.split_first() else {
                let message =
                    "this folder holds no whole model; name a model file, or wait until one is written";
                return Err(Error::input(message).at(path.display()));
            };
            let loaded = Weights::load_for(&base.path, data_bytes).and_then(|mut weights| {
                deltas.iter().try_for_each(|delta| weights.apply(Delta::read(&delta.path)?)).map(|()| weights)
            });
            // A run clears out the old files as soon as it has published a newer base.
            if loaded.is_ok() || found.files.iter().all(|file| file.path.exists()) || find()? == found {
                found.orphans.iter().for_each(Self::warn_of_orphan);
                return loaded.map(|weights| (found, weights));
            }
        }
    }

    /// The newest model of a folder. If that has no whole one, its deltas may go on from `fallback`.
    pub fn newest(folder: &Path, fallback: &[FileVersion]) -> Result<Self> {
        let model = Some(FileVersion::of(folder.join(MODEL_FILE))).filter(|model| model.path.exists());
        for folder in [folder, &folder.join(PUBLISHED_FOLDER)] {
            let Published { base: Some(base), deltas, .. } = Published::list(folder)? else { continue };
            let files: Vec<_> =
                [base].into_iter().chain(deltas).map(|(_, path)| FileVersion::of(path)).collect();
            if model.as_ref().is_none_or(|model| files.iter().any(|file| file.modified >= model.modified)) {
                return Ok(Self { files, orphans: Vec::new() });
            }
        }
        let mut files: Vec<_> = model_files(folder)?.into_iter().map(FileVersion::of).collect();
        files.sort_by(|a, b| (a.modified, &a.path).cmp(&(b.modified, &b.path)));
        let (mut deltas, mut whole) = (Vec::new(), None);
        for file in files {
            match ModelReader::open(&file.path, &[FileKind::Delta]).and_then(|delta| Lineage::of(&delta)) {
                Ok(lineage) => deltas.push((file, lineage)),
                // A damaged file is taken for a model, so that loading it says what is wrong.
                Err(_) => whole = Some(file),
            }
        }
        // In a run's folder, anything beside its model is an export for another use.
        let base = if folder.join(STATE_FILE).exists() { model.or(whole) } else { whole };
        Ok(Self::by_lineage(base.map_or(fallback.to_vec(), |base| vec![base]), deltas))
    }

    fn by_lineage(mut files: Vec<FileVersion>, mut deltas: Vec<(FileVersion, Lineage)>) -> Self {
        deltas.retain(|(delta, _)| !files.contains(delta));
        let mut end = files.last().and_then(|last| result_of(&last.path));
        while let Some(next) = deltas.iter().rposition(|(_, lineage)| Some(lineage.parent) == end) {
            let (delta, lineage) = deltas.remove(next);
            end = Some(lineage.result);
            files.push(delta);
        }
        let newest = files.iter().map(|file| file.modified).max().flatten();
        let orphans = deltas.into_iter().map(|(delta, _)| delta).filter(|delta| delta.modified >= newest);
        Self { orphans: orphans.collect(), files }
    }

    pub fn warn_of_orphan(delta: &FileVersion) {
        let path = delta.path.display();
        log::warn!(
            "{path} is left out: it is a delta that builds on another model. Is an earlier delta missing?"
        );
    }
}

/// The model that a file holds or, as a delta, gives.
pub(crate) fn result_of(path: &Path) -> Option<Fingerprint> {
    Lineage::after(path).ok().map(|next| next.parent)
}

/// A folder that does not exist yet holds nothing. Hidden files are still being written.
fn model_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match entries {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Vec::new()
        }
        listed => {
            listed.map_err(|error| Error::failure(format!("cannot list {}: {error}", folder.display())))?
        }
    };
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".sculler") && !name.starts_with('.') && name != STATE_FILE
    });
    Ok(paths)
}

fn step_of(path: &Path, prefix: &str) -> Option<u64> {
    path.file_name()?.to_str()?.strip_prefix(prefix)?.strip_suffix(".sculler")?.parse().ok()
}
