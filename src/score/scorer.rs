//! Runs a saved model over batches. Every way of scoring goes through here, so all give the same digits.

use super::checks::ScoreChecks;
use super::targets::TargetValues;
use crate::batch::{Batch, BatchWeights};
use crate::engine::{Engine, Mode};
use crate::error::{Error, Result};
use crate::math::Precision;
use crate::metrics::RowSink;
use crate::model::{Lookups, Selection, Weights};
use crate::net::Graph;
use crate::ops::NodeClass;
use crate::team::Team;

/// A row's score does not depend on its batch, so these affect only speed and memory.
const ROWS_A_THREAD: u64 = 512;
const BYTES_A_THREAD: u64 = 16 << 20;
const MAX_BATCH_ROWS: usize = 8192;
/// A key, its value, and its places in the lookup.
const ID_BYTES: usize = 32;

/// What these layers need of the model's net, or what its outputs need if there are none.
pub(super) fn graph_of_targets(weights: &Weights, targets: &[String]) -> Result<Graph> {
    let (graph, notes) = weights.graph().for_targets(targets, None)?;
    if graph.outputs().is_empty() {
        return Err(Error::input("the model's net has no output(...); name a layer with --target"));
    }
    notes.iter().for_each(|note| log::warn!("{note}"));
    Ok(graph)
}

pub(super) struct Scorer {
    selection: Selection,
    engine: Engine,
    values: BatchWeights,
    lookups: Lookups,
    outputs: Vec<String>,
    /// What one row's inputs take at least.
    input_bytes: u64,
    /// What an id takes at most, with its row and its position in a sequence.
    id_bytes: u64,
    team: Team,
    pub checks: ScoreChecks,
}

impl Scorer {
    /// `graph` was pruned from that of the weights.
    pub fn new(weights: &Weights, graph: &Graph, team: &Team) -> Result<Self> {
        let selection = weights.select(graph)?;
        let values = BatchWeights { dense: weights.dense(&selection), tables: Vec::new() };
        let mut engine = Engine::new(graph, Precision::F32);
        engine.pack_weights(team, &values.dense);
        if weights.has_int8_layers() {
            engine.use_integers(&values.dense);
        }
        let input_bytes = graph.nodes().map(|(_, node)| match node.class() {
            NodeClass::Ids => node.width() * ID_BYTES,
            NodeClass::Dense if node.layer().is_none() => node.width() * size_of::<f32>(),
            _ => 0,
        });
        let dim = graph.spec(0).tables.iter().map(|table| table.dim).max().unwrap_or(0);
        let id_bytes = (ID_BYTES + dim * size_of::<f32>()) as u64 + engine.position_bytes(false);
        Ok(Self {
            selection,
            engine,
            values,
            lookups: Lookups::default(),
            outputs: graph.outputs(),
            input_bytes: input_bytes.sum::<usize>() as u64,
            id_bytes,
            team: team.clone(),
            checks: ScoreChecks::new(graph),
        })
    }

    /// About what a batch takes, with the packed weights.
    pub fn memory_bytes(&self, rows: usize) -> u64 {
        self.engine.memory_bytes(rows, false).saturating_add(self.input_bytes.saturating_mul(rows as u64))
    }

    /// Enough rows to keep the team busy, or fewer if the rows are very wide.
    pub fn batch_rows(&self) -> usize {
        let row_bytes = self.memory_bytes(ROWS_A_THREAD as usize) - self.memory_bytes(0);
        let fitting = ROWS_A_THREAD * BYTES_A_THREAD / row_bytes.max(1);
        (fitting.min(ROWS_A_THREAD) as usize * self.team.threads()).clamp(1, MAX_BATCH_ROWS)
    }

    /// A batch with this many ids should take no further row.
    pub fn batch_ids(&self) -> usize {
        (BYTES_A_THREAD / self.id_bytes).max(1) as usize * self.team.threads()
    }

    /// `weights` are those that this was made with. The ids of up to `checked_rows` rows are counted.
    pub fn forward(&mut self, weights: &Weights, batch: &Batch, checked_rows: usize) -> Result<()> {
        weights.fill(&self.selection, &self.team, &batch.keys, &mut self.values, &mut self.lookups)?;
        self.engine.forward(&self.team, batch, &self.values, Mode::Score);
        self.checks.unknown_ids.count(batch, checked_rows, |table, key| self.lookups.is_absent(table, key));
        self.checks.add_scores(&target_values(&self.engine, &self.outputs), batch.rows);
        Ok(())
    }

    pub fn observe(&mut self, batch: &Batch, meter: &mut dyn RowSink) -> Result<()> {
        self.engine.observe(batch, meter)
    }

    /// What the last `forward` gave.
    pub fn scores(&self) -> TargetValues<'_> {
        target_values(&self.engine, &self.outputs)
    }
}

fn target_values<'a>(engine: &'a Engine, names: &'a [String]) -> TargetValues<'a> {
    TargetValues { names, values: (0..names.len()).map(|index| engine.output(index)).collect() }
}
