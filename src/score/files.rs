//! `predict` and `eval`: one pass over some data, in its order.

use std::io::{self, Write};
use std::path::Path;

use super::scorer::{Scorer, TargetValues, graph_of_targets};
use crate::batch::Batch;
use crate::data::{BatchReader, DataSource, ReadOptions, Schema};
use crate::error::{Error, Result};
use crate::math::scan;
use crate::metrics::{Figures, Meter};
use crate::model::{ModelFiles, Weights};
use crate::team::Team;

/// Writes one line a row. The inner error is that of `out`, which the caller judges.
pub(crate) fn predict(
    model: &Path,
    source: &DataSource,
    targets: &[String],
    keep: Vec<String>,
    team: &Team,
    out: &mut dyn Write,
) -> Result<io::Result<()>> {
    let weights = load(model, source)?;
    let graph = graph_of_targets(&weights, targets)?;
    let mut scorer = Scorer::new(&weights, &graph, team)?;
    let options = ReadOptions { batch_size: scorer.batch_rows(), ..ReadOptions::default() };
    let mut reader = BatchReader::alone(Schema { keep, ..graph.schema() }, source, options, team)?;
    let mut batch = Batch::default();
    let mut texts = vec![Vec::new(); team.threads()];
    while next(&mut reader, &mut batch)? {
        scorer.forward(&weights, &batch)?;
        print(&batch, &scorer.scores(), team, &mut texts);
        if let Err(error) = texts.iter().try_for_each(|text| out.write_all(text)) {
            return Ok(Err(error));
        }
    }
    Ok(out.flush())
}

/// Each text gets an equal run of the rows.
fn print(batch: &Batch, scores: &TargetValues<'_>, team: &Team, texts: &mut [Vec<u8>]) {
    let kept_ends: Vec<usize> = scan::positions(&batch.kept, *b"\n").collect();
    let share = batch.rows.div_ceil(texts.len());
    team.each(texts, |part, slot| {
        // The slots share a cache line, so each thread works on a vector of its own.
        let mut text = std::mem::take(slot);
        text.clear();
        for row in part * share..batch.rows.min((part + 1) * share) {
            if let Some(&end) = kept_ends.get(row) {
                let start = row.checked_sub(1).map_or(0, |before| kept_ends[before] + 1);
                text.extend_from_slice(&batch.kept[start..end]);
            }
            scores.print(row, &mut text);
        }
        *slot = text;
    });
}

/// The loss and the metrics of the model's net.
pub(crate) fn eval(
    model: &Path,
    source: &DataSource,
    batch_size: Option<usize>,
    team: &Team,
) -> Result<Figures> {
    let weights = load(model, source)?;
    let graph = weights.graph().for_model();
    if graph.losses().next().is_none() {
        let message = "this model was exported for its targets alone, without a loss or metrics; \
                       evaluate the run's model.sculler, or export without --target";
        return Err(Error::input(message).at(model.display()));
    }
    // An in-batch loss depends on which rows meet, so batches are cut as in training, whatever the
    // threads or the pace of a stream. A model's net has no `sample` for `training` to apply.
    let batch_size = batch_size.unwrap_or(graph.batch_size());
    let options = ReadOptions { batch_size, training: true, ..ReadOptions::default() };
    let mut reader = BatchReader::alone(graph.schema(), source, options, team)?;
    let mut meter = Meter::new(&graph.metrics());
    let mut scorer = Scorer::new(&weights, &graph, team)?;
    let mut batch = Batch::default();
    while next(&mut reader, &mut batch)? {
        scorer.forward(&weights, &batch)?;
        scorer.observe(&batch, &mut meter)?;
    }
    let figures = meter.take().figures();
    if figures.examples() == 0 {
        return Err(Error::input("the data has no rows; check --data"));
    }
    Ok(figures)
}

fn load(model: &Path, source: &DataSource) -> Result<Weights> {
    if source.patterns.is_empty() {
        return Err(Error::input("--data is needed: a file, a folder, a glob, or - for standard input"));
    }
    Ok(ModelFiles::load(model)?.1)
}

/// `BatchReader::next_rows`, with a warning of the bad rows at the end.
fn next(reader: &mut BatchReader, batch: &mut Batch) -> Result<bool> {
    if reader.next_rows(batch)? {
        return Ok(true);
    }
    let skipped = reader.position().skipped_rows();
    if skipped > 0 {
        log::warn!("left out {skipped} bad rows");
    }
    Ok(false)
}
