//! The kinds of data source, and what one trainer reads of one.

use std::fmt;
use std::sync::Arc;

use super::follow::{FolderId, FolderWatcher};
use super::listing::{Listing, ListingUse};
use super::manifest::FileManifest;
use super::source::DataSource;
use super::split::{FileSplit, Split};
use super::storage::Storage;
use crate::data::schema::DataLayout;
use crate::error::Result;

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
    /// What to compare the source with at each pass. One trainer does that for its process.
    listing: Option<Arc<Listing>>,
    /// Whether no other reader has any part of the source.
    is_alone: bool,
}

impl ReadPlan {
    pub(in crate::data) fn of_splits(
        source: &DataSource,
        listing: &Arc<Listing>,
        trainer: usize,
        splits: Vec<FileSplit>,
    ) -> Self {
        let listing = (listing.trainer == trainer).then(|| listing.clone());
        Self { source: source.clone(), files: PlannedFiles::Listed(splits.into()), listing, is_alone: false }
    }

    pub(in crate::data) fn following(source: &DataSource, watcher: FolderWatcher) -> Self {
        Self {
            source: source.clone(),
            files: PlannedFiles::Followed(watcher),
            listing: None,
            is_alone: false,
        }
    }

    /// All of the data, for one reader to read once.
    pub(crate) fn alone(source: &DataSource, layout: &DataLayout) -> Result<Self> {
        let listing = Listing::new(source, layout, 0, ListingUse::OneReading)?;
        source.require_files(!listing.files.is_empty())?;
        let whole = |(file, number)| FileSplit { file, number, split: Split::WHOLE };
        let files = PlannedFiles::Listed(listing.files.into_iter().zip(0..).map(whole).collect());
        Ok(Self { source: source.clone(), files, listing: None, is_alone: true })
    }

    pub(in crate::data) fn is_one_whole_file(&self) -> bool {
        self.is_alone && self.listed().len() == 1
    }

    /// Warns of files that have appeared since the plan was made.
    pub(in crate::data) fn look_for_new_files(&self) {
        self.listing.iter().for_each(|listing| listing.look_for_new_files(&self.source));
    }

    pub(crate) fn kind(&self) -> SourceKind {
        match &self.files {
            PlannedFiles::Listed(files) if files.iter().all(|it| it.file.location.is_file()) => {
                SourceKind::Files
            }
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
        for (index, FileSplit { file, split, .. }) in files.iter().take(SHOWN).enumerate() {
            f.write_str(if index > 0 { ", " } else { "" })?;
            let (location, range) = (&file.location, split.range(file.bytes));
            match split.count {
                1 => write!(f, "all of {location}")?,
                count if split.by_range && file.storage() == Some(Storage::Parquet) => {
                    write!(f, "part {} of {count} of the rows of {location}", split.index + 1)?;
                }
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
