//! The formats whose lines are words.

use super::*;

fn slots(format: Format, value_first: bool) -> Schema {
    let mut schema = schema(format, "dense 1 label 2", "", "1 2");
    schema.numbers.push(NumberInput::Numbers(Numbers { size: 2, ..numbers("dense") }));
    schema.layout.value_first = value_first;
    schema
}

#[test]
fn libsvm_has_comments_queries_and_rows_without_features() {
    let mut schema = schema(Format::Libsvm, "", "", "qid features");
    schema.numbers.push(NumberInput::Numbers(Numbers { size: 3, ..numbers("features") }));
    let expected = [
        row(&[1.0, 0.0, 0.5, -2.0], &[("qid", &[("7", 1.0)]), ("features", &[("1", 0.5), ("2", -2.0)])]),
        row(&[0.0; 4], &[("qid", &[]), ("features", &[])]),
    ];
    assert_eq!(read(&schema, "# made up\n+1 qid:7 1:.5 \t 2:-2e0 # 9:9\r\n\n-1 "), Ok(expected.into()));
    assert_refused(read(&schema, "1 3:1\n"), &["\"3\"", "size=3"]);
    assert_refused(read(&schema, "1 1:1\n1 2:x\n"), &["line 2", "\"features\"", "\"2:x\""]);
    assert_refused(read(&schema, "1 0:1:0.5\n"), &["\"0:1:0.5\""]);
    assert_refused(read(&schema, "1:1\n"), &["no label"]);
}

#[test]
fn vowpal_wabbit_has_weights_tags_and_scaled_namespaces() {
    let schema = schema(Format::Vw, "", "weight", "tag u features");
    let expected = [
        row(
            &[1.0, 2.0],
            &[("tag", &[("t", 1.0)]), ("u", &[("a", 2.0), ("b", 6.0), ("c", 1.0)]), ("features", &[])],
        ),
        row(&[0.0, 1.0], &[("tag", &[("7", 1.0)]), ("u", &[]), ("features", &[("x", 1.0)])]),
    ];
    assert_eq!(read(&schema, "1 2 t|u:2 a b:3 |other z |u c\n-1 '7 | x\n"), Ok(expected.into()));
    assert_refused(read(&schema, "1 a:1\n"), &["no |"]);
}

#[test]
fn a_wrong_slot_is_named_with_its_line() {
    let (slot, multislot) = (slots(Format::Slot, false), slots(Format::Multislot, false));
    assert_refused(read(&slot, "label:1\nlabel:1 dense:4\n"), &["line 2", "\"dense\"", "\"4\"", "reads 2"]);
    assert_refused(read(&slot, "label:1 oops\n"), &["line 1", "\"oops\""]);
    assert_refused(read(&slot, "1:label\n"), &["\"label\"", "no label"]);
    assert_refused(read(&multislot, "2 1 1 0 1 1 3 7\n"), &["line 1", "slot \"2\"", "count is 3"]);
    assert_refused(read(&multislot, "2 1 1 x\n"), &["slot \"1\"", "\"x\""]);
    assert_refused(read(&multislot, "2 1 1 0 1 1\n"), &["slot \"2\"", "ends"]);
    assert_refused(read(&multislot, "2 1 1 0 1 1 0 9\n"), &["\"9\" follows"]);
}

