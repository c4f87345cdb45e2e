//! TSV and CSV as people and spreadsheets save them.

use super::*;

const CLEAN: &str = "label,price,city\n1,1.5,Oslo\n0,-1.234,New York\n1,,\n";

fn shop() -> Schema {
    schema(Format::Csv, "", "price", "city")
}

fn shop_rows() -> Vec<Row> {
    [(1.0, 1.5, "Oslo"), (0.0, -1.234, "New York"), (1.0, 0.0, "")]
        .map(|(label, price, city)| row(&[label, price], &[("city", &[(city, 1.0)])]))
        .into()
}

#[test]
fn every_way_of_saving_a_table_gives_the_clean_rows() {
    let utf16 = |order: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(order).collect::<Vec<_>>()
    };
    let texts = [
        CLEAN.into(),
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\r\r\n"),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ";").replace("1.5", "1,5").replace("1.234", "1,2340"),
        CLEAN.replace(',', "::"),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', ",\n").replacen(",\n", "\n", 1),
        CLEAN.replacen('\n', ",,\n", 1),
        CLEAN.replace('\n', "\n\n,,\n \"\" ,\n"),
        format!("Sales by city, 2024\n\n{CLEAN}"),
        format!("\"Sales\n2024\",,\nprice\n,,\n{CLEAN}"),
        "\r\n".repeat(100_000) + CLEAN,
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        CLEAN.replace("label,price,city", "# LABEL,Price,CITY"),
        CLEAN.replace("\n0", "\nlabel,price,city\n0"),
        "city,\"two\nlines\",price,label\n\"Oslo\",\"a,\r\n\"\"b\"\"\",\"1.5\",1.0\n \"New York\" ,5\",-1234e-3,-1\n\"\",x,NA,TRUE".into(),
    ];
    let packed = [
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        gzip(utf16(u16::to_le_bytes)),
        [gzip(&CLEAN[..20]), gzip(&CLEAN[20..])].concat(),
    ];
    let listed = schema(Format::Csv, "label price city", "price", "city");
    for bytes in texts.map(String::into_bytes).into_iter().chain(packed) {
        for schema in [&shop(), &listed] {
            assert_eq!(read(schema, &bytes), Ok(shop_rows()), "{:?}", String::from_utf8_lossy(&bytes));
        }
    }
    let bare = CLEAN.split_once('\n').unwrap().1;
    assert_eq!(read(&listed, bare), Ok(shop_rows()));
    assert_eq!(read(&listed, bare.replace(',', "\t")), Ok(shop_rows()));
}

#[test]
fn what_cannot_be_read_for_sure_is_named() {
    for (text, parts) in [
        ("label;price;city\n1;1,234;x\n", &["line 2", "\"price\"", "\"1,234\"", "thousands"][..]),
        ("label,price,city\n1,\"1,234\",x\n", &["line 2", "\"1,234\"", "thousands"]),
        ("label;price;city\n1;1,5;x\n1;1,234;x\n", &["line 3", "\"1,234\"", "decimal="]),
        ("label,price,city\n1,1,234,x\n", &["line 2", "4 cells", "has 3"]),
        ("label,price,city\n\n1,1,\"a\nb\"\n1,2\n", &["line 5", "2 cells", "\"city\""]),
        ("label,price,city\r\n1,1,\"x\r\n0,2,y\r\n0,3,\"z\"\r\n", &["line 2", "\"city\"", "never closed"]),
        ("label,price,city\n1,inf,x\n", &["line 2", "\"inf\"", "finite"]),
        ("label,price,city\n,1,x\n", &["line 2", "label is missing"]),
        ("label,price,city\n2,1,x\n", &["\"2\"", "positive="]),
        ("label,price,city\n1,\x1b[2J,x\n", &["\"\\u{1b}[2J\""]),
        ("label,cost,city\n1,1,x\n", &["no column \"price\"", "\"cost\""]),
        ("label,price,city,price\n1,1,x,2\n", &["columns 2 and 4"]),
        ("1,1,x\n0,2,y\n", &["no column \"label\""]),
        ("l\0a\0b\0", &["UTF-16"]),
        ("PAR1\x15\x04", &["Parquet"]),
    ] {
        assert_refused(read(&shop(), text), parts);
    }
    assert_refused(read(&shop(), b"label,price,city\n1,1,Troms\xf8\n"), &["line 2", "\"city\"", "not UTF-8"]);
    assert_eq!(read(&shop(), b"label,price,city,note\n1,1.5,Oslo,\xf8\n"), Ok(shop_rows()[..1].into()));
    let packed = gzip(counted(0..5000));
    assert_refused(read(&counted_schema(), &packed[..packed.len() / 2]), &["cut short"]);
}

#[test]
fn rows_above_a_header_are_not_taken_for_a_title() {
    let listed = schema(Format::Csv, "label price city", "price", "city");
    assert_refused(read(&listed, format!("1,2,x\n{CLEAN}")), &["line 2"]);
    assert!(read(&shop(), format!("1,2,x\n{CLEAN}")).is_err());
}

