//! The two layers whose inner product is the score, and the vectors that one of them gives for some data.

use crate::batch::Batch;
use crate::data::{BatchReader, DataSource, ReadOptions, Schema};
use crate::error::{Error, Result};
use crate::math::nearest::MAX_MAGNITUDE;
use crate::model::Weights;
use crate::net::Graph;
use crate::score::files::{read_options, warn};
use crate::score::scorer::{Scorer, graph_of_targets};
use crate::score::unknown_ids::SAMPLED_ROWS;
use crate::team::Team;

/// The names that the `two-tower` preset gives its towers.
const USUAL_NAMES: [&str; 2] = ["query_vector", "item_vector"];

/// Gets a batch's vectors, and each row's text of the kept columns.
type TakeBatch<'a> = dyn FnMut(&[f32], &[&[u8]]) -> Result<bool> + 'a;

pub(super) struct Tower<'a> {
    weights: &'a Weights,
    graph: Graph,
    scorer: Scorer,
}

impl<'a> Tower<'a> {
    /// The queries' tower and the items'. `targets` is empty, or names both.
    pub fn pair(weights: &'a Weights, targets: &[String], team: &Team) -> Result<[Self; 2]> {
        let names = match targets {
            [] => default_targets(weights.graph())?,
            [query, item] => [query.clone(), item.clone()],
            _ => return Err(Error::input("--target takes two layers, the query's and then the item's")),
        };
        let tower = |name: &String| -> Result<Self> {
            let graph = graph_of_targets(weights, std::slice::from_ref(name))?;
            Ok(Self { weights, scorer: Scorer::new(weights, &graph, team)?, graph })
        };
        let (query, item) = (tower(&names[0])?, tower(&names[1])?);
        if query.dim() != item.dim() {
            return Err(Error::input(format!(
                "an inner product needs vectors of one size, but `{}` has {} numbers and `{}` has {}; \
                 name two layers of equal width in --target",
                names[0],
                query.dim(),
                names[1],
                item.dim()
            )));
        }
        Ok([query, item])
    }

    pub fn dim(&self) -> usize {
        self.scorer.scores().values[0].1
    }

    /// Reads on while `take` says so.
    pub fn read(
        mut self,
        source: &DataSource,
        keep: Vec<String>,
        team: &Team,
        take: &mut TakeBatch<'_>,
    ) -> Result<()> {
        let options = read_options(&self.scorer);
        let mut reader = open(Schema { keep, ..self.graph.schema() }, source, options, team)?;
        let (mut batch, mut rows_before) = (Batch::default(), 0);
        while reader.next_rows(&mut batch)? {
            self.scorer.forward(self.weights, &batch, SAMPLED_ROWS)?;
            let scores = self.scorer.scores();
            let (vectors, dim) = scores.values[0];
            if let Some(at) = vectors.iter().position(|value| value.is_nan() || value.abs() > MAX_MAGNITUDE) {
                return Err(Error::input(format!(
                    "row {}: `{}` holds {:e}, which is too large for an inner product; look for a huge number in the row",
                    rows_before + at / dim + 1,
                    scores.names[0],
                    vectors[at]
                )));
            }
            if !take(vectors, &kept_rows(&batch))? {
                return Ok(());
            }
            rows_before += batch.rows;
        }
        warn(&mut self.scorer, reader.position().skipped_rows());
        Ok(())
    }
}

fn default_targets(graph: &Graph) -> Result<[String; 2]> {
    let inputs_of = |call: &str| {
        let (_, node) = graph.nodes().find(|(_, node)| node.call == call)?;
        let [query, item] = ["u", "v"].map(|name| node.arguments.get(name).node());
        Some([query?, item?].map(|node| graph.node(node).name.clone()))
    };
    let has_layer = |name: &&str| graph.nodes().any(|(_, node)| node.name == *name);
    let by_name = || USUAL_NAMES.iter().all(has_layer).then(|| USUAL_NAMES.map(String::from));
    inputs_of("in_batch_softmax").or_else(|| inputs_of("recall")).or_else(by_name).ok_or_else(|| {
        Error::input(
            "the model has no in_batch_softmax or recall to take the two vectors from; \
             name the query's layer and the item's, as in --target user_vector,item_vector",
        )
    })
}

/// A file without a header may have all of the net's columns, or only those that are read.
pub(super) fn open(
    schema: Schema,
    source: &DataSource,
    options: ReadOptions,
    team: &Team,
) -> Result<BatchReader> {
    let label_columns = [&schema.label_columns[..], &schema.layout.columns].concat();
    BatchReader::alone(Schema { label_columns, ..schema }, source, options, team)
}

/// Each row's kept cells, with a tab after each.
pub(super) fn kept_rows(batch: &Batch) -> Vec<&[u8]> {
    let mut rows: Vec<&[u8]> = batch.kept.split(|&byte| byte == b'\n').collect();
    rows.resize(batch.rows, &[]);
    rows
}
