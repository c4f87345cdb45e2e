//! Files of parameters: a head that lists the arrays, then their blocks in order.

use std::collections::HashSet;
use std::io::{self, Read, Write};

use wire::Codec;

use super::block::{Array, ArrayRole, Block};
use super::checkpoint::CheckpointSection;
use super::encoding::Encoding;
use super::model_blocks::ModelBlocks;
use super::sections::{FileKind, Position, SectionReader, SectionWriter, damaged};
use crate::error::Result;

wire::record! {
    #[derive(Clone, Debug, PartialEq)]
    pub(crate) struct Head {
        /// How many updates the weights have had.
        pub step: u64,
        /// Empty in a checkpoint, since a server never sees the net.
        pub net: String,
        pub arrays: Vec<Array>,
        /// What only this kind of file has.
        pub extra: Vec<u8>,
    }
}

/// The rule for the order of blocks, which the reader and the writer both hold to.
struct BlockOrder {
    /// A checkpoint holds only a stretch of a tensor.
    whole_tensors: bool,
    latest_array: usize,
    /// For each array that has begun, the place or key of its last item.
    last_items: Vec<Option<u64>>,
}

impl BlockOrder {
    fn new(kind: FileKind, arrays: &[Array]) -> Self {
        Self {
            whole_tensors: kind != FileKind::Checkpoint,
            latest_array: 0,
            last_items: vec![None; arrays.len()],
        }
    }

    fn accept(&mut self, arrays: &[Array], block: &Block) -> Result<(), String> {
        let array = arrays.get(block.array).ok_or("a block belongs to no array")?;
        if let Some(fault) = block.fault(array).or((block.items() == 0).then_some("is empty")) {
            return Err(format!("a block of {array} {fault}"));
        }
        let before = self.last_items[block.array];
        let (follows, last) = match block.keys[..] {
            [] => {
                let expected = before.map(|last| last + 1).or(self.whole_tensors.then_some(0));
                let start = block.start as u64;
                (expected.is_none_or(|expected| expected == start), start + block.items() as u64 - 1)
            }
            [first, ..] => (before < Some(first), block.keys[block.keys.len() - 1]),
        };
        // One pass over two models finds changed and deleted rows together, so their blocks may alternate.
        let place = block.array.saturating_sub(usize::from(array.role == ArrayRole::Deletions));
        if !follows || place < self.latest_array {
            return Err(format!("a block of {array} is out of order"));
        }
        self.latest_array = place;
        self.last_items[block.array] = Some(last);
        Ok(())
    }

    fn finish(&self, arrays: &[Array]) -> Result<(), String> {
        let is_short = |(array, last): &(&Array, &Option<u64>)| {
            array.role == ArrayRole::Tensor && **last != Some(array.tensor_len() as u64 - 1)
        };
        match arrays.iter().zip(&self.last_items).find(is_short).filter(|_| self.whole_tensors) {
            Some((array, _)) => Err(format!("{array} lacks some of its weights")),
            None => Ok(()),
        }
    }
}

/// Cuts what it is given into blocks of a fixed size, so the bytes never depend on how it was cut before.
pub(crate) struct ArrayWriter<W> {
    sections: SectionWriter<W>,
    arrays: Vec<Array>,
    order: BlockOrder,
    /// The unfinished block of the current array, and that of its deletions.
    pending: [Block; 2],
    bytes: Vec<u8>,
    /// None in a file that can only be read in order.
    model_blocks: Option<ModelBlocks>,
}

impl<W: Write> ArrayWriter<W> {
    /// A file that can only be read in order. As a model, it is one of version 1.
    pub fn new(out: W, kind: FileKind, head: Head) -> io::Result<Self> {
        let least = if kind == FileKind::Delta { 2 } else { 1 };
        let version = head.arrays.iter().map(Array::version).fold(least, u32::max);
        Self::begin(SectionWriter::new(out, kind, version)?, kind, head, None)
    }

