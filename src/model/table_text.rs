//! `--load-table`: a table's rows from lines of an id, a tab and a vector.

use crate::batch::Batch;
use crate::data::{
    BatchReader, DataLayout, DataSource, Dataset, HashedIds, IdInput, NumberInput, Numbers, ReadOptions,
    Schema,
};
use crate::error::{Error, Result};
use crate::file::{Array, ArrayRole, Block};
use crate::net::{Graph, listed, suggest};
use crate::ops::NodeKind;
use crate::store::Spec;
use crate::team::Team;

const COLUMNS: [&str; 2] = ["id", "vector"];

pub(crate) struct TableText {
    /// The flag, for messages.
    place: String,
    source: DataSource,
    /// Gives an id the key that the net would.
    schema: Schema,
    /// The table, and its number among the parameters.
    array: Array,
    parameter: usize,
}

impl TableText {
    /// `name` is a table or a layer that reads one, followed by `.COLUMN` if it holds several spaces of ids.
    pub fn new(name: &str, source: DataSource, trained: &Graph, spec: &Spec) -> Result<Self> {
        let place = format!("--load-table {name}");
        let (table, ids) = find_ids(name, trained).map_err(|error| error.at(&place))?;
        let is_it = |(_, array): &(usize, Array)| array.role == ArrayRole::Table && array.name == table;
        let (parameter, array) =
            spec.arrays().into_iter().enumerate().find(is_it).expect("a net's spec has its tables");
        let (columns, reading) = (COLUMNS.map(String::from).into(), trained.number_style().reading);
        let vector = vec![COLUMNS[1].into()];
        let numbers =
            Numbers { columns: vector, size: array.dim(), log1p: false, mean: Vec::new(), std: Vec::new() };
        let schema = Schema {
            layout: DataLayout { columns, header: Some(false), reading, ..DataLayout::default() },
            numbers: vec![NumberInput::Numbers(numbers)],
            ids: vec![IdInput::Ids(ids)],
            ..Schema::default()
        };
        Ok(Self { place, source, schema, array, parameter })
    }

    pub fn table(&self) -> &str {
        &self.array.name
    }

    /// Checks the first lines, and gives a text that tells these files from others.
    pub fn fingerprint(&self) -> Result<String> {
        let manifest =
            Dataset::new(&self.source, false, 0).and_then(|data| match data.kind().is_rereadable() {
                true => data.manifest(&self.schema, 0),
                false => {
                    Err(Error::input("the rows are loaded again after a failure, so they must be in a file"))
                }
            });
        Ok(manifest.map_err(|error| error.at(&self.place))?.files.to_string())
    }

    pub fn open(&self, team: &Team) -> Result<TableRows<'_>> {
        let options = ReadOptions { batch_size: self.array.items_per_block(), ..ReadOptions::default() };
        let reader = BatchReader::alone(self.schema.clone(), &self.source, options, team);
        Ok(TableRows { text: self, reader: reader.map_err(|error| error.at(&self.place))?, lines: 0 })
    }
}

pub(crate) struct TableRows<'a> {
    text: &'a TableText,
    reader: BatchReader,
    pub lines: u64,
}

impl TableRows<'_> {
    /// Some rows with fresh optimizer state. Of the lines with one key, the last counts.
    pub fn next(&mut self) -> Result<Option<Block>> {
        let (TableText { place, array, parameter, .. }, mut batch) = (self.text, Batch::default());
        if !self.reader.next_rows(&mut batch).map_err(|error| error.at(place))? {
            if let bad @ 1.. = self.reader.position().skipped_rows() {
                log::warn!("{place}: left out {bad} bad rows");
            }
            return if self.lines > 0 {
                Ok(None)
            } else {
                Err(Error::input("the file has no lines").at(place))
            };
        }
        self.lines += batch.rows as u64;
        let mut rows: Vec<(u64, &[f32])> =
            batch.ids[0].keys.iter().copied().zip(batch.numbers[0].chunks_exact(array.dim())).rev().collect();
        rows.sort_by_key(|row| row.0);
        rows.dedup_by_key(|row| row.0);
        Ok(Some(Block {
            keys: rows.iter().map(|row| row.0).collect(),
            weights: rows.iter().flat_map(|row| row.1).copied().collect(),
            state: vec![0.0; rows.len() * array.state_len()],
            ages: vec![0; if array.has_ages { rows.len() } else { 0 }],
            ..Block::empty(*parameter, 0)
        }))
    }
}

/// The table, and an input that reads the ids of its one space, or those of the column in `name`.
fn find_ids(name: &str, graph: &Graph) -> Result<(String, HashedIds)> {
    let uses = || graph.layers().filter_map(|(node, layer)| Some((graph.node(node), layer.table.as_ref()?)));
    let table_of = |name: &str| {
        let by_table = uses().find(|(_, used)| used.table.name == name);
        by_table.or_else(|| uses().find(|(node, _)| node.name == name)).map(|(_, used)| &used.table.name)
    };
    let with_column = |(dot, _)| Some((table_of(&name[..dot])?, Some(&name[dot + 1..])));
    let whole = table_of(name).map(|table| (table, None));
    let Some((table, wanted)) = whole.or_else(|| name.rmatch_indices('.').find_map(with_column)) else {
        let tables: Vec<&str> = uses().map(|(_, used)| used.table.name.as_str()).collect();
        let hint = suggest(name, "tables", tables.into_iter());
        return Err(Error::input(format!("the net trains no such table; {hint}")));
    };
    let mut columns: Vec<(&String, HashedIds)> = Vec::new();
    for &node in uses().filter(|(_, used)| used.table.name == *table).flat_map(|(_, used)| &used.ids) {
        let NodeKind::Ids(source) = &graph.node(node).kind else { continue };
        let IdInput::Ids(ids) = &source.input else { continue };
        for column in &ids.columns {
            let (space, read) = (Some(ids.space.as_ref().unwrap_or(column).clone()), vec![COLUMNS[0].into()]);
            columns.push((
                column,
                HashedIds { columns: read, space, buckets: ids.buckets, ..HashedIds::default() },
            ));
        }
    }
    let known = listed(columns.iter().map(|(column, _)| format!("column {column:?}")).collect());
    let fault = match columns.iter().find(|(column, _)| wanted.is_none_or(|wanted| *column == wanted)) {
        Some((_, ids)) if wanted.is_some() || columns.iter().all(|(_, other)| other == ids) => {
            return Ok((table.clone(), ids.clone()));
        }
        Some((first, _)) => format!("keeps apart the ids of {known}; name one, as in {table}.{first}=FILE"),
        None if columns.is_empty() => "is read by no ids(...) or words(...), so its keys have no text".into(),
        None => format!("has no such column, but {known}"),
    };
    Err(Error::input(format!("table {table:?} {fault}")))
}
