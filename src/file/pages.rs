//! A block of a model's table: an index, and then pages of a few kilobytes that can each be checked alone.

use std::ops::Range;

use wire::Codec;

use super::block::{Array, Block};
use super::encoding::Encoding;

/// A lookup checks a whole page the first time, so a page is about what the system reads at once.
const PAGE_BYTES: usize = 4096;
const MAX_PAGE_ROWS: usize = 64;
const BLOCK_BYTES: usize = 1 << 20;
pub(super) const MAX_PAGES: usize = 256;
/// The block's array and its number of rows.
const HEADER_BYTES: usize = 12;

/// A key as the file holds it, at any alignment.
pub(super) type KeyBytes = [u8; 8];

wire::record! {
    /// What the directory at the end of the file says of one block.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub(super) struct BlockEntry {
        pub array: u32,
        pub rows: u32,
        pub first_key: u64,
        /// Where in the file its first byte is.
        pub offset: u64,
        /// Covers its header and its index.
        pub checksum: u32,
    }
}

/// Where things lie in the blocks of one table.
#[derive(Clone, Copy)]
pub(super) struct PageLayout {
    pub encoding: Encoding,
    pub dim: usize,
    pub row_bytes: usize,
    page_rows: usize,
}

/// The bytes of one block, in their parts. Nothing in them is known to be sound yet.
#[derive(Clone, Copy, Default)]
pub(super) struct PagedBlock<'a> {
    /// From the block's start to its first page.
    front: &'a [u8],
    pages: &'a [u8],
    rows: usize,
    /// One for each page.
    pub first_keys: &'a [KeyBytes],
}

#[derive(Clone, Copy, Default)]
pub(super) struct Page<'a> {
    pub keys: &'a [KeyBytes],
    pub rows: &'a [u8],
}

impl PageLayout {
    pub fn new(table: &Array, encoding: Encoding) -> Self {
        let (dim, row_bytes) = (table.dim(), encoding.row_bytes(table.dim()));
        Self { encoding, dim, row_bytes, page_rows: (PAGE_BYTES / (8 + row_bytes)).clamp(1, MAX_PAGE_ROWS) }
    }

    /// How many rows a writer puts in a block.
    pub fn block_rows(&self) -> usize {
        self.page_rows * (BLOCK_BYTES / self.bytes_of(self.page_rows)).clamp(1, MAX_PAGES)
    }

    /// None if no block may have so many rows.
    pub fn pages_of(&self, rows: usize) -> Option<usize> {
        Some(rows.div_ceil(self.page_rows)).filter(|pages| (1..=MAX_PAGES).contains(pages))
    }

    pub fn block_bytes(&self, rows: usize, pages: usize) -> usize {
        front_bytes(pages) + self.bytes_of(rows)
    }

    #[inline(always)]
    fn bytes_of(&self, rows: usize) -> usize {
        rows * (8 + self.row_bytes)
    }

    /// Fills an empty `out`. Gives None if the encoding cannot hold some weight.
    pub fn encode(&self, block: &Block, offset: u64, out: &mut Vec<u8>) -> Option<BlockEntry> {
        let pages = || block.keys.chunks(self.page_rows).zip(block.weights.chunks(self.page_rows * self.dim));
        (block.array, block.items() as u32).put(out);
        pages().for_each(|(keys, _)| keys[0].put(out));
        let (checksums, front) = (out.len(), front_bytes(pages().len()));
        out.resize(front, 0);
        for (page, (keys, rows)) in pages().enumerate() {
            let start = out.len();
            u64::put_all(keys, out);
            self.encoding.encode(rows, self.dim, out);
            if !self.encoding.are_finite(&out[start + 8 * keys.len()..], self.dim) {
                return None;
            }
            let checksum = crc32fast::hash(&out[start..]);
            out[checksums + 4 * page..][..4].copy_from_slice(&checksum.to_le_bytes());
        }
        Some(entry(block, offset, &out[..front]))
    }

