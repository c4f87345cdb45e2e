//! A table's file of rows. It is a run of pages, each written whole, and it does not outlive its process.
//!
//! A record in a page is a checksum of the rest, the row's number in its shard, and its cells.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use byteorder::{ByteOrder, NativeEndian};

use crate::error::{Error, Result};
use crate::os::{SCRATCH_ALIGNMENT, ScratchFile};

const RECORD_HEAD_BYTES: usize = 8;
const LARGEST_PAGE_BYTES: usize = 128 << 10;
/// A shard's share of the memory holds at least this many pages, unless they would be too small.
const PAGES_IN_SHARE: usize = 16;

pub(in crate::store) struct SpillFile {
    file: ScratchFile,
    record_bytes: usize,
    page_bytes: usize,
    len: AtomicU64,
    /// How many rows each shard may keep in memory.
    pub cached_rows: usize,
}

/// A row to be read.
pub(in crate::store) struct ColdRow {
    pub(super) offset: u64,
    pub(super) row: u32,
    pub(super) tag: usize,
}

impl SpillFile {
    /// For rows of so many cells, of which each shard has about `share_bytes` in memory.
    pub fn create(folder: &Path, cells: usize, share_bytes: usize) -> Result<Self> {
        let file = ScratchFile::create(folder).map_err(|error| {
            Error::input(format!("cannot write in {}: {error}; give another --table-dir", folder.display()))
        })?;
        let record_bytes = RECORD_HEAD_BYTES + 4 * cells;
        let page_bytes = (share_bytes / PAGES_IN_SHARE).min(LARGEST_PAGE_BYTES).max(record_bytes);
        let page_bytes = page_bytes.next_multiple_of(SCRATCH_ALIGNMENT);
        let mut created = Self { file, record_bytes, page_bytes, len: AtomicU64::new(0), cached_rows: 0 };
        created.set_share(share_bytes);
        Ok(created)
    }

    pub fn set_share(&mut self, bytes: usize) {
        self.cached_rows = bytes / self.cached_row_bytes();
    }

    /// In memory a row has no checksum.
    pub fn cached_row_bytes(&self) -> usize {
        self.record_bytes - 4
    }

    /// At least one.
    pub fn pages_in(&self, bytes: usize) -> usize {
        bytes.div_ceil(self.page_bytes).max(1)
    }

    pub(super) fn record_bytes(&self) -> usize {
        self.record_bytes
    }

    #[inline(always)]
    pub(super) fn records_per_page(&self) -> usize {
        self.page_bytes / self.record_bytes
    }

    pub(super) fn new_page(&self) -> u64 {
        self.len.fetch_add(self.page_bytes as u64, Ordering::Relaxed)
    }

    pub(super) fn put_record(row: u32, cells: &[f32], out: &mut Vec<u8>) {
        let start = out.len();
        out.resize(start + RECORD_HEAD_BYTES + size_of_val(cells), 0);
        NativeEndian::write_u32(&mut out[start + 4..], row);
        NativeEndian::write_f32_into(cells, &mut out[start + RECORD_HEAD_BYTES..]);
        let checksum = crc32fast::hash(&out[start + 4..]);
        out[start..start + 4].copy_from_slice(&checksum.to_ne_bytes());
    }

    pub(super) fn write_page(&self, offset: u64, records: &[u8]) -> Result<()> {
        self.file.write(offset, records).map_err(|error| {
            Error::failure(format!(
                "cannot write rows to {}: {error}. Make room on that disk, or give another --table-dir; the job \
                 then resumes from its last checkpoint",
                self.file.path().display()
            ))
        })
    }

    /// Hands over each row's tag and cells, in any order.
    pub fn read(&self, rows: &mut [ColdRow], take: &mut dyn FnMut(usize, &[f32])) -> Result<()> {
        rows.sort_unstable_by_key(|row| row.offset);
        let ranges: Vec<_> =
            rows.iter().map(|row| row.offset..row.offset + self.record_bytes as u64).collect();
        self.read_records(&ranges, |index, _, row, cells| {
            (row == rows[index].row).then(|| take(rows[index].tag, cells)).is_some()
        })
    }

    /// `take` gets the number of a range, a record's place in it, its row and its cells. It may reject them.
    pub(super) fn read_records(
        &self,
        ranges: &[Range<u64>],
        mut take: impl FnMut(usize, usize, u32, &[f32]) -> bool,
    ) -> Result<()> {
        let mut cells = vec![0.0; (self.record_bytes - RECORD_HEAD_BYTES) / 4];
        let read = self.file.read(ranges, &mut |index, bytes| {
            for (place, record) in bytes.chunks_exact(self.record_bytes).enumerate() {
                NativeEndian::read_f32_into(&record[RECORD_HEAD_BYTES..], &mut cells);
                let [checksum, row] = [record, &record[4..]].map(NativeEndian::read_u32);
                if checksum != crc32fast::hash(&record[4..]) || !take(index, place, row, &cells) {
                    return Err(io::Error::other("a row is not what was written"));
                }
            }
            Ok(())
        });
        read.map_err(|error| {
            Error::failure(format!(
                "cannot read rows from {}: {error}. Check that disk, or give another --table-dir; the job then \
                 resumes from its last checkpoint",
                self.file.path().display()
            ))
        })
    }
}
