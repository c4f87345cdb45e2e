//! The `rank` preset: a network that learns to order each query's rows.

use super::column_type::{ColumnType, Scale};
use super::features::Features;
use super::hyperparameters::Hyperparameters;
use super::inputs::InputStatements;
use super::label::{LabelColumn, LabelType};
use super::preset::{importance, skipped};
use super::queries::Queries;
use super::statistics::{Moments, signed_log1p};
use super::text::list;
use crate::data::{Column, DataLayout, Format};
use crate::net::spell;

/// libsvm's features are a vector if they are at most so many, and a row has at least this share of them.
const MAX_VECTOR_SIZE: usize = 4096;
const MIN_DENSITY: f64 = 0.05;
/// Later rows may have features that the sample lacks, and a vector refuses an index beyond its size.
const SPARE_FEATURES: usize = 8;
const LARGEST_PLAIN_VALUE: f64 = 20.0;

/// In ranking data, libsvm's features are mostly measures on all scales, so each needs a scale of its own.
pub(super) fn read_as_vector(layout: &DataLayout, rows: usize, features: &mut Features<'_>) {
    for feature in features.used.iter_mut().filter(|_| layout.format == Format::Libsvm) {
        if let Some(scales) = scales(feature.column, rows) {
            feature.kind = ColumnType::Vector { scales };
        }
    }
}

fn scales(column: &Column, rows: usize) -> Option<Vec<Scale>> {
    let indices: Vec<usize> =
        column.texts.iter().map(|(text, _)| text.parse().ok()).collect::<Option<_>>()?;
    let size = indices.iter().max().filter(|&&last| last < MAX_VECTOR_SIZE)? + 1;
    if column.values.is_empty() || (column.entries.len() as f64) < MIN_DENSITY * rows as f64 * size as f64 {
        return None;
    }
    let log1p = column.values.iter().any(|&value| f64::from(value.abs()) > LARGEST_PLAIN_VALUE);
    let mut values = vec![Vec::new(); size + SPARE_FEATURES];
    for entry in column.entries.iter().filter(|entry| entry.value != 0.0) {
        let value = f64::from(entry.value);
        values[indices[entry.text as usize]].push(if log1p { signed_log1p(value) } else { value });
    }
    let scale = |values: &Vec<f64>| {
        let zeros = std::iter::repeat_n(0.0, rows.saturating_sub(values.len()));
        let Moments { mean, std } = Moments::of(values.iter().copied().chain(zeros));
        // A rare feature has a small deviation, which would make it huge where it occurs.
        let is_rare = 2 * values.len() < rows;
        let typical = Moments::of(values.iter().map(|value| value.abs())).mean;
        let std = if is_rare { std.max(typical / 2.0) } else { std };
        Scale {
            log1p,
            moments: Moments { mean, std: if std > 1e-6 * mean.abs().max(1e-24) { std } else { 1.0 } },
        }
    };
    Some(values.iter().map(scale).collect())
}

/// All of the net from its label to its `defaults`.
pub(super) fn write(
    target: &LabelColumn,
    queries: &Queries<'_>,
    features: &Features<'_>,
    settings: &Hyperparameters,
) -> String {
    let mut text = match target.kind {
        LabelType::Quantity => {
            format!("# Grades: the higher, the better.\ny = label({})\n", spell(&target.column))
        }
        _ => target.statement(),
    };
    text += "\n# Adjacent rows that agree in this column are one query, which must fit in a batch. --group names another.\n";
    text += &format!("query = ids({})\n\n", spell(&queries.column.name));
    let inputs = InputStatements::new(&features.used.iter().collect::<Vec<_>>(), "");
    let (ids, mut parts) = (inputs.ids(), inputs.numbers.clone());
    text += &(skipped(features) + &inputs.text);
    if !ids.is_empty() {
        text += &format!("vectors = {}\n", settings.embedding(&list(&ids)));
        parts.insert(0, "vectors".into());
    }
    let (importance, weight) = importance(features);
    text += &format!(
        "hidden = {}\nscore = {}\n{importance}",
        settings.network(&list(&parts)),
        settings.head("hidden", &inputs)
    );
    text += &format!(
        "\noutput(score)\nminimize(rank_loss(score, y, query{weight}), {})\n",
        settings.dense_optimizer()
    );
    text + &format!("metric(ndcg(score, y, query, k=10{weight}))\n") + &settings.statement()
}
