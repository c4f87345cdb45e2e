//! Scores lines that come one at a time, rather than from a file.

use std::sync::Arc;

use super::scorer::{Scorer, Scores};
use crate::batch::Batch;
use crate::data::LineParser;
use crate::error::Result;
use crate::model::Weights;
use crate::team::Team;

#[derive(Clone)]
pub(crate) struct LineOptions {
    /// The layers to give. Empty for the net's outputs.
    pub targets: Vec<String>,
    /// What each line holds. Empty for the columns of the net's `data(...)`.
    pub columns: Vec<String>,
    pub team: Team,
}

pub(super) struct LineScorer {
    pub scorer: Scorer,
    parser: LineParser,
    batch: Batch,
}

impl LineScorer {
    pub fn new(weights: Weights, options: &LineOptions) -> Result<Self> {
        let scorer = Scorer::of_targets(weights, &options.targets, &options.team)?;
        let columns = Some(&options.columns[..]).filter(|columns| !columns.is_empty());
        let parser = LineParser::new(Arc::new(scorer.graph.schema()), columns)?;
        Ok(Self { scorer, parser, batch: Batch::default() })
    }

    /// Starts a batch.
    pub fn begin(&mut self) {
        self.parser.begin(&mut self.batch);
    }

    /// Adds a row. A bad line leaves the batch as it was.
    pub fn push(&mut self, line: &[u8]) -> Result<()> {
        self.parser.push(line, &mut self.batch)
    }

    pub fn score(&mut self) -> Result<Scores<'_>> {
        self.parser.finish(&mut self.batch);
        self.scorer.forward(&self.batch)?;
        Ok(self.scorer.scores())
    }
}
