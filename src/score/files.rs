//! `predict` and `eval`: one pass over some data, in its order.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use super::scorer::{Scorer, Scores};
use crate::batch::Batch;
use crate::data::{Next, Plan, Position, ReadOptions, Reader, Schema, Source};
use crate::error::{Error, Result};
use crate::metrics::{Figures, Meter};
use crate::model::Weights;
use crate::team::Team;

/// A row's score does not depend on its batch, so these affect only speed and memory.
const BATCH_ROWS_A_THREAD: usize = 512;
const MAX_BATCH_ROWS: usize = 8192;

/// Writes one line a row. The inner error is that of `out`, which the caller judges.
pub(crate) fn predict(
    model: &Path,
    source: &Source,
    targets: &[String],
    keep: Vec<String>,
    team: &Team,
    out: &mut dyn Write,
) -> Result<io::Result<()>> {
    let mut scorer = Scorer::of_targets(Weights::load(model)?, targets, team)?;
    let mut reader = open(Schema { keep, ..scorer.graph.schema() }, source, team)?;
    let mut batch = Batch::default();
    let mut texts = vec![Vec::new(); team.threads()];
    while next(&mut reader, &mut batch)? {
        scorer.forward(&batch)?;
        print(&batch, &scorer.scores(), team, &mut texts);
        if let Err(error) = texts.iter().try_for_each(|text| out.write_all(text)) {
            return Ok(Err(error));
        }
    }
    Ok(out.flush())
}

/// Each text gets an equal run of the rows.
fn print(batch: &Batch, scores: &Scores<'_>, team: &Team, texts: &mut [Vec<u8>]) {
    let kept: Vec<&[u8]> = batch.kept.split(|&byte| byte == b'\n').collect();
    let share = batch.rows.div_ceil(texts.len());
    team.each(texts, |part, slot| {
        // The slots share a cache line, so each thread works on a vector of its own.
        let mut text = std::mem::take(slot);
        text.clear();
        for row in part * share..batch.rows.min((part + 1) * share) {
            text.extend_from_slice(kept.get(row).copied().unwrap_or_default());
            scores.print(row, &mut text);
        }
        *slot = text;
    });
}

/// The loss and the metrics of the model's net.
pub(crate) fn eval(model: &Path, source: &Source, team: &Team) -> Result<Figures> {
    let weights = Weights::load(model)?;
    let graph = weights.graph().for_model();
    if graph.losses().next().is_none() {
        let message = "this model was exported for its targets alone, without a loss or metrics; \
                       evaluate the run's model.sculler, or export without --target";
        return Err(Error::input(message).at(model.display()));
    }
    let mut reader = open(graph.schema(), source, team)?;
    let mut meter = Meter::new(&graph.metrics());
    let mut scorer = Scorer::new(weights, graph, team)?;
    let mut batch = Batch::default();
    while next(&mut reader, &mut batch)? {
        scorer.forward(&batch)?;
        scorer.observe(&batch, &mut meter)?;
    }
    let figures = meter.take().figures();
    if figures.examples() == 0 {
        return Err(Error::input("the data has no rows; check --data"));
    }
    Ok(figures)
}

fn open(schema: Schema, source: &Source, team: &Team) -> Result<Reader> {
    if source.patterns.is_empty() {
        return Err(Error::input("--data is needed: a file, a folder, a glob, or - for standard input"));
    }
    let plan = Plan::alone(source, &schema.layout)?;
    let batch_size = (BATCH_ROWS_A_THREAD * team.threads()).min(MAX_BATCH_ROWS);
    let options = ReadOptions { batch_size, ..ReadOptions::default() };
    Reader::open(Arc::new(schema), &plan, options, &Position::default(), team)
}

/// Waits for the next rows, and tells whether there were any.
fn next(reader: &mut Reader, batch: &mut Batch) -> Result<bool> {
    loop {
        match reader.next(batch)? {
            Next::Rows => return Ok(true),
            Next::Idle => {}
            Next::End => break,
        }
    }
    let skipped = reader.position().skipped_rows();
    if skipped > 0 {
        log::warn!("left out {skipped} bad rows");
    }
    Ok(false)
}
