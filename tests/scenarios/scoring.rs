//! `predict`, `eval` and the Rust `Model`.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::thread;

use sculler::{ErrorKind, Model};

use crate::support::Folder;

const SHOP_NET: &str = "\
data(format=tsv, columns=[label, order, user, item, price])
y = label(label)
user_vec = embedding(ids(user), dim=4)
item_vec = embedding(ids(item), dim=4)
hidden = mlp(concat(user_vec, item_vec, numbers(price)), sizes=[24, 8], act=relu)
click = fc(hidden, size=2, act=softmax)
output(click)
minimize(cross_entropy(click, y), adam(lr=0.02))
metric(auc(click, y))
defaults(batch_size=100, passes=1)
";

/// Rows that are numbered by `order`, and whose label mostly follows the item.
pub fn shop_rows(count: usize) -> String {
    let row = |order: usize| {
        let (user, item) = (order * 7 % 101, order * 13 % 47);
        let label = u8::from((item % 3 == 0) != order.is_multiple_of(10));
        format!("{label}\t{order}\tu{user}\ti{item}\t0.{}\n", order % 97)
    };
    (0..count).map(row).collect()
}

/// Holds `shop.net`, 3,000 rows in `rows.tsv`, and their run in `out`.
pub fn shop() -> Folder {
    let folder = Folder::new();
    folder.write("shop.net", SHOP_NET);
    folder.write("rows.tsv", shop_rows(3000));
    folder.run("train --net shop.net --train-data rows.tsv --out out").ok();
    folder
}

/// These cells of each line.
pub fn cut(text: &str, cells: &[usize]) -> String {
    let line = |line: &str| {
        let all: Vec<_> = line.split('\t').collect();
        cells.iter().map(|&cell| all[cell]).collect::<Vec<_>>().join("\t") + "\n"
    };
    text.lines().map(line).collect()
}

pub fn predict(folder: &Folder, flags: &str) -> String {
    folder.run(&format!("predict {flags}")).ok().stdout
}

fn numbers(line: &str) -> Vec<f32> {
    line.split(['\t', ',']).map(|number| number.parse().unwrap()).collect()
}

/// The share of (positive, negative) pairs that are in order, for lines of a label and a score.
pub fn pairwise_auc(lines: &str) -> f64 {
    let rows: Vec<_> = lines.lines().map(numbers).collect();
    let class = |label| rows.iter().filter(|row| row[0] == label).map(|row| row[1]).collect::<Vec<_>>();
    let (positives, negatives) = (class(1.0), class(0.0));
    let halves =
        |positive: &f32| negatives.iter().map(|it| (positive.total_cmp(it) as i64 + 1) as f64).sum::<f64>();
    positives.iter().map(halves).sum::<f64>() / (2 * positives.len() * negatives.len()) as f64
}

#[test]
fn predict_keeps_the_input_order_on_any_threads_and_from_any_source() {
    let folder = shop();
    let rows = shop_rows(20_000);
    folder.write("many.tsv", &rows);
    let expected = predict(&folder, "--model out --data many.tsv --keep order --threads 1");
    assert_eq!(cut(&expected, &[0]), cut(&rows, &[1]));
    for (part, lines) in rows.split_inclusive('\n').collect::<Vec<_>>().chunks(1777).enumerate() {
        folder.write(&format!("parts/part-{part}.tsv"), lines.concat());
    }
    for flags in ["many.tsv --threads 3", "parts --threads 2", "parts/part-* --threads 17", "- --threads 2"] {
        let line = format!("predict --model out/model.sculler --keep order --data {flags}");
        assert!(folder.sculler(&line).stdin(rows.clone()).run().ok().stdout == expected, "{flags}");
    }
}

#[test]
fn a_line_holds_kept_columns_and_then_targets() {
    let folder = shop();
    let lines = predict(&folder, "--model out --data rows.tsv --keep item,order --target user_vec,click");
    assert_eq!(cut(&lines, &[0, 1]), cut(&folder.text("rows.tsv"), &[3, 1]));
    assert_eq!(cut(&lines, &[3]), predict(&folder, "--model out --data rows.tsv"));
    assert!(lines.lines().all(|line| line.split('\t').count() == 4));
    assert!(cut(&lines, &[2]).lines().all(|vector| numbers(vector).len() == 4));
    folder.run("predict --model out --data rows.tsv --target clik").refused("`click`");
    folder.run("predict --model out --data rows.tsv --keep colour").refused("colour");
}

