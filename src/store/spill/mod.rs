//! Tables larger than memory. Every key stays in memory, so admission and eviction work as ever. A row's cells
//! are either in its shard's cache or in one of its pages on disk, and never in both.

mod cache;
mod file;

use std::ops::Range;
use std::path::PathBuf;

use super::rows::Rows;
use crate::error::Result;
use cache::RowCache;
pub(super) use file::{ColdRow, SpillFile};

/// A place is a slot of the cache with this bit set, or else a record's number among those of the shard's pages.
const CACHED: u32 = 1 << 31;

/// Where a server keeps the rows that its memory is not to hold.
#[derive(Clone)]
pub(crate) struct SpillOptions {
    pub folder: PathBuf,
    pub memory_bytes: u64,
}

/// The cells of one shard's rows.
pub(super) struct SpilledRows {
    cache: RowCache,
    pages: Vec<Page>,
    free_pages: Vec<u32>,
    /// Where the search for pages that are mostly stale goes on.
    next_to_compact: usize,
    /// As the file has it.
    records_per_page: u32,
}

struct Page {
    offset: u64,
    records: u32,
    /// Records whose rows still have their place here.
    live: u32,
}

#[inline(always)]
pub(super) fn place_of(rows: &Rows, row: u32) -> u32 {
    rows.cells(row)[0].to_bits()
}

fn set_place(rows: &mut Rows, row: u32, place: u32) {
    rows.cells_mut(row)[0] = f32::from_bits(place);
}

/// The most bytes that each table may have, so that all have `total` and none has more than it needs.
pub(super) fn fair_share(mut needs: Vec<u64>, mut total: u64) -> u64 {
    needs.sort_unstable_by(|a, b| b.cmp(a));
    while needs.len() > 1
        && let share = total / needs.len() as u64
        && let Some(least) = needs.pop_if(|least| *least <= share)
    {
        total -= least;
    }
    total / needs.len().max(1) as u64
}

impl SpilledRows {
    pub fn new(cells: usize) -> Self {
        let cache = RowCache::new(cells);
        Self { cache, pages: Vec::new(), free_pages: Vec::new(), next_to_compact: 0, records_per_page: 1 }
    }

    pub fn cells(&self) -> usize {
        self.cache.cells_len()
    }

    pub fn bytes_in_memory(&self) -> usize {
        self.cache.bytes() + size_of_val(&self.pages[..])
    }

    pub fn page_count(&self) -> usize {
        self.pages.len()
    }

    #[inline(always)]
    pub fn cached(&self, place: u32) -> Option<&[f32]> {
        place.checked_sub(CACHED).map(|slot| self.cache.cells(slot))
    }

    #[inline(always)]
    pub fn cached_mut(&mut self, place: u32) -> &mut [f32] {
        self.cache.cells_mut(place ^ CACHED)
    }

    #[inline(always)]
    pub fn note_use(&mut self, place: u32) {
        place.checked_sub(CACHED).into_iter().for_each(|slot| self.cache.note_use(slot));
    }

    #[inline(always)]
    pub fn cold_row(&self, row: u32, place: u32, tag: usize, file: &SpillFile) -> Option<ColdRow> {
        (place < CACHED).then(|| {
            let (page, record) = (place / self.records_per_page, place % self.records_per_page);
            let offset = self.pages[page as usize].offset + u64::from(record) * file.record_bytes() as u64;
            ColdRow { offset, row, tag }
        })
    }

    /// Gives a row that has no place one in the cache.
    pub fn add(&mut self, rows: &mut Rows, row: u32) {
        set_place(rows, row, CACHED | self.cache.push(row));
    }

