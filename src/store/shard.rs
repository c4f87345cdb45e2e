//! One virtual shard of a table: its rows, and all that must know when one of them changes.

use std::mem::take;
use std::ops::Deref;
use std::ptr::NonNull;

use super::changes::Changes;
use super::cut::Cut;
use super::rows::{Rows, TableMemory};
use super::spill::{ColdRow, SpillFile, SpilledRows, place_of};
use crate::error::Result;
use crate::file::RowRun;

/// Rows are read through `Deref`, and changed only through its methods.
pub(super) struct Shard {
    rows: Rows,
    /// Since the last publish, once there has been one.
    pub changes: Option<Box<Changes>>,
    /// While a checkpoint lacks some of its rows.
    cut: Option<Box<Cut>>,
    /// In a table that may lie on disk. A row's only cell then says where its cells are.
    spilled: Option<Box<SpilledRows>>,
}

impl Deref for Shard {
    type Target = Rows;

    #[inline(always)]
    fn deref(&self) -> &Rows {
        &self.rows
    }
}

impl Shard {
    pub fn new(shard: usize, cells: usize, stamped: bool, spills: bool) -> Self {
        let rows = Rows::new(shard, if spills { 1 } else { cells }, stamped);
        Self { rows, changes: None, cut: None, spilled: spills.then(|| SpilledRows::new(cells).into()) }
    }

    pub fn bytes(&self) -> usize {
        self.rows.bytes() + self.spilled.as_ref().map_or(0, |spilled| spilled.bytes_in_memory())
    }

    /// The row's cells, unless they are on disk.
    #[inline(always)]
    pub fn cells(&self, row: u32) -> Option<&[f32]> {
        match &self.spilled {
            None => Some(self.rows.cells(row)),
            Some(spilled) => spilled.cached(place_of(&self.rows, row)),
        }
    }

    /// The row must be in memory, and be new or have had `will_change`.
    #[inline(always)]
    pub fn cells_mut(&mut self, row: u32) -> &mut [f32] {
        match &mut self.spilled {
            None => self.rows.cells_mut(row),
            Some(spilled) => spilled.cached_mut(place_of(&self.rows, row)),
        }
    }

    /// As `cells_mut`, in a table that does not spill. See `Rows::cells_pointer`.
    #[inline(always)]
    pub fn cells_pointer(&mut self, row: u32) -> NonNull<[f32]> {
        self.rows.cells_pointer(row)
    }

    /// The row must be new, or have had `will_change`.
    #[inline(always)]
    pub fn stamp(&mut self, row: u32, step: u64) {
        self.rows.stamp(row, step);
    }

    #[inline(always)]
    pub fn will_change(&mut self, row: u32) {
        self.preserve(row);
        if let Some(changes) = &mut self.changes {
            changes.note_update(row);
        }
    }

    pub fn reserve(&mut self, more: usize, memory: &TableMemory) -> Result<()> {
        self.rows.reserve(more, memory)
    }

    /// Adds a row of zeros for a key that has none.
    #[inline(always)]
    pub fn insert(&mut self, key: u64, memory: &TableMemory) -> Result<u32> {
        let row = self.rows.insert(key, memory)?;
        if self.cut.is_some() | self.changes.is_some() | self.spilled.is_some() {
            self.note_addition(row);
        }
        Ok(row)
    }

    fn note_addition(&mut self, row: u32) {
        // Its number may be one that was free at the cut.
        self.cut.iter_mut().for_each(|cut| _ = cut.claim(row));
        self.changes.iter_mut().for_each(|changes| changes.note_addition(row));
        self.spilled.iter_mut().for_each(|spilled| spilled.add(&mut self.rows, row));
    }

    pub fn remove(&mut self, row: u32) {
        self.preserve(row);
        self.changes.iter_mut().for_each(|changes| changes.note_removal(row, self.rows.key(row)));
        self.spilled.iter_mut().for_each(|spilled| spilled.release(&mut self.rows, row));
        self.rows.remove(row);
    }

    /// Forgets the changes so far, and notes those from now on.
    pub fn mark_published(&mut self) {
        if let Some(cut) = self.cut.as_mut().filter(|cut| cut.ended_changes.is_none()) {
            cut.ended_changes = self.changes.take();
        }
        self.changes.get_or_insert_default().clear();
    }
}

/// The rows on disk.
impl Shard {
    /// Where to read the row, if it is on disk. `tag` is the caller's own.
    #[inline(always)]
    pub fn cold_row(&self, row: u32, tag: usize, file: &SpillFile) -> Option<ColdRow> {
        self.spilled.as_ref()?.cold_row(row, place_of(&self.rows, row), tag, file)
    }

