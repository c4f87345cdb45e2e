//! Any bytes, in any format, are read without a panic, and two trainers' shares add up to the whole.

use std::io::Write;
use std::sync::Arc;

use crate::batch::Batch;
use crate::data::*;
use crate::{error, team};

/// The first byte picks the format, and the second the net.
pub fn fuzz(input: &[u8]) {
    if let [format, form, text @ ..] = input {
        check(Arc::new(schema(*format, *form)), text);
    }
}

fn schema(format: u8, form: u8) -> Schema {
    use Format::*;
    let format = [Tsv, Csv, Libsvm, Libffm, Vw, Slot, Multislot][usize::from(format) % 7];
    let has = |bit: u8| form >> bit & 1 == 1;
    let [label, x, id] = if format == Libsvm { ["label", "qid", "features"] } else { ["label", "x", "i"] };
    let list = |name: &str, wanted: bool| Vec::from_iter(wanted.then(|| name.to_owned()));
    let columns = if has(0) { Vec::new() } else { [label, x, id].map(String::from).into() };
    let size = 1 + usize::from(has(1));
    let numbers = Numbers { columns: list(x, true), size, log1p: has(2), mean: vec![], std: vec![] };
    let label_input = Label {
        column: label.into(),
        positive: list("y", has(3)),
        negative: vec![],
        role: LabelRole::Binary,
    };
    let split = has(4).then(|| " ".into());
    let ids = Ids { columns: list(id, true), split, space: None, buckets: None, values: list(x, has(5)), log1p: has(5) && has(4) };
    let mut inputs = vec![IdInput::Ids(ids), IdInput::Cross(0, 0)];
    inputs.extend((size == 1).then(|| IdInput::Buckets { columns: list(x, true), edges: vec![vec![1.0]] }));
    let labels = has(6).then_some(NumberInput::Label(label_input));
    Schema {
        layout: Layout { format, columns, value_first: has(7), ..Layout::default() },
        numbers: labels.into_iter().chain([NumberInput::Numbers(numbers)]).collect(),
        ids: inputs,
        tables: vec![vec![0, 1]],
        sample: None,
        label_columns: list(label, true),
        keep: list(id, true),
    }
}

fn check(schema: Arc<Schema>, text: &[u8]) {
    let mut batch = Batch::default();
    if let Ok(mut parser) = LineParser::new(&schema, None) {
        clear(&mut batch, &schema);
        let good =
            text.split(|&byte| byte == b'\n').filter(|line| parser.push(line, &mut batch).is_ok()).count();
        batch.find_keys(&schema.tables);
        assert_eq!(batch.rows, good);
    }
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(text).unwrap();
    let patterns = vec![file.path().to_str().unwrap().into()];
    let source = Source { patterns, pipe_command: None, max_bad_rows: u64::MAX };
    let _ = raw::scan(&source, &schema.layout, raw::Limit { rows: 100, bytes: 1 << 20 }, |_, _| {});
    let holdings = Holdings::list(&source, 0).unwrap();
    let mut rows = |trainers: usize| -> error::Result<Vec<Vec<u8>>> {
        let mut rows = Vec::new();
        for me in 0..trainers {
            let plan =
                Plan::new(&source, &schema.layout, &vec![holdings.clone(); trainers], me, Shard::Auto)?;
            let options = ReadOptions { batch_size: 3, shuffle_buffer: 5, ..ReadOptions::default() };
            let mut reader =
                Reader::open(schema.clone(), &plan, options, &Position::default(), &team::Team::new(1))?;
            while reader.next(&mut batch)? == Next::Rows {
                rows.extend(batch.kept.split_inclusive(|&byte| byte == b'\n').map(Vec::from));
            }
        }
        rows.sort();
        Ok(rows)
    };
    assert_eq!(rows(1).ok(), rows(2).ok());
}
