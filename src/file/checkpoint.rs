//! The sections of a checkpoint file of version 2. Rows stand as they lie in memory, in any order, so that a
//! server can write each one as soon as it has a copy.

use std::io::{self, Write};

use wire::Codec;

use super::block::{Array, ArrayRole, Block};
use super::sections::{FileKind, SectionWriter, damaged};
use crate::error::Result;
use crate::math::f16;

const SECTION_BYTES: usize = 1 << 20;

wire::choice! {
    pub(crate) enum CheckpointSection {
        /// The name of the last publish, or nothing; and for each table and its counters, each shard's rows.
        0 => Contents { mark: Vec<u8>, shard_rows: Vec<Vec<u32>> },
        /// Of a tensor; or in version 1, of any array.
        1 => Block(block: Block),
        2 => Rows { array: usize, is_half: bool, run: RowRun },
        /// Keys of the last publish that have been evicted since.
        3 => Deletions { array: usize, keys: Vec<u64> },
    }
}

wire::choice! {
    /// What has happened to a row since the last publish.
    #[derive(Clone, Copy)]
    pub(crate) enum RowChange {
        0 => None,
        1 => Updated,
        2 => Added,
    }
}

wire::record! {
    #[derive(Default)]
    pub(crate) struct RowRun {
        /// For each row its key, its last step if the array has ages, and its weights and state or its count.
        pub words: Vec<u32>,
        /// One for each row, or none.
        pub changes: Vec<RowChange>,
    }
}

/// The words of a row's key and last step, of its weights, and of what follows those.
fn row_words(array: &Array, is_half: bool) -> [usize; 3] {
    let weights = if is_half { array.dim().div_ceil(2) } else { array.dim() };
    [
        2 + usize::from(array.has_ages),
        weights,
        array.state_len() + usize::from(array.role == ArrayRole::Counters),
    ]
}

impl RowRun {
    /// The rows of array number `number`, in a file of this step. The block is sound but for its keys' order.
    pub fn block(&self, arrays: &[Array], number: usize, is_half: bool, step: u64) -> Result<Block> {
        let array = arrays.get(number).filter(|it| matches!(it.role, ArrayRole::Table | ArrayRole::Counters));
        let array = array.ok_or_else(|| damaged("some rows belong to no table"))?;
        let [head, weights, rest] = row_words(array, is_half);
        let (rows, dim) = (self.words.chunks_exact(head + weights + rest), array.dim());
        if !rows.remainder().is_empty() || ![0, rows.len()].contains(&self.changes.len()) {
            return Err(damaged(format!("some rows of {array} have the wrong length")));
        }
        let (mut block, mut packed) = (Block::empty(number, 0), vec![0.0; weights]);
        block.weights = vec![0.0; rows.len() * dim];
        for (index, row) in rows.enumerate() {
            block.keys.push(u64::from(row[0]) | u64::from(row[1]) << 32);
            block.ages.extend(array.has_ages.then(|| (step as u32).wrapping_sub(row[2])));
            let own = &mut block.weights[index * dim..][..dim];
            let floats = if is_half { &mut packed[..] } else { &mut *own };
            floats.iter_mut().zip(&row[head..]).for_each(|(float, &word)| *float = f32::from_bits(word));
            if is_half {
                f16::unpack(&packed, own);
            }
            match array.role {
                ArrayRole::Counters => block.counts.push(row[head]),
                _ => block.state.extend(row[head + weights..].iter().map(|&word| f32::from_bits(word))),
            }
        }
        let all_finite = |floats: &[f32]| floats.iter().fold(true, |all, float| all & float.is_finite());
        if all_finite(&block.weights) && all_finite(&block.state) {
            return Ok(block);
        }
        Err(damaged(format!("a row of {array} holds a number that is not finite")))
    }
}

impl CheckpointSection {
    pub(super) fn decode(bytes: &[u8], arrays: &[Array]) -> Result<Self> {
        let section = Self::from_bytes(bytes).map_err(|fault| damaged(format!("in a section, {fault}")))?;
        if let Self::Block(block) = &section {
            let tensor = arrays.get(block.array).filter(|array| array.role == ArrayRole::Tensor);
            if let Some(fault) = tensor.map_or(Some("belongs to no tensor"), |tensor| block.fault(tensor)) {
                return Err(damaged(format!("a block {fault}")));
            }
        }
        Ok(section)
    }

    /// Its weights, if it has any.
    pub(super) fn into_block(self, arrays: &[Array], step: u64) -> Result<Option<Block>> {
        match self {
            Self::Block(block) => Ok(Some(block)),
            Self::Rows { array, is_half, run } => run.block(arrays, array, is_half, step).map(Some),
            Self::Contents { .. } | Self::Deletions { .. } => Ok(None),
        }
    }
}

pub(crate) struct CheckpointWriter<'a> {
    sections: SectionWriter<&'a mut dyn Write>,
    arrays: &'a [Array],
    bytes: Vec<u8>,
}

impl<'a> CheckpointWriter<'a> {
    /// `head` is encoded, and lists `arrays`.
    pub fn new(out: &'a mut dyn Write, head: &[u8], arrays: &'a [Array]) -> io::Result<Self> {
        let mut sections = SectionWriter::new(out, FileKind::Checkpoint, 2)?;
        sections.put(head)?;
        Ok(Self { sections, arrays, bytes: Vec::new() })
    }

    /// Cuts what is long into several sections, and leaves out what is empty.
    pub fn put(&mut self, section: &CheckpointSection) -> io::Result<()> {
        match *section {
            CheckpointSection::Rows { array, is_half, ref run } => {
                let stride: usize = row_words(&self.arrays[array], is_half).iter().sum();
                let rows = (SECTION_BYTES / (4 * stride)).max(1);
                let mut changes = run.changes.chunks(rows);
                run.words.chunks(rows * stride).try_for_each(|words| {
                    let run = RowRun {
                        words: words.to_vec(),
                        changes: changes.next().unwrap_or_default().to_vec(),
                    };
                    self.put_whole(&CheckpointSection::Rows { array, is_half, run })
                })
            }
            CheckpointSection::Deletions { array, ref keys } => {
                keys.chunks(SECTION_BYTES / 8).try_for_each(|keys| {
                    self.put_whole(&CheckpointSection::Deletions { array, keys: keys.to_vec() })
                })
            }
            _ => self.put_whole(section),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        self.sections.finish().map(drop)
    }

    fn put_whole(&mut self, section: &CheckpointSection) -> io::Result<()> {
        self.bytes.clear();
        section.put(&mut self.bytes);
        self.sections.put(&self.bytes)
    }
}
