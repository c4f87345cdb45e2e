//! The sections of a model file of version 2: each array's blocks in its own encoding, and then a directory.

use std::io;

use wire::Codec;

use super::block::{Array, ArrayRole, Block};
use super::encoding::{Encoding, QuantizedMatrix};
use super::pages::{BlockEntry, PageLayout};
use super::sections::{Position, damaged};
use crate::error::Result;

/// Stands where a block has the number of its array.
const DIRECTORY_MARK: u64 = u64::MAX;

wire::record! {
    /// The last section, by which a reader finds any row without reading those before it.
    #[derive(PartialEq)]
    pub(super) struct Directory {
        mark: u64,
        /// The file's checksum after its tensors, which ties them to the tables.
        pub dense_checksum: u32,
        pub blocks: Vec<BlockEntry>,
        /// Where its own first byte is. It comes last, so that it is found from the file's end.
        offset: u64,
    }
}

/// Encodes or decodes the blocks of one file in order, and gathers its directory.
pub(super) struct ModelBlocks {
    /// One for each array.
    pub encodings: Vec<Encoding>,
    dense_checksum: Option<u32>,
    entries: Vec<BlockEntry>,
    has_met_directory: bool,
}

impl ModelBlocks {
    /// None unless each array has an encoding that suits it.
    pub fn new(arrays: &[Array], encodings: Vec<Encoding>) -> Option<Self> {
        let fit = arrays.len() == encodings.len()
            && arrays.iter().zip(&encodings).all(|(array, it)| it.suits(array));
        fit.then_some(Self { encodings, dense_checksum: None, entries: Vec::new(), has_met_directory: false })
    }

    pub fn items_per_block(&self, arrays: &[Array], place: usize) -> usize {
        let (array, encoding) = (&arrays[place], self.encodings[place]);
        match (array.role, encoding) {
            (ArrayRole::Table, _) => PageLayout::new(array, encoding).block_rows(),
            (_, Encoding::Int8) => array.tensor_len(),
            _ => array.items_per_block(),
        }
    }

    /// Fills an empty `out` with the section that goes `at` this position.
    pub fn encode(
        &mut self,
        array: &Array,
        block: &Block,
        at: Position,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        match (array.role, self.encodings[block.array]) {
            (ArrayRole::Table, encoding) => {
                let entry =
                    PageLayout::new(array, encoding).encode(block, at.offset, out).ok_or_else(|| {
                        let message = format!("{array} has a weight too large for {}", encoding.name());
                        io::Error::new(
                            io::ErrorKind::InvalidInput,
                            message + "; export it without --quantize",
                        )
                    })?;
                self.add(entry, at);
            }
            (_, Encoding::Int8) => {
                (block.array, QuantizedMatrix::new(&block.weights, array.shape[1])).put(out)
            }
            _ => block.put(out),
        }
        Ok(())
    }

    /// Gives None for the directory, once that has proved to describe the blocks before it.
    pub fn decode(&mut self, arrays: &[Array], bytes: &[u8], at: Position) -> Result<Option<Block>> {
        let in_block = |fault: &str| damaged(format!("in the block at byte {}, {fault}", at.offset));
        if self.has_met_directory {
            return Err(damaged("a section follows its directory"));
        }
        let place: u64 = wire::Reader::new(bytes).take().map_err(|fault| in_block(fault.0))?;
        if place == DIRECTORY_MARK {
            self.has_met_directory = true;
            let is_true = Directory::from_bytes(bytes).is_ok_and(|stored| stored == self.directory(at));
            return if is_true { Ok(None) } else { Err(damaged("its directory does not fit its blocks")) };
        }
        let (array, &encoding) = (arrays.iter().zip(&self.encodings).nth(place as usize))
            .ok_or_else(|| damaged("a block belongs to no array"))?;
        Ok(Some(match (array.role, encoding) {
            (ArrayRole::Table, _) => {
                let (block, entry) =
                    PageLayout::new(array, encoding).decode(bytes, at.offset).map_err(in_block)?;
                self.add(entry, at);
                block
            }
            (_, Encoding::Int8) => {
                let (place, matrix) =
                    <(usize, QuantizedMatrix)>::from_bytes(bytes).map_err(|fault| in_block(fault.0))?;
                let weights =
                    matrix.weights(array).ok_or_else(|| in_block("the matrix has another shape"))?;
                Block { weights, ..Block::empty(place, 0) }
            }
            _ => Block::from_bytes(bytes).map_err(|fault| in_block(fault.0))?,
        }))
    }

    pub fn has_met_directory(&self) -> bool {
        self.has_met_directory
    }

    /// Comes after the last block.
    pub fn directory(&mut self, at: Position) -> Directory {
        Directory {
            mark: DIRECTORY_MARK,
            dense_checksum: self.dense_checksum.unwrap_or(at.checksum),
            blocks: std::mem::take(&mut self.entries),
            offset: at.offset,
        }
    }

    fn add(&mut self, entry: BlockEntry, at: Position) {
        self.dense_checksum.get_or_insert(at.checksum);
        self.entries.push(entry);
    }
}
