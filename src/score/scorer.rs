//! Runs a saved model over batches. Every way of scoring goes through here, so all give the same digits.

use std::io::Write;

use crate::batch::{Batch, Values};
use crate::engine::{Engine, Mode};
use crate::error::{Error, Result};
use crate::math::Precision;
use crate::metrics::Meter;
use crate::model::{View, Weights};
use crate::net::Graph;
use crate::team::Team;

pub(super) struct Scorer {
    pub weights: Weights,
    pub graph: Graph,
    view: View,
    engine: Engine,
    values: Values,
    outputs: usize,
    team: Team,
}

impl Scorer {
    /// `graph` was pruned from that of the weights.
    pub fn new(weights: Weights, graph: Graph, team: &Team) -> Result<Self> {
        let view = weights.select(&graph)?;
        let values = Values { dense: weights.dense(&view), tables: Vec::new() };
        let mut engine = Engine::new(&graph, Precision::F32);
        engine.load(team, &values.dense);
        Ok(Self { outputs: graph.outputs().len(), weights, graph, view, engine, values, team: team.clone() })
    }

    /// Computes only these layers, or the net's outputs if there are none.
    pub fn of_targets(weights: Weights, targets: &[String], team: &Team) -> Result<Self> {
        let (graph, notes) = weights.graph().for_targets(targets, None)?;
        if graph.outputs().is_empty() {
            return Err(Error::input("the model's net has no output(...); name a layer with --target"));
        }
        notes.iter().for_each(|note| log::warn!("{note}"));
        Self::new(weights, graph, team)
    }

    pub fn forward(&mut self, batch: &Batch) -> Result<()> {
        self.weights.fill(&self.view, &self.team, &batch.keys, &mut self.values)?;
        self.engine.forward(&self.team, batch, &self.values, Mode::Score);
        Ok(())
    }

    pub fn observe(&mut self, batch: &Batch, meter: &mut Meter) -> Result<()> {
        self.engine.observe(batch, meter)
    }

    /// What the last `forward` gave.
    pub fn scores(&self) -> Scores<'_> {
        Scores((0..self.outputs).map(|index| self.engine.output(index)).collect())
    }
}

/// For each target, its values and how many of them each row has.
pub(super) struct Scores<'a>(Vec<(&'a [f32], usize)>);

impl Scores<'_> {
    pub fn of_row(&self, row: usize) -> impl Iterator<Item = &[f32]> {
        self.0.iter().map(move |&(values, width)| &values[row * width..][..width])
    }

    /// Appends the row's line: tabs between targets, and commas within a vector.
    /// Each number has the fewest digits that read back as the same `f32`.
    pub fn print(&self, row: usize, out: &mut Vec<u8>) {
        for target in self.of_row(row) {
            for value in target {
                let _ = write!(out, "{value},");
            }
            out.pop();
            out.push(b'\t');
        }
        out.pop();
        out.push(b'\n');
    }
}