    /// Notes a use of the row, which keeps it in memory for longer.
    #[inline(always)]
    pub fn note_use(&mut self, row: u32) {
        self.spilled.iter_mut().for_each(|spilled| spilled.note_use(place_of(&self.rows, row)));
    }

    /// Keeps in memory the cells that were read for a row.
    pub fn cache(&mut self, row: u32, cells: &[f32]) {
        if let Some(spilled) = &mut self.spilled {
            spilled.release(&mut self.rows, row);
            spilled.add(&mut self.rows, row);
            self.cells_mut(row).copy_from_slice(cells);
        }
    }

    /// Writes rows to disk until it is within its share of the memory.
    pub fn spill(&mut self, file: &SpillFile) -> Result<()> {
        if self.spilled.as_ref().is_none_or(|spilled| spilled.fits(file)) {
            return Ok(());
        }
        // What they lack may lie on a page that is free by now.
        self.complete_copies(file)?;
        self.spilled.iter_mut().try_for_each(|spilled| spilled.spill(&mut self.rows, file))
    }
}

/// The rows of a checkpoint.
impl Shard {
    pub fn begin_cut(&mut self) {
        let is_empty = self.len() == 0 && self.changes.as_ref().is_none_or(|it| it.deleted.is_empty());
        self.cut = (!is_empty).then(|| Cut::new(self.peak_len(), self.changes.as_deref()).into());
    }

    /// Gives the keys that had been deleted at the cut.
    pub fn end_cut(&mut self) -> Vec<u64> {
        self.cut.take().map(|cut| cut.deleted_keys(self.changes.as_deref())).unwrap_or_default()
    }

    /// The memory of the copies that wait for the checkpoint's writer.
    pub fn copied_bytes(&self) -> usize {
        self.cut.as_ref().map_or(0, |cut| cut.bytes())
    }

    pub fn take_copies(&mut self, file: Option<&SpillFile>) -> Result<RowRun> {
        file.into_iter().try_for_each(|file| self.complete_copies(file))?;
        Ok(self.cut.as_mut().map(|cut| take(&mut cut.copies)).unwrap_or_default())
    }

    /// Copies about so many bytes more of the cut's rows. Tells whether any are left.
    pub fn copy_more(&mut self, bytes: usize, file: Option<&SpillFile>) -> Result<bool> {
        let Self { rows, changes, cut: Some(cut), spilled } = self else { return Ok(false) };
        let (changes, spilled) = (changes.as_deref(), spilled.as_deref());
        // Page by page is the quick way to read what is on disk.
        if let Some((spilled, file)) = spilled.zip(file).filter(|(it, _)| cut.pages_read < it.page_count()) {
            let pages = cut.pages_read..spilled.page_count().min(cut.pages_read + file.pages_in(bytes));
            cut.pages_read = pages.end;
            spilled.read_pages(pages, rows, file, &mut |row, cells| {
                if cut.claim(row) {
                    cut.copy(row, rows.head(row), cells, changes);
                }
            })?;
            return Ok(true);
        }
        cut.copies.words.reserve((bytes / 4).min(cut.ahead.len() * rows.stride()));
        cut.pages_read = usize::MAX;
        while cut.bytes() < bytes {
            let Some(row) = cut.claim_next() else { return Ok(false) };
            if rows.is_live(row) {
                copy_row(cut, row, rows, changes, spilled);
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn preserve(&mut self, row: u32) {
        if let Some(cut) = &mut self.cut
            && cut.claim(row)
        {
            copy_row(cut, row, &self.rows, self.changes.as_deref(), self.spilled.as_deref());
        }
    }

    fn complete_copies(&mut self, file: &SpillFile) -> Result<()> {
        let (Some(cut), Some(spilled)) = (&mut self.cut, &self.spilled) else { return Ok(()) };
        let cold = cut.unread.iter().filter_map(|&(at, row, place)| spilled.cold_row(row, place, at, file));
        file.read(&mut cold.collect::<Vec<_>>(), &mut |at, cells| {
            cut.copies.words[at..].iter_mut().zip(cells).for_each(|(word, cell)| *word = cell.to_bits());
        })?;
        cut.unread.clear();
        Ok(())
    }
}

fn copy_row(cut: &mut Cut, row: u32, rows: &Rows, changes: Option<&Changes>, spilled: Option<&SpilledRows>) {
    let Some(spilled) = spilled else { return cut.copy(row, rows.head(row), rows.cells(row), changes) };
    let place = place_of(rows, row);
    cut.copy(row, rows.head(row), spilled.cached(place).unwrap_or_default(), changes);
    if spilled.cached(place).is_none() {
        let at = cut.copies.words.len();
        cut.copies.words.resize(at + spilled.cells(), 0);
        cut.unread.push((at, row, place));
    }
}
