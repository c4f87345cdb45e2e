//! A file that stands in for memory: it is read in many small pieces, and is of no use once its process has ended.
//!
//! On Linux it bypasses the page cache where the file system allows that, and a batch of reads is one system call.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::region::Region;

/// Writes begin at multiples of this, and are padded to one.
pub(crate) const SCRATCH_ALIGNMENT: usize = 4096;
const PREFIX: &str = "sculler-rows-";
/// A region of this size starts on a page.
const BUFFER_BYTES: usize = 1 << 20;
/// Two reads that are no further apart become one.
const MERGED_GAP_BYTES: u64 = 4096;
const BATCH_READS: usize = 256;

thread_local!(static BUFFER: RefCell<Region<u8>> = RefCell::default());

pub(crate) struct ScratchFile {
    file: File,
    path: PathBuf,
    /// Reads begin and end at multiples of this.
    sector_bytes: u64,
}

impl ScratchFile {
    /// Also removes from the folder the files that dead processes have left.
    pub(crate) fn create(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        for entry in fs::read_dir(folder)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(PREFIX)
                && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
            {
                let _ = fs::remove_file(entry.path());
            }
        }
        let path = folder.join(format!("{PREFIX}{:016x}", u64::from_le_bytes(super::random_bytes()?)));
        let mut options = File::options();
        super::system::make_private(options.read(true).write(true).create_new(true));
        let file = options.open(&path)?;
        // Without locks, nobody can take it for a leftover either.
        let _ = file.try_lock();
        let mut scratch = Self { file, path, sector_bytes: SCRATCH_ALIGNMENT as u64 };
        scratch.sector_bytes = scratch.bypass_the_cache().unwrap_or(1);
        Ok(scratch)
    }

    /// Gives the smallest read that then works.
    #[cfg(target_os = "linux")]
    fn bypass_the_cache(&self) -> Option<u64> {
        super::direct_io::set_direct(&self.file, true).ok()?;
        let can_read = |&bytes: &u64| {
            with_buffer(0, |buffer| read_at(&self.file, &mut buffer[bytes as usize..][..bytes as usize], 0))
                .is_ok()
        };
        let found = self
            .write(0, &[0])
            .ok()
            .and_then(|()| [512, SCRATCH_ALIGNMENT as u64].into_iter().find(can_read));
        found.or_else(|| super::direct_io::set_direct(&self.file, false).ok().and(None))
    }

    #[cfg(not(target_os = "linux"))]
    fn bypass_the_cache(&self) -> Option<u64> {
        None
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let padded = bytes.len().next_multiple_of(SCRATCH_ALIGNMENT);
        with_buffer(padded, |buffer| {
            buffer[..bytes.len()].copy_from_slice(bytes);
            buffer[bytes.len()..padded].fill(0);
            write_at(&self.file, &buffer[..padded], offset)
        })
    }

    /// Hands over the number and the bytes of each range, in order. Rising ranges that lie close are read together.
    pub(crate) fn read(
        &self,
        ranges: &[Range<u64>],
        take: &mut dyn FnMut(usize, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut done = 0;
        while done < ranges.len() {
            // Each read's place in the file and in the buffer, and each range's start in the buffer.
            let (mut reads, mut starts) = (Vec::<(u64, Range<usize>)>::new(), Vec::new());
            for range in &ranges[done..] {
                let used = reads.last().map_or(0, |(_, room)| room.end);
                if used >= BUFFER_BYTES / 2 || reads.len() == BATCH_READS {
                    break;
                }
                let (start, end) = (
                    range.start - range.start % self.sector_bytes,
                    range.end.next_multiple_of(self.sector_bytes),
                );
                // A gap never holds the end of the file, since a written range follows it.
                match reads
                    .last_mut()
                    .filter(|(at, room)| (*at..=at + room.len() as u64 + MERGED_GAP_BYTES).contains(&start))
                {
                    Some((at, room)) => room.end = room.end.max(room.start + (end - *at) as usize),
                    None => reads.push((start, used..used + (end - start) as usize)),
                }
                starts.extend(reads.last().map(|(at, room)| room.start + (range.start - at) as usize));
            }
            with_buffer(reads.last().map_or(0, |(_, room)| room.end), |buffer| {
                self.read_all(&reads, buffer)?;
                (done..).zip(&starts).try_for_each(|(index, &start)| {
                    take(index, &buffer[start..][..(ranges[index].end - ranges[index].start) as usize])
                })
            })?;
            done += starts.len();
        }
        Ok(())
    }

    fn read_all(&self, reads: &[(u64, Range<usize>)], buffer: &mut [u8]) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        if reads.len() > 1
            && self.sector_bytes > 1
            && super::direct_io::read_together(&self.file, reads, buffer)
        {
            return Ok(());
        }
        reads.iter().try_for_each(|(offset, room)| read_at(&self.file, &mut buffer[room.clone()], *offset))
    }
}

impl Drop for ScratchFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn with_buffer(bytes: usize, work: impl FnOnce(&mut [u8]) -> io::Result<()>) -> io::Result<()> {
    BUFFER.with_borrow_mut(|buffer| {
        if buffer.len() < bytes.max(BUFFER_BYTES) {
            *buffer = Region::new(bytes.max(BUFFER_BYTES)).map_err(io::Error::other)?;
        }
        work(buffer)
    })
}

#[cfg(unix)]
fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(unix)]
fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

/// Windows reads less of a disk file only at its end.
#[cfg(windows)]
fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    let count = std::os::windows::fs::FileExt::seek_read(file, bytes, offset)?;
    if count == bytes.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

#[cfg(windows)]
fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    let count = std::os::windows::fs::FileExt::seek_write(file, bytes, offset)?;
    if count == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::random::below;

    #[test]
    fn any_ranges_read_back_and_only_dead_files_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(format!("{PREFIX}dead")), "left").unwrap();
        let [file, other] = [0, 1].map(|_| ScratchFile::create(folder.path()).unwrap());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
        let bytes: Vec<_> = (0..6_000_001).map(|index| below(1, index, 256) as u8).collect();
        file.write(0, &bytes).unwrap();
        let range = |index| {
            let start = below(2, index, 6_000_000);
            start..(start + 1 + below(3, index, 1 << (index % 9))).min(6_000_001)
        };
        let mut ranges: Vec<_> = (0..1500).map(range).chain([5..2_000_000, 6_000_000..6_000_001]).collect();
        ranges[..1000].sort_by_key(|range| range.start);
        let mut read = Vec::new();
        file.read(&ranges, &mut |index, found| {
            read.push(found == &bytes[ranges[index].start as usize..ranges[index].end as usize]);
            Ok(())
        })
        .unwrap();
        assert_eq!(read, vec![true; ranges.len()]);
        assert!(other.read(&[0..9, 90_000..90_001], &mut |_, _| Ok(())).is_err());
        drop((file, other));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }
}
