//! `eval`: the loss and the metrics of a model's net, also by slices, and the importance of its columns.

mod importance;
mod results;
mod slices;

use std::fs;
use std::io::Write;
use std::path::Path;

use super::files::{load, read_options, warn};
use super::scorer::Scorer;
use super::unknown_ids::SAMPLED_ROWS;
use crate::batch::Batch;
use crate::data::{BatchReader, DataSource, Position, ReadOptions, ReadPlan, Schema};
use crate::error::{Error, Result};
use crate::metrics::{Meter, MetricCounts};
use crate::model::Weights;
use crate::net::Graph;
use crate::os::{self, AtomicFile};
use crate::store::size_text;
use crate::team::Team;
use importance::{Importance, SummedLoss};
use results::Evaluation;
use slices::{MOST_SLICES, Slices};

pub(crate) struct EvalRequest<'a> {
    pub model: &'a Path,
    pub source: &'a DataSource,
    pub batch_size: Option<usize>,
    pub by: Option<String>,
    pub importance: bool,
    pub report: Option<&'a Path>,
}

pub(crate) fn eval(request: EvalRequest<'_>, team: &Team) -> Result<Evaluation> {
    let EvalRequest { model, source, batch_size, by, report, .. } = request;
    let weights = load(model, source)?;
    let graph = weights.graph().for_model();
    if graph.losses().next().is_none() {
        let message = "this model was exported for its targets alone, without a loss or metrics; \
                       evaluate the run's model.sculler, or export without --target";
        return Err(Error::input(message).at(model.display()));
    }
    let report = report.map(|path| create_report(path).map(|file| (path, file))).transpose()?;
    let scorer = Scorer::new(&weights, &graph, team)?;
    let schema = Schema { weights_optional: true, keep: by.iter().cloned().collect(), ..graph.schema() };
    let mut importance = (request.importance || report.is_some()).then(|| Importance::new(&schema));
    let options = batching(&scorer, &graph, batch_size, importance.is_some())?;
    let plan = ReadPlan::alone(source, &schema.layout)?;
    let mut evaluator = Evaluator { weights: &weights, graph: &graph, scorer, schema, plan, options, team };

    let mut slices = by.as_ref().map(|_| Slices::new(graph.metrics(), None));
    let (counts, bad_rows) = evaluator.read(slices.as_mut(), importance.as_mut())?;
    warn(&mut evaluator.scorer, bad_rows);
    let figures = counts.figures();
    if figures.examples() == 0 {
        return Err(Error::input("the data has no rows; check --data"));
    }
    if let Some(column) = by.as_ref().filter(|_| slices.as_ref().is_some_and(Slices::is_all_empty)) {
        log::warn!("--by: no row has a value in column {column:?}; check its spelling and letter case");
    }
    if let Some(commonest) = slices.as_ref().and_then(Slices::better_choice) {
        let may_reread = evaluator.plan.kind().is_rereadable();
        let which = if may_reread { "commonest" } else { "first" };
        log::warn!("--by: the column has over {MOST_SLICES} values, so all but the {which} share one slice");
        if may_reread {
            evaluator.read(Some(slices.insert(Slices::new(graph.metrics(), Some(commonest)))), None)?;
        }
    }
    let evaluation = Evaluation {
        figures,
        curves: counts.curves(),
        slices: by.zip(slices.map(Slices::figures)),
        importance: importance.map(|it| it.measure(|batch| evaluator.summed_loss(batch))).transpose()?,
    };
    if let Some((path, mut file)) = report {
        let html = evaluation.html(&model.display().to_string(), &source.patterns.join(", "));
        let written = file.write_all(html.as_bytes()).and_then(|()| file.commit());
        written.map_err(|error| Error::failure(format!("cannot write {}: {error}", path.display())))?;
        log::info!("the report is in {}", path.display());
    }
    Ok(evaluation)
}

struct Evaluator<'a> {
    weights: &'a Weights,
    graph: &'a Graph,
    scorer: Scorer,
    schema: Schema,
    plan: ReadPlan,
    options: ReadOptions,
    team: &'a Team,
}

impl Evaluator<'_> {
    /// Scores all the data. Gives its counts, and the number of bad rows.
    fn read(
        &mut self,
        mut slices: Option<&mut Slices>,
        mut importance: Option<&mut Importance>,
    ) -> Result<(MetricCounts, u64)> {
        let mut reader = BatchReader::open(
            self.schema.clone().into(),
            &self.plan,
            self.options,
            &Position::default(),
            self.team,
        )?;
        let (mut meter, mut batch) = (Meter::new(&self.graph.metrics()), Batch::default());
        while reader.next_rows(&mut batch)? {
            self.scorer.forward(self.weights, &batch, SAMPLED_ROWS)?;
            self.scorer.observe(&batch, &mut meter)?;
            if let Some(slices) = &mut slices {
                slices.assign(&batch);
                self.scorer.observe(&batch, &mut slices.meters)?;
            }
            importance.iter_mut().for_each(|importance| importance.offer(&mut batch));
        }
        Ok((meter.take(), reader.position().skipped_rows()))
    }

    fn summed_loss(&mut self, batch: &Batch) -> Result<f64> {
        let mut loss = SummedLoss::default();
        self.scorer.forward(self.weights, batch, 1)?;
        self.scorer.observe(batch, &mut loss).map(|()| loss.0)
    }
}

/// Where results depend on how rows are cut into batches, neither the threads nor the pace of a stream may decide that.
/// A model's net has no `sample` for `training` to apply.
fn batching(
    scorer: &Scorer,
    graph: &Graph,
    batch_size: Option<usize>,
    is_sampled: bool,
) -> Result<ReadOptions> {
    if graph.nodes().any(|(_, node)| matches!(node.call, "in_batch_softmax" | "next_item")) {
        let batch_size = check_fits(scorer, batch_size.unwrap_or(graph.batch_size()))?;
        Ok(ReadOptions { batch_size, training: true, ..ReadOptions::default() })
    } else if is_sampled {
        Ok(ReadOptions { batch_size: importance::BATCH_ROWS, ..ReadOptions::default() })
    } else {
        Ok(read_options(scorer))
    }
}

/// Before the work, so that a wrong path wastes none.
fn create_report(path: &Path) -> Result<AtomicFile> {
    let is_html =
        path.extension().is_some_and(|it| it.eq_ignore_ascii_case("html") || it.eq_ignore_ascii_case("htm"));
    let refuse = |problem: String| Error::input(problem).at(format_args!("--report {}", path.display()));
    if !is_html && fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0) {
        return Err(refuse(
            "this would replace a file that is no page; give a name that ends in .html".into(),
        ));
    }
    AtomicFile::create(path).map_err(|error| refuse(format!("cannot write it: {error}")))
}

fn check_fits(scorer: &Scorer, rows: usize) -> Result<usize> {
    let needed = scorer.memory_bytes(rows);
    match os::total_memory_bytes().filter(|&memory| needed > memory / 2) {
        None => Ok(rows),
        Some(memory) => Err(Error::input(format!(
            "a batch of {rows} rows takes {}, which is over half of the {} of memory; use a smaller --batch-size",
            size_text(needed),
            size_text(memory)
        ))),
    }
}