#[test]
fn a_whole_number_is_the_same_id_when_written_as_a_float() {
    for (written, id) in [
        ("7.0", "7"),
        ("-1.0", "-1"),
        ("123456.0", "123456"),
        ("12345678.0", "12345678"),
        ("v1.0", "v1.0"),
        (".0", ".0"),
        ("7.05", "7.05"),
    ] {
        let expected = row(&[1.0, 2.0], &[("id", &[(id, 1.0)])]);
        assert_eq!(read(&counted_schema(), format!("1\t2\t{written}\n").repeat(3)), Ok(vec![expected; 3]));
    }
}

#[test]
fn stray_quotes_in_a_tsv_are_text() {
    let schema = schema(Format::Tsv, "label a b", "", "a b");
    let text = "1\t\"open\tx\n0\t5\"\t\"Al\" Y\n1\t\"a\tb\"\n0\t\"two\nlines\"\t\"q\"\"\"\n";
    let cells =
        [(1.0, "\"open", "x"), (0.0, "5\"", "\"Al\" Y"), (1.0, "\"a", "b\""), (0.0, "two\nlines", "q\"")];
    let expected = cells.map(|(label, a, b)| row(&[label], &[("a", &[(a, 1.0)]), ("b", &[(b, 1.0)])]));
    assert_eq!(read(&schema, text), Ok(expected.into()));
}

#[test]
fn random_cells_come_back_as_they_were_written() {
    let schema = Schema { keep: names("b"), ..schema(Format::Csv, "", "n", "a b") };
    for seed in 0..60 {
        let mut dice = Dice::new(seed);
        let (separator, line_end) = (dice.pick(&[",", ";", "\t"]), dice.pick(&["\n", "\r\n", "\r"]));
        let mut text = ["a", "label", "n", "b"].join(separator) + line_end;
        let mut expected = Vec::new();
        let letters = if seed % 2 == 0 {
            &["a", "7", "é"][..]
        } else {
            &["a", "b", "c", "7", "é", " ", "\"", ",", ";", "\n"]
        };
        for _ in 0..dice.below(1200) {
            let mut cell = || {
                let longest = dice.pick(&[3, 12, 90]);
                let cell: String = (0..dice.below(longest)).map(|_| dice.pick(letters)).collect();
                let must = cell.contains(['"', '\n']) || cell.contains(separator);
                let inner = cell.replace('"', "\"\"").replace('\n', line_end);
                let written = if must || dice.below(9) == 0 { format!("\"{inner}\"") } else { inner };
                (
                    cell.trim().to_owned(),
                    format!(
                        "{}{written}{}",
                        dice.pick(&["", "", "", "", " "]),
                        dice.pick(&["", "", "", "", " "])
                    ),
                )
            };
            let (a, b) = (cell(), cell());
            let number = dice.below(1 << 30) >> dice.below(30);
            text += &([&a.1, "1", &number.to_string(), &b.1].join(separator) + line_end);
            let kept = b.0.replace('\n', " ") + "\t";
            let id = |text: &str| match text.replace(',', ".") {
                pointed if pointed.parse::<f64>().is_ok() => pointed,
                _ => text.into(),
            };
            expected.push(Row {
                kept,
                ..row(&[1.0, number as f32], &[("a", &[(&id(&a.0), 1.0)]), ("b", &[(&id(&b.0), 1.0)])])
            });
        }
        assert!(read(&schema, &text) == Ok(expected), "seed {seed}");
    }
}

