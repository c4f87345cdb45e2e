//! Notices that a file is no longer what it was when the job listed it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use super::origin::cannot_read;
use super::storage::Storage;
use crate::data::lock::lock;
use crate::error::{Error, Result};

const SAMPLE_BYTES: u64 = 16 << 10;

/// What the file system says of a file. While that stays the same, the file need not be looked at.
#[derive(Clone, Copy, PartialEq)]
struct FileStatus {
    bytes: u64,
    modified: Option<SystemTime>,
    /// Unix's time of the last change of any kind, which a program cannot set back.
    changed: (i64, i64),
}

impl FileStatus {
    fn of(metadata: &fs::Metadata) -> Self {
        #[cfg(unix)]
        let changed = {
            use std::os::unix::fs::MetadataExt;
            (metadata.ctime(), metadata.ctime_nsec())
        };
        #[cfg(not(unix))]
        let changed = (0, 0);
        Self { bytes: metadata.len(), modified: metadata.modified().ok(), changed }
    }
}

pub(crate) struct FileSnapshot {
    path: PathBuf,
    pub(super) bytes: u64,
    /// The CRC of its start, middle and end.
    pub(super) sample_crc: u32,
    /// The CRC of all of it, where that was affordable.
    pub(super) crc: Option<u32>,
    pub(super) modified: Option<SystemTime>,
    pub(super) storage: Storage,
    /// Whether more bytes at its end do no harm, because it is read only once.
    pub(super) may_grow: bool,
    verified: Mutex<FileStatus>,
}

impl FileSnapshot {
    /// Reads the whole file if it is within the budget, and takes that many bytes off the budget.
    pub(super) fn take(path: &Path, budget_bytes: &mut u64) -> Result<Self> {
        let mut take = || {
            let file = File::open(path)?;
            let status = FileStatus::of(&file.metadata()?);
            let (bytes, sample) = (status.bytes, sample(&file, status.bytes)?);
            let sample_crc = crc32fast::hash(&sample);
            let crc = match budget_bytes.checked_sub(bytes) {
                _ if sample.len() as u64 == bytes => Some(sample_crc),
                Some(left) => Some(whole_crc(&file)?).inspect(|_| *budget_bytes = left),
                None => None,
            };
            let (modified, storage, verified) = (status.modified, Storage::of(&sample), Mutex::new(status));
            Ok(Self {
                path: path.into(),
                bytes,
                sample_crc,
                crc,
                modified,
                storage,
                may_grow: false,
                verified,
            })
        };
        take().map_err(|error| cannot_read(path, error))
    }

    /// Fails if the contents have changed, and warns if they may have.
    pub fn verify(&self) -> Result<()> {
        // A file that is gone can still be read while it is open, and opening it reports the loss.
        let Ok(metadata) = fs::metadata(&self.path) else { return Ok(()) };
        let (status, mut verified) = (FileStatus::of(&metadata), lock(&self.verified));
        if status == *verified {
            return Ok(());
        }
        let path = self.path.display();
        let has_grown = self.may_grow && status.bytes > self.bytes;
        let is_same = || -> io::Result<bool> {
            let file = File::open(&self.path)?;
            Ok(crc32fast::hash(&sample(&file, self.bytes)?) == self.sample_crc
                && (has_grown || self.crc.is_none() || self.crc == Some(whole_crc(&file)?)))
        };
        let is_resized = status.bytes != self.bytes && !has_grown;
        if is_resized || !is_same().map_err(|error| cannot_read(&self.path, error))? {
            return Err(Error::input(format!(
                "{path} has changed since the job began: it had {} bytes, and now has {}{}. Put it back and run \
                 the same command, or start afresh once nothing writes to it",
                self.bytes,
                status.bytes,
                if is_resized { "" } else { " with other contents" }
            )));
        }
        if has_grown && verified.bytes == self.bytes {
            log::warn!("{path} grows while it is read; its new rows may be left out");
        } else if self.crc.is_none() && verified.modified == self.modified && status.modified != self.modified
        {
            log::warn!(
                "{path} was modified since the job began. It is too large to compare whole, and its size, start, \
                 middle and end are the same; if its rows have changed, start the job afresh"
            );
        }
        *verified = status;
        Ok(())
    }
}

/// Bytes from the start, middle and end of a file of this size.
fn sample(mut file: &File, bytes: u64) -> io::Result<Vec<u8>> {
    let mut sample = Vec::with_capacity(bytes.min(3 * SAMPLE_BYTES) as usize + 1);
    if bytes <= 3 * SAMPLE_BYTES {
        return file.take(bytes).read_to_end(&mut sample).map(|_| sample);
    }
    for start in [0, bytes / 2, bytes - SAMPLE_BYTES] {
        file.seek(SeekFrom::Start(start))?;
        file.take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    }
    Ok(sample)
}

fn whole_crc(mut file: &File) -> io::Result<u32> {
    let (mut crc, mut buffer) = (crc32fast::Hasher::new(), Vec::with_capacity(128 << 10));
    file.rewind()?;
    while file.take(128 << 10).read_to_end(&mut buffer)? > 0 {
        crc.update(&buffer);
        buffer.clear();
    }
    Ok(crc.finalize())
}
