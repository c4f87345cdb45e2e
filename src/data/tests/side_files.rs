//! `.query`, `.group` and `.weight` files beside a libsvm file.

use super::*;

const ROWS: usize = 9000;

fn ranking() -> Schema {
    Schema { keep: names("qid"), ..schema(Format::Libsvm, "", "weight", "features") }
}

fn lines(numbers: impl Iterator<Item = usize>) -> String {
    numbers.map(|number| format!("{number}\r\n")).collect()
}

/// Queries of 1, 2 and 3 rows in turn.
fn write_rows(folder: &Folder, name: &str, ending: &str) {
    folder.write(name, "# a comment\n\n".to_owned() + &"1 3:1 5:0.5\n".repeat(ROWS));
    folder.write(&format!("{name}.{ending}"), lines((0..ROWS / 2).map(|query| 1 + query % 3)));
}

fn query_of(row: usize) -> usize {
    1 + row / 6 * 3 + [0, 1, 1, 2, 2, 2][row % 6]
}

fn weights_and_queries(rows: &[Row]) -> Vec<(usize, usize)> {
    let query = |row: &Row| row.kept.trim().rsplit('-').next().unwrap().parse().unwrap();
    counts(rows).into_iter().zip(rows.iter().map(query)).collect()
}

#[test]
fn rows_get_their_query_and_the_weight_of_the_row_or_the_query() {
    for ending in ["query", "group"] {
        let folder = Folder::new();
        write_rows(&folder, "in/a.svm", ending);
        folder.write("in/a.svm.weight", lines(0..ROWS));
        folder.write("in/a.svm.init", lines(0..ROWS));
        for pattern in ["in/a.svm", "in", "in/a*", "in/a.svm in/a.svm.weight"] {
            let rows = read_source(&ranking(), &folder.source(pattern)).unwrap();
            assert!(weights_and_queries(&rows).into_iter().eq((0..ROWS).map(|row| (row, query_of(row)))));
        }
        folder.write("in/a.svm.weight", lines(1..=ROWS / 2));
        let rows = read_source(&ranking(), &folder.source("in")).unwrap();
        assert!(
            weights_and_queries(&rows).into_iter().eq((0..ROWS).map(|row| (query_of(row), query_of(row))))
        );
    }
}

#[test]
fn they_stay_in_step_across_trainers_and_restarts() {
    let (folder, schema) = (Folder::new(), ranking());
    write_rows(&folder, "a.svm", "query");
    folder.write("a.svm.weight", lines(0..ROWS));
    let dataset = Dataset::new(&folder.source("a.svm"), false, 0).unwrap();
    let everyone = vec![dataset.manifest(&schema, 0).unwrap(); 3];
    let (options, mut rows) = (ReadOptions { batch_size: 500, shuffle_buffer: 1000, ..IN_ORDER }, Vec::new());
    for trainer in 0..3 {
        let plan = dataset.plan(&schema.layout, &everyone, trainer, FileSharing::Auto).unwrap();
        let (mut reader, mut batch) =
            (open(&schema, &plan, options, &Position::default(), 2), Batch::default());
        while reader.next_rows(&mut batch).unwrap() {
            rows.extend(weights_and_queries(&rows_of(&batch)));
            reader = open(&schema, &plan, options, &reader.position(), 2);
        }
    }
    rows.sort();
    assert!(rows.into_iter().eq((0..ROWS).map(|row| (row, query_of(row)))));
}

#[test]
fn queries_of_two_files_are_not_the_same_query() {
    let folder = Folder::new();
    folder.write("in/a", "1 3:1\n0 4:1\n");
    folder.write("in/b.gz", gzip("1 5:1\n0 6:1\n"));
    folder.write("in/a.query", "2");
    folder.write("in/b.query", "2");
    let rows = read_source(&ranking(), &folder.source("in")).unwrap();
    assert!(rows[0].kept == rows[1].kept && rows[2].kept == rows[3].kept && rows[0].kept != rows[2].kept);
}

#[test]
fn files_that_do_not_fit_their_data_are_refused() {
    let read = |rows: &str, files: &[(&str, &str)]| {
        let folder = Folder::new();
        folder.write("a", rows);
        files.iter().for_each(|(name, text)| drop(folder.write(name, text)));
        read_source(&ranking(), &folder.source("a"))
    };
    let rows = "1 3:1\n0 4:1\n0 5:1\n";
    assert_refused(read(rows, &[("a.query", "2\n")]), &["a.query", "2 rows", "more"]);
    assert_refused(read(rows, &[("a.weight", "1\n1\n1\n1\n")]), &["a.weight", "4 rows", "has 3"]);
    assert_refused(read(rows, &[("a.group", "3\n"), ("a.weight", "1\n1\n")]), &["2 weights", "1 queries"]);
    assert_refused(read(rows, &[("a.weight", "1\n-2\n1\n")]), &["a.weight, line 2", "\"-2\""]);
    assert_refused(read(rows, &[("a.query", "1.5\n")]), &["a.query, line 1"]);
    assert_refused(read("1 qid:4 3:1\n", &[("a.query", "1\n")]), &["line 1", "its own qid"]);
}
