//! The scoring half of the Rust API.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::rows::RowScorer;
use super::scorer::graph_of_targets;
use crate::error::Error;
use crate::math;
use crate::model::{ModelFiles, Weights};
use crate::net::Graph;
use crate::team::Team;

/// A trained model, which scores lines of data or JSON objects on the calling thread.
///
/// To score on several threads, give each a clone. Clones share the embedding tables.
///
/// ```no_run
/// let mut model = sculler::Model::load_with("sculler-out", &["click"], &["user", "item"])?;
/// let scores = model.score(["ann\tboots", "bob\tsocks"])?;
/// println!("ann clicks with a chance of {}", scores[0][0]);
/// # Ok::<(), sculler::Error>(())
/// ```
pub struct Model {
    loaded: Arc<LoadedModel>,
    /// A clone makes its own when it first scores.
    scorer: Option<RowScorer>,
}

struct LoadedModel {
    weights: Weights,
    graph: Graph,
    /// What each line holds. Empty for the net's columns.
    line_columns: Vec<String>,
    columns: Vec<String>,
    sizes: Vec<usize>,
}

impl Clone for Model {
    fn clone(&self) -> Self {
        Self { loaded: self.loaded.clone(), scorer: None }
    }
}

impl Model {
    /// Loads a model file, the folder of a finished run, or a published folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::load_with(path, &[], &[])
    }

    /// Loads a model to give the layers in `targets`, from lines that hold `columns`.
    /// An empty list stands for the net's own outputs or columns.
    pub fn load_with(path: impl AsRef<Path>, targets: &[&str], columns: &[&str]) -> Result<Self, Error> {
        let model = Self::open(path.as_ref(), targets, columns)?;
        model.scorer.iter().try_for_each(RowScorer::check_lines)?;
        Ok(model)
    }

    /// Loads a model for [`score_json`](Self::score_json). Unlike the others, it takes a net that reads the
    /// names of its columns from a header; [`score`](Self::score) then fails.
    pub fn load_for_json(path: impl AsRef<Path>, targets: &[&str]) -> Result<Self, Error> {
        Self::open(path.as_ref(), targets, &[])
    }

    fn open(path: &Path, targets: &[&str], columns: &[&str]) -> Result<Self, Error> {
        math::select_kernel()?;
        let [targets, line_columns]: [Vec<String>; 2] =
            [targets, columns].map(|names| names.iter().map(|&name| name.into()).collect());
        let (_, weights) = ModelFiles::load(path)?;
        let graph = graph_of_targets(&weights, &targets)?;
        let scorer = RowScorer::new(&weights, &graph, &line_columns, &Team::new(1))?;
        let (columns, sizes) = (scorer.columns().into(), scorer.sizes());
        let loaded = Arc::new(LoadedModel { weights, graph, line_columns, columns, sizes });
        Ok(Self { loaded, scorer: Some(scorer) })
    }

    /// The columns that the targets need.
    pub fn columns(&self) -> &[String] {
        &self.loaded.columns
    }

    /// How many numbers each target has.
    pub fn sizes(&self) -> &[usize] {
        &self.loaded.sizes
    }

    /// The names of the layers that `score` gives.
    pub fn targets(&self) -> Vec<String> {
        self.loaded.graph.outputs()
    }

    /// For each line, the numbers that `sculler predict` prints: those of every target, end to end.
    /// A bad line fails the call, with an error that gives its number. So does a score that is not finite.
    pub fn score(&mut self, lines: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Vec<Vec<f32>>, Error> {
        self.score_with(lines, RowScorer::push_line)
    }

    /// As [`score`](Self::score), for rows that are each the text of a JSON object whose fields are the columns.
    pub fn score_json(
        &mut self,
        lines: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Vec<Vec<f32>>, Error> {
        self.score_with(lines, RowScorer::push_object)
    }

    /// What looked wrong in the rows that this clone has scored since the last call, such as unknown ids.
    pub fn take_warnings(&mut self) -> Vec<String> {
        let Some(checks) = self.scorer.as_mut().map(RowScorer::checks) else { return Vec::new() };
        let warnings = checks.warnings();
        checks.clear();
        warnings
    }

    fn score_with(
        &mut self,
        lines: impl IntoIterator<Item: AsRef<[u8]>>,
        push: fn(&mut RowScorer, &[u8]) -> Result<(), Error>,
    ) -> Result<Vec<Vec<f32>>, Error> {
        let LoadedModel { weights, graph, line_columns, .. } = &*self.loaded;
        let scorer = match &mut self.scorer {
            Some(scorer) => scorer,
            empty => empty.insert(RowScorer::new(weights, graph, line_columns, &Team::new(1))?),
        };
        let mut lines = lines.into_iter().peekable();
        let mut rows = Vec::new();
        let at_line = |index: usize| move |error: Error| error.at(format_args!("line {}", index + 1));
        while lines.peek().is_some() {
            scorer.begin();
            let mut count = 0;
            while let (false, Some(line)) = (scorer.is_full(), lines.peek()) {
                push(scorer, line.as_ref()).map_err(at_line(rows.len() + count))?;
                lines.next();
                count += 1;
            }
            let scores = scorer.score(weights)?;
            for row in 0..count {
                scores.check(row).map_err(at_line(rows.len()))?;
                rows.push(scores.of_row(row).flatten().copied().collect());
            }
        }
        Ok(rows)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("targets", &self.targets()).finish_non_exhaustive()
    }
}
