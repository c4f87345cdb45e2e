//! Plain files are read in ranges, by many threads at once. Gzip is read in order, and serves as the reference.

use super::*;

#[test]
fn ranges_give_the_rows_and_positions_of_reading_in_order() {
    let mut schema = schema(Format::Csv, "label n id", "n", "id");
    schema.sample = Some(RowSampling { label: 0, keep_negatives: 0.5 });
    for seed in 0..12 {
        let (mut rng, folder) = (Dice::new(seed), Folder::new());
        let (long, many_lines) = ("x".repeat(20_000), format!("\"{}\"", "1,2,c\n".repeat(3000)));
        let mut text = String::from("label,n,id\n");
        for row in 0..4000 {
            let id = match rng.below(400) {
                0 => &long,
                1 => &many_lines,
                _ => rng.pick(&["a", "\"a\n1,0,b\"", "\"\n\"", "5\" disk", "\"x,\"\"y\"\"\""]),
            };
            let line_end = rng.pick(&["\n", "\r\n", "\r", "\r\n\r\n", "\nlabel,n,id\n"]);
            text += &format!("{},{row},{id}{line_end}", row % 2);
        }
        text.truncate(text.len() - rng.below(2));
        folder.write("plain", &text);
        folder.write("zipped", gzip(&text));
        let holdout = rng.pick(&[Holdout::None, Holdout::Skip(0.3)]);
        let options =
            ReadOptions { batch_size: 150, shuffle_buffer: 1200, training: true, holdout, ..IN_ORDER };
        let [plain, zipped] = ["plain", "zipped"].map(|name| {
            ReadPlan::alone(&DataSource { max_bad_rows: 1, ..folder.source(name) }, &schema.layout).unwrap()
        });
        let start = Position::default();
        let expected = drain(&mut open(&schema, &zipped, options, &start, 1)).unwrap();
        assert!(expected.len() > 10);
        for (first, second) in [(&plain, &zipped), (&zipped, &plain)] {
            let mut reader = open(&schema, first, options, &start, 1 + rng.below(5));
            let (mut batch, count) = (Batch::default(), rng.below(expected.len()));
            for rows in &expected[..count] {
                reader.next(&mut batch).unwrap();
                assert!(rows_of(&batch) == *rows, "seed {seed}");
            }
            let mut resumed = open(&schema, second, options, &reader.position(), 1 + rng.below(5));
            assert!(drain(&mut resumed).unwrap() == expected[count..], "seed {seed}");
        }
    }
}

#[test]
fn a_bad_row_has_its_line_after_cells_with_line_breaks() {
    let rows: String = (0..9000).map(|row| format!("1,{row},\"a\r\nb\"\r\n")).collect();
    let read = read(&schema(Format::Csv, "label n id", "n", "id"), rows + "1,seven,c\r\n");
    assert_refused(read, &["line 18001", "seven"]);
}
