//! Scores rows that come one at a time, as lines of data or as JSON objects, rather than from a file.

use super::checks::ScoreChecks;
use super::scorer::Scorer;
use super::targets::TargetValues;
use crate::batch::Batch;
use crate::data::{self, LineParser, ObjectParser, Schema};
use crate::error::Result;
use crate::model::Weights;
use crate::net::Graph;
use crate::team::Team;

pub(super) struct RowScorer {
    scorer: Scorer,
    schema: Schema,
    /// A net that reads a header cannot read lines, unless their columns are given.
    lines: Result<LineParser>,
    objects: ObjectParser,
    batch: Batch,
    batch_rows: usize,
}

impl RowScorer {
    /// `columns` is what each line holds, or empty for the columns of the net's `data(...)`.
    pub fn new(weights: &Weights, graph: &Graph, columns: &[String], team: &Team) -> Result<Self> {
        let (schema, scorer) = (graph.schema(), Scorer::new(weights, graph, team)?);
        Ok(Self {
            lines: LineParser::new(&schema, Some(columns).filter(|columns| !columns.is_empty())),
            objects: ObjectParser::new(&schema),
            batch: Batch::default(),
            batch_rows: scorer.batch_rows(),
            schema,
            scorer,
        })
    }

    /// Fails if no line can be read.
    pub fn check_lines(&self) -> Result<()> {
        self.lines.as_ref().map(drop).map_err(Clone::clone)
    }

    /// Those that the targets need.
    pub fn columns(&self) -> &[String] {
        self.objects.columns()
    }

    /// How many numbers each target has.
    pub fn sizes(&self) -> Vec<usize> {
        self.scorer.scores().values.iter().map(|&(_, width)| width).collect()
    }

    /// The most rows that a batch should have.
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
        data::clear(&mut self.batch, &self.schema);
    }

    /// Adds a row. A bad one leaves the batch as it was.
    pub fn push_line(&mut self, line: &[u8]) -> Result<()> {
        self.lines.as_mut().map_err(|error| error.clone())?.push(line, &mut self.batch)
    }

    /// Adds a row. A bad one leaves the batch as it was.
    pub fn push_object(&mut self, object: &[u8]) -> Result<()> {
        self.objects.push(object, &mut self.batch)?;
        self.scorer.checks.add_object(self.objects.lacking());
        Ok(())
    }

    /// Sets the JSON object whose columns the objects from here on share. Empty for none.
    /// It holds for whole batches.
    pub fn set_context(&mut self, object: &[u8]) {
        self.objects.set_context(object);
    }

    /// `weights` are those that this was made with.
    pub fn score(&mut self, weights: &Weights) -> Result<TargetValues<'_>> {
        self.batch.find_keys(&self.schema.tables);
        self.scorer.forward(weights, &self.batch, usize::MAX)?;
        Ok(self.scorer.scores())
    }
}
