//! A model that is open for scoring.

use std::path::Path;

use super::delta::Delta;
use super::reader::{ModelReader, WHOLE, model_arrays, places_among};
use super::tables::{Lookups, Tables};
use crate::batch::{BatchWeights, Keys};
use crate::error::{Error, Result};
use crate::file::{Array, ArrayRole, Block, Encoding, Fingerprint};
use crate::net::Graph;
use crate::os;
use crate::team::Team;

/// A file of up to this size is read and checked whole, in a few milliseconds, and nothing done to it later matters.
const MAX_UNMAPPED_BYTES: u64 = 16 << 20;

pub(crate) struct Weights {
    graph: Graph,
    step: u64,
    /// That of the model file which holds these weights, or would.
    fingerprint: Fingerprint,
    /// The tensors, then the tables.
    arrays: Vec<Array>,
    tensors: Vec<Vec<f32>>,
    tables: Tables,
    has_int8_layers: bool,
}

/// Which tensors and tables a pruned net uses. It borrows nothing, and stays right across deltas.
#[derive(Clone)]
pub(crate) struct Selection {
    tensors: Vec<usize>,
    tables: Vec<usize>,
}

impl Weights {
    /// `path` is a model file or a state file.
    pub fn load(path: &Path) -> Result<Self> {
        Self::load_for(path, 0)
    }

    /// As `load`, to score so many bytes of data.
    pub(super) fn load_for(path: &Path, data_bytes: u64) -> Result<Self> {
        let mut reader = ModelReader::open(path, WHOLE)?;
        let graph = reader.graph()?;
        let arrays = model_arrays(&graph);
        let of_role = |role| arrays.iter().filter(move |array| array.role == role);
        // Tensors grow with the blocks that are really there, whatever the head claims.
        let tensors = of_role(ArrayRole::Tensor).map(|_| Vec::new()).collect();
        let tables = Tables::new(path, of_role(ArrayRole::Table).map(Array::dim).collect());
        let places = places_among(&reader.head().arrays, &arrays);
        let (step, fingerprint) = (reader.head().step, reader.fingerprint);
        let has_int8_layers =
            reader.encodings()[..of_role(ArrayRole::Tensor).count()].contains(&Encoding::Int8);
        let mut weights = Self { graph, step, fingerprint, arrays, tensors, tables, has_int8_layers };
        if reader.is_searchable() && !is_better_read(fingerprint.bytes, data_bytes) {
            while let Some(block) = reader.next_of_tensors()? {
                weights.put(block.array, &block).map_err(|error| reader.locate(error))?;
            }
            weights.tables.mapped = reader.map_tables()?;
            if weights.tables.mapped.is_some() {
                return Ok(weights);
            }
        }
        while let Some(mut block) = reader.next()? {
            if let Some(place) = places[block.array] {
                block.state.clear();
                block.ages.clear();
                weights.put(place, &block).map_err(|error| reader.locate(error))?;
            }
        }
        Ok(weights)
    }

    /// A delta brings its own net, which has the same tensors and tables but may differ otherwise.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// How many updates the weights have had.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// Whether the file held matrices in int8. Their weights are then whole multiples of their columns' scales.
    pub fn has_int8_layers(&self) -> bool {
        self.has_int8_layers
    }

    /// Whether rows are read from the file when they are needed, and checked only then.
    pub fn is_mapped(&self) -> bool {
        self.tables.mapped.is_some()
    }

    /// `pruned` is `graph()`, or was pruned from it.
    pub fn select(&self, pruned: &Graph) -> Result<Selection> {
        let wanted = model_arrays(pruned);
        let mut selection = Selection { tensors: Vec::new(), tables: Vec::new() };
        for (array, place) in wanted.iter().zip(places_among(&wanted, &self.arrays)) {
            let place = place.filter(|&place| self.arrays[place] == *array);
            let place =
                place.ok_or_else(|| Error::input(format!("the model has no {array} of that shape")))?;
            match place.checked_sub(self.tensors.len()) {
                None => selection.tensors.push(place),
                Some(table) => selection.tables.push(table),
            }
        }
        Ok(selection)
    }

    /// The selection's tensors end to end, as `BatchWeights::dense` holds them.
    pub fn dense(&self, selection: &Selection) -> Vec<f32> {
        selection.tensors.iter().map(|&tensor| &self.tensors[tensor][..]).collect::<Vec<_>>().concat()
    }

    /// Fills `values.tables` with a row for each key: zeros for one that the model lacks.
    pub fn fill(
        &self,
        selection: &Selection,
        team: &Team,
        keys: &Keys,
        values: &mut BatchWeights,
        lookups: &mut Lookups,
    ) -> Result<()> {
        self.tables.look_up(&selection.tables, team, keys, &mut values.tables, lookups)
    }

    /// A delta that was made for another model changes nothing.
    pub fn apply(&mut self, delta: Delta) -> Result<()> {
        let Delta { path, head, graph, lineage, blocks } = delta;
        if (lineage.parent, lineage.parent_step) != (self.fingerprint, self.step)
            || model_arrays(&graph) != self.arrays
        {
            return Err(Error::input(format!(
                "{}: this delta builds on the model {} of step {}, not on {} of step {}. \
                 Apply every delta in order, to the base that they were made for",
                path.display(),
                lineage.parent,
                lineage.parent_step,
                self.fingerprint,
                self.step
            )));
        }
        let places = places_among(&head.arrays, &self.arrays);
        for block in &blocks {
            let applied = match (places[block.array], places[block.array.saturating_sub(1)]) {
                (Some(place), _) => self.put(place, block),
                (None, Some(table)) => self.tables.remove(table - self.tensors.len(), &block.keys),
                (None, None) => Ok(()),
            };
            applied.map_err(|error| error.at(path.display()))?;
        }
        (self.graph, self.step, self.fingerprint) = (graph, head.step, lineage.result);
        Ok(())
    }

    fn put(&mut self, place: usize, block: &Block) -> Result<()> {
        let Some(table) = place.checked_sub(self.tensors.len()) else {
            self.tensors[place].truncate(block.start);
            self.tensors[place].extend_from_slice(&block.weights);
            return Ok(());
        };
        self.tables.put(table, block)
    }
}

/// Rows are found sooner in a hash table than in the file, which repays building one if the data is the larger.
/// Quantized rows take up to four times their bytes there.
fn is_better_read(file_bytes: u64, data_bytes: u64) -> bool {
    let fits = || os::total_memory_bytes().is_some_and(|memory| file_bytes <= memory / 16);
    file_bytes <= MAX_UNMAPPED_BYTES || (file_bytes <= data_bytes && fits())
}
