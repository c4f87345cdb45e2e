//! Turns another run's state file into pieces for this run's servers.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use super::changed_inputs::changed_inputs;
use super::reader::{ModelReader, places_among, state_arrays};
use super::widening::Widening;
use crate::error::{Error, Result};
use crate::file::{Array, ArrayRole, Block};
use crate::net::{Graph, listed};
use crate::store::{Piece, Spec};

pub(crate) struct WarmStart {
    reader: ModelReader,
    parameters: Vec<Array>,
    /// For each of the file's arrays, the parameter that takes it.
    places: Vec<Option<usize>>,
    /// For each of the file's arrays, how many items have been read.
    items: Vec<usize>,
    /// By parameter, the tensors that have more rows than in the file.
    widened: BTreeMap<usize, Widening>,
    /// What the file lacks.
    fresh: Vec<String>,
    /// Blocks to give before the file's next.
    pending: Vec<Block>,
}

impl WarmStart {
    /// `path` is a state file, a model file or the folder of a run.
    /// With `grown`, the net of `trained`, that may have layers, tables and inputs which the file lacks.
    pub fn open(path: impl AsRef<Path>, trained: &Spec, grown: Option<&Graph>) -> Result<Self> {
        let reader = ModelReader::open_run(path.as_ref())?;
        let (parameters, arrays) = (trained.arrays(), &reader.head().arrays);
        let nets = grown.map(|new| reader.graph().map(|old| (old, new))).transpose()?;
        let (mut widened, mut fresh) = (BTreeMap::new(), Vec::new());
        let mut pairs: Vec<_> =
            parameters.iter().enumerate().zip(places_among(&parameters, arrays)).collect();
        // Another `dim` also reshapes the layer above its table, and the table is the one to name.
        pairs.rotate_left(trained.tensors.len());
        for ((number, parameter), place) in pairs {
            let fault = match place.map(|place| &arrays[place]) {
                _ if parameter.role == ArrayRole::Counters => continue,
                Some(stored) if stored.shape == parameter.shape => continue,
                Some(stored @ Array { shape, .. }) => {
                    let nets = nets.as_ref().filter(|_| parameter.role == ArrayRole::Tensor);
                    if let Some(widening) =
                        nets.and_then(|(old, new)| Widening::find(old, new, stored, parameter))
                    {
                        widened.insert(number, widening);
                        continue;
                    }
                    let what = if parameter.role == ArrayRole::Table { "dim" } else { "shape" };
                    format!("{parameter} has {what} {shape:?} there, but {:?} in this net", parameter.shape)
                }
                None if grown.is_some() => {
                    fresh.push(parameter.to_string());
                    continue;
                }
                None => {
                    format!(
                        "it has no {parameter}, which this net trains. {}",
                        offered(arrays, parameter.role)
                    )
                }
            };
            let advice = match grown {
                Some(_) => {
                    "Only an fc or a norm can gain inputs; give this another name, and it starts fresh"
                }
                None => {
                    "Keep the names and sizes of that run's net, or add --allow-new for new layers and inputs"
                }
            };
            return Err(reader.locate(Error::input(format!("{fault}. {advice}"))));
        }
        let wanted = places_among(&parameters, &state_arrays(trained));
        let places = places_among(arrays, &parameters).into_iter();
        let places = places.map(|place| place.filter(|&place| wanted[place].is_some())).collect();
        let mut pending = Vec::new();
        for (&number, widening) in &widened {
            pending.extend(
                widening.zeros.iter().flat_map(|weights| zeros(number, &parameters[number], weights)),
            );
        }
        pending.push(Block::default());
        Ok(Self { items: vec![0; arrays.len()], reader, parameters, places, widened, fresh, pending })
    }

    pub fn has_table(&self, name: &str) -> bool {
        self.arrays(ArrayRole::Table).any(|(table, ..)| table.name == name)
    }

    /// The first piece is empty, so that every server learns the step.
    /// The file has proved sound only when this gives `None`.
    pub fn next(&mut self) -> Result<Option<Piece>> {
        let step = self.reader.head().step;
        while self.pending.is_empty() {
            let Some(mut block) = self.reader.next()? else { break };
            self.items[block.array] += block.items();
            let Some(place) = self.places[block.array] else { continue };
            let (parameter, items) = (&self.parameters[place], block.items());
            if !keeps_state(&self.reader.head().arrays[block.array], parameter) {
                block.state = vec![0.0; items * parameter.state_len()];
            }
            block.ages.resize(if parameter.has_ages { items } else { 0 }, 0);
            block.array = place;
            self.pending = match self.widened.get(&place) {
                Some(widening) => widening.place(&block),
                None => vec![block],
            };
        }
        Ok(self.pending.pop().map(|block| Piece { step, block }))
    }

