//! Writes the model that a run's state holds, pruned to some targets, or its delta against an older one.

use std::io::{self, Write};
use std::path::Path;

use super::delta;
use super::stored::{Stored, model_arrays, places_among, unwritable};
use crate::error::{Error, Result};
use crate::file::{self, Block, FileKind, Fingerprint, Head};
use crate::net::Graph;
use crate::os::AtomicFile;

/// With neither feeds nor targets, the model is the run's own `model.sculler`. Returns notes for the user.
pub(crate) fn export(
    from: &Path,
    out: &Path,
    feeds: Option<&[String]>,
    targets: &[String],
    since: Option<&Path>,
) -> Result<Vec<String>> {
    let stored = Stored::open_run(from)?;
    let since = since.map(|old| if old.is_dir() { old.join(super::MODEL_FILE) } else { old.into() });
    refuse_overwriting(out, [Some(&*stored.path), since.as_deref()])?;
    let whole = stored.graph()?;
    let (graph, mut notes) = match (feeds, targets) {
        (None, []) => (whole.for_model(), Vec::new()),
        _ => whole.for_targets(targets, feeds)?,
    };
    let mut model = Pruned::new(stored, &graph);
    let made = out.parent().map_or(Ok(()), std::fs::create_dir_all);
    made.map_err(|error| {
        Error::input(format!("cannot write {}: {error}; choose another --out", out.display()))
    })?;
    match &since {
        None => {
            let draft = AtomicFile::create(out).map_err(unwritable(out))?;
            model.write(draft, out)?.commit().map_err(unwritable(out))?;
            notes.push(format!("wrote {}, the model at step {}", out.display(), model.head.step));
        }
        Some(since) => {
            let old = Stored::open(since, &[FileKind::Model])?;
            delta::check_parent(&old, &model.head)?;
            // A delta begins with the fingerprint of the model that it gives, which takes a pass to learn.
            let result =
                Pruned::new(model.stored.reopen()?, &graph).write(Tally::default(), out)?.fingerprint();
            notes.push(delta::write(old, model, result, out)?);
            if out.extension().is_none_or(|ending| ending != "sculler") {
                notes.push(
                    "in a folder of models, it is found only under a name that ends in .sculler".into(),
                );
            }
        }
    }
    Ok(notes)
}

fn refuse_overwriting(out: &Path, inputs: [Option<&Path>; 2]) -> Result<()> {
    let Ok(real) = out.canonicalize() else { return Ok(()) };
    if inputs.into_iter().flatten().any(|input| input.canonicalize().is_ok_and(|input| input == real)) {
        return Err(Error::input(format!("{} is being read; choose another --out", out.display())));
    }
    Ok(())
}

/// The blocks of a model, read from a file that has those and perhaps more.
pub(super) struct Pruned {
    pub head: Head,
    stored: Stored,
    /// For each of the file's arrays, its place in the model.
    places: Vec<Option<usize>>,
}

impl Pruned {
    /// `graph` must be the file's own, or pruned from it.
    pub fn new(stored: Stored, graph: &Graph) -> Self {
        let arrays = model_arrays(graph);
        let places = places_among(&stored.head().arrays, &arrays);
        let head = Head { step: stored.head().step, net: graph.text(), arrays, extra: Vec::new() };
        Self { head, stored, places }
    }

    pub fn next(&mut self) -> Result<Option<Block>> {
        while let Some(Block { array, start, keys, weights, .. }) = self.stored.next()? {
            if let Some(place) = self.places[array] {
                return Ok(Some(Block { keys, weights, ..Block::empty(place, start) }));
            }
        }
        Ok(None)
    }

    fn write<W: Write>(&mut self, out: W, path: &Path) -> Result<W> {
        let mut writer =
            file::ArrayWriter::new(out, FileKind::Model, self.head.clone()).map_err(unwritable(path))?;
        while let Some(block) = self.next()? {
            writer.put(&block).map_err(unwritable(path))?;
        }
        writer.finish().map_err(unwritable(path))
    }
}

/// Stands in for a file of which only the fingerprint is wanted.
#[derive(Default)]
struct Tally {
    bytes: u64,
    last_bytes: u32,
}

impl Tally {
    fn fingerprint(&self) -> Fingerprint {
        Fingerprint { bytes: self.bytes, checksum: self.last_bytes }
    }
}

impl Write for Tally {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes += bytes.len() as u64;
        for &byte in &bytes[bytes.len().saturating_sub(4)..] {
            self.last_bytes = self.last_bytes >> 8 | u32::from(byte) << 24;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