    /// A model whose tables can be searched in place. Each array has an encoding.
    pub fn model(out: W, head: Head, encodings: Vec<Encoding>) -> io::Result<Self> {
        let blocks = ModelBlocks::new(&head.arrays, encodings);
        let blocks = blocks.ok_or_else(|| io::Error::other("the encodings do not fit the arrays"))?;
        Self::begin(SectionWriter::new(out, FileKind::Model, 2)?, FileKind::Model, head, Some(blocks))
    }

    fn begin(
        mut sections: SectionWriter<W>,
        kind: FileKind,
        head: Head,
        model_blocks: Option<ModelBlocks>,
    ) -> io::Result<Self> {
        let mut bytes = head.to_bytes();
        model_blocks.iter().for_each(|blocks| blocks.encodings.put(&mut bytes));
        sections.put(&bytes)?;
        let order = BlockOrder::new(kind, &head.arrays);
        Ok(Self { sections, arrays: head.arrays, order, pending: Default::default(), bytes, model_blocks })
    }

    pub fn arrays(&self) -> &[Array] {
        &self.arrays
    }

    /// Items must come in the file's order. Whatever the reader would refuse is an error here.
    pub fn put(&mut self, block: &Block) -> io::Result<()> {
        if block.items() == 0 {
            return Ok(());
        }
        self.order.accept(&self.arrays, block).map_err(io::Error::other)?;
        let role = self.arrays[block.array].role;
        let full = match &self.model_blocks {
            Some(blocks) => blocks.items_per_block(&self.arrays, block.array),
            None => self.arrays[block.array].items_per_block(),
        };
        let slot = usize::from(role == ArrayRole::Deletions);
        for (other, owner) in [0, 1].map(|other| (other, self.order.latest_array + other)) {
            if self.pending[other].array != owner {
                self.flush(other)?;
            }
        }
        let mut done = 0;
        while done < block.items() {
            let pending = &mut self.pending[slot];
            if pending.items() == 0 {
                pending.array = block.array;
                pending.start = if role == ArrayRole::Tensor { block.start + done } else { 0 };
            }
            let end = block.items().min(done + full - pending.items());
            pending.extend(block, done..end);
            done = end;
            if pending.items() == full {
                self.flush(slot)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.order.finish(&self.arrays).map_err(io::Error::other)?;
        self.flush(0)?;
        self.flush(1)?;
        if let Some(blocks) = &mut self.model_blocks {
            self.sections.put(&blocks.directory(self.sections.position()).to_bytes())?;
        }
        self.sections.finish()
    }

    fn flush(&mut self, slot: usize) -> io::Result<()> {
        if self.pending[slot].items() == 0 {
            return Ok(());
        }
        self.bytes.clear();
        let (block, at) = (&mut self.pending[slot], self.sections.position());
        match &mut self.model_blocks {
            Some(blocks) => blocks.encode(&self.arrays[block.array], block, at, &mut self.bytes)?,
            None => block.put(&mut self.bytes),
        }
        block.clear();
        self.sections.put(&self.bytes)
    }
}

/// Hands out only blocks that are verified, fit their array and come in order.
pub(crate) struct ArrayReader<R> {
    sections: SectionReader<R>,
    head: Head,
    order: BlockOrder,
    /// None in a file that can only be read in order.
    model_blocks: Option<ModelBlocks>,
}

impl<R: Read> ArrayReader<R> {
    pub fn new(input: R, kinds: &[FileKind]) -> Result<Self> {
        let mut sections = SectionReader::new(input)?;
        sections.kind().expect(kinds)?;
        let (kind, version) = (sections.kind(), sections.version());
        let bytes = sections.next()?.unwrap_or_default();
        let parsed = match (kind, version) {
            (FileKind::Model, 2..) => {
                Codec::from_bytes(bytes).map(|(head, encodings)| (head, Some(encodings)))
            }
            _ => Head::from_bytes(bytes).map(|head| (head, None)),
        };
        let (head, encodings) = parsed.map_err(|fault| damaged(format!("in its head, {fault}")))?;
        check_arrays(kind, &head.arrays)?;
        let blocks = |encodings| {
            ModelBlocks::new(&head.arrays, encodings)
                .ok_or_else(|| damaged("its encodings do not fit its arrays"))
        };
        let model_blocks = encodings.map(blocks).transpose()?;
        Ok(Self { order: BlockOrder::new(kind, &head.arrays), sections, head, model_blocks })
    }

    pub fn kind(&self) -> FileKind {
        self.sections.kind()
    }

    pub fn head(&self) -> &Head {
        &self.head
    }

    /// Whether its tables can be searched in place.
    pub fn is_searchable(&self) -> bool {
        self.model_blocks.is_some()
    }

    /// How the file holds an array's weights. Blocks come decoded.
    pub fn encoding(&self, array: usize) -> Encoding {
        self.model_blocks.as_ref().map_or(Encoding::F32, |blocks| blocks.encodings[array])
    }

    pub(super) fn position(&self) -> Position {
        self.sections.position()
    }

    /// Whether every weight of every tensor has been read.
    pub fn is_past_tensors(&self) -> bool {
        self.order.finish(&self.head.arrays).is_ok()
    }

    /// As `next`, with all that a checkpoint file holds.
    pub fn next_of_checkpoint(&mut self) -> Result<Option<CheckpointSection>> {
        if self.sections.version() == 1 {
            return Ok(self.next()?.map(CheckpointSection::Block));
        }
        self.sections.next()?.map(|bytes| CheckpointSection::decode(bytes, &self.head.arrays)).transpose()
    }

    /// `None` only once the whole file has proved sound. Only a checkpoint's rows may come in any order.
    pub fn next(&mut self) -> Result<Option<Block>> {
        if self.kind() == FileKind::Checkpoint && self.sections.version() > 1 {
            while let Some(section) = self.next_of_checkpoint()? {
                if let Some(block) = section.into_block(&self.head.arrays, self.head.step)? {
                    return Ok(Some(block));
                }
            }
            return Ok(None);
        }
        let at = self.sections.position();
        let Some(bytes) = self.sections.next()? else {
            if self.model_blocks.as_ref().is_some_and(|blocks| !blocks.has_met_directory()) {
                return Err(damaged("it has no directory"));
            }
            return self.order.finish(&self.head.arrays).map(|()| None).map_err(damaged);
        };
        let block = match &mut self.model_blocks {
            Some(blocks) => blocks.decode(&self.head.arrays, bytes, at)?,
            None => Some(Block::from_bytes(bytes).map_err(|fault| damaged(format!("in a block, {fault}")))?),
        };
        // After the directory comes the end mark.
        let Some(block) = block else { return self.next() };
        self.order.accept(&self.head.arrays, &block).map_err(damaged)?;
        Ok(Some(block))
    }
}

fn check_arrays(kind: FileKind, arrays: &[Array]) -> Result<()> {
    let mut seen = HashSet::new();
    let is_for_training = matches!(kind, FileKind::State | FileKind::Checkpoint);
    for (index, array) in arrays.iter().enumerate() {
        let follows_its_table = arrays[..index]
            .last()
            .is_some_and(|table| table.role == ArrayRole::Table && table.name == array.name);
        let belongs = match array.role {
            ArrayRole::Tensor | ArrayRole::Table => is_for_training || (array.slots == 0 && !array.has_ages),
            ArrayRole::Counters => follows_its_table && is_for_training && array.has_ages,
            ArrayRole::Deletions => follows_its_table && kind == FileKind::Delta && !array.has_ages,
        };
        if !(belongs && array.is_sound() && seen.insert((array.role, &array.name))) {
            return Err(damaged(format!("its head describes {array} wrongly")));
        }
    }
    Ok(())
}