    /// Reads a whole block, and checks each of its pages.
    pub fn decode(&self, bytes: &[u8], offset: u64) -> Result<(Block, BlockEntry), &'static str> {
        let (array, rows): (usize, u32) = wire::Reader::new(bytes).take().map_err(|fault| fault.0)?;
        let rows = rows as usize;
        let pages = self.pages_of(rows).filter(|&pages| self.block_bytes(rows, pages) == bytes.len());
        let paged = self.split(bytes, rows, pages.ok_or("its length does not fit its rows")?);
        let mut block = Block { weights: vec![0.0; rows * self.dim], ..Block::empty(array, 0) };
        for (number, weights) in block.weights.chunks_mut(self.page_rows * self.dim).enumerate() {
            self.check_page(&paged, number)?;
            let page = self.page(&paged, number);
            block.keys.extend(page.keys.iter().map(|key| u64::from_le_bytes(*key)));
            for (bytes, row) in page.rows.chunks(self.row_bytes).zip(weights.chunks_mut(self.dim)) {
                self.encoding.decode(bytes, row);
            }
        }
        let entry = entry(&block, offset, paged.front);
        Ok((block, entry))
    }

    /// `bytes` begin with a block of so many rows and pages.
    #[inline(always)]
    pub fn split<'a>(&self, bytes: &'a [u8], rows: usize, pages: usize) -> PagedBlock<'a> {
        let (front, rest) = bytes.split_at(front_bytes(pages));
        let first_keys = front[HEADER_BYTES..][..8 * pages].as_chunks().0;
        PagedBlock { front, pages: rest, rows, first_keys }
    }

    #[inline(always)]
    pub fn page<'a>(&self, block: &PagedBlock<'a>, number: usize) -> Page<'a> {
        let rows = self.rows_of_page(block, number);
        let bytes = &block.pages[self.bytes_of(rows.start)..self.bytes_of(rows.end)];
        let (keys, rows) = bytes.split_at(8 * rows.len());
        Page { keys: keys.as_chunks().0, rows }
    }

    #[inline(always)]
    fn rows_of_page(&self, block: &PagedBlock, number: usize) -> Range<usize> {
        number * self.page_rows..block.rows.min((number + 1) * self.page_rows)
    }

    /// Holds a page to its block's index, which must be sound.
    pub fn check_page(&self, block: &PagedBlock, number: usize) -> Result<(), &'static str> {
        let (rows, page) = (self.rows_of_page(block, number), self.page(block, number));
        let checksum = crc32fast::hash(&block.pages[self.bytes_of(rows.start)..self.bytes_of(rows.end)]);
        let checksums = &block.front[HEADER_BYTES + 8 * block.first_keys.len()..];
        if checksums[4 * number..][..4] != checksum.to_le_bytes() {
            Err("a page does not match its checksum")
        } else if page.keys[0] != block.first_keys[number] || !are_rising(page.keys) {
            Err("a page has keys out of order")
        } else if !self.encoding.are_finite(page.rows, self.dim) {
            Err("a page holds a number that is not finite")
        } else {
            Ok(())
        }
    }
}

impl PagedBlock<'_> {
    /// Holds the index to the directory's entry for this block.
    pub fn check_index(&self, first_key: KeyBytes, checksum: u32) -> Result<(), &'static str> {
        if crc32fast::hash(self.front) != checksum {
            Err("its index does not match its checksum")
        } else if self.first_keys[0] != first_key || !are_rising(self.first_keys) {
            Err("its index has keys out of order")
        } else {
            Ok(())
        }
    }
}

fn entry(block: &Block, offset: u64, front: &[u8]) -> BlockEntry {
    let (array, rows) = (block.array as u32, block.items() as u32);
    BlockEntry { array, rows, first_key: block.keys[0], offset, checksum: crc32fast::hash(front) }
}

/// The index has a key and a checksum for each page.
#[inline(always)]
fn front_bytes(pages: usize) -> usize {
    HEADER_BYTES + 12 * pages
}

fn are_rising(keys: &[KeyBytes]) -> bool {
    keys.is_sorted_by(|a, b| u64::from_le_bytes(*a) < u64::from_le_bytes(*b))
}
