//! The files that a data source had when the job began.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use super::fingerprint::FileSnapshot;
use super::manifest::{FileId, FileManifest};
use super::origin::Location;
use super::side_paths::SidePaths;
use super::source::DataSource;
use super::storage::Storage;
use crate::data::schema::DataLayout;
use crate::error::{Error, Result};
use crate::math::hash::combine;

/// So much of a job's data is read whole at its start, for a checksum. That takes some 20 ms.
const CHECKSUM_BUDGET_BYTES: u64 = if cfg!(test) { 256 << 10 } else { 64 << 20 };

pub(crate) struct DataFile {
    pub location: Location,
    pub bytes: u64,
    pub side_paths: SidePaths,
    /// Its own and those of its side files. None for a stream or a followed file.
    fingerprints: Vec<FileSnapshot>,
}

impl DataFile {
    pub(super) fn unverified(location: Location, bytes: u64, layout: &DataLayout) -> Self {
        let side_paths = match &location {
            Location::File(path) if layout.has_side_files() => SidePaths::beside(path),
            _ => SidePaths::default(),
        };
        Self { location, bytes, side_paths, fingerprints: Vec::new() }
    }

    /// Fails if it has changed since it was listed.
    pub fn verify(&self) -> Result<()> {
        self.fingerprints.iter().try_for_each(FileSnapshot::verify)
    }

    /// A change of the file is the real cause of whatever went wrong in reading it.
    pub fn explain(&self, error: Error) -> Error {
        self.verify().err().unwrap_or(error)
    }

    /// Unknown for a stream or a followed file.
    pub(super) fn storage(&self) -> Option<Storage> {
        self.fingerprints.first().map(|own| own.storage)
    }

    /// Tells it from other files, in the same way on every host.
    pub fn content_key(&self) -> Option<u32> {
        self.fingerprints.first().map(|own| own.sample_crc)
    }
}

/// What a listing is for, which decides how closely its files are watched.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ListingUse {
    Job,
    OneReading,
}

wire::record! {
    /// What a checkpoint keeps of a trainer's files, to notice changes that their manifest cannot show.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub(crate) struct DataVersion {
        /// Of the contents of the files that were read whole.
        pub(in crate::data) checksum: u64,
        /// Of the times at which the other files were modified.
        pub(in crate::data) modified: u64,
    }
}

pub(crate) struct Listing {
    /// The trainer that it was made for. It serves all trainers, unless a pattern has `{id}`.
    pub(super) trainer: usize,
    pub(super) files: Vec<Arc<DataFile>>,
    pub manifest: FileManifest,
    has_warned: AtomicBool,
}

impl Listing {
    pub fn new(
        source: &DataSource,
        layout: &DataLayout,
        trainer: usize,
        purpose: ListingUse,
    ) -> Result<Self> {
        let mut budget_bytes = if purpose == ListingUse::Job { CHECKSUM_BUDGET_BYTES } else { 0 };
        let (mut files, mut ids) = (Vec::new(), Vec::new());
        for (location, private) in source.locations(trainer)? {
            let mut file = DataFile::unverified(location, 0, layout);
            let mut id = FileId { name: "a stream".into(), private, ..FileId::default() };
            if let Location::File(path) = &file.location {
                for path in [path].into_iter().chain(file.side_paths.iter()) {
                    let mut fingerprint = FileSnapshot::take(path, &mut budget_bytes)?;
                    fingerprint.may_grow = purpose == ListingUse::OneReading;
                    file.fingerprints.push(fingerprint);
                }
                let own = &file.fingerprints[0];
                id.name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                (id.bytes, id.crc, file.bytes) = (own.bytes, own.sample_crc, own.bytes);
                // Side files go by a row's number, which a reader that starts in the middle does not know.
                id.can_cut =
                    !matches!(own.storage, Storage::Gzip | Storage::Marked) && file.fingerprints.len() == 1;
            }
            files.push(Arc::new(file));
            ids.push(id);
        }
        Ok(Self { trainer, files, manifest: FileManifest { files: Arc::new(ids) }, has_warned: false.into() })
    }

    pub fn version(&self) -> DataVersion {
        let mut version = DataVersion::default();
        for fingerprint in self.files.iter().flat_map(|file| &file.fingerprints) {
            let crc = fingerprint.crc.unwrap_or(fingerprint.sample_crc);
            version.checksum = combine(combine(version.checksum, fingerprint.bytes), crc.into());
            if fingerprint.crc.is_none() {
                let age = fingerprint.modified.and_then(|it| it.duration_since(SystemTime::UNIX_EPOCH).ok());
                version.modified = combine(version.modified, age.unwrap_or_default().as_nanos() as u64);
            }
        }
        version
    }

    /// Warns, once, if the source now has files that were not listed.
    pub(super) fn look_for_new_files(&self, source: &DataSource) {
        let known: std::collections::HashSet<_> = self.files.iter().map(|file| &file.location).collect();
        let locations = source.locations(self.trainer).unwrap_or_default();
        if let Some((new, _)) = locations.iter().find(|(location, _)| !known.contains(location))
            && !self.has_warned.swap(true, Ordering::Relaxed)
        {
            log::warn!(
                "{new} appeared after the job began, and is not read, nor is any later file; \
                 --follow trains on files as they arrive"
            );
        }
    }
}
