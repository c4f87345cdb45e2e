//! A job's data: each trainer lists what it has, and plans its reading from everyone's lists.

use super::files::{
    DataSource, FileManifest, FileSharing, FolderWatcher, PlannedFiles, ReadPlan, SourceKind, SourceManifest,
};
use super::read::check_layout;
use super::schema::{DataLayout, Schema};
use crate::error::Result;

/// A data source whose kind is known.
pub(crate) struct Dataset {
    source: DataSource,
    kind: SourceKind,
}

impl Dataset {
    /// `trainer` is one that runs in this process.
    pub(crate) fn new(source: &DataSource, follow: bool, trainer: usize) -> Result<Self> {
        let kind = if follow {
            source.followed_folders(trainer).map(|_| SourceKind::FollowedFolder)?
        } else {
            ReadPlan::alone(source, trainer)?.kind()
        };
        Ok(Self { source: source.clone(), kind })
    }

    pub(crate) fn kind(&self) -> SourceKind {
        self.kind
    }

    /// Lists what a trainer has, and checks that its first rows fit the schema.
    pub(crate) fn manifest(&self, schema: &Schema, trainer: usize) -> Result<SourceManifest> {
        if self.kind == SourceKind::FollowedFolder {
            return Ok(SourceManifest {
                folders: self.source.followed_folders(trainer)?,
                ..Default::default()
            });
        }
        check_layout(schema, &self.source, trainer)?;
        Ok(SourceManifest { files: FileManifest::of(&self.source.locations(trainer)?)?, folders: Vec::new() })
    }

    /// What a trainer reads, given the manifests of all trainers.
    pub(crate) fn plan(
        &self,
        layout: &DataLayout,
        everyone: &[SourceManifest],
        trainer: usize,
        sharing: FileSharing,
    ) -> Result<ReadPlan> {
        if self.kind == SourceKind::FollowedFolder {
            let folders: Vec<_> = everyone.iter().map(|manifest| manifest.folders.clone()).collect();
            let watcher = FolderWatcher::new(&self.source, &folders, trainer, sharing)?;
            return Ok(ReadPlan { source: self.source.clone(), files: PlannedFiles::Followed(watcher) });
        }
        let files: Vec<_> = everyone.iter().map(|manifest| &manifest.files).collect();
        ReadPlan::new(&self.source, layout, &files, trainer, sharing)
    }
}
