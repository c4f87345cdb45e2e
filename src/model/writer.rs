//! Turns the servers' pieces into a model, a state file or a delta.

use std::io::{self, Write};
use std::path::Path;

use wire::Codec;

use super::delta::Lineage;
use super::reader::{delta_arrays, model_arrays, model_encodings, places_among, state_arrays, weight_arrays};
use crate::error::{Error, Result};
use crate::file::{self, Array, Block, Encoding, FileKind, Head};
use crate::net::Graph;
use crate::store::{Piece, Spec};

/// Takes every piece of every parameter in order, from each server in turn. It holds about one at a time.
pub(crate) struct ModelWriter<W> {
    kind: FileKind,
    /// The head has to wait for the first piece, which brings the step.
    waiting: Option<(W, Head)>,
    /// Those of a model.
    encodings: Vec<Encoding>,
    file: Option<file::ArrayWriter<W>>,
    /// For each parameter, its array in the file.
    places: Vec<Option<usize>>,
    /// The file's own parameters.
    spec: Spec,
    /// The tensors that no server brings and that are still to be written, the first last.
    untrained: Vec<usize>,
}

impl<W: Write> ModelWriter<W> {
    /// A `FileKind::Model` keeps `whole.for_model()`, and takes pieces with or without optimizer state.
    /// A `FileKind::State` keeps all of the net. What `trained` lacks is written at its first values.
    pub fn new(out: W, kind: FileKind, whole: &Graph, trained: &Spec) -> Result<Self> {
        kind.expect(&[FileKind::Model, FileKind::State])?;
        let graph = if kind == FileKind::Model { whole.for_model() } else { whole.clone() };
        let arrays = match kind {
            FileKind::Model => model_arrays(&graph),
            _ => state_arrays(&graph.spec(trained.seed)),
        };
        let head = Head { step: 0, net: graph.text(), arrays, extra: Vec::new() };
        Ok(Self::with_head(out, kind, head, &graph, trained.seed, &trained.arrays()))
    }

    /// Takes the servers' changes since `parent`, a model or a delta of this net, was published.
    pub fn delta(out: W, parent: &Path, whole: &Graph, trained: &Spec) -> Result<Self> {
        let (graph, extra) = (whole.for_model(), Lineage::after(parent)?.to_bytes());
        let head = Head { step: 0, net: graph.text(), arrays: delta_arrays(&model_arrays(&graph)), extra };
        let parameters = delta_arrays(&weight_arrays(&trained.arrays()));
        Ok(Self::with_head(out, FileKind::Delta, head, &graph, trained.seed, &parameters))
    }

    /// `parameters` are the arrays by which the pieces are numbered.
    fn with_head(out: W, kind: FileKind, head: Head, graph: &Graph, seed: u64, parameters: &[Array]) -> Self {
        let (spec, encodings) = (graph.spec(seed), model_encodings(graph, Encoding::F32));
        let sources = places_among(&head.arrays, parameters);
        let untrained = (0..spec.tensors.len()).rev().filter(|&tensor| sources[tensor].is_none()).collect();
        let places = places_among(parameters, &head.arrays);
        Self { kind, waiting: Some((out, head)), encodings, file: None, places, spec, untrained }
    }

    pub fn put(&mut self, piece: &Piece) -> Result<()> {
        let place = self.places.get(piece.block.array).copied().flatten();
        let kind = self.kind;
        let mut put = || {
            let file = self.advance(piece.step, place.unwrap_or(0))?;
            match place {
                Some(array) if kind == FileKind::Model => file.put(&piece.block.stripped(array)),
                Some(array) => file.put(&Block { array, ..piece.block.clone() }),
                None => Ok(()),
            }
        };
        put().map_err(|error| failed(kind, error))
    }

    /// Fails if any part of a tensor has not come.
    pub fn finish(mut self) -> Result<W> {
        let kind = self.kind;
        self.advance(0, usize::MAX).map_err(|error| failed(kind, error))?;
        self.file.map_or(Err(given_up()), file::ArrayWriter::finish).map_err(|error| failed(kind, error))
    }

    /// Writes all that must come before array number `next`.
    fn advance(&mut self, step: u64, next: usize) -> io::Result<&mut file::ArrayWriter<W>> {
        if let Some((out, head)) = self.waiting.take() {
            let head = Head { step, ..head };
            self.file = Some(match self.kind {
                FileKind::Model => file::ArrayWriter::model(out, head, self.encodings.clone())?,
                kind => file::ArrayWriter::new(out, kind, head)?,
            });
        }
        let file = self.file.as_mut().ok_or_else(given_up)?;
        while let Some(tensor) = self.untrained.pop_if(|tensor| *tensor < next) {
            let array = file.arrays()[tensor].clone();
            for start in (0..array.tensor_len()).step_by(array.items_per_block()) {
                let len = array.items_per_block().min(array.tensor_len() - start);
                let (mut weights, state) = (vec![0.0; len], vec![0.0; len * array.slots]);
                self.spec.tensors[tensor].first_values(self.spec.seed, start, &mut weights);
                file.put(&Block { weights, state, ..Block::empty(tensor, start) })?;
            }
        }
        Ok(file)
    }
}

fn given_up() -> io::Error {
    io::Error::other("an earlier write failed")
}

fn failed(kind: FileKind, error: io::Error) -> Error {
    Error::failure(format!("cannot write the {} file: {error}", kind.name()))
}
