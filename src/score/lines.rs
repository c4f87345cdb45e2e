//! Scores lines that come one at a time, rather than from a file.

use std::sync::Arc;

use super::checks::ScoreChecks;
use super::scorer::Scorer;
use super::targets::TargetValues;
use crate::batch::Batch;
use crate::data::LineParser;
use crate::error::Result;
use crate::model::Weights;
use crate::net::Graph;
use crate::team::Team;

pub(super) struct LineScorer {
    scorer: Scorer,
    parser: LineParser,
    batch: Batch,
    batch_rows: usize,
}

impl LineScorer {
    /// `columns` is what each line holds, or empty for the columns of the net's `data(...)`.
    pub fn new(weights: &Weights, graph: &Graph, columns: &[String], team: &Team) -> Result<Self> {
        let columns = Some(columns).filter(|columns| !columns.is_empty());
        let parser = LineParser::new(Arc::new(graph.schema()), columns)?;
        let scorer = Scorer::new(weights, graph, team)?;
        Ok(Self { batch_rows: scorer.batch_rows(), scorer, parser, batch: Batch::default() })
    }

    /// The most lines that a batch should have.
    pub fn batch_rows(&self) -> usize {
        self.batch_rows
    }

    /// Whether the batch should be scored before it takes another row.
    pub fn is_full(&self) -> bool {
        let ids: usize = self.batch.ids.iter().map(|bags| bags.keys.len()).sum();
        self.batch.rows >= self.batch_rows || ids >= self.scorer.batch_ids()
    }

    pub fn checks(&mut self) -> &mut ScoreChecks {
        &mut self.scorer.checks
    }

    /// Starts a batch.
    pub fn begin(&mut self) {
        self.parser.begin(&mut self.batch);
    }

    /// Adds a row. A bad line leaves the batch as it was.
    pub fn push(&mut self, line: &[u8]) -> Result<()> {
        self.parser.push(line, &mut self.batch)
    }

    /// `weights` are those that this was made with.
    pub fn score(&mut self, weights: &Weights) -> Result<TargetValues<'_>> {
        self.parser.finish(&mut self.batch);
        self.scorer.forward(weights, &self.batch, usize::MAX)?;
        Ok(self.scorer.scores())
    }
}
