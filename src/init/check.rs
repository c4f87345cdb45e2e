//! What `check` says of a net, and of data as that net reads it.

use std::collections::{HashMap, HashSet};

use super::leak::warn_of_leak;
use super::request::find_column;
use super::statistics::Moments;
use super::text::short;
use crate::batch::Batch;
use crate::data::{
    self, BatchReader, Column, DataSource, IdInput, LabelReader, Number, NumberInput, Profile, ReadOptions,
    Schema, folded, quoted,
};
use crate::engine::Engine;
use crate::error::Result;
use crate::math::Precision;
use crate::net::{Graph, aligned};
use crate::options::Options;
use crate::os;
use crate::store::size_text;
use crate::team::Team;

/// Shapes, weights and memory.
pub(crate) fn net(graph: &Graph) -> Result<String> {
    let trained = graph.for_training()?;
    let spec = trained.spec(0);
    spec.check()?;
    let rows = graph.batch_size();
    let engine = Engine::new(&trained, Precision::F32);
    let step_bytes = engine.memory_bytes(rows, true);
    let mut memory = vec![
        ["memory".into(), String::new()],
        [format!("a step of {rows} rows, on each trainer"), size_text(step_bytes)],
        ["dense weights and optimizer state, over all servers".into(), size_text(spec.dense_bytes())],
    ];
    if let bytes @ 1.. = engine.position_bytes(true).saturating_mul(rows as u64) {
        memory.insert(2, ["and for each further position in every row".into(), size_text(bytes)]);
    }
    memory.extend(spec.tables.iter().map(|table| {
        let (ids, rows) = table
            .max_rows
            .map_or(("each million ids".into(), 1_000_000), |rows| (format!("at most {rows} ids"), rows));
        let size = size_text(table.row_bytes().saturating_mul(rows));
        [format!("table {}, {ids}", table.name), format!("{size}, at {} bytes a row", table.row_bytes())]
    }));
    let needed = step_bytes.saturating_add(spec.dense_bytes());
    if let Some(total) = os::total_memory_bytes().filter(|&total| needed > total) {
        log::warn!("training alone takes {}, and this host has {}", size_text(needed), size_text(total));
    }
    Ok(format!("{}\n{}", graph.describe(), aligned(&memory)))
}

/// A line for each column, from a sample of the rows.
pub(crate) fn columns(graph: &Graph, source: &DataSource) -> Result<String> {
    let schema = graph.schema();
    let uses = uses(&schema);
    let mut layout = schema.layout.clone();
    if layout.format.is_table() && layout.columns.is_empty() {
        // Names tell the header from a title, and show the separator.
        layout.columns = uses.iter().map(|(name, _)| name.to_string()).collect();
        layout.header = Some(true);
    }
    // A missing column is better explained by the reader; other faults wait until the profile is out.
    let profile = Profile::read(source, &layout)
        .or_else(|error| data::check_layout(&schema, source, 0).and(Err(error)))?;
    let mut roles_by_name: HashMap<String, Vec<&str>> = HashMap::new();
    for (name, role) in uses {
        roles_by_name.entry(folded(name.as_bytes())).or_default().push(role);
    }
    let mut lines = vec![["column", "read as", "filled", "distinct", "values"].map(String::from)];
    let labels = labels(&schema, &profile);
    // Weights often differ by class, and scoring does not read them.
    let weights = Schema { weights_optional: true, ..schema.clone() }.optional_weights();
    let weights: Vec<String> = weights.iter().map(|name| folded(name.as_bytes())).collect();
    for column in &profile.columns {
        let mut roles = roles_by_name.get(&folded(column.name.as_bytes())).cloned().unwrap_or_default();
        roles.dedup();
        if !roles.is_empty()
            && !roles.contains(&"label")
            && !weights.contains(&folded(column.name.as_bytes()))
        {
            labels.iter().for_each(|labels| warn_of_leak(column, profile.style, labels, None));
        }
        let numbers = column.numbers(profile.style);
        let is_filled =
            |row: &&[data::Entry]| row.iter().any(|entry| numbers[entry.text as usize] != Number::Missing);
        let filled = column.rows().filter(is_filled).count();
        let is_number = roles.iter().any(|role| ["numbers", "buckets", "values"].contains(role));
        lines.push([
            column.name.clone(),
            if roles.is_empty() { "unused".into() } else { roles.join(", ") },
            format!("{:.1}%", 100.0 * filled as f64 / profile.rows as f64),
            column.texts.len().to_string(),
            is_number.then(|| range(column, &numbers)).flatten().unwrap_or_else(|| commonest(column)),
        ]);
    }
    let which = if profile.is_whole() { "all" } else { "a sample of" };
    Ok(format!("{which} {} rows:\n{}", profile.rows, aligned(&lines)))
}

