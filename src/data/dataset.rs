//! A job's data: each trainer lists what it has, and plans its reading from everyone's lists.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::files::{
    DataSource, DataVersion, Division, FileSharing, FolderWatcher, Listing, ListingUse, Manifests, ReadPlan,
    SourceKind, SourceManifest,
};
use super::lock::lock;
use super::raw::join_tables;
use super::read::check_layout;
use super::schema::{DataLayout, Schema};
use crate::error::{Error, Result};
use crate::math::hash::combine;

/// A data source whose kind is known. The trainers of a process share it, and with it the work of planning.
pub(crate) struct Dataset {
    source: DataSource,
    kind: SourceKind,
    /// By trainer, or under `None` if all have the same files.
    listings: Mutex<BTreeMap<Option<usize>, Arc<Listing>>>,
    last_division: Mutex<Option<(DivisionInput, Division)>>,
}

#[derive(PartialEq)]
struct DivisionInput {
    listing: Option<usize>,
    everyone: Manifests,
    sharing: FileSharing,
}

impl Dataset {
    /// `trainer` is one that runs in this process.
    pub(crate) fn new(source: &DataSource, follow: bool, trainer: usize) -> Result<Self> {
        let kind = if follow {
            source.followed_folders(trainer).map(|_| SourceKind::FollowedFolder)?
        } else {
            let locations = source.locations(trainer)?;
            source.require_files(!locations.is_empty())?;
            if locations.iter().all(|(location, _)| location.is_file()) {
                SourceKind::Files
            } else {
                SourceKind::Stream
            }
        };
        Ok(Self { source: source.clone(), kind, listings: Mutex::default(), last_division: Mutex::default() })
    }

    pub(crate) fn kind(&self) -> SourceKind {
        self.kind
    }

    /// Lists what a trainer has, and checks that its first rows fit the schema.
    pub(crate) fn manifest(&self, schema: &Schema, trainer: usize) -> Result<SourceManifest> {
        join_tables(&self.source)?;
        if self.kind == SourceKind::FollowedFolder {
            return Ok(SourceManifest {
                folders: self.source.followed_folders(trainer)?,
                ..Default::default()
            });
        }
        if !lock(&self.listings).contains_key(&self.listing_key(trainer)) {
            check_layout(schema, &self.source, trainer)?;
        }
        Ok(SourceManifest {
            files: self.listing(&schema.layout, trainer)?.manifest.clone(),
            folders: Vec::new(),
        })
    }

    /// What a checkpoint keeps of a trainer's files, for `check_version`.
    pub(crate) fn version(&self, layout: &DataLayout, trainer: usize) -> Result<DataVersion> {
        match self.kind {
            SourceKind::FollowedFolder => Ok(DataVersion::default()),
            _ => {
                let version = self.listing(layout, trainer)?.version();
                let checksums = join_tables(&self.source)?.into_iter().map(|table| table.checksum.into());
                Ok(DataVersion { checksum: checksums.fold(version.checksum, combine), ..version })
            }
        }
    }

    /// Fails if a trainer's files have changed since a checkpoint, and warns if they may have.
    pub(crate) fn check_version(
        &self,
        layout: &DataLayout,
        trainer: usize,
        saved: DataVersion,
    ) -> Result<()> {
        let (version, names) = (self.version(layout, trainer)?, self.source.patterns.join(", "));
        if version.checksum != saved.checksum {
            let joined: String = self.source.joins.iter().map(|join| format!(" or {}", join.path)).collect();
            return Err(Error::input(format!(
                "{names}{joined} has changed since the checkpoint; put the data back to resume, or give --fresh to start afresh"
            )));
        }
        if version.modified != saved.modified {
            log::warn!(
                "{names} was modified or copied since the checkpoint. It is too large to compare whole, and each \
                 file's size, start, middle and end are the same; if its rows have changed, stop and give --fresh"
            );
        }
        Ok(())
    }

    /// What a trainer reads, given the manifests of all trainers.
    pub(crate) fn plan(
        &self,
        layout: &DataLayout,
        everyone: &[SourceManifest],
        trainer: usize,
        sharing: FileSharing,
    ) -> Result<ReadPlan> {
        let source = &self.source;
        if self.kind == SourceKind::FollowedFolder {
            let folders: Vec<_> = everyone.iter().map(|manifest| manifest.folders.clone()).collect();
            return Ok(ReadPlan::following(source, FolderWatcher::new(source, &folders, trainer, sharing)?));
        }
        let listing = self.listing(layout, trainer)?;
        let everyone = Manifests::of(everyone.iter().map(|manifest| &manifest.files));
        if everyone.get(trainer) != Some(&listing.manifest) {
            let names = source.patterns.join(", ");
            return Err(Error::input(format!(
                "{names} changed while the job was starting; wait until it is written"
            )));
        }
        source.require_files(everyone.has_files())?;
        let input = DivisionInput { listing: self.listing_key(trainer), everyone, sharing };
        let mut last = lock(&self.last_division);
        let division = match last.take() {
            Some((known, division)) if known == input => division,
            _ => Division::new(&listing, layout, source.pipe_command.is_some(), &input.everyone, sharing)?,
        };
        let splits = division.splits(&listing, trainer);
        *last = Some((input, division));
        Ok(ReadPlan::of_splits(source, &listing, trainer, splits))
    }

    fn listing_key(&self, trainer: usize) -> Option<usize> {
        (!self.source.is_same_for_all()).then_some(trainer)
    }

    fn listing(&self, layout: &DataLayout, trainer: usize) -> Result<Arc<Listing>> {
        let (mut listings, key) = (lock(&self.listings), self.listing_key(trainer));
        if let Some(listing) = listings.get(&key) {
            return Ok(listing.clone());
        }
        let listing = Arc::new(Listing::new(&self.source, layout, trainer, ListingUse::Job)?);
        listings.insert(key, listing.clone());
        Ok(listing)
    }
}
