//! Turns another run's state file into pieces for this run's servers.

use std::path::Path;

use super::stored::{Stored, places_among};
use crate::error::{Error, Result};
use crate::file::{Array, ArrayRole, Block};
use crate::store::{Piece, Spec};

pub(crate) struct WarmStart {
    stored: Stored,
    streams: Vec<Array>,
    /// For each of the file's arrays, the stream that takes it.
    places: Vec<Option<usize>>,
    /// For each stream, how many items it has taken.
    loaded: Vec<usize>,
    has_begun: bool,
}

impl WarmStart {
    /// `path` is a state file, a model file or the folder of a run.
    pub fn open(path: impl AsRef<Path>, trained: &Spec) -> Result<Self> {
        let stored = Stored::open_run(path.as_ref())?;
        let (streams, arrays) = (trained.arrays(), &stored.head().arrays);
        let mut pairs: Vec<_> = streams.iter().zip(places_among(&streams, arrays)).collect();
        // Another `dim` also reshapes the layer above its table, and the table is the one to name.
        pairs.rotate_left(trained.tensors.len());
        for (stream, place) in pairs {
            let fault = match place.map(|place| &arrays[place].shape) {
                _ if stream.role == ArrayRole::Counters => continue,
                Some(shape) if *shape == stream.shape => continue,
                Some(shape) => {
                    let what = if stream.role == ArrayRole::Table { "dim" } else { "shape" };
                    format!("{stream} has {what} {shape:?} there, but {:?} in this net", stream.shape)
                }
                None => {
                    format!("it has no {stream}, which this net trains. {}", offered(arrays, stream.role))
                }
            };
            let advice = "Keep the names and sizes of that run's net, or train without --init-from";
            return Err(stored.blame(Error::input(format!("{fault}. {advice}"))));
        }
        let is_wanted = |&stream: &usize| {
            let counts_ids =
                |name| trained.tables.iter().any(|table| table.counts_ids() && table.name == name);
            streams[stream].role != ArrayRole::Counters || counts_ids(streams[stream].name.as_str())
        };
        let places =
            places_among(arrays, &streams).into_iter().map(|place| place.filter(is_wanted)).collect();
        Ok(Self { loaded: vec![0; streams.len()], stored, streams, places, has_begun: false })
    }

    /// The first piece is empty, so that every server learns the step.
    /// The file has proved sound only when this gives `None`.
    pub fn next(&mut self) -> Result<Option<Piece>> {
        let step = self.stored.head().step;
        if !std::mem::replace(&mut self.has_begun, true) {
            return Ok(Some(Piece { step, block: Block::default() }));
        }
        while let Some(mut block) = self.stored.next()? {
            let Some(place) = self.places[block.array] else { continue };
            let (stream, items) = (&self.streams[place], block.items());
            if !keeps_state(&self.stored.head().arrays[block.array], stream) {
                block.state = vec![0.0; block.weights.len() * stream.slots];
            }
            block.ages.resize(if stream.has_ages { items } else { 0 }, 0);
            block.array = place;
            self.loaded[place] += items;
            return Ok(Some(Piece { step, block }));
        }
        Ok(None)
    }

    /// One line for the log, on what has been loaded so far.
    pub fn describe(&self) -> String {
        let head = self.stored.head();
        let loaded =
            |role| self.streams.iter().zip(&self.loaded).filter(move |(stream, _)| stream.role == role);
        let weights: usize = loaded(ArrayRole::Tensor).map(|(_, items)| items).sum();
        let path = self.stored.path.display();
        let mut text =
            format!("continuing from step {} of {path}: loaded {weights} dense weights", head.step);
        text.extend(loaded(ArrayRole::Table).map(|(table, rows)| format!(", {rows} rows of {table}")));

        let (mut restarted, mut left_out) = (Vec::new(), Vec::new());
        for (array, place) in head.arrays.iter().zip(&self.places) {
            match place.map(|place| &self.streams[place]) {
                None => left_out.push(array.to_string()),
                Some(stream) if !keeps_state(array, stream) => restarted.push(array.to_string()),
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

fn keeps_state(stored: &Array, stream: &Array) -> bool {
    stored.optimizer == stream.optimizer && stored.slots == stream.slots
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
