//! Decodes one column of one row group, some rows at a time, with one page and the dictionary in memory.

use std::sync::Arc;

use super::bits::{Runs, take};
use super::cells::{ColumnCells, EMPTY_ITEM, NULL};
use super::fault::Fault;
use super::footer::Pages;
use super::leaf::{Levels, Width};
use super::page::{Encoding, Page, PageKind};
use super::values::Values;
use crate::math::bit_packing::word;
use crate::math::with_avx2;

/// How many entries are decoded at once, where no caller asks for a number.
const STEP: usize = 4096;
/// As many as a line of text can have.
const MAX_LIST_ITEMS: usize = 1 << 23;

pub(super) struct ColumnReader {
    pages: Pages,
    width: Width,
    levels: Levels,
    dictionary: Option<Arc<Values>>,
    page: Option<DataPage>,
    /// Of a list: entries of the page that are decoded, their repetition levels, and how many are used.
    entries: Vec<u32>,
    repetitions: Vec<u32>,
    used: usize,
}

struct DataPage {
    /// Its entries that are not decoded yet.
    left: usize,
    repetitions: Runs,
    definitions: Runs,
    values: Arc<Values>,
    /// `None` if the values are the page's own, and follow each other from `next_value`.
    indices: Option<Runs>,
    next_value: usize,
    scratch: [Vec<u32>; 2],
}

impl ColumnReader {
    pub fn new(pages: Pages, width: Width, levels: Levels) -> Self {
        let (entries, repetitions) = Default::default();
        Self { pages, width, levels, dictionary: None, page: None, entries, repetitions, used: 0 }
    }

    pub fn read(&mut self, rows: usize) -> Result<ColumnCells, Fault> {
        let mut cells = ColumnCells { entries: Vec::with_capacity(rows), ..ColumnCells::default() };
        if self.levels.list.is_some() {
            return self.read_lists(rows, &mut cells).map(|()| cells);
        }
        while cells.entries.len() < rows {
            self.open_page(&mut 0)?;
            let page = self.page.as_mut().ok_or_else(too_few_rows)?;
            cells.use_source(&page.values);
            page.append(page.left.min(rows - cells.entries.len()), self.levels, &mut cells.entries)?;
        }
        Ok(cells)
    }

    pub fn skip(&mut self, mut rows: u64) -> Result<(), Fault> {
        while rows > 0 {
            let mut step = STEP;
            if self.levels.list.is_none() {
                self.open_page(&mut rows)?;
                step = step.min(self.page.as_ref().ok_or_else(too_few_rows)?.left);
            }
            let step = rows.min(step as u64);
            self.read(step as usize)?;
            rows -= step;
        }
        Ok(())
    }

    /// A row may run on in the next page, so it ends only where another starts.
    fn read_lists(&mut self, rows: usize, cells: &mut ColumnCells) -> Result<(), Fault> {
        loop {
            if self.used == self.entries.len() {
                self.open_page(&mut 0)?;
                let Some(page) = &mut self.page else { break };
                let count = page.left.min(STEP);
                self.entries.clear();
                self.repetitions.clear();
                self.used = 0;
                page.repetitions.append(count, &mut self.repetitions)?;
                page.append(count, self.levels, &mut self.entries)?;
            }
            let Some(page) = &self.page else { break };
            cells.use_source(&page.values);
            for (&entry, &repetition) in self.entries.iter().zip(&self.repetitions).skip(self.used) {
                if repetition == 0 && cells.row_starts.len() == rows {
                    return Ok(());
                } else if repetition == 0 {
                    cells.row_starts.push(cells.entries.len() as u32);
                } else if cells.row_starts.is_empty() || repetition > self.levels.repetition {
                    return Err(Fault::damaged("a repetition level is wrong"));
                }
                cells.entries.push(entry);
                self.used += 1;
            }
            let row_start = cells.row_starts.last().map_or(0, |&start| start as usize);
            if cells.entries.len() - row_start > MAX_LIST_ITEMS || row_start > 32 * MAX_LIST_ITEMS {
                return Err(Fault::Unsupported(format!("a list of over {MAX_LIST_ITEMS} items")));
            }
        }
        if cells.row_starts.len() == rows { Ok(()) } else { Err(too_few_rows()) }
    }

    /// Goes on to a page with entries left, or to none at the end.
    /// Pages that lie wholly within `skipped` entries are not decompressed, and are taken off that number.
    fn open_page(&mut self, skipped: &mut u64) -> Result<(), Fault> {
        while self.page.as_ref().is_none_or(|page| page.left == 0) {
            self.page = None;
            let Some(Page { bytes, count, kind }) = self.pages.next_page(skipped)? else { break };
            match kind {
                PageKind::Dictionary => {
                    self.dictionary = Some(Arc::new(Values::dictionary(bytes, count, self.width)?));
                }
                PageKind::Data { .. } if count == 0 => {}
                PageKind::Data { encoding, level_bytes } => {
                    self.page = Some(self.data_page(bytes, count, encoding, level_bytes)?);
                }
            }
        }
        Ok(())
    }