#[test]
fn labels_are_matched_by_meaning_and_a_stranger_shows_the_fix() {
    let with = |label: Label| Schema {
        numbers: vec![NumberInput::Label(label)],
        ..schema(Format::Tsv, "label id", "", "id")
    };
    let labels = |schema: &Schema, labels: &str| {
        let text: String = labels.split(' ').map(|label| format!("{label}\tx\n")).collect();
        read(schema, text).map(|rows| rows.iter().map(|row| row.numbers[0]).collect::<Vec<_>>())
    };
    assert_eq!(
        labels(&with(label("label")), "1 1.0 +1 True 0 -1 0.0 false"),
        Ok(vec![1., 1., 1., 1., 0., 0., 0., 0.])
    );
    let stars = with(Label { positive: names("4 5"), negative: names("1 2 3"), ..label("label") });
    assert_eq!(labels(&stars, "4.0 5 1 1.0"), Ok(vec![1., 1., 0., 0.]));
    assert_refused(labels(&stars, "0"), &["neither"]);
    let adult = with(Label { positive: names(">50K"), negative: names("<=50K"), ..label("label") });
    assert_refused(
        labels(&adult, ">50K >50K."),
        &["line 2", r#"positive=[">50K", ">50K."], negative=["<=50K"]"#],
    );
    assert_refused(labels(&adult, "<=50K."), &[r#"positive=[">50K"], negative=["<=50K", "<=50K."]"#]);
    let classes = with(Label { role: LabelRole::Class(3), ..label("label") });
    assert_eq!(labels(&classes, "0 2.0"), Ok(vec![0., 2.]));
    assert_refused(labels(&classes, "3"), &["0 to 2"]);
    assert_eq!(
        labels(&with(Label { role: LabelRole::Real, ..label("label") }), "-1 2.5"),
        Ok(vec![-1., 2.5])
    );
}

#[test]
fn inputs_mean_what_the_manual_says() {
    let mut schema = schema(Format::Tsv, "label x v tags weights", "", "x");
    schema.numbers = vec![
        NumberInput::Numbers(Numbers { log1p: true, mean: vec![1.0], std: vec![2.0], ..numbers("x") }),
        NumberInput::Numbers(Numbers { size: 2, ..numbers("v") }),
    ];
    schema.ids = vec![
        IdInput::Ids(HashedIds {
            split: Some("||".into()),
            space: Some("s".into()),
            values: names("weights"),
            ..ids("tags")
        }),
        IdInput::Buckets { columns: names("x"), edges: vec![vec![0.0, 7.0]] },
        IdInput::Cross(0, 1),
        IdInput::Ids(HashedIds { buckets: Some(1), ..ids("x") }),
    ];
    let rows = read(&schema, "1\t7\t[1, 2]\ta|| b\t2||.5\n1\t-70000\t3 4\t\t\n1\t?\t\tc\t1\n1\t\t,5\tc\t1\n")
        .unwrap();
    let expected = [
        [(8f32.ln() - 1.0) / 2.0, 1.0, 2.0],
        [(-70001f32.ln() - 1.0) / 2.0, 3.0, 4.0],
        [0.0; 3],
        [0.0, 0.0, 5.0],
    ];
    for (row, expected) in rows.iter().zip(expected) {
        assert!(row.numbers.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{row:?}");
        assert_eq!(row.bags[3], rows[0].bags[3]);
    }
    let crossed = |id| hash::combine(key("s", id), key("x", "2"));
    assert_eq!(
        rows[0].bags[..3],
        [
            vec![(key("s", "a"), 2.0), (key("s", "b"), 0.5)],
            vec![(key("x", "2"), 1.0)],
            vec![(crossed("a"), 2.0), (crossed("b"), 0.5)]
        ]
    );
    assert_eq!(rows[1].bags[..3], [vec![], vec![(key("x", "0"), 1.0)], vec![]]);
    assert_eq!(rows[2].bags[1], [(key("x", ""), 1.0)]);
    assert_refused(read(&schema, "1\t7\t1 2 3\ta\t2\n"), &["\"v\"", "3 numbers", "reads 2"]);
    assert_refused(read(&schema, "1\t7\t1 2\ta||b\t2\n"), &["\"weights\"", "for 2 ids"]);
}

#[test]
fn a_short_row_among_labelled_ones_is_not_read_as_unlabelled() {
    let schema = for_scoring(&counted_schema());
    assert_refused(read(&schema, "1\t5\n0\t6\tx\n"), &["line 1", "2 cells"]);
    assert_refused(read(&counted_schema(), "5\tx\n"), &["line 1", "2 cells"]);
}

#[test]
fn lines_and_columns_past_their_limits_are_refused() {
    let long = "x".repeat(17 << 20);
    assert_refused(read(&counted_schema(), &long), &["16 MiB"]);
    assert_refused(read(&counted_schema(), counted(0..9000) + &long), &["line 9001", "16 MiB"]);
    assert_refused(read(&shop(), "c,".repeat(70_000) + CLEAN), &["65536 columns"]);
    assert_refused(read(&shop(), CLEAN.to_owned() + &"c,".repeat(70_000)), &["line 5", "over 66 cells"]);
    assert_eq!(read(&counted_schema(), format!("1\t2\t{}\n", &long[..1 << 20])).unwrap().len(), 1);
}

#[test]
fn raw_cells_come_by_column_without_a_net() {
    let folder = Folder::new();
    folder.write("a.csv", gzip(format!("Sales\n{CLEAN}")));
    let (source, mut cells) = (folder.source("a.csv"), Vec::new());
    assert!(matches!(raw::head(&source), Ok(raw::Head::Text(head)) if head.starts_with(b"Sales\nlabel")));
    let visit = |row, cell: raw::Cell<'_>| {
        cells.push(format!("{row} {} {}", cell.column.escape_ascii(), cell.text.escape_ascii()))
    };
    let scanned = raw::sample(&source, &shop().layout, raw::Limit { rows: 3, bytes: 1000 }, visit).unwrap();
    assert_eq!(
        cells[..6],
        ["0 label 1", "0 price 1.5", "0 city Oslo", "1 label 0", "1 price -1.234", "1 city New York"]
    );
    assert_eq!((scanned.rows, scanned.total_rows, cells.len()), (3, Some(3), 9));
}
