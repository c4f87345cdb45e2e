//! Finds keys in a mapped table: by the directory, then a block's index, then a page.
//!
//! An index or a page is checked when a key first leads to it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::pages::{BlockEntry, KeyBytes, MAX_PAGES, Page, PageLayout, PagedBlock};
use crate::math::{prefetch_row, with_avx2};

/// So many keys take each step together, so that their cache misses and divisions overlap.
const KEYS_AT_ONCE: usize = 32;
/// How many keys around a guess are compared in the directory, an index and a page. Guesses are seldom further off.
const DIRECTORY_WINDOW: usize = 4;
const INDEX_WINDOW: usize = 8;
const PAGE_WINDOW: usize = 16;

pub(super) struct MappedTable {
    layout: PageLayout,
    /// One for each block.
    first_keys: Vec<KeyBytes>,
    blocks: Vec<MappedBlock>,
}

struct MappedBlock {
    offset: usize,
    rows: u32,
    checksum: u32,
    pages: u16,
    is_index_checked: AtomicBool,
    /// A bit for each page.
    checked_pages: [AtomicU64; MAX_PAGES / 64],
}

/// Where a block begins, and what is wrong with it.
pub(super) type BlockFault = (usize, &'static str);

/// One key on its way to its row.
#[derive(Clone, Copy, Default)]
struct Search {
    /// Its place among the caller's keys.
    place: usize,
    block: usize,
    guess: usize,
}

impl MappedTable {
    pub fn new(layout: PageLayout) -> Self {
        Self { layout, first_keys: Vec::new(), blocks: Vec::new() }
    }

    /// Takes the next block, unless it is out of order or does not lie within the file.
    pub fn add(&mut self, entry: &BlockEntry, file_bytes: usize) -> Option<()> {
        let (rows, offset) = (entry.rows as usize, usize::try_from(entry.offset).ok()?);
        let pages = self.layout.pages_of(rows)?;
        let follows = self.first_keys.last().is_none_or(|&last| u64::from_le_bytes(last) < entry.first_key);
        if !follows || offset.checked_add(self.layout.block_bytes(rows, pages))? > file_bytes {
            return None;
        }
        self.first_keys.push(entry.first_key.to_le_bytes());
        self.blocks.push(MappedBlock {
            offset,
            rows: entry.rows,
            checksum: entry.checksum,
            pages: pages as u16,
            is_index_checked: AtomicBool::new(false),
            checked_pages: Default::default(),
        });
        Some(())
    }

    pub fn forget_checks(&self) {
        for block in &self.blocks {
            block.is_index_checked.store(false, Relaxed);
            block.checked_pages.iter().for_each(|bits| bits.store(0, Relaxed));
        }
    }

    /// For each key that is not known yet, writes its row and marks it known, or writes zeros.
    pub fn look_up(
        &self,
        file: &[u8],
        keys: &[u64],
        weights: &mut [f32],
        is_known: &mut [bool],
    ) -> Result<(), BlockFault> {
        with_avx2(
            #[inline(always)]
            || {
                let groups = keys.chunks(KEYS_AT_ONCE).zip(is_known.chunks_mut(KEYS_AT_ONCE));
                for ((keys, is_known), weights) in
                    groups.zip(weights.chunks_mut(KEYS_AT_ONCE * self.layout.dim))
                {
                    self.look_up_together(file, keys, weights, is_known)?;
                }
                Ok(())
            },
        )
    }

    #[inline(always)]
    fn look_up_together(
        &self,
        file: &[u8],
        keys: &[u64],
        weights: &mut [f32],
        is_known: &mut [bool],
    ) -> Result<(), BlockFault> {
        let PageLayout { encoding, dim, row_bytes, .. } = self.layout;
        let (mut searches, mut count) = ([Search::default(); KEYS_AT_ONCE], 0);
        for (place, &key) in keys.iter().enumerate().filter(|&(place, _)| !is_known[place]) {
            let guess = ((u128::from(key) * self.blocks.len() as u128) >> 64) as usize;
            let Some(block) = rank::<DIRECTORY_WINDOW>(&self.first_keys, guess, key).checked_sub(1) else {
                weights[place * dim..][..dim].fill(0.0);
                continue;
            };
            searches[count] = Search { place, block, guess: 0 };
            count += 1;
        }

        for Search { place, block, guess } in &mut searches[..count] {
            let index = self.block(file, *block).first_keys;
            *guess = interpolate(keys[*place], self.first_keys[*block], self.end_key(*block), index.len());
            prefetch_window::<INDEX_WINDOW>(index, *guess);
        }

        let mut pages = [Page::default(); KEYS_AT_ONCE];
        let mut bounds = [[KeyBytes::default(); 2]; KEYS_AT_ONCE];
        for ((Search { place, block, guess }, page), bounds) in
            searches[..count].iter().zip(&mut pages).zip(&mut bounds)
        {
            let (key, paged, checks) = (keys[*place], self.block(file, *block), &self.blocks[*block]);
            if !checks.is_index_checked.load(Relaxed) {
                self.check_index(file, *block)?;
            }
            let number = rank::<INDEX_WINDOW>(paged.first_keys, *guess, key).saturating_sub(1);
            if checks.checked_pages[number / 64].load(Relaxed) & (1 << (number % 64)) == 0 {
                self.check_page(file, *block, number)?;
            }
            *page = self.layout.page(&paged, number);
            let end = paged.first_keys.get(number + 1).copied().unwrap_or_else(|| self.end_key(*block));
            *bounds = [paged.first_keys[number], end];
        }

        for ((Search { place, guess, .. }, page), [first, end]) in
            searches[..count].iter_mut().zip(&pages).zip(&bounds)
        {
            *guess = interpolate(keys[*place], *first, *end, page.keys.len());
            prefetch_window::<PAGE_WINDOW>(page.keys, *guess);
        }

        for (Search { place, guess, .. }, page) in searches[..count].iter().zip(&mut pages) {
            let row = rank::<PAGE_WINDOW>(page.keys, *guess, keys[*place]).saturating_sub(1);
            is_known[*place] = page.keys[row] == keys[*place].to_le_bytes();
            page.rows = &page.rows[row * row_bytes..][..row_bytes];
            prefetch_row(page.rows);
        }

        for (&Search { place, .. }, page) in searches[..count].iter().zip(&pages) {
            let row = &mut weights[place * dim..][..dim];
            if is_known[place] { encoding.decode(page.rows, row) } else { row.fill(0.0) }
        }
        Ok(())
    }

    #[inline(always)]
    fn block<'a>(&self, file: &'a [u8], number: usize) -> PagedBlock<'a> {
        let MappedBlock { offset, rows, pages, .. } = self.blocks[number];
        self.layout.split(&file[offset..], rows as usize, pages.into())
    }

    /// No key of this block is greater.
    #[inline(always)]
    fn end_key(&self, block: usize) -> KeyBytes {
        self.first_keys.get(block + 1).copied().unwrap_or([u8::MAX; 8])
    }

    #[cold]
    fn check_index(&self, file: &[u8], number: usize) -> Result<(), BlockFault> {
        let block = &self.blocks[number];
        let checked = self.block(file, number).check_index(self.first_keys[number], block.checksum);
        checked.map(|()| block.is_index_checked.store(true, Relaxed)).map_err(|fault| (block.offset, fault))
    }

    #[cold]
    fn check_page(&self, file: &[u8], number: usize, page: usize) -> Result<(), BlockFault> {
        let block = &self.blocks[number];
        self.layout.check_page(&self.block(file, number), page).map_err(|fault| (block.offset, fault))?;
        block.checked_pages[page / 64].fetch_or(1 << (page % 64), Relaxed);
        Ok(())
    }
}

