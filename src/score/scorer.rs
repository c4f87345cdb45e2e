//! Runs a saved model over batches. Every way of scoring goes through here, so all give the same digits.

use super::decimal;
use crate::batch::{Batch, BatchWeights};
use crate::engine::{Engine, Mode};
use crate::error::{Error, Result};
use crate::math::Precision;
use crate::metrics::Meter;
use crate::model::{Selection, Weights};
use crate::net::Graph;
use crate::team::Team;

/// A row's score does not depend on its batch, so these affect only speed and memory.
const ROWS_A_THREAD: u64 = 512;
const BYTES_A_THREAD: u64 = 16 << 20;
const MAX_BATCH_ROWS: usize = 8192;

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
    outputs: usize,
    team: Team,
}

impl Scorer {
    /// `graph` was pruned from that of the weights.
    pub fn new(weights: &Weights, graph: &Graph, team: &Team) -> Result<Self> {
        let selection = weights.select(graph)?;
        let values = BatchWeights { dense: weights.dense(&selection), tables: Vec::new() };
        let mut engine = Engine::new(graph, Precision::F32);
        engine.load(team, &values.dense);
        Ok(Self { outputs: graph.outputs().len(), selection, engine, values, team: team.clone() })
    }

    /// Enough rows to keep the team busy, or fewer if the layers are very wide.
    pub fn batch_rows(&self) -> usize {
        let fitting =
            ROWS_A_THREAD * BYTES_A_THREAD / self.engine.memory_bytes(ROWS_A_THREAD as usize, false).max(1);
        (fitting.clamp(16, ROWS_A_THREAD) as usize * self.team.threads()).min(MAX_BATCH_ROWS)
    }

    /// `weights` are those that this was made with.
    pub fn forward(&mut self, weights: &Weights, batch: &Batch) -> Result<()> {
        weights.fill(&self.selection, &self.team, &batch.keys, &mut self.values)?;
        self.engine.forward(&self.team, batch, &self.values, Mode::Score);
        Ok(())
    }

    pub fn observe(&mut self, batch: &Batch, meter: &mut Meter) -> Result<()> {
        self.engine.observe(batch, meter)
    }

    /// What the last `forward` gave.
    pub fn scores(&self) -> TargetValues<'_> {
        TargetValues((0..self.outputs).map(|index| self.engine.output(index)).collect())
    }
}

/// For each target, its values and how many of them each row has.
pub(super) struct TargetValues<'a>(Vec<(&'a [f32], usize)>);

impl TargetValues<'_> {
    pub fn of_row(&self, row: usize) -> impl Iterator<Item = &[f32]> {
        self.0.iter().map(move |&(values, width)| &values[row * width..][..width])
    }

    /// Appends the row's line: tabs between targets, and commas within a vector.
    pub fn print(&self, row: usize, out: &mut Vec<u8>) {
        for target in self.of_row(row) {
            for &value in target {
                decimal::print(value, out);
                out.push(b',');
            }
            out.pop();
            out.push(b'\t');
        }
        out.pop();
        out.push(b'\n');
    }
}