    fn data_page(
        &self,
        bytes: Vec<u8>,
        count: usize,
        encoding: Encoding,
        level_bytes: Option<[usize; 2]>,
    ) -> Result<DataPage, Fault> {
        let mut rest = &bytes[..];
        let mut levels = |which: usize, highest: u32| {
            let length = match level_bytes {
                Some(lengths) => lengths[which],
                None if highest == 0 => 0,
                None => word(take(&mut rest, 4)?, 0) as usize,
            };
            Runs::new(take(&mut rest, length)?.to_vec(), 0, (u32::BITS - highest.leading_zeros()) as usize)
        };
        let (repetitions, definitions) =
            (levels(0, self.levels.repetition)?, levels(1, self.levels.definition)?);
        let start = bytes.len() - rest.len();
        let booleans = || Arc::new(Values::booleans());
        let (values, indices) = match (encoding, self.width) {
            (Encoding::Dictionary, _) => {
                let dictionary = self.dictionary.clone();
                let dictionary = dictionary.ok_or_else(|| Fault::damaged("the dictionary is missing"))?;
                let width = rest.first().map_or(0, |&width| width.into());
                (dictionary, Some(Runs::new(bytes, start + 1, width)?))
            }
            (Encoding::Plain, Width::Bit) => (booleans(), Some(Runs::of_bits(bytes, start))),
            // The runs start with their length.
            (Encoding::RunLength, Width::Bit) => (booleans(), Some(Runs::new(bytes, start + 4, 1)?)),
            _ => (Arc::new(Values::decode(bytes, start, count, self.width, encoding)?), None),
        };
        let scratch = Default::default();
        Ok(DataPage { left: count, repetitions, definitions, values, indices, next_value: 0, scratch })
    }
}

impl DataPage {
    fn append(&mut self, count: usize, levels: Levels, out: &mut Vec<u32>) -> Result<(), Fault> {
        with_avx2(
            #[inline(always)]
            || self.append_entries(count, levels, out),
        )
    }

    #[inline(always)]
    fn append_entries(&mut self, count: usize, levels: Levels, out: &mut Vec<u32>) -> Result<(), Fault> {
        self.left -= count;
        let defined = levels.definition;
        if defined == 0 || self.definitions.skip_run_of(defined, count)? {
            return self.append_values(count, out);
        }
        let [mut definitions, mut values] = std::mem::take(&mut self.scratch);
        definitions.clear();
        values.clear();
        self.definitions.append(count, &mut definitions)?;
        let (mut highest, mut present) = (0, 0);
        for &level in &definitions {
            (highest, present) = (level.max(highest), present + u32::from(level == defined));
        }
        if highest > defined {
            return Err(Fault::damaged("a definition level is wrong"));
        }
        self.append_values(present as usize, &mut values)?;
        // Nulls come at random, so the loop reads a value for each entry, and does not branch.
        values.push(NULL);
        let (start, mut next) = (out.len(), 0);
        out.resize(start + count, NULL);
        for (entry, &level) in out[start..].iter_mut().zip(&definitions) {
            *entry = values[next];
            next += usize::from(level == defined);
        }
        let list = levels.list.unwrap_or(u32::MAX);
        for (entry, &level) in out[start..].iter_mut().zip(&definitions) {
            let absent = if level < list { NULL } else { EMPTY_ITEM };
            *entry = if level == defined { *entry } else { absent };
        }
        self.scratch = [definitions, values];
        Ok(())
    }

    #[inline(always)]
    fn append_values(&mut self, count: usize, out: &mut Vec<u32>) -> Result<(), Fault> {
        let Some(indices) = &mut self.indices else {
            let first = self.next_value;
            self.next_value += count;
            out.extend(first as u32 + 1..self.next_value as u32 + 1);
            return if self.next_value > self.values.count() { Err(Fault::short_page()) } else { Ok(()) };
        };
        let (start, mut highest) = (out.len(), 0);
        indices.append(count, out)?;
        for entry in &mut out[start..] {
            highest = highest.max(*entry);
            *entry = entry.wrapping_add(1);
        }
        if count > 0 && highest as usize >= self.values.count() {
            return Err(Fault::damaged("an index lies beyond the dictionary"));
        }
        Ok(())
    }
}

fn too_few_rows() -> Fault {
    Fault::damaged("the column has fewer rows than its row group")
}
