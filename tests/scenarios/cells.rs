//! What cells mean: each spelling gives the value of the plain one, or a message that names the cause.

use crate::support::{Folder, Output, largest_difference, number};

/// A folder with a model in `run`, trained on the lines.
fn trained(data: &str, layers: &str, lines: &str) -> Folder {
    let folder = Folder::new();
    folder.write(
        "net",
        format!("data({data})\n{layers}\nminimize(square_error(p, label(label)), sgd(lr=0.05))"),
    );
    folder.write("train", lines);
    folder.run("train --net net --train-data train --out run --batch-size 1").ok();
    folder
}

fn predict(folder: &Folder, lines: &str) -> Output {
    folder.sculler("predict --model run --data -").stdin(lines).run()
}

#[track_caller]
fn values(folder: &Folder, lines: &str) -> Vec<f32> {
    predict(folder, lines)
        .ok()
        .stdout
        .split_terminator(['\t', ',', '\n'])
        .map(|it| it.parse().unwrap())
        .collect()
}

/// One cell of the column `x` in each row.
fn column(cells: &[&str]) -> String {
    cells.iter().fold("label\tx\n".into(), |all, cell| all + &format!("1\t{cell}\n"))
}

/// A model that gives the numbers it reads.
fn echo(data: &str, call: &str, lines: &str) -> Folder {
    trained(data, &format!("x = {call}\np = fc(x, size=1)\noutput(x)"), lines)
}

/// A model that gives each id of these cells a score of its own, and any other id none.
fn of_ids(call: &str, cells: &[&str]) -> Folder {
    trained("format=tsv", &format!("p = linear({call}, init=1)\noutput(p)"), &column(cells))
}

/// Demands that the cells of each group score alike, and unlike those of the others.
#[track_caller]
fn assert_groups(call: &str, groups: &[&[&str]]) {
    let folder = of_ids(call, &groups.iter().map(|group| group[0]).collect::<Vec<_>>());
    let mut firsts: Vec<f32> = Vec::new();
    for group in groups {
        let scores = values(&folder, &column(group));
        assert!(scores.iter().all(|score| (score - scores[0]).abs() < 1e-6), "{group:?} give {scores:?}");
        assert!(
            firsts.iter().all(|first| (first - scores[0]).abs() > 1e-4),
            "{group:?} is like an earlier group"
        );
        firsts.push(scores[0]);
    }
}

#[test]
fn a_number_that_can_mean_one_thing_is_read() {
    let folder = echo("format=tsv", "numbers(x, mean=1000)", &column(&["1000"]));
    #[rustfmt::skip]
    let cases: [(f32, &[&str]); 9] = [
        (1234.5, &[
            "1,234.50", "1.234,5", "1 234,50", "1\u{202f}234,5 €", "CHF 1'234.50", "1’234.5", "$1,234.50", "R$ 1.234,50",
            "￥1234.5", "1234.5元", "1234,5 EUR", "Rs. 1,234.50", "+1,234.5",
        ]),
        (-1234.5, &["-$1,234.50", "$-1,234.50", "($1,234.50)", "$(1,234.50)", "1.234,50-", "\u{2212}1 234,5"]),
        (1_234_567.0, &["1,234,567", "1.234.567", "₹12,34,567", "123.4567万"]),
        (12.0, &["Fr. 12.–", "12,-- €", "12.-"]),
        (0.125, &["12.5%", "12,5 %"]),
        (1.234, &["1.234", "$1.234"]),
        (1.0, &["TRUE"]),
        (0.0, &["$ -", "false"]),
        // Missing, so they stay at the mean.
        (1000.0, &["", "None", "<NA>", "NaT", "\\N", "NULL", "#DIV/0!", "#NV", ".", "—", "nil", "无"]),
    ];
    for (value, cells) in cases {
        assert_eq!(values(&folder, &column(cells)), vec![value - 1000.0; cells.len()], "{cells:?}");
    }
    for cell in ["1,234", "$1,234", "12,34,5"] {
        predict(&folder, &column(&["1,5", "1,234.5", cell])).refused("line 4").logged("thousands");
    }
    for cell in ["12 kg", "--5", "CAD12", "1 2", "$"] {
        predict(&folder, &column(&[cell])).refused("is not a number");
    }
}

