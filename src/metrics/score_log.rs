//! A log of what a meter is given, from which another meter gets the same counts. It costs a copy, where counts
//! for each step would cost a sort.

use wire::{Codec, Malformed, Reader};

use super::definition::Scores;
use super::sum::Sum;

wire::choice! {
    pub(super) enum Entry {
        0 => Losses { examples: u64, loss: Sum },
        1 => LeftOut { rows: Sum },
        2 => Scores { metric: usize, rows: LoggedScores },
    }
}

wire::record! {
    pub(super) struct LoggedScores {
        scores: Vec<f32>,
        labels: Vec<f32>,
        weights: Option<Vec<f32>>,
        groups: Option<Vec<u64>>,
        k: usize,
    }
}

impl LoggedScores {
    pub fn new(Scores { scores, labels, weights, groups, k }: Scores<'_>) -> Self {
        let (weights, groups) = (weights.map(Vec::from), groups.map(Vec::from));
        Self { scores: scores.into(), labels: labels.into(), weights, groups, k }
    }

    /// Unless some list lacks an item for a row.
    pub fn scores(&self, needs_groups: bool) -> Option<Scores<'_>> {
        let Self { scores, labels, weights, groups, k } = self;
        let is_whole = labels.len() == scores.len()
            && weights.as_ref().is_none_or(|weights| weights.len() == scores.len())
            && groups.as_ref().map_or(!needs_groups, |groups| groups.len() == scores.len());
        is_whole.then(|| Scores {
            scores,
            labels,
            weights: weights.as_deref(),
            groups: groups.as_deref(),
            k: *k,
        })
    }
}

#[derive(Default)]
pub(super) struct ScoreLog(Vec<Entry>);

impl ScoreLog {
    pub fn add(&mut self, entry: Entry) {
        self.0.push(entry);
    }

    /// Empty if nothing was added.
    pub fn take_bytes(&mut self) -> Vec<u8> {
        Some(std::mem::take(&mut self.0))
            .filter(|it| !it.is_empty())
            .map(|it| it.to_bytes())
            .unwrap_or_default()
    }

    pub fn entries(bytes: &[u8]) -> Result<Vec<Entry>, Malformed> {
        Reader::new(bytes).take()
    }
}
