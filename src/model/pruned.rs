//! The blocks of a model, read from a file that has those and perhaps more.

use std::io::Write;
use std::path::Path;

use super::reader::{ModelReader, model_arrays, model_encodings, places_among, unwritable};
use crate::error::Result;
use crate::file::{self, Block, Encoding, FileKind, Head};
use crate::net::Graph;

pub(super) struct Pruned {
    pub head: Head,
    pub reader: ModelReader,
    /// None for a model of version 1.
    pub encodings: Option<Vec<Encoding>>,
    /// For each of the file's arrays, its place in the model.
    places: Vec<Option<usize>>,
}

impl Pruned {
    /// `graph` must be the file's own, or pruned from it.
    pub fn new(reader: ModelReader, graph: &Graph, quantize: Encoding) -> Self {
        let arrays = model_arrays(graph);
        let places = places_among(&reader.head().arrays, &arrays);
        let head = Head { step: reader.head().step, net: graph.text(), arrays, extra: Vec::new() };
        Self { head, reader, encodings: Some(model_encodings(graph, quantize)), places }
    }

    pub fn next(&mut self) -> Result<Option<Block>> {
        while let Some(Block { array, start, keys, weights, .. }) = self.reader.next()? {
            if let Some(place) = self.places[array] {
                return Ok(Some(Block { keys, weights, ..Block::empty(place, start) }));
            }
        }
        Ok(None)
    }

    pub fn write<W: Write>(&mut self, out: W, path: &Path) -> Result<W> {
        let writer = match self.encodings.clone() {
            Some(encodings) => file::ArrayWriter::model(out, self.head.clone(), encodings),
            None => file::ArrayWriter::new(out, FileKind::Model, self.head.clone()),
        };
        let mut writer = writer.map_err(unwritable(path))?;
        while let Some(block) = self.next()? {
            writer.put(&block).map_err(unwritable(path))?;
        }
        writer.finish().map_err(unwritable(path))
    }
}