#[test]
fn the_net_says_what_a_lone_mark_is() {
    let cells = column(&["1,234", "1.234"]);
    assert_eq!(values(&echo(r#"thousands=",""#, "numbers(x)", &column(&["1"])), &cells), [1234.0, 1.234]);
    let german = echo(r#"thousands=".""#, "numbers(x)", &column(&["1"]));
    assert_eq!(values(&german, &cells), [1.234, 1234.0]);
    let english = echo("format=tsv", "numbers(x)", &column(&["1"]));
    predict(&english, &column(&["1.234", "1.234,5"])).refused("points between thousands");
    predict(&german, &column(&["1.5"])).refused("thousands separator");
    assert_eq!(values(&german, "{\"x\": 1.234}\n{\"x\": \"1.234\"}\n"), [1.234, 1234.0]);
}

#[test]
fn marks_that_the_training_rows_show_go_into_the_model() {
    let folder = echo("format=tsv", "numbers(x)", &column(&["1,234", "0,5"]));
    assert!(folder.inspect("run/model.sculler")["net"].as_str().unwrap().contains(r#"decimal=",""#));
    assert_eq!(values(&folder, &column(&["2,125"])), [2.125]);
    predict(&folder, &column(&["2.125"])).refused("thousands");
}

#[test]
fn a_fraction_is_one_id_with_either_mark() {
    assert_groups(
        "ids(x)",
        &[&["3.9", "3,9"], &["3", "3,0", "3.0"], &["123456.789", "123456,789"], &["a,b"], &["a.b"]],
    );
}

#[test]
fn a_list_is_the_same_however_it_is_printed() {
    #[rustfmt::skip]
    let pair = [
        "a|b", "[a, b]", "['a', 'b']", r#"["a","b"]"#, "{a,b}", "{'a', 'b'}", "('a', 'b')", r#"c("a", "b")"#, "[a|b]",
        "WrappedArray(a, b)", "ARRAY['a','b']", "array(['a', 'b'], dtype=object)", "【a,b】",
    ];
    let empty = ["", "[]", "{}", "()", "set()", "character(0)"];
    let with_mark = ["c, d|a", r#"{"c, d",a}"#, "['c, d', 'a']"];
    assert_groups(
        r#"ids(x, split="|")"#,
        &[&pair, &["a", "('a',)", "{a}"], &empty, &with_mark, &["(a) and (b)"]],
    );
    let vector = echo("format=tsv", "numbers(x, size=2)", &column(&["1 2"]));
    assert_eq!(values(&vector, &column(&["{0.5,2}", "c(0.5, 2)", "(0.5, 2)"])), [0.5, 2.0].repeat(3));
}

#[test]
fn an_item_may_carry_its_value() {
    let folder = of_ids(r#"ids(x, split="|", value_after=":")"#, &["a|b:c:1"]);
    let [none, a, b] = values(&folder, &column(&["", "a", "b:c:1"]))[..] else { panic!() };
    let expected = none + 0.25 * (a - none) + 2.0 * (b - none);
    let cells = ["a:0.25|b:c:2", "a: 0,25 | b:c:2", "{'a': 0.25, 'b:c': 2}", "['a:0.25', 'b:c:2']"];
    assert!(
        a != none
            && b != none
            && largest_difference(&values(&folder, &column(&cells)), &[expected; 4]) < 1e-6
    );
    predict(&folder, &column(&["a:much"])).refused("the value of \"a\": \"much\" is not a number");
}

#[test]
fn words_ignore_case_and_punctuation() {
    let (cheap, chinese) = (["good cheap", "Good; CHEAP!", "ｃｈｅａｐ|good"], ["很 好", "很好。"]);
    assert_groups("words(x)", &[&cheap, &chinese, &["école", "ÉCOLE"], &["हिन्दी"], &["हिन दी"], &["", "?!"]]);
    assert_groups("words(x, ngrams=2)", &[&["a b c", "A, b: c"], &["a c b"], &["c b a"]]);
}

#[test]
fn a_time_gives_its_parts_on_the_nets_clock() {
    // Monday the 5th at 01:30 in India is Sunday the 4th at 20:00 in UTC.
    #[rustfmt::skip]
    let monday = [
        "2026-01-05 01:30:00", "2026-01-05T01:59", "2026-01-04T20:00:00Z", "2026-01-04 21:00:00.123+01",
        "2026-01-04 20:00:00 UTC", "1767556800", "1767556800000", "1767556800000000", "1767556800.5", "2026-01-12 01:00",
    ];
    let (midnight, missing) =
        (["2026-01-05 00:10", "2026-01-05", "20260105"], ["", "NaT", "0000-00-00 00:00:00"]);
    assert_groups(r#"time(x, offset="+05:30")"#, &[&monday, &midnight, &["2026-01-04 01:30"], &missing]);
    let call = r#"time(x, parts=[day, month, year, date], format="%d.%m.%Y")"#;
    assert_groups(call, &[&["2026-02-01", "01.02.2026", "1.2.2026"], &["02.01.2026"], &["01.02.2025"]]);
    let plain = of_ids("time(x)", &["0"]);
    predict(&plain, &column(&["01/02/2026"])).refused("format=");
    predict(&plain, &column(&["46027.25"])).refused("spreadsheet's count of days");
    predict(&of_ids(call, &[""]), &column(&["31.02.2026"])).refused("line 2: column \"x\": \"31.02.2026\"");
}

#[test]
fn a_backslash_may_escape_a_quote() {
    let folder = trained("format=csv", "p = linear(ids(x, z))\noutput(p)", "label,x,z\n1,a,b\n");
    let cells = [
        (r#""5\", black",b"#, "5\", black\tb"),
        (r#""say \"hi\"","""#, "say \"hi\"\t"),
        (r#""5\"",",b""#, "5\"\t,b"),
        (r#""a\\ \"b\"",c"#, "a\\ \"b\"\tc"),
        (r#""C:\dir\",b"#, "C:\\dir\\\tb"),
        (r#""C:\",",b""#, "C:\\\t,b"),
        (r#""{""k"":""a\"", b""}",c"#, "{\"k\":\"a\\\", b\"}\tc"),
    ];
    folder.write("rows", cells.iter().fold("x,z\n".to_owned(), |all, (row, _)| all + row + "\n"));
    let output = folder.run("predict --model run --data rows --keep x,z").ok().stdout;
    let kept: Vec<_> = output.lines().map(|line| line.rsplit_once('\t').unwrap().0).collect();
    assert_eq!(kept, cells.map(|(_, kept)| kept));
}

#[test]
fn json_lines_score_as_the_table_does() {
    let layers = "p = add(linear([ids(user.id), ids(tags, split=\"|\")], init=1), fc(numbers(v, size=2), size=1))\noutput(p)";
    let table = "label,user.id,tags,v\n1,18446744073709551617,a|b c,1 2\n0,,,\n0,,,\n1,é,a,0 3\n";
    let json = r#"{"label": 1, "user": {"id": 18446744073709551617}, "tags": ["a", "b c"], "v": [1, 2e0], "more": [{}]}
                  {"label": false, "user": {"id": null}, "tags": [], "v": null}
                  {"label": 0}

                  {"Label": "1", "user.id": "\u00e9", "TAGS": "a", "v": [NaN, 3], "note": "NaN \" NaN"}"#;
    let (of_table, of_json) = (trained("format=csv", layers, table), trained("format=jsonl", layers, json));
    let expected = values(&of_table, table);
    assert!(expected.len() == 4 && expected[0] != expected[1]);
    assert_eq!([values(&of_json, json), values(&of_table, json)], [expected.clone(), expected]);
    predict(&of_json, "{\"tags\": 1}\n{\"tags\": \n").refused("line 2").logged("JSON object");
    predict(&of_json, &format!("{{\"v\":{}{}}}", "[".repeat(5000), "]".repeat(5000))).refused("limit of 16");
    predict(&of_table, r#"{"user.id": [1, 2]}"#).refused("a list of 2 items");
}

#[test]
fn an_absent_feature_is_a_zero() {
    let dense = echo("format=libsvm", "numbers(features, size=2, mean=[1, 4], std=[1, 2])", "1 0:1\n");
    assert_eq!(values(&dense, "1 0:3\n1 0:3 1:0\n1\n"), [2.0, -2.0, 2.0, -2.0, -1.0, -2.0]);
    let sparse = trained("format=libsvm", "p = linear(ids(features), pool=mean)\noutput(p)", "1 3:1 4:1\n");
    let scores = values(&sparse, "1 3:1\n1 3:1 4:0\n1\n");
    assert!(scores[0] == scores[1] && scores[1] != scores[2]);
}

#[test]
fn libsvm_and_vw_lines_have_all_their_forms() {
    let weights = echo("format=libsvm, label_weight=true", "numbers(weight)", "1:2 3:1\n");
    assert_eq!(values(&weights, "-1:0.5 3:1\n1 weight:4 qid:1 3:1\n"), [0.5, 4.0]);
    predict(&echo("format=libsvm", "numbers(features)", "1 0:1\n"), "-0:2 0:1\n").logged("label:weight");

    let layers = "p = linear(ids(a, \"|weight\", \"|tag\"), init=1)\noutput(p)";
    let vw = trained("format=vw", layers, "1 |a 0 1 city:paris |weight w |tag t\n");
    let scores =
        values(&vw, "1 |a 0:2 1:3\n1\t2 'x |a :2 :3\n1\n|a city:rome\n|a city:paris\n|weight w\nx|tag t\n");
    assert!(scores[0] == scores[1] && scores[2] == scores[3], "{scores:?}");
    assert!([0, 4, 5, 6].iter().all(|&row| scores[row] != scores[2]), "{scores:?}");
}

#[test]
fn each_row_to_score_gets_one_line() {
    let folder = echo("format=csv, columns=[label, a, b]", "numbers(a, b)", "1,1,1\n,,\n0,0,0\n");
    for lines in ["a,b\n,\n1,2\n\n\"\",\"\"\n", "a\tb\n\t\n1\t2\n\t\n", ",,\n1,1,2\n,,\n", ",\n1,2\n,\n"] {
        assert_eq!(values(&folder, lines), [0.0, 0.0, 1.0, 2.0, 0.0, 0.0], "{lines:?}");
    }
    assert_eq!(values(&folder, ",\n"), [0.0, 0.0]);
    assert_eq!(folder.run("eval --model run --data train --json").ok().json()["examples"], 2);
    assert_eq!(
        values(&echo("format=csv", "numbers(a)", "label,a\n1,1\n"), "a\n1\n\n\"\"\n2\n"),
        [1.0, 0.0, 0.0, 2.0]
    );
}

fn weighted(data: &str, score: &str) -> Folder {
    let folder = Folder::new();
    let loss = "minimize(log_loss(p, label(y), weight=numbers(w)), adagrad(lr=0.5))";
    folder.write(
        "net",
        format!("data({data})\np = {score}\noutput(p)\n{loss}\ndefaults(batch_size=2, passes=300)"),
    );
    folder
}

#[test]
fn a_rate_is_learned_with_its_true_loss() {
    // The second has no logits to compute from.
    for score in ["sigmoid(linear(ids(x)))", "mul(sigmoid(linear(ids(x))), numbers(one))"] {
        let folder = weighted("format=csv", score);
        folder.write("rates", "y,x,w,one\n0.25,a,1,1\n80%,b,1,1\n");
        folder.run("train --net net --train-data rates --out run").ok();
        assert!(largest_difference(&values(&folder, &folder.text("rates")), &[0.25, 0.8]) < 1e-3);
        let entropy = |rate: f64| -rate * rate.ln() - (1.0 - rate) * (1.0 - rate).ln();
        let loss = number(&folder.run("eval --model run --data rates --json").ok().json()["loss"]);
        assert!((loss - (entropy(0.25) + entropy(0.8)) / 2.0).abs() < 1e-5, "{loss}");
        folder.write("rates", "y,x,w,one\n1.5,a,1,1\n");
        folder.run("eval --model run --data rates").refused("nor a rate");
    }
}

#[test]
fn a_bad_weight_is_a_bad_row_and_eval_needs_none() {
    let folder = weighted("format=csv, columns=[y, w, x]", "sigmoid(linear(ids(x)))");
    for (weight, message) in
        [("-2", "negative weight"), ("", "weight is missing"), ("NULL", "weight is missing")]
    {
        folder.write("rows", format!("1,1,a\n0,{weight},b\n"));
        folder
            .run("train --net net --train-data rows --out run")
            .refused(message)
            .logged("rows, line 2: column \"w\"");
    }
    folder.write("rows", "y,x\n1,a\n");
    folder.run("train --net net --train-data rows --out run").refused("no column \"w\"");
    folder.run("train --net net --train-data - --out run --passes 0").ok();
    let loss = |lines: &str| {
        let figures = folder.sculler("eval --model run --data - --json").stdin(lines).run().ok().json();
        number(&figures["loss"]) / 2f64.ln()
    };
    let found = ["1,3,a\n", "y,W,x\n1,3,a\n", "y,x\n1,a\n", "1,a\n", r#"{"y": 1, "x": "a"}"#].map(loss);
    assert!(largest_difference(&found, &[3.0, 3.0, 1.0, 1.0, 1.0]) < 1e-6, "{found:?}");
}