#[test]
fn only_the_columns_that_the_targets_use_are_needed() {
    let folder = shop();
    let (rows, expected) = (folder.text("rows.tsv"), predict(&folder, "--model out --data rows.tsv"));
    folder.write("unlabelled.tsv", cut(&rows, &[1, 2, 3, 4]));
    folder.write("named.tsv", format!("price\titem\tuser\n{}", cut(&rows, &[4, 3, 2])));
    folder.write("unknown.tsv", rows.lines().map(|row| format!("maybe{}\n", &row[1..])).collect::<String>());
    for file in ["unlabelled.tsv", "named.tsv", "unknown.tsv"] {
        assert!(predict(&folder, &format!("--model out --data {file}")) == expected, "{file}");
    }
    folder.write("users.tsv", "user\nu0\nstranger\n");
    let known = predict(&folder, "--model out --data rows.tsv --target user_vec");
    let vectors = predict(&folder, "--model out --data users.tsv --target user_vec");
    assert_eq!(vectors, format!("{}\n0,0,0,0\n", known.lines().next().unwrap()));
    folder.run("predict --model out --data users.tsv").refused("no column");
    folder.run("eval --model out --data named.tsv").refused("label");
}

#[test]
fn a_kept_cell_never_breaks_its_line() {
    let folder = shop();
    folder.write("notes.csv", "note,user\n\"a\tb\nc\",u1\n,u2\n");
    let lines = predict(&folder, "--model out --data notes.csv --keep note --target user_vec");
    assert_eq!(lines.lines().map(|line| line.split('\t').count()).collect::<Vec<_>>(), [2, 2], "{lines}");
}

#[test]
fn a_bad_row_stops_predict_after_the_rows_before_it() {
    let folder = shop();
    let (rows, expected) = (folder.text("rows.tsv"), predict(&folder, "--model out --data rows.tsv"));
    folder.write("bad.tsv", format!("{rows}1\t0\tu1\ti1\tcheap\n{rows}"));
    let stopped = folder.run("predict --model out --data bad.tsv").refused("bad.tsv, line 3001");
    assert!(expected.starts_with(&stopped.stdout));
    let skipped = folder.run("predict --model out --data bad.tsv --max-bad-rows 1").ok().logged("left out 1");
    assert!(skipped.stdout == expected.repeat(2));
}

