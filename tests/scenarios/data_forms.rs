//! A file as people save it gives the clean file's net and scores, or a message that names the cause.

use std::io::Write;

use crate::support::{Folder, Rng};

type Table = Vec<Vec<String>>;

fn table() -> Table {
    let mut rng = Rng::new(0);
    let row = |_| {
        let (price, city) = (rng.below(4000) as f64 / 100.0, rng.below(4) as usize);
        let sold = u8::from(rng.fraction() * 60.0 > price + 5.0 * city as f64);
        vec![sold.to_string(), price.to_string(), ["Oslo", "New York", "Köln", "北京"][city].into()]
    };
    [["sold", "price", "city"].map(String::from).to_vec()].into_iter().chain((0..400).map(row)).collect()
}

fn text(table: &Table, separator: &str) -> String {
    table.iter().map(|row| row.join(separator) + "\n").collect()
}

fn each_row(change: impl Fn(usize, &mut Vec<String>)) -> Table {
    let mut table = table();
    table.iter_mut().enumerate().for_each(|(number, row)| change(number, row));
    table
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn forms() -> Vec<(&'static str, Vec<u8>)> {
    let clean = text(&table(), ",");
    let (start, end) = clean.split_at(clean.match_indices('\n').nth(100).unwrap().0 + 1);
    let utf16 =
        format!("\u{feff}{}", text(&table(), "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let note = |number, row: &mut Vec<String>| {
        row.push(if number == 0 { "note" } else { "\"one,\r\ntwo \"\"2\"\"\"" }.into())
    };
    vec![
        ("crlf", clean.replace('\n', "\r\n").into()),
        ("cr", clean.replace('\n', "\r").into()),
        ("no-last-line-end", clean.trim_end().into()),
        ("byte-order-mark", format!("\u{feff}{clean}").into()),
        ("utf-16", utf16),
        ("gzip-members", [gzip(start), gzip(end)].concat()),
        ("decimal-commas", text(&table(), ";").replace('.', ",").into()),
        ("spaces", text(&table(), ", ").into()),
        (
            "quoted",
            text(&each_row(|_, row| row.iter_mut().for_each(|it| *it = format!("\"{it}\""))), ",").into(),
        ),
        ("blank-rows", format!("\n,,\n{start}\n \n{end}\n\n").into()),
        ("title", format!("Sales of May\n\n{clean}").into()),
        ("padded-title", format!("Sales of May,,\n,,\n{clean}").into()),
        ("last-separator", clean.replace('\n', ",\n").into()),
        ("order", text(&each_row(|_, row| row.reverse()), ",").into()),
        ("extra-column-with-line-breaks", text(&each_row(note), ",").into()),
        ("letter-case", clean.replacen("sold,price,city", "Sold,PRICE,City", 1).into()),
    ]
}

#[test]
fn every_form_scores_and_trains_as_the_clean_file_does() {
    let folder = Folder::new();
    let train = |data: &str, out: &str| {
        folder.run(&format!("train --train-data {data} --label sold --preset lr --passes 3 --out {out}")).ok()
    };
    let scores = |model: &str, data: &str| {
        let scores = folder.run(&format!("predict --model {model} --data {data}")).ok().stdout;
        scores.lines().map(|line| line.parse().unwrap()).collect::<Vec<f64>>()
    };
    folder.write("clean", text(&table(), ","));
    train("clean", "clean-out");
    let expected = scores("clean-out", "clean");
    assert_eq!(expected.len(), 400);
    for (name, bytes) in forms() {
        folder.write(name, bytes);
        assert_eq!(scores("clean-out", name), expected, "scoring {name}");
        train(name, "out");
        assert_eq!(scores("out", name), expected, "training on {name}");
        assert_eq!(scores("out", "clean"), expected, "the clean file, after training on {name}");
    }
}

#[test]
fn a_label_with_a_full_stop_is_refused_with_the_fix() {
    let folder = Folder::new();
    folder.write("adult.data", "39, Private, <=50K\n50, ?, >50K\n38, Private, <=50K\n".repeat(20));
    folder.write("adult.test", "25, Private, >50K.\n");
    folder
        .run("train --train-data adult.data --test-data adult.test --columns age,work,income --label income")
        .refused("adult.test, line 1")
        .logged(r#"label(income, positive=[">50K", ">50K."], negative=["<=50K"])"#);
}

#[test]
fn a_bad_row_in_the_second_half_of_a_split_file_has_its_true_line() {
    let folder = Folder::new();
    let rows = format!("1\t2.5\t{}\n", "x".repeat(200)).repeat(45_000);
    folder.write("big.tsv", format!("{rows}{rows}0\tsoon\tx\n1\t1\tx\n"));
    folder.write(
        "net",
        "data(columns=[y, wait, pad])\nminimize(square_error(fc(numbers(wait), size=1), label(y)), sgd())",
    );
    folder
        .run("train --net net --train-data big.tsv --trainers 2")
        .refused("big.tsv, line 90001: column \"wait\": \"soon\"");
}

#[test]
fn a_mismatched_slot_is_named_with_its_line() {
    let folder = Folder::new();
    folder.write("net", "data(format=multislot, columns=[y, ad, tags])\nminimize(square_error(linear(ids(ad, tags)), label(y)), sgd())");
    folder.write("slots", "1 1 1 7 0\n1 0 1 8 3 4 5\n");
    folder.run("train --net net --train-data slots").refused("slots, line 2: slot \"tags\"");
}

#[test]
fn a_pipe_command_that_dies_is_reported_by_its_status() {
    let folder = Folder::new();
    folder.write("data", text(&table(), ","));
    for command in ["init data --label sold", "train --train-data data"] {
        let output = folder.sculler(&format!("{command} --pipe-command")).arg("exit 7").run();
        assert!(output.code != Some(0) && output.stderr.contains("exit status 7"), "{output:?}");
    }
}

#[test]
fn rows_without_their_label_score_as_those_with_it() {
    let folder = Folder::new();
    for (labelled, bare) in [("1 3:1 5:1\n0 4:1\n", "3:1 5:1\n4:1\n"), ("1\ta\tb\n0\tc\td\n", "a\tb\nc\td\n")]
    {
        folder.write("data", labelled.repeat(30));
        let label = if labelled.contains(':') { "label" } else { "1" };
        folder.run(&format!("train --train-data data --label {label} --preset lr")).ok();
        let scores =
            |rows: &str| folder.sculler("predict --model sculler-out --data -").stdin(rows).run().ok().stdout;
        assert_eq!(scores(bare), scores(labelled));
        assert_eq!(scores(bare).lines().count(), 2);
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let folder = Folder::new();
    folder.write("long", format!("y,x\n1,a\n0,{}\n", "b".repeat(17 << 20)));
    folder.run("init long --label y").refused("limit");
    folder.write("wide", format!("y{}\n1{}\n", ",x".repeat(70_000), ",2".repeat(70_000)));
    folder.run("init wide --label y").refused("limit of 65536 columns");
    folder.write("deep.net", format!("x = {}", "add(".repeat(100_000)));
    folder.run("check --net deep.net").refused("64");
}
