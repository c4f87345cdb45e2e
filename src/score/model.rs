//! The scoring half of the Rust API.

use std::fmt;
use std::path::Path;

use super::lines::{LineOptions, LineScorer};
use crate::error::Error;
use crate::model::Weights;
use crate::team::Team;

/// Bounds the memory that one long call takes besides its result.
const BATCH_ROWS: usize = 512;

/// A trained model, which scores lines of data on the calling thread.
///
/// ```no_run
/// let mut model = sculler::Model::load_with("sculler-out", &["click"], &["user", "item"])?;
/// let scores = model.score(["ann\tboots", "bob\tsocks"])?;
/// println!("ann clicks with a chance of {}", scores[0][0]);
/// # Ok::<(), sculler::Error>(())
/// ```
pub struct Model(LineScorer);

impl Model {
    /// Loads a model file, the folder of a finished run, or a published folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::load_with(path, &[], &[])
    }

    /// Loads a model to give the layers in `targets`, from lines that hold `columns`.
    /// An empty list stands for the net's own outputs or columns.
    pub fn load_with(path: impl AsRef<Path>, targets: &[&str], columns: &[&str]) -> Result<Self, Error> {
        let [targets, columns] =
            [targets, columns].map(|names| names.iter().map(|&name| name.into()).collect());
        LineScorer::new(Weights::load(path)?, &LineOptions { targets, columns, team: Team::new(1) }).map(Self)
    }

    /// The names of the layers that `score` gives.
    pub fn targets(&self) -> Vec<String> {
        self.0.scorer.graph.outputs()
    }

    /// For each line, the numbers that `sculler predict` prints: those of every target, end to end.
    pub fn score(&mut self, lines: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Vec<Vec<f32>>, Error> {
        let mut lines = lines.into_iter().peekable();
        let mut rows = Vec::new();
        while lines.peek().is_some() {
            self.0.begin();
            let mut count = 0;
            for line in lines.by_ref().take(BATCH_ROWS) {
                count += 1;
                self.0
                    .push(line.as_ref())
                    .map_err(|error| error.at(format_args!("line {}", rows.len() + count)))?;
            }
            let scores = self.0.score()?;
            rows.extend((0..count).map(|row| scores.of_row(row).flatten().copied().collect()));
        }
        Ok(rows)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("targets", &self.targets()).finish_non_exhaustive()
    }
}
