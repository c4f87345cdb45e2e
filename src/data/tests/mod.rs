//! Readers on real files. Chunks and the size from which files are cut by range are small in these builds.

mod changes;
mod formats;
mod groups;
mod limits;
mod passes;
mod ranges;
mod sampling;
mod side_files;
mod sources;
mod tables;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use super::*;
use crate::batch::Batch;
use crate::error::Result;
use crate::math::{hash, random};
use crate::team::Team;

const IN_ORDER: ReadOptions = ReadOptions {
    batch_size: 7,
    shuffle_buffer: 0,
    seed: 0,
    pass: 0,
    training: false,
    holdout: Holdout::None,
    saves_memory: false,
    scoring_bytes: None,
};

/// One row of a batch: all its numbers, its bags of keys with their values, its weight and its kept text.
#[derive(Clone, Debug, Default, PartialEq)]
struct Row {
    numbers: Vec<f32>,
    bags: Vec<Vec<(u64, f32)>>,
    weight: Option<f32>,
    kept: String,
}

fn row(numbers: &[f32], bags: &[(&str, &[(&str, f32)])]) -> Row {
    let bag = |&(space, ids): &(&str, &[(&str, f32)])| {
        ids.iter().map(|&(id, value)| (key(space, id), value)).collect()
    };
    Row { numbers: numbers.into(), bags: bags.iter().map(bag).collect(), ..Row::default() }
}

fn key(space: &str, id: &str) -> u64 {
    hash::key(hash::space(space), id.as_bytes())
}

fn rows_of(batch: &Batch) -> Vec<Row> {
    let mut rows = vec![Row::default(); batch.rows];
    let mut kept = batch.kept.split(|&byte| byte == b'\n');
    for (index, row) in rows.iter_mut().enumerate() {
        for numbers in &batch.numbers {
            row.numbers.extend(numbers.chunks(numbers.len() / batch.rows).nth(index).unwrap());
        }
        for bags in &batch.ids {
            let ends =
                if bags.ends.is_empty() { (1..=bags.keys.len() as u32).collect() } else { bags.ends.clone() };
            assert!(
                ends.len() % batch.rows == 0
                    && (bags.values.is_empty() || bags.values.len() == bags.keys.len())
            );
            let width = ends.len() / batch.rows;
            for bag in index * width..(index + 1) * width {
                let ids = bag.checked_sub(1).map_or(0, |before| ends[before] as usize)..ends[bag] as usize;
                row.bags.push(
                    ids.map(|id| (bags.keys[id], bags.values.get(id).copied().unwrap_or(1.0))).collect(),
                );
            }
        }
        row.weight = batch.sample_weights.get(index).copied();
        row.kept = String::from_utf8_lossy(kept.next().unwrap_or_default()).into();
    }
    rows
}

fn names(list: &str) -> Vec<String> {
    list.split_whitespace().map(Into::into).collect()
}

fn label(column: &str) -> Label {
    Label {
        column: column.into(),
        positive: vec![],
        negative: vec![],
        role: LabelRole::Binary,
        may_be_missing: false,
    }
}

fn numbers(columns: &str) -> Numbers {
    Numbers { columns: names(columns), size: 1, log1p: false, mean: vec![], std: vec![] }
}

fn ids(columns: &str) -> HashedIds {
    HashedIds { columns: names(columns), ..HashedIds::default() }
}

/// Reads the label `label` and these numbers and ids.
fn schema(format: Format, columns: &str, number_columns: &str, id_columns: &str) -> Schema {
    let numbers = Some(NumberInput::Numbers(numbers(number_columns))).filter(|_| !number_columns.is_empty());
    Schema {
        layout: DataLayout { format, columns: names(columns), ..DataLayout::default() },
        numbers: [NumberInput::Label(label("label"))].into_iter().chain(numbers).collect(),
        ids: vec![IdInput::Ids(ids(id_columns))],
        tables: vec![vec![0]],
        label_columns: names("label"),
        ..Schema::default()
    }
}

fn for_scoring(schema: &Schema) -> Schema {
    Schema { numbers: schema.numbers[1..].into(), ..schema.clone() }
}

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        path
    }

    fn source(&self, patterns: &str) -> DataSource {
        let patterns =
            patterns.split(' ').map(|name| self.0.path().join(name).to_str().unwrap().into()).collect();
        DataSource { patterns, ..DataSource::default() }
    }
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn open(
    schema: &Schema,
    plan: &ReadPlan,
    options: ReadOptions,
    position: &Position,
    threads: usize,
) -> BatchReader {
    BatchReader::open(Arc::new(schema.clone()), plan, options, position, &Team::new(threads)).unwrap()
}

/// The batches until the reader ends or is idle.
fn drain(reader: &mut BatchReader) -> Result<Vec<Vec<Row>>> {
    let (mut batch, mut batches) = (Batch::default(), Vec::new());
    while reader.next(&mut batch)? == Next::Rows {
        batches.push(rows_of(&batch));
    }
    assert_eq!((batch.rows, batch.keys.iter().map(Vec::len).sum()), (0, 0));
    Ok(batches)
}

fn read_source(schema: &Schema, source: &DataSource) -> Result<Vec<Row>> {
    let plan = ReadPlan::alone(source, &schema.layout)?;
    Ok(drain(&mut open(schema, &plan, IN_ORDER, &Position::default(), 1))?.concat())
}

fn read(schema: &Schema, bytes: impl AsRef<[u8]>) -> Result<Vec<Row>> {
    let folder = Folder::new();
    folder.write("data", bytes);
    read_source(schema, &folder.source("data"))
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, parts: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), crate::ErrorKind::Input);
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}\nlacks one of {parts:?}");
}

/// Seeded choices.
struct Dice(u64, u64);

impl Dice {
    fn new(seed: u64) -> Self {
        Self(hash::mix(seed), 0)
    }

    fn below(&mut self, bound: usize) -> usize {
        self.1 += 1;
        random::below(self.0, self.1, bound as u64) as usize
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// Rows that carry their own number, for `counted_schema`.
fn counted(rows: std::ops::Range<usize>) -> String {
    rows.map(|row| format!("{}\t{row}\t{:x}\n", row % 2, row * row)).collect()
}

fn counted_schema() -> Schema {
    schema(Format::Tsv, "label n id", "n", "id")
}

fn counts(rows: &[Row]) -> Vec<usize> {
    rows.iter().map(|row| row.numbers[1] as usize).collect()
}