    /// Each of the file's arrays in a role, with its items so far, and whether a parameter takes it.
    fn arrays(&self, role: ArrayRole) -> impl Iterator<Item = (&Array, usize, bool)> {
        let all = self.reader.head().arrays.iter().zip(&self.items).zip(&self.places);
        let all = all.map(|((array, &items), place)| (array, items, place.is_some()));
        all.filter(move |(array, ..)| array.role == role)
    }

    /// What the net that is `trained` loses of the file, once all has been loaded.
    pub fn warnings(&self, trained: &Graph) -> Result<Vec<String>> {
        let whole = self.reader.graph()?;
        let rows = |name: &str| {
            self.arrays(ArrayRole::Table)
                .find(|(table, ..)| table.name == name)
                .map_or(0, |(_, rows, _)| rows)
        };
        let follows_columns = !self.widened.is_empty() && self.widened.values().all(|it| !it.is_guessed);
        let mut warnings =
            changed_inputs(&whole.for_training().unwrap_or(whole), trained, rows, follows_columns);
        for (&number, _) in self.widened.iter().filter(|(_, widening)| widening.is_guessed) {
            warnings.push(format!(
                "not all the old inputs of {} are among its new ones, so they are taken to be the first",
                self.parameters[number]
            ));
        }
        if self.places.iter().all(Option::is_none) {
            warnings.push("no weight of this net has its name there, so all start fresh".into());
        }
        for (table, rows, _) in
            self.arrays(ArrayRole::Table).filter(|&(_, rows, is_taken)| rows > 0 && !is_taken)
        {
            warnings.push(format!("this net does not train {table}, so its {rows} rows are left out"));
        }
        for table in trained.spec(0).tables {
            let (name, rows) = (&table.name, rows(&table.name));
            if let Some(most) = table.max_rows.filter(|&most| most < rows as u64) {
                warnings.push(format!(
                    "table {name:?} has {rows} rows there, and max_rows={most} evicts the rest"
                ));
            }
        }
        Ok(warnings)
    }

    /// One line for the log, on what has been loaded so far.
    pub fn describe(&self) -> String {
        let head = self.reader.head();
        let loaded = |role| {
            let taken = self.arrays(role).filter(|&(_, _, is_taken)| is_taken);
            taken.map(|(array, items, _)| (array, items))
        };
        let weights: usize = loaded(ArrayRole::Tensor).map(|(_, items)| items).sum();
        let path = self.reader.path.display();
        let mut text =
            format!("continuing from step {} of {path}: loaded {weights} dense weights", head.step);
        text.extend(loaded(ArrayRole::Table).map(|(table, rows)| format!(", {rows} rows of {table}")));

        let (mut restarted, mut left_out) = (Vec::new(), Vec::new());
        for (array, place) in head.arrays.iter().zip(&self.places) {
            match place.map(|place| &self.parameters[place]) {
                None => left_out.push(array.to_string()),
                Some(parameter) if parameter.slots > 0 && !keeps_state(array, parameter) => {
                    restarted.push(array.to_string())
                }
                Some(_) => {}
            }
        }
        if !restarted.is_empty() {
            text += &format!(". The optimizer differs, so its state starts anew, for {}", listed(restarted));
        }
        if !self.fresh.is_empty() {
            text += &format!(". It lacks {}, so those start fresh", listed(self.fresh.clone()));
        }
        if !self.widened.is_empty() {
            let tensors = self.widened.keys().map(|&number| self.parameters[number].to_string());
            text += &format!(". New inputs add rows to {}", listed(tensors.collect()));
        }
        if !left_out.is_empty() {
            text += &format!(". This net does not train {}", listed(left_out));
        }
        text
    }
}

/// Blocks that set some weights of a tensor to zero.
fn zeros(number: usize, tensor: &Array, weights: &Range<usize>) -> impl Iterator<Item = Block> {
    weights.clone().step_by(tensor.items_per_block()).map(move |start| {
        let len = tensor.items_per_block().min(weights.end - start);
        Block { weights: vec![0.0; len], state: vec![0.0; len * tensor.slots], ..Block::empty(number, start) }
    })
}

fn keeps_state(stored: &Array, parameter: &Array) -> bool {
    stored.optimizer == parameter.optimizer && stored.slots == parameter.slots
}

fn offered(arrays: &[Array], role: ArrayRole) -> String {
    match arrays.iter().filter(|array| array.role == role).map(Array::to_string).collect::<Vec<_>>() {
        names if names.is_empty() => "It has none at all".into(),
        names => format!("It has {}", listed(names)),
    }
}