    /// Frees the row's place. What lies on disk stays readable until the next `spill`.
    pub fn release(&mut self, rows: &mut Rows, row: u32) {
        let place = place_of(rows, row);
        if let Some(slot) = place.checked_sub(CACHED) {
            return self.cache.swap_remove(slot).into_iter().for_each(|moved| set_place(rows, moved, place));
        }
        let number = place / self.records_per_page;
        self.pages[number as usize].live -= 1;
        if self.pages[number as usize].live == 0 {
            self.free_pages.push(number);
        }
    }

    pub fn fits(&self, file: &SpillFile) -> bool {
        self.cache.len() <= file.cached_rows
    }

    /// Moves the least used rows to disk, in whole pages where the cache is large enough for that.
    pub fn spill(&mut self, rows: &mut Rows, file: &SpillFile) -> Result<()> {
        let per_page = file.records_per_page();
        self.records_per_page = per_page as u32;
        let (mut leaving, mut records) = (Vec::new(), Vec::new());
        for page in self.pages_to_compact(rows.len() - self.cache.len()) {
            self.read_pages(page..page + 1, rows, file, &mut |row, cells| {
                leaving.push(row);
                SpillFile::put_record(row, cells, &mut records);
            })?;
        }
        let excess = self.cache.len() - file.cached_rows;
        let to_fill = (leaving.len() + excess).next_multiple_of(per_page) - leaving.len();
        for _ in 0..to_fill.min(excess + file.cached_rows / 2) {
            let slot = self.cache.pick();
            leaving.push(self.cache.row(slot));
            SpillFile::put_record(self.cache.row(slot), self.cache.cells(slot), &mut records);
        }
        for (leaving, records) in leaving.chunks(per_page).zip(records.chunks(per_page * file.record_bytes()))
        {
            let number = self.free_pages.pop().unwrap_or_else(|| {
                self.pages.push(Page { offset: file.new_page(), records: 0, live: 0 });
                self.pages.len() as u32 - 1
            });
            let page = &mut self.pages[number as usize];
            // No row moves before this has succeeded, so a checkpoint that is being written stays true.
            file.write_page(page.offset, records)?;
            (page.records, page.live) = (leaving.len() as u32, leaving.len() as u32);
            for (place, &row) in (number * self.records_per_page..).zip(leaving) {
                self.release(rows, row);
                set_place(rows, row, place);
            }
        }
        Ok(())
    }

    /// Enough pages to bring those in use down to twice what their rows need.
    fn pages_to_compact(&mut self, cold_rows: usize) -> Vec<usize> {
        let (count, per_page) = (self.pages.len(), self.records_per_page);
        let allowed = 2 * cold_rows.div_ceil(per_page as usize) + 1;
        let excess = (count - self.free_pages.len()).saturating_sub(allowed);
        // The average page is less than half live, so a fifth of them at least are this sparse.
        let is_sparse = |&page: &usize| (1..=per_page * 5 / 8).contains(&self.pages[page].live);
        let round = (self.next_to_compact..count).chain(0..self.next_to_compact);
        let found: Vec<_> = round.filter(is_sparse).take(excess).collect();
        self.next_to_compact = found.last().map_or(self.next_to_compact, |last| last + 1);
        found
    }

    /// Hands over the rows that have their places in these pages.
    pub fn read_pages(
        &self,
        pages: Range<usize>,
        rows: &Rows,
        file: &SpillFile,
        take: &mut dyn FnMut(u32, &[f32]),
    ) -> Result<()> {
        let pages: Vec<_> = pages.filter(|&page| self.pages[page].live > 0).collect();
        let range =
            |page: &Page| page.offset..page.offset + u64::from(page.records) * file.record_bytes() as u64;
        let ranges: Vec<_> = pages.iter().map(|&page| range(&self.pages[page])).collect();
        file.read_records(&ranges, |index, record, row, cells| {
            let place = pages[index] as u32 * self.records_per_page + record as u32;
            let is_known = (row as usize) < rows.peak_len();
            if is_known && rows.is_live(row) && place_of(rows, row) == place {
                take(row, cells);
            }
            is_known
        })
    }
}
