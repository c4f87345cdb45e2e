//! Signs that the rows being scored are not like those that the model was trained on.

use std::collections::HashSet;

use super::targets::TargetValues;
use super::unknown_ids::UnknownIds;
use crate::net::{Graph, listed};

/// Fewer rows may well be alike.
const MIN_ROWS: u64 = 5;

#[derive(Clone)]
pub(super) struct ScoreChecks {
    pub unknown_ids: UnknownIds,
    rows: u64,
    targets: Vec<(String, Variety)>,
    /// The columns that no JSON object has named. `None` before the first object.
    unnamed: Option<Vec<String>>,
}

/// What a target's values have been so far.
#[derive(Clone)]
enum Variety {
    Unseen,
    Always(Vec<f32>),
    /// They differ, or a warning has said that they do not.
    Settled,
}

impl Variety {
    fn add(&mut self, values: &[f32]) {
        match self {
            Self::Unseen => *self = Self::Always(values.into()),
            Self::Always(first) if first != values => *self = Self::Settled,
            _ => {}
        }
    }
}

impl ScoreChecks {
    pub fn new(graph: &Graph) -> Self {
        let targets = graph.outputs().into_iter().map(|name| (name, Variety::Unseen)).collect();
        Self { unknown_ids: UnknownIds::new(graph), rows: 0, targets, unnamed: None }
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn add_scores(&mut self, scores: &TargetValues<'_>, rows: usize) {
        self.rows += rows as u64;
        for ((_, variety), mut rows) in self.targets.iter_mut().zip(scores.by_target()) {
            while let (false, Some(values)) = (matches!(variety, Variety::Settled), rows.next()) {
                variety.add(values);
            }
        }
    }

    /// `lacking` are the columns that the object did not name.
    pub fn add_object<'a>(&mut self, lacking: impl Iterator<Item = &'a String>) {
        match &mut self.unnamed {
            None => self.unnamed = Some(lacking.cloned().collect()),
            Some(unnamed) if unnamed.is_empty() => {}
            Some(unnamed) => {
                let lacking: HashSet<_> = lacking.collect();
                unnamed.retain(|column| lacking.contains(column));
            }
        }
    }

    pub fn clear(&mut self) {
        self.unknown_ids.clear();
        self.targets.iter_mut().for_each(|(_, variety)| *variety = Variety::Unseen);
        (self.rows, self.unnamed) = (0, None);
    }

    /// Moves what `other`, which was made for the same graph, has seen into this.
    pub fn take_from(&mut self, other: &mut Self) {
        self.unknown_ids.take_from(&mut other.unknown_ids);
        self.rows += std::mem::take(&mut other.rows);
        other.unnamed.iter().for_each(|unnamed| self.add_object(unnamed.iter()));
        for ((_, mine), (_, theirs)) in self.targets.iter_mut().zip(&other.targets) {
            match theirs {
                Variety::Unseen => {}
                Variety::Always(values) => mine.add(values),
                Variety::Settled => *mine = Variety::Settled,
            }
        }
    }

    /// What has not been said before.
    pub fn warnings(&mut self) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.unknown_ids.warning());
        if let Some(unnamed) = self.unnamed.as_mut().filter(|it| self.rows >= MIN_ROWS && !it.is_empty()) {
            let columns = listed(unnamed.drain(..).map(|name| format!("column {name:?}")).collect());
            warnings.push(format!("no JSON row has had {columns}, which the model reads and so finds empty"));
        }
        for (name, variety) in &mut self.targets {
            if self.rows >= MIN_ROWS && matches!(variety, Variety::Always(_)) {
                *variety = Variety::Settled;
                warnings.push(format!(
                    "all scores are equal: `{name}` is the same for each of {} rows. Check that the rows \
                     differ in the columns that the model reads, and that it has learned from them",
                    self.rows
                ));
            }
        }
        warnings
    }
}
