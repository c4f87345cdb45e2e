//! The kinds of data source, and what one trainer reads of one.

use std::fmt;
use std::sync::Arc;

use super::follow::{FolderId, FolderWatcher};
use super::manifest::{DataSource, FileManifest};
use super::split::{FileSharing, FileSplit, divide};
use crate::data::schema::DataLayout;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SourceKind {
    Files,
    /// Standard input or a named pipe, perhaps among files.
    Stream,
    FollowedFolder,
}

impl SourceKind {
    /// Whether a second pass gives the same rows.
    pub(crate) fn is_rereadable(self) -> bool {
        self == Self::Files
    }

    pub(crate) fn is_endless(self) -> bool {
        self == Self::FollowedFolder
    }

    /// Whether a rollback can go back to the checkpoint's position. If not, the reader goes on where it is.
    pub(crate) fn can_rewind(self) -> bool {
        self != Self::Stream
    }
}

/// What one trainer has of a data source: files, or else the folders that it follows.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SourceManifest {
    pub files: FileManifest,
    pub folders: Vec<FolderId>,
}

#[derive(Clone)]
pub(crate) enum PlannedFiles {
    Listed(Arc<[FileSplit]>),
    Followed(FolderWatcher),
}

/// What one trainer reads in a pass.
#[derive(Clone)]
pub(crate) struct ReadPlan {
    pub(in crate::data) source: DataSource,
    pub(in crate::data) files: PlannedFiles,
}

impl ReadPlan {
    /// A trainer's splits of the files that all trainers have listed.
    pub(in crate::data) fn new(
        source: &DataSource,
        layout: &DataLayout,
        everyone: &[&FileManifest],
        trainer: usize,
        sharing: FileSharing,
    ) -> Result<Self> {
        let (locations, names) = (source.locations(trainer)?, source.patterns.join(", "));
        if everyone.get(trainer) != Some(&&FileManifest::of(&locations)?) {
            return Err(Error::input(format!(
                "{names} changed while the job was starting; wait until it is written"
            )));
        }
        source.require_files(everyone.iter().any(|manifest| !manifest.files.is_empty()))?;
        let files = divide(locations, layout, source.pipe_command.is_some(), everyone, trainer, sharing)?;
        Ok(Self { source: source.clone(), files: PlannedFiles::Listed(files.into()) })
    }

    /// All that one trainer has, read whole.
    pub(crate) fn alone(source: &DataSource, trainer: usize) -> Result<Self> {
        let locations = source.locations(trainer)?;
        let manifest = FileManifest::of(&locations)?;
        source.require_files(!locations.is_empty())?;
        let files = divide(locations, &DataLayout::default(), false, &[&manifest], 0, FileSharing::Own)?;
        Ok(Self { source: source.clone(), files: PlannedFiles::Listed(files.into()) })
    }

    pub(crate) fn kind(&self) -> SourceKind {
        match &self.files {
            PlannedFiles::Listed(files) if files.iter().all(|it| it.location.is_file()) => SourceKind::Files,
            PlannedFiles::Listed(_) => SourceKind::Stream,
            PlannedFiles::Followed(_) => SourceKind::FollowedFolder,
        }
    }

    /// The files that are known in advance.
    pub(in crate::data) fn listed(&self) -> &[FileSplit] {
        if let PlannedFiles::Listed(files) = &self.files { files } else { &[] }
    }
}

impl fmt::Display for ReadPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 3;
        let files = match &self.files {
            PlannedFiles::Followed(watcher) => return watcher.fmt(f),
            PlannedFiles::Listed(files) if files.is_empty() => return f.write_str("no files"),
            PlannedFiles::Listed(files) => files,
        };
        for (index, FileSplit { location, split, bytes, .. }) in files.iter().take(SHOWN).enumerate() {
            f.write_str(if index > 0 { ", " } else { "" })?;
            let range = split.range(*bytes);
            match split.count {
                1 => write!(f, "all of {location}")?,
                _ if split.by_range => write!(f, "bytes {} to {} of {location}", range.start, range.end)?,
                count => write!(f, "1 row in {count} of {location}")?,
            }
        }
        let rest = files.get(SHOWN..).unwrap_or_default();
        let whole = rest.iter().filter(|file| file.split.count == 1).count();
        if !rest.is_empty() {
            write!(f, " and {} more ({whole} whole, {} shared)", rest.len(), rest.len() - whole)?;
        }
        Ok(())
    }
}
