//! A file whose bytes are read from memory that all processes share.

use std::fs::File;
use std::io;
use std::time::SystemTime;

use memmap2::Mmap;

#[cfg(unix)]
use super::bus_errors::Guard;

pub(crate) struct MappedFile {
    // Declared first, so that it ends while the addresses are still this mapping's.
    #[cfg(unix)]
    guard: Guard,
    map: Mmap,
    file: File,
}

/// Changes when a file is written to, but not when it is renamed, replaced or removed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileStamp(Option<(u64, Option<SystemTime>)>);

impl FileStamp {
    pub fn of(file: &File) -> Self {
        Self(file.metadata().ok().map(|found| (found.len(), found.modified().ok())))
    }
}

impl MappedFile {
    pub fn new(file: File) -> io::Result<Self> {
        // SAFETY: sculler never changes a file that has its name. If another program does, the bytes change
        // under their reader, which takes no length or offset from them, and discards what it has read when
        // `stamp` or `has_faulted` tells of it.
        let map = unsafe { Mmap::map(&file) }?;
        // Reading ahead fills memory sooner, but only pushes other rows out if the file does not fit.
        #[cfg(unix)]
        if super::system::total_memory_bytes().is_some_and(|memory| map.len() as u64 > memory / 2) {
            let _ = map.advise(memmap2::Advice::Random);
        }
        Ok(Self {
            #[cfg(unix)]
            guard: Guard::new(&map),
            map,
            file,
        })
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.map
    }

    pub fn stamp(&self) -> FileStamp {
        FileStamp::of(&self.file)
    }

    /// Whether some byte could not be read. From then on, all bytes are zeros.
    #[cfg(unix)]
    pub fn has_faulted(&self) -> bool {
        self.guard.has_faulted()
    }

    /// Windows lets nobody cut a mapped file short.
    #[cfg(windows)]
    pub fn has_faulted(&self) -> bool {
        false
    }
}
