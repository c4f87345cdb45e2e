//! A delta turns one model into a later one: all dense weights, the rows that differ, and the keys that left.

use std::cmp::Ordering;
use std::io;
use std::path::{Path, PathBuf};

use wire::Codec;

use super::pruned::Pruned;
use super::reader::{ModelReader, delta_arrays, places_among, unwritable};
use crate::error::{Error, Result};
use crate::file::{self, Array, Block, Encoding, FileKind, Fingerprint, Head, damaged};
use crate::net::Graph;
use crate::os::AtomicFile;

wire::record! {
    /// The model file that a delta applies to, and the one that it stands for.
    #[derive(Clone, Copy)]
    pub(super) struct Lineage {
        pub parent_step: u64,
        pub parent: Fingerprint,
        pub result: Fingerprint,
    }
}

/// The result of a delta that was made without the whole model. That model goes by the delta's own fingerprint.
const NO_FILE: Fingerprint = Fingerprint { bytes: 0, checksum: 0 };

impl Lineage {
    pub fn of(delta: &ModelReader) -> Result<Self> {
        let stored: Self = (wire::Reader::new(&delta.head().extra).take())
            .map_err(|_| delta.locate(damaged("it does not name its parent")))?;
        Ok(if stored.result == NO_FILE { Self { result: delta.fingerprint, ..stored } } else { stored })
    }

    /// For a delta from the servers, which builds on a model file or on what another delta gives.
    pub fn after(parent: &Path) -> Result<Self> {
        let reader = ModelReader::open(parent, &[FileKind::Model, FileKind::Delta])?;
        let parent = match reader.kind() {
            FileKind::Delta => Self::of(&reader)?.result,
            _ => reader.fingerprint,
        };
        Ok(Self { parent_step: reader.head().step, parent, result: NO_FILE })
    }
}

/// A whole delta in memory, verified. Reading one needs no `Weights`, so it can go on while they score.
pub(crate) struct Delta {
    pub(super) path: PathBuf,
    pub(super) head: Head,
    pub(super) graph: Graph,
    pub(super) lineage: Lineage,
    pub(super) blocks: Vec<Block>,
}

impl Delta {
    pub fn read(path: &Path) -> Result<Self> {
        let mut reader = ModelReader::open(path, &[FileKind::Delta])?;
        let (graph, lineage, head) = (reader.graph()?, Lineage::of(&reader)?, reader.head().clone());
        let blocks = std::iter::from_fn(|| reader.next().transpose()).collect::<Result<_>>()?;
        Ok(Self { path: reader.path, head, graph, lineage, blocks })
    }
}

/// Writes the delta from one model file to another, in one pass over both. Returns a line for the log.
pub(super) fn write_delta(old: &Path, new: &Path, out: &Path) -> Result<String> {
    let open = |path| ModelReader::open(path, &[FileKind::Model]);
    let (old, new) = (open(old)?, open(new)?);
    check_parent(&old, new.head())?;
    let (graph, result) = (new.graph()?, new.fingerprint);
    write(old, Pruned::new(new, &graph, Encoding::F32), result, out)
}

pub(super) fn check_parent(old: &ModelReader, new: &Head) -> Result<()> {
    let arrays = &old.head().arrays;
    if *arrays == new.arrays {
        return Ok(());
    }
    let unshared = new.arrays.iter().find(|array| !arrays.contains(array));
    let unshared = unshared.or(arrays.iter().find(|array| !new.arrays.contains(array)));
    Err(old.locate(Error::input(format!(
        "a delta needs a model with the same tensors and tables, but they differ in {}. \
         Give the --target that this one was exported with, or export a whole model",
        unshared.map_or("their order".into(), Array::to_string)
    ))))
}

/// `old` must have passed `check_parent`.
pub(super) fn write(old: ModelReader, mut new: Pruned, result: Fingerprint, out: &Path) -> Result<String> {
    let lineage = Lineage { parent_step: old.head().step, parent: old.fingerprint, result };
    let arrays = delta_arrays(&new.head.arrays);
    let places = places_among(&new.head.arrays, &arrays).into_iter().flatten().collect();
    let head = Head { arrays, extra: lineage.to_bytes(), ..new.head.clone() };
    let writer =
        AtomicFile::create(out).and_then(|draft| file::ArrayWriter::new(draft, FileKind::Delta, head));
    let (writer, old_block) = (writer.map_err(unwritable(out))?, Some(Block::default()));
    let mut diff = Diff { writer, out, places, old, old_block, old_item: 0, changed: 0, deleted: 0 };
    while let Some(block) = new.next()? {
        diff.take(block)?;
    }
    diff.seek((usize::MAX, 0))?;
    diff.writer.finish().and_then(AtomicFile::commit).map_err(unwritable(out))?;
    Ok(format!(
        "wrote {}, a delta from step {} to step {}: {} rows new or changed, {} deleted",
        out.display(),
        lineage.parent_step,
        new.head.step,
        diff.changed,
        diff.deleted
    ))
}

/// Both models list their rows by (array, key), so the old one is read along with the new.
struct Diff<'a> {
    writer: file::ArrayWriter<AtomicFile>,
    out: &'a Path,
    /// For each of the models' arrays, its place in the delta. A table's deletions come next after it.
    places: Vec<usize>,
    old: ModelReader,
    /// `None` at the old model's end.
    old_block: Option<Block>,
    old_item: usize,
    changed: usize,
    deleted: usize,
}

impl Diff<'_> {
    fn take(&mut self, block: Block) -> Result<()> {
        let place = self.places[block.array];
        if block.keys.is_empty() {
            return self.writer.put(&Block { array: place, ..block }).map_err(unwritable(self.out));
        }
        let mut changed = Block::empty(place, 0);
        for (&key, row) in block.keys.iter().zip(block.weights.chunks(block.weights.len() / block.items())) {
            let same_bits =
                |old: &[f32]| old.iter().zip(row).all(|(old, new)| old.to_bits() == new.to_bits());
            if !self.seek((block.array, key))?.is_some_and(same_bits) {
                changed.keys.push(key);
                changed.weights.extend_from_slice(row);
            }
        }
        self.changed += changed.items();
        self.writer.put(&changed).map_err(unwritable(self.out))
    }

    /// Moves past the old row at (array, key) and gives it, if there is one. Rows skipped were deleted.
    fn seek(&mut self, wanted: (usize, u64)) -> Result<Option<&[f32]>> {
        while let Some(old) = &self.old_block {
            let Some(&key) = old.keys.get(self.old_item) else {
                (self.old_block, self.old_item) = (self.old.next()?, 0);
                continue;
            };
            match (old.array, key).cmp(&wanted) {
                Ordering::Greater => break,
                Ordering::Less => self.delete_before(wanted).map_err(unwritable(self.out))?,
                Ordering::Equal => {
                    self.old_item += 1;
                    let row = |old: &Block| old.weights.len() / old.items();
                    let old = self.old_block.as_ref();
                    return Ok(old.and_then(|old| old.weights.chunks(row(old)).nth(self.old_item - 1)));
                }
            }
        }
        Ok(None)
    }

    fn delete_before(&mut self, wanted: (usize, u64)) -> io::Result<()> {
        let Some(old) = &self.old_block else { return Ok(()) };
        let gone = old.keys[self.old_item..].iter().take_while(|&&key| (old.array, key) < wanted);
        let gone = Block { keys: gone.copied().collect(), ..Block::empty(self.places[old.array] + 1, 0) };
        self.old_item += gone.items();
        self.deleted += gone.items();
        self.writer.put(&gone)
    }
}
