//! Any bytes, in any format, are read without a panic, and two trainers' splits add up to the whole.

use std::io::Write;
use std::sync::Arc;

use crate::batch::Batch;
use crate::data::*;
use crate::net::Graph;
use crate::{error, team};

/// The first byte picks the format and the reading, and the second the net.
pub fn fuzz(input: &[u8]) {
    if let [format, form, text @ ..] = input
        && let Ok(graph) = Graph::parse(&net(*format, *form), "net")
    {
        let keep = vec![if graph.schema().layout.format == Format::Libsvm { "features" } else { "i" }.into()];
        check(Arc::new(Schema { keep, ..graph.for_model().schema() }), text);
    }
}

fn net(format: u8, form: u8) -> String {
    let (reading, format) = (2 - (format >> 7), Format::NAMES[usize::from(format) % Format::NAMES.len()]);
    let when = |bit: u8, text: &'static str| if form >> bit & 1 == 1 { text } else { "" };
    let [x, id] = if format == "libsvm" { ["qid", "features"] } else { ["x", "i"] };
    let has_columns = format == "multislot" || (format.ends_with("sv") && form & 1 == 0);
    let columns = if has_columns { ", columns=[label, x, i]" } else { "" };
    let value_first = if format == "slot" { when(7, ", value_first=true") } else { "" };
    let ids = match form >> 3 & 7 {
        0 => format!("ids({id})"),
        1 => format!("ids({id}, split=\" \")"),
        2 => format!("ids({id}, split=\" \", values={x}, transform=log1p)"),
        3 => format!("ids({id}, split=\",\", value_after=\":\")"),
        4 => format!("words({id}, ngrams=2)"),
        5 => format!("time({id}, parts=[hour, weekday, date])"),
        6 => format!("bucketize({x}, [1])"),
        _ => format!("cross_ids(ids({id}), ids({id}))"),
    };
    let (size, positive) = (when(1, ", size=2"), when(2, ", positive=y"));
    let loss = format!("minimize(log_loss(p, label(label{positive})), sgd())");
    format!(
        "data(format={format}, reading={reading}{columns}{value_first})
         p = sigmoid(add(linear({ids}), fc(numbers({x}{size}), size=1)))
         output(p)
         {}",
        if form >> 6 & 1 == 1 { &loss } else { "" }
    )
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
    let source = DataSource { patterns, max_bad_rows: u64::MAX, ..DataSource::default() };
    let _ = raw::scan(&source, &schema.layout, |_, _| {});
    let _ = raw::sample(&source, &schema.layout, raw::Limit { rows: 3, bytes: 1 << 20 }, |_, _| {});
    let mut rows = |trainers: usize| -> error::Result<Vec<Vec<u8>>> {
        let mut rows = Vec::new();
        for me in 0..trainers {
            let data = Dataset::new(&source, false, me)?;
            let everyone = vec![data.manifest(&schema, me)?; trainers];
            let plan = data.plan(&schema.layout, &everyone, me, FileSharing::Auto)?;
            let options = ReadOptions { batch_size: 3, shuffle_buffer: 5, ..ReadOptions::default() };
            let mut reader =
                BatchReader::open(schema.clone(), &plan, options, &Position::default(), &team::Team::new(1))?;
            while reader.next(&mut batch)? == Next::Rows {
                rows.extend(batch.kept.split_inclusive(|&byte| byte == b'\n').map(Vec::from));
            }
        }
        rows.sort();
        Ok(rows)
    };
    assert_eq!(rows(1).ok(), rows(2).ok());
}