/// Each sampled row's value of the net's first label.
fn labels(schema: &Schema, profile: &Profile) -> Option<Vec<Option<f64>>> {
    let label = schema
        .numbers
        .iter()
        .find_map(|input| if let NumberInput::Label(label) = input { Some(label) } else { None })?;
    let (column, reader) = (
        find_column(profile, &label.column, "").ok()?,
        LabelReader::new(&data::Label { may_be_missing: false, ..label.clone() }),
    );
    let by_text: Vec<_> =
        column.texts.iter().map(|(text, _)| reader.read(text.as_bytes(), profile.style).ok()).collect();
    let mut labels = vec![None; profile.rows];
    column
        .entries
        .iter()
        .for_each(|entry| labels[entry.row as usize] = by_text[entry.text as usize].map(f64::from));
    Some(labels)
}

/// Each column that the net reads, and as what.
fn uses(schema: &Schema) -> Vec<(&String, &'static str)> {
    let mut uses = Vec::new();
    for input in &schema.numbers {
        match input {
            NumberInput::Label(label) => uses.push((&label.column, "label")),
            NumberInput::Numbers(numbers) => {
                uses.extend(numbers.columns.iter().map(|name| (name, "numbers")))
            }
        }
    }
    for input in &schema.ids {
        match input {
            IdInput::Ids(ids) => {
                let role = if ids.ngrams.is_some() { "words" } else { "ids" };
                uses.extend(ids.columns.iter().map(|name| (name, role)));
                uses.extend(ids.values.iter().map(|name| (name, "values")));
            }
            IdInput::Buckets { columns, .. } => uses.extend(columns.iter().map(|name| (name, "buckets"))),
            IdInput::Times(times) => uses.extend(times.columns.iter().map(|name| (name, "time"))),
            IdInput::Cross(..) => {}
        }
    }
    uses
}

fn range(column: &Column, numbers: &[Number]) -> Option<String> {
    let values = || column.entries.iter().filter_map(|entry| numbers[entry.text as usize].value());
    let (least, most) = (values().reduce(f64::min)?, values().reduce(f64::max)?);
    let Moments { mean, std } = Moments::of(values());
    Some(format!("{} to {}, mean {}, std {}", short(least), short(most), short(mean), short(std)))
}

fn commonest(column: &Column) -> String {
    let share = |count| 100.0 * count as f64 / column.entries.len() as f64;
    let texts = column.commonest().into_iter().take(3);
    let shown = texts.map(|(text, count)| format!("{} {:.1}%", quoted(text.as_bytes()), share(count)));
    shown.collect::<Vec<_>>().join(", ")
}

/// Reads every row as training would, and counts each table's ids.
pub(crate) fn rows(graph: &Graph, source: &DataSource, team: &Team) -> Result<String> {
    let spec = graph.spec(0);
    let schema = Schema { sample: None, ..graph.schema() };
    // Only in training must a group fit the net's batch.
    let training = schema.group.is_some();
    let batch_size = if training { graph.batch_size() } else { Options::default().batch_size() };
    let options = ReadOptions { batch_size, training, ..ReadOptions::default() };
    let mut reader = BatchReader::alone(schema, source, options, team)?;
    let (mut batch, mut rows) = (Batch::default(), 0);
    let mut counters: Vec<DistinctCounter> = spec.tables.iter().map(|_| DistinctCounter::default()).collect();
    while reader.next_rows(&mut batch)? {
        rows += batch.rows;
        counters.iter_mut().zip(&batch.keys).for_each(|(counter, keys)| counter.add(keys));
    }
    let mut text =
        format!("the net reads {rows} rows, and skips {} bad ones\n", reader.position().skipped_rows());
    for (table, counter) in spec.tables.iter().zip(counters) {
        let ids = (counter.kept.len() as u64) << counter.halvings;
        let about = if counter.halvings > 0 { "about " } else { "" };
        let bytes = table.row_bytes().saturating_mul(ids.min(table.max_rows.unwrap_or(ids)));
        text += &format!("table {} meets {about}{ids} ids, which take {}\n", table.name, size_text(bytes));
    }
    Ok(text)
}

/// Counts keys in bounded memory. They are hashes, so those that end in k zero bits are 1 in 2^k of all.
#[derive(Default)]
struct DistinctCounter {
    kept: HashSet<u64>,
    halvings: u32,
}

impl DistinctCounter {
    const MAX_KEPT: usize = 1 << 18;

    fn add(&mut self, keys: &[u64]) {
        self.kept.extend(keys.iter().filter(|key| key.trailing_zeros() >= self.halvings));
        while self.kept.len() > Self::MAX_KEPT {
            self.halvings += 1;
            self.kept.retain(|key| key.trailing_zeros() >= self.halvings);
        }
    }
}