/// A random row, written in a format with and without its label.
fn random_row(layout: &DataLayout, dice: &mut Dice) -> (Row, [String; 2]) {
    let label = dice.below(2);
    let mut bag = |least| -> Vec<(String, f32)> {
        let value = |dice: &mut Dice| {
            if layout.format.has_values() { dice.below(64) as f32 / 8.0 - 4.0 } else { 1.0 }
        };
        (0..least + dice.below(4))
            .map(|_| ((dice.below(1 << 60) >> dice.below(60)).to_string(), value(dice)))
            .collect()
    };
    let bags = [("1", bag(1)), ("2", bag(0))];
    let words = |word: &dyn Fn(&str, &str, f32) -> String| {
        bags.each_ref()
            .map(|(name, ids)| ids.iter().map(|(id, value)| word(name, id, *value) + " ").collect::<String>())
    };
    let [first, second] = match layout.format {
        Format::Libffm => words(&|name, id, value| format!("{name}:{id}:{value}")),
        Format::Libsvm | Format::Vw => words(&|_, id, value| format!("{id}:{value}")),
        Format::Slot if layout.value_first => words(&|name, id, _| format!("{id}:{name}")),
        Format::Slot => words(&|name, id, _| format!("{name}:{id}")),
        _ => words(&|_, id, _| id.into()),
    };
    let (before, label_text, after) = match layout.format {
        Format::Libsvm | Format::Libffm => (String::new(), format!("{label} "), first + &second),
        Format::Vw => (String::new(), format!("{label} "), format!("|2 {second}|1 {first}")),
        Format::Slot if layout.value_first => (second, format!("{label}:label "), first + "5:unknown"),
        Format::Slot => (second, format!("label:{label} "), first + "unknown:5"),
        Format::Multislot => (
            format!("{} {first}", bags[0].1.len()),
            format!("1 {label} "),
            format!("{} {second}", bags[1].1.len()),
        ),
        Format::Jsonl => (
            format!("{{\"1\": [{}],", first.trim().replace(' ', ",")),
            format!("\"label\": {label},"),
            format!("\"2\": [{}]}}", second.trim().replace(' ', ",")),
        ),
        Format::Tsv | Format::Parquet => (first + "\t", format!("{label}\t"), second),
        Format::Csv => (format!("\"{first}\","), format!("{label},"), second),
    };
    let space = |name| if layout.format == Format::Libsvm { "features" } else { name };
    let mut bags: Vec<Vec<_>> = bags
        .iter()
        .map(|(name, ids)| {
            ids.iter().filter(|id| id.1 != 0.0).map(|(id, value)| (key(space(*name), id), *value)).collect()
        })
        .collect();
    if layout.format == Format::Libsvm {
        bags = vec![bags.concat()];
    }
    (
        Row { numbers: vec![label as f32], bags, ..Row::default() },
        [format!("{before}{label_text}{after}\n"), format!("{before}{after}\n")],
    )
}

fn every_format() -> Vec<Schema> {
    use Format::*;
    let formats = [Tsv, Csv, Libsvm, Libffm, Vw, Slot, Multislot, Jsonl].map(|format| (format, false));
    let make = |(format, value_first): (Format, bool)| {
        let mut schema = schema(format, "1 label 2", "", "features");
        if format != Libsvm {
            schema.ids =
                vec![IdInput::Ids(HashedIds { split: format.is_table().then(|| " ".into()), ..ids("1 2") })];
        }
        schema.layout.value_first = value_first;
        schema
    };
    formats.into_iter().chain([(Slot, true)]).map(make).collect()
}

#[test]
fn random_rows_come_back_from_every_format_with_or_without_labels() {
    for schema in every_format() {
        let mut dice = Dice::new(1);
        let (mut rows, lines): (Vec<_>, Vec<_>) =
            (0..1500).map(|_| random_row(&schema.layout, &mut dice)).unzip();
        let text = |form: usize| lines.iter().map(|line| line[form].as_str()).collect::<String>();
        assert!(read(&schema, text(0)).unwrap() == rows, "{:?}", schema.layout);
        assert!(read(&schema, text(1)).is_err(), "{:?}", schema.layout);
        rows.iter_mut().for_each(|row| row.numbers.clear());
        let scoring = for_scoring(&schema);
        for form in [0, 1] {
            assert!(read(&scoring, text(form)).unwrap() == rows, "{:?}", schema.layout);
        }
        let (mut parser, mut batch) = (LineParser::new(&scoring, None).unwrap(), Batch::default());
        clear(&mut batch, &scoring);
        lines[..100].iter().for_each(|line| parser.push(line[dice.below(2)].as_bytes(), &mut batch).unwrap());
        batch.find_keys(&scoring.tables);
        assert!(rows_of(&batch) == rows[..100], "{:?}", schema.layout);
    }
}

#[test]
fn a_damaged_line_never_panics_and_a_refused_one_leaves_no_trace() {
    for schema in every_format() {
        let mut dice = Dice::new(2);
        let mut parser = LineParser::new(&schema, None).unwrap();
        let (mut batch, mut text, mut refused) = (Batch::default(), Vec::new(), 0);
        for _ in 0..3000 {
            let (good, [line, _]) = random_row(&schema.layout, &mut dice);
            let mut damaged = line.clone().into_bytes();
            for _ in 0..=dice.below(3) {
                let at = dice.below(damaged.len());
                damaged[at] = dice.pick(b" \t,:|\"'#-e9\r\n\xff");
            }
            clear(&mut batch, &schema);
            parser.push(line.as_bytes(), &mut batch).unwrap();
            if parser.push(&damaged, &mut batch).is_err() {
                parser.push(line.as_bytes(), &mut batch).unwrap();
                assert_eq!(rows_of(&batch), [good.clone(), good]);
                refused += 1;
            }
            text.extend(damaged);
        }
        let folder = Folder::new();
        folder.write("data", text);
        let rows =
            read_source(&schema, &DataSource { max_bad_rows: u64::MAX, ..folder.source("data") }).unwrap();
        assert!(refused > 100 && rows.len() > 100, "{:?}", schema.layout);
    }
}
