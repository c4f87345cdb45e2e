//! Counts, column by column, the ids that a model has no row for.

use std::collections::{HashMap, HashSet};

use crate::batch::{Batch, BatchWeights};
use crate::math::Rule;
use crate::net::{Graph, listed};

/// So many rows of each batch are enough for a warning.
pub(super) const SAMPLED_ROWS: usize = 64;
/// Fewer ids say too little about a column.
const MIN_IDS: u64 = 10;

#[derive(Clone)]
pub(crate) struct UnknownIds {
    inputs: Vec<CountedInput>,
    columns: Vec<ColumnCounts>,
}

#[derive(Clone)]
pub(super) struct ColumnCounts {
    pub name: String,
    pub ids: u64,
    pub unknown: u64,
    is_reported: bool,
}

/// An id input, as the first table that reads it finds it.
#[derive(Clone)]
struct CountedInput {
    /// Its index in the schema.
    input: usize,
    table: usize,
    /// Its place among the table's inputs.
    place: usize,
    /// For each bag of a row, its index in `columns`.
    columns: Vec<usize>,
}

impl UnknownIds {
    pub(super) fn new(graph: &Graph) -> Self {
        Self::of_tables(graph, |_| true)
    }

    /// For `count_zero_rows`. It leaves out the tables in which a known row may be zeros.
    pub fn in_training(graph: &Graph) -> Self {
        let tables = graph.spec(0).tables;
        Self::of_tables(graph, |table| match tables[table].optimizer.rule {
            Rule::Ftrl { l1, .. } => l1 <= 0.0,
            rule => rule != Rule::Frequency,
        })
    }

    /// A trainer knows an unknown id only by the zeros that the servers send for it.
    pub fn count_zero_rows(&mut self, batch: &Batch, weights: &BatchWeights) {
        self.count(batch, SAMPLED_ROWS, |table, key| {
            let dim = weights.tables[table].len() / batch.keys[table].len();
            weights.tables[table][key * dim..][..dim].iter().all(|&weight| weight == 0.0)
        });
    }

    /// Only the tables that `counts` accepts, by their index, are looked at.
    fn of_tables(graph: &Graph, counts: impl Fn(usize) -> bool) -> Self {
        let (names, places) = (graph.id_columns(), graph.input_places());
        let nodes: HashMap<usize, usize> = names.keys().map(|&node| (places[node], node)).collect();
        let mut looked_up = Vec::new();
        for (table, inputs) in graph.schema().tables.iter().enumerate().filter(|&(table, _)| counts(table)) {
            looked_up.extend(inputs.iter().enumerate().map(|(place, &input)| (input, table, place)));
        }
        let all: HashSet<&str> = looked_up
            .iter()
            .flat_map(|(input, ..)| &names[&nodes[input]])
            .map(|it| it.name.as_str())
            .collect();
        let (mut counted, mut seen, mut indices) =
            (Self { inputs: Vec::new(), columns: Vec::new() }, HashSet::new(), HashMap::new());
        for (input, table, place) in looked_up {
            // Most pairs of two known ids are new, so a cross counts only if its sides do not.
            let mut sides =
                graph.node(nodes[&input]).arguments.nodes().flat_map(|side| &names[&side]).peekable();
            if !seen.insert(input) || sides.peek().is_some() && sides.all(|side| all.contains(&*side.name)) {
                continue;
            }
            let columns = names[&nodes[&input]].iter().map(|column| {
                *indices.entry(&column.name).or_insert_with(|| {
                    let name = column.name.clone();
                    counted.columns.push(ColumnCounts { name, ids: 0, unknown: 0, is_reported: false });
                    counted.columns.len() - 1
                })
            });
            counted.inputs.push(CountedInput { input, table, place, columns: columns.collect() });
        }
        counted
    }

    /// Counts up to `most_rows` evenly spaced rows. `is_unknown` takes a table and an index among its keys.
    pub(super) fn count(
        &mut self,
        batch: &Batch,
        most_rows: usize,
        is_unknown: impl Fn(usize, usize) -> bool,
    ) {
        for CountedInput { input, table, place, columns } in &self.inputs {
            let (ends, keys) = (&batch.ids[*input].ends, &batch.lookups[*table].key_indices[*place]);
            // Where bags have no ends, each holds one id.
            let start = |bag: usize| if ends.is_empty() || bag == 0 { bag } else { ends[bag - 1] as usize };
            for row in (0..batch.rows).step_by(batch.rows.div_ceil(most_rows).max(1)) {
                for (bag, &column) in (row * columns.len()..).zip(columns) {
                    let (ids, counts) = (&keys[start(bag)..start(bag + 1)], &mut self.columns[column]);
                    counts.ids += ids.len() as u64;
                    counts.unknown +=
                        ids.iter().filter(|&&key| is_unknown(*table, key as usize)).count() as u64;
                }
            }
        }
    }

    pub(super) fn columns(&self) -> &[ColumnCounts] {
        &self.columns
    }

    pub(super) fn clear(&mut self) {
        self.columns.iter_mut().for_each(|it| (it.ids, it.unknown, it.is_reported) = (0, 0, false));
    }

    /// Moves the counts of `other`, which was made for the same graph, into these.
    pub(super) fn take_from(&mut self, other: &mut Self) {
        for (mine, theirs) in self.columns.iter_mut().zip(&mut other.columns) {
            mine.ids += std::mem::take(&mut theirs.ids);
            mine.unknown += std::mem::take(&mut theirs.unknown);
        }
    }

    /// Names the columns whose ids are mostly unknown, each only once.
    pub fn warning(&mut self) -> Option<String> {
        let mut named = Vec::new();
        for ColumnCounts { name, ids, unknown, is_reported } in &mut self.columns {
            if *ids >= MIN_IDS && 2 * *unknown > *ids && !std::mem::replace(is_reported, true) {
                named.push(format!("column {name:?} ({}%)", 100 * *unknown / *ids));
            }
        }
        (!named.is_empty()).then(|| {
            format!(
                "most ids are unknown to the model in {}, and score as zeros. \
                 Unless they are new, check that they are spelled as in training, and stand in the same column",
                listed(named)
            )
        })
    }
}
