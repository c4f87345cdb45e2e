//! `predict`: one pass over some data, in its order. `eval` loads and reads in the same way.

use std::io::{self, Write};
use std::path::Path;

use super::scorer::{Scorer, graph_of_targets};
use super::targets::TargetValues;
use super::unknown_ids::SAMPLED_ROWS;
use crate::batch::Batch;
use crate::data::{BatchReader, DataSource, ReadOptions, Schema};
use crate::error::{Error, Result};
use crate::math::scan;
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
    let options = read_options(&scorer);
    let mut reader = BatchReader::alone(Schema { keep, ..graph.schema() }, source, options, team)?;
    let mut batch = Batch::default();
    let mut texts = vec![Vec::new(); team.threads()];
    let (mut rows_before, mut unscored) = (0, 0);
    while reader.next_rows(&mut batch)? {
        scorer.forward(&weights, &batch, SAMPLED_ROWS)?;
        let scores = scorer.scores();
        let (mut end, mut outcome) = (batch.rows, Ok(()));
        for row in
            (0..if scores.are_finite() { 0 } else { batch.rows }).filter(|&row| scores.check(row).is_err())
        {
            unscored += 1;
            if unscored + reader.position().skipped_rows() > source.max_bad_rows {
                let place = format!("row {} of the data", rows_before + row + 1);
                (end, outcome) = (row, scores.check(row).map_err(|error| error.at(place)));
                break;
            }
        }
        print(&batch, end, &scores, team, &mut texts);
        if let Err(error) = texts.iter().try_for_each(|text| out.write_all(text)) {
            return Ok(Err(error));
        }
        outcome?;
        rows_before += batch.rows;
    }
    warn(&mut scorer, unscored + reader.position().skipped_rows());
    Ok(out.flush())
}

/// Each text gets an equal run of the first `rows`. A row whose score is not finite has no line.
fn print(batch: &Batch, rows: usize, scores: &TargetValues<'_>, team: &Team, texts: &mut [Vec<u8>]) {
    let kept_ends: Vec<usize> = scan::positions(&batch.kept, *b"\n").collect();
    let (share, are_finite) = (rows.div_ceil(texts.len()), scores.are_finite());
    team.each(texts, |part, slot| {
        // The slots share a cache line, so each thread works on a vector of its own.
        let mut text = std::mem::take(slot);
        text.clear();
        for row in part * share..rows.min((part + 1) * share) {
            if !are_finite && scores.check(row).is_err() {
                continue;
            }
            if let Some(&end) = kept_ends.get(row) {
                let start = row.checked_sub(1).map_or(0, |before| kept_ends[before] + 1);
                text.extend_from_slice(&batch.kept[start..end]);
            }
            scores.print(row, &mut text);
        }
        *slot = text;
    });
}

pub(super) fn load(model: &Path, source: &DataSource) -> Result<Weights> {
    if source.patterns.is_empty() {
        return Err(Error::input("--data is needed: a file, a folder, a glob, or - for standard input"));
    }
    Ok(ModelFiles::load_for(model, source.file_bytes())?.1)
}

/// A batch is bounded in ids too, since each may bring a long row of its table.
pub(super) fn read_options(scorer: &Scorer) -> ReadOptions {
    let scoring_bytes = Some((scorer.batch_ids() * size_of::<u64>()) as u64);
    ReadOptions { batch_size: scorer.batch_rows(), scoring_bytes, ..ReadOptions::default() }
}

pub(super) fn warn(scorer: &mut Scorer, bad_rows: u64) {
    if bad_rows > 0 {
        log::warn!("left out {bad_rows} bad rows");
    }
    scorer.checks.warnings().iter().for_each(|warning| log::warn!("{warning}"));
}