/// Keys are hashes, so a key lies among `count` others about as it lies between their bounds.
#[inline(always)]
fn interpolate(key: u64, first: KeyBytes, end: KeyBytes, count: usize) -> usize {
    // Signed numbers convert in one instruction.
    let past_first = |key: u64| (key.wrapping_sub(u64::from_le_bytes(first)) >> 1) as i64 as f32;
    (past_first(key) / past_first(u64::from_le_bytes(end)) * count as i32 as f32) as u16 as usize
}

#[inline(always)]
fn window_start<const WINDOW: usize>(len: usize, guess: usize) -> usize {
    guess.saturating_sub(WINDOW / 2 - 1).min(len.saturating_sub(WINDOW))
}

#[inline(always)]
fn prefetch_window<const WINDOW: usize>(keys: &[KeyBytes], guess: usize) {
    if let Some(window) = keys[window_start::<WINDOW>(keys.len(), guess)..].first_chunk::<WINDOW>() {
        prefetch_row(window);
    }
}

/// How many of the rising keys are at most `key`. A bad guess costs only time.
#[inline(always)]
fn rank<const WINDOW: usize>(keys: &[KeyBytes], guess: usize, key: u64) -> usize {
    let is_at_most = |other: &KeyBytes| u64::from_le_bytes(*other) <= key;
    let start = window_start::<WINDOW>(keys.len(), guess);
    if let Some(window) = keys[start..].first_chunk::<WINDOW>() {
        let mut count = 0;
        for other in window {
            count += usize::from(is_at_most(other));
        }
        if ((count > 0) | (start == 0)) & ((count < WINDOW) | (start + WINDOW == keys.len())) {
            return start + count;
        }
    }
    keys.partition_point(is_at_most)
}
