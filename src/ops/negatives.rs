//! The negatives of `next_item`: a sample of the ids at a batch's positions, and each id's chance of being in it.

use super::frequencies;
use super::layer_rows::{LayerRows, Mode};
use super::lookup::{LayerIds, Occurrence};
use crate::math::scalar::log1p;
use crate::math::{hash, random};

/// A position of the batch.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub row: usize,
    /// 1 for a row's last position.
    before_end: usize,
}

impl Place {
    /// Those of a chunk, in order.
    pub fn all(layer: &LayerRows) -> impl Iterator<Item = Self> {
        let rows = layer.rows.clone().zip(layer.sequences());
        rows.flat_map(|(row, positions)| {
            (1..=positions.len()).rev().map(move |before_end| Self { row, before_end })
        })
    }

    pub fn next(self) -> Option<Self> {
        (self.before_end > 1).then_some(Self { before_end: self.before_end - 1, ..self })
    }

    pub fn id(self, ids: LayerIds, column: usize) -> Occurrence {
        ids.before_end(self.row, column, self.before_end)
    }
}

/// It depends on the batch and the step alone, so every chunk draws the same. The first column tells ids apart.
pub(super) struct Negatives<'a> {
    /// One for each distinct id that was drawn, by rising key.
    pub places: Vec<Place>,
    ids: LayerIds<'a>,
    counted_ids: LayerIds<'a>,
    frequencies: &'a [f32],
    rarest: f32,
    /// How many rows' positions were drawn, in effect.
    drawn_rows: f32,
}

impl<'a> Negatives<'a> {
    /// Cuts the batch's positions into `wanted` equal runs, and draws one from each. There must be a position.
    pub fn draw(layer: &LayerRows<'a>, wanted: usize) -> Self {
        let (starts, rows) = (layer.position_starts(), layer.shared.batch.rows);
        let (positions, draws) = (starts[rows] as u64, wanted.min(starts[rows]) as u64);
        let seed = match layer.shared.mode {
            Mode::Train { seed, step, trainer, .. } => {
                [seed, step, trainer as u64].into_iter().fold(0, hash::combine)
            }
            Mode::Score => 0,
        };
        let ids = layer.ids().next().expect("a sequence reads ids");
        let mut row = 0;
        let place = |draw: u64| {
            let [start, end] = [draw, draw + 1].map(|draw| draw * positions / draws);
            let position = (start + random::below(seed, draw, end - start)) as usize;
            while starts[row + 1] <= position {
                row += 1;
            }
            Place { row, before_end: starts[row + 1] - position }
        };
        let drawn: Vec<Place> = (0..draws).map(place).collect();
        let mut order: Vec<_> =
            (0..).zip(&drawn).map(|(at, it)| u64::from(it.id(ids, 0).key) << 32 | at).collect();
        order.sort_unstable();
        order.dedup_by_key(|it| *it >> 32);
        let (counted_ids, frequencies) = layer.frequencies().expect("the loss counts its ids");
        Self {
            places: order.into_iter().map(|it| drawn[it as u32 as usize]).collect(),
            ids,
            counted_ids,
            frequencies,
            rarest: frequencies::rarest(frequencies),
            drawn_rows: rows as f32 * draws as f32 / positions as f32,
        }
    }

    /// Which of them has the id that stands at `place`.
    pub fn find(&self, place: Place) -> Option<usize> {
        self.places.binary_search_by_key(&place.id(self.ids, 0).key, |it| it.id(self.ids, 0).key).ok()
    }

    /// −ln of the chance that the id at `place` is among them. For an id that is drawn x times on average that
    /// chance is 1 − e⁻ˣ. Four terms of eˣ give it to 3%, and do not cancel for a rare id.
    pub fn correction(&self, place: Place) -> f32 {
        let x =
            self.drawn_rows * self.frequencies[place.id(self.counted_ids, 0).key as usize].max(self.rarest);
        log1p(1.0 / (x * (1.0 + x * (0.5 + x / 6.0))))
    }
}