#[test]
fn predict_answers_a_stream_as_it_comes_and_ends_quietly_when_its_reader_leaves() {
    let folder = shop();
    let (rows, expected) = (folder.text("rows.tsv"), predict(&folder, "--model out --data rows.tsv"));
    let mut child = Command::new(env!("CARGO_BIN_EXE_sculler"))
        .args(["predict", "--data", "-", "--model"])
        .arg(folder.path("out"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let (sender, scores) = std::sync::mpsc::channel();
    let reader = thread::spawn(move || {
        BufReader::new(output).lines().take(3).for_each(|line| sender.send(line.unwrap()).unwrap());
    });
    for (row, score) in rows.split_inclusive('\n').zip(expected.lines()).take(3) {
        input.write_all(row.as_bytes()).unwrap();
        assert_eq!(scores.recv_timeout(crate::support::DEADLINE).unwrap(), score);
    }
    reader.join().unwrap();
    assert!(crate::support::eventually(|| input.write_all(rows.as_bytes()).is_err()));
    let mut log = String::new();
    child.stderr.take().unwrap().read_to_string(&mut log).unwrap();
    assert_eq!((child.wait().unwrap().code(), log.as_str()), (Some(0), ""));
}

#[test]
fn eval_agrees_with_figures_worked_out_from_predict() {
    let folder = shop();
    let lines = predict(&folder, "--model out --data rows.tsv --keep label");
    let row_loss = |row: Vec<f32>| -f64::from(if row[0] == 1.0 { row[1] } else { 1.0 - row[1] }).ln();
    let (loss, auc) = (lines.lines().map(numbers).map(row_loss).sum::<f64>() / 3000.0, pairwise_auc(&lines));
    let figures = folder.run("eval --model out --data rows.tsv --json").ok().json();
    assert_eq!(figures["examples"], 3000);
    assert!((figures["loss"].as_f64().unwrap() - loss).abs() < 1e-5, "{figures} against {loss}");
    assert!((figures["auc"].as_f64().unwrap() - auc).abs() < 1e-4 && auc > 0.8, "{figures} against {auc}");
    assert!(folder.run("eval --model out --data rows.tsv").ok().stdout.contains("auc"));
}

#[test]
fn an_in_batch_loss_is_the_trainers_on_any_threads() {
    let folder = Folder::new();
    folder.write("rows.tsv", shop_rows(3000));
    let net = "data(format=tsv, columns=[label, order, user, item, price])
        u = embedding(ids(user), dim=4)
        v = embedding(ids(item), dim=4)
        output(u)
        minimize(in_batch_softmax(u, v), adam(lr=0.01))
        defaults(batch_size=64)";
    folder.write("pairs.net", net);
    let run = folder.run("train --net pairs.net --train-data rows.tsv --test-data rows.tsv --out out --json");
    let tested = run.ok().json()["test"].clone();
    let eval = |flags| folder.run(&format!("eval --model out --data rows.tsv --json {flags}")).ok().json();
    assert_eq!((eval("--threads 1"), eval("--threads 3")), (tested.clone(), tested.clone()));
    assert!(eval("--batch-size 500")["loss"].as_f64() > tested["loss"].as_f64());
}

#[test]
fn what_cannot_be_scored_is_refused_with_the_reason() {
    let folder = shop();
    folder.write("empty/rows.tsv", "");
    assert_eq!(predict(&folder, "--model out --data empty/rows.tsv"), "");
    folder.run("export --from out --out click.sculler --target click").ok();
    for (line, reason) in [
        ("eval --model out --data empty/rows.tsv", "no rows"),
        ("eval --model click.sculler --data rows.tsv", "without a loss"),
        ("predict --model out", "--data is needed"),
        ("predict --model empty --data rows.tsv", "holds no whole model"),
        ("predict --model absent.sculler --data rows.tsv", "absent.sculler"),
        ("predict --model rows.tsv --data rows.tsv", "rows.tsv"),
    ] {
        folder.run(line).refused(reason);
    }
}

#[test]
fn the_rust_model_gives_the_numbers_of_predict() {
    let folder = shop();
    let rows = folder.text("rows.tsv");
    let predicted = |flags| {
        let lines = predict(&folder, &format!("--model out --data rows.tsv {flags}"));
        lines.lines().map(numbers).collect::<Vec<_>>()
    };
    let (mut model, expected) = (Model::load(folder.path("out")).unwrap(), predicted(""));
    assert_eq!(model.targets(), ["click"]);
    assert!(model.score(rows.lines()).unwrap() == expected);
    assert!(model.score([""; 0]).unwrap().is_empty());

    let error = model.score(rows.lines().take(700).chain(["1\t0\tu1\ti1\tcheap"])).unwrap_err();
    assert!(error.kind() == ErrorKind::Input && error.to_string().starts_with("line 701: "), "{error}");
    thread::scope(|scope| {
        for mut model in [model.clone(), model] {
            let (rows, expected) = (&rows, &expected);
            scope.spawn(move || assert!(model.score(rows.lines()).unwrap() == *expected));
        }
    });

    let targets = ["item_vec", "user_vec"];
    let mut towers = Model::load_with(folder.path("out/model.sculler"), &targets, &["user", "item"]).unwrap();
    assert!(towers.score(cut(&rows, &[2, 3]).lines()).unwrap() == predicted("--target item_vec,user_vec"));
    assert!(
        Model::load_with(folder.path("out"), &[], &["user", "price"])
            .unwrap_err()
            .to_string()
            .contains("item")
    );
}
