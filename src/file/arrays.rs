//! Files of parameters: a head that lists the arrays, then their blocks in order.

use std::collections::HashSet;
use std::io::{self, Read, Write};

use wire::Codec;

use super::block::{Array, ArrayRole, Block};
use super::sections::{FileKind, SectionReader, SectionWriter, damaged};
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
}

impl<W: Write> ArrayWriter<W> {
    pub fn new(out: W, kind: FileKind, head: Head) -> io::Result<Self> {
        let mut sections = SectionWriter::new(out, kind)?;
        let bytes = head.to_bytes();
        sections.put(&bytes)?;
        let order = BlockOrder::new(kind, &head.arrays);
        Ok(Self { sections, arrays: head.arrays, order, pending: Default::default(), bytes })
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
        let array = &self.arrays[block.array];
        let (full, role) = (array.items_per_block(), array.role);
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
        self.sections.finish()
    }

    fn flush(&mut self, slot: usize) -> io::Result<()> {
        if self.pending[slot].items() == 0 {
            return Ok(());
        }
        self.bytes.clear();
        self.pending[slot].put(&mut self.bytes);
        self.pending[slot].clear();
        self.sections.put(&self.bytes)
    }
}

/// Hands out only blocks that are verified, fit their array and come in order.
pub(crate) struct ArrayReader<R> {
    sections: SectionReader<R>,
    head: Head,
    order: BlockOrder,
}

impl<R: Read> ArrayReader<R> {
    pub fn new(input: R, kinds: &[FileKind]) -> Result<Self> {
        let mut sections = SectionReader::new(input)?;
        sections.kind().expect(kinds)?;
        let head = Head::from_bytes(sections.next()?.unwrap_or_default())
            .map_err(|fault| damaged(format!("in its head, {fault}")))?;
        check_arrays(sections.kind(), &head.arrays)?;
        Ok(Self { order: BlockOrder::new(sections.kind(), &head.arrays), sections, head })
    }

    pub fn kind(&self) -> FileKind {
        self.sections.kind()
    }

    pub fn head(&self) -> &Head {
        &self.head
    }

    /// `None` only once the whole file has proved sound.
    pub fn next(&mut self) -> Result<Option<Block>> {
        let Some(bytes) = self.sections.next()? else {
            return self.order.finish(&self.head.arrays).map(|()| None).map_err(damaged);
        };
        let block = Block::from_bytes(bytes).map_err(|fault| damaged(format!("in a block, {fault}")))?;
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
