//! Turns another run's state file into pieces for this run's servers.

use std::path::Path;

use super::reader::{ModelReader, places_among, state_arrays};
use crate::error::{Error, Result};
use crate::file::{Array, ArrayRole, Block};
use crate::store::{Piece, Spec};

pub(crate) struct WarmStart {
    reader: ModelReader,
    parameters: Vec<Array>,
    /// For each of the file's arrays, the parameter that takes it.
    places: Vec<Option<usize>>,
    /// For each parameter, how many items it has taken.
    loaded: Vec<usize>,
    has_begun: bool,
}

impl WarmStart {
    /// `path` is a state file, a model file or the folder of a run.
    pub fn open(path: impl AsRef<Path>, trained: &Spec) -> Result<Self> {
        let reader = ModelReader::open_run(path.as_ref())?;
        let (parameters, arrays) = (trained.arrays(), &reader.head().arrays);
        let mut pairs: Vec<_> = parameters.iter().zip(places_among(&parameters, arrays)).collect();
        // Another `dim` also reshapes the layer above its table, and the table is the one to name.
        pairs.rotate_left(trained.tensors.len());
        for (parameter, place) in pairs {
            let fault = match place.map(|place| &arrays[place].shape) {
                _ if parameter.role == ArrayRole::Counters => continue,
                Some(shape) if *shape == parameter.shape => continue,
                Some(shape) => {
                    let what = if parameter.role == ArrayRole::Table { "dim" } else { "shape" };
                    format!("{parameter} has {what} {shape:?} there, but {:?} in this net", parameter.shape)
                }
                None => {
                    format!(
                        "it has no {parameter}, which this net trains. {}",
                        offered(arrays, parameter.role)
                    )
                }
            };
            let advice = "Keep the names and sizes of that run's net, or train without --init-from";
            return Err(reader.locate(Error::input(format!("{fault}. {advice}"))));
        }
        let wanted = places_among(&parameters, &state_arrays(trained));
        let places = places_among(arrays, &parameters).into_iter();
        let places = places.map(|place| place.filter(|&place| wanted[place].is_some())).collect();
        Ok(Self { loaded: vec![0; parameters.len()], reader, parameters, places, has_begun: false })
    }

    /// The first piece is empty, so that every server learns the step.
    /// The file has proved sound only when this gives `None`.
    pub fn next(&mut self) -> Result<Option<Piece>> {
        let step = self.reader.head().step;
        if !std::mem::replace(&mut self.has_begun, true) {
            return Ok(Some(Piece { step, block: Block::default() }));
        }
        while let Some(mut block) = self.reader.next()? {
            let Some(place) = self.places[block.array] else { continue };
            let (parameter, items) = (&self.parameters[place], block.items());
            if !keeps_state(&self.reader.head().arrays[block.array], parameter) {
                block.state = vec![0.0; block.weights.len() * parameter.slots];
            }
            block.ages.resize(if parameter.has_ages { items } else { 0 }, 0);
            block.array = place;
            self.loaded[place] += items;
            return Ok(Some(Piece { step, block }));
        }
        Ok(None)
    }

    /// One line for the log, on what has been loaded so far.
    pub fn describe(&self) -> String {
        let head = self.reader.head();
        let loaded = |role| {
            self.parameters.iter().zip(&self.loaded).filter(move |(parameter, _)| parameter.role == role)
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
                Some(parameter) if !keeps_state(array, parameter) => restarted.push(array.to_string()),
                Some(_) => {}
            }
        }
        if !restarted.is_empty() {
            text += &format!(". The optimizer differs, so its state starts anew, for {}", listed(restarted));
        }
        if !left_out.is_empty() {
            text += &format!(". This net does not train {}", listed(left_out));
        }
        text
    }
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

fn listed(mut names: Vec<String>) -> String {
    const SHOWN: usize = 8;
    if names.len() > SHOWN {
        let more = format!("and {} more", names.len() - SHOWN);
        names.splice(SHOWN.., [more]);
    }
    names.join(", ")
}
