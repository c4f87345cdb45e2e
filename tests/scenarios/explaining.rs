//! `eval --by`, `--importance` and `--report`.

use serde_json::Value;

use crate::support::{Folder, Rng, number};

const NET: &str = r#"
data(format=csv, header=true)
y = label(y)
pair = linear(cross_ids(ids(left), ids(right)))
score = sigmoid(add(pair, linear([ids(shop), ids(tags, split="|")]), fc(numbers(noise, price), size=1, init=0)))
output(score)
minimize(log_loss(score, y), adagrad(lr=0.5))
metric(auc(score, y), gauc(score, y, ids(user)), calibration(score, y))
defaults(batch_size=100, passes=2)
"#;
const COLUMNS: [&str; 8] = ["y", "left", "right", "shop", "tags", "noise", "price", "user"];
const SHOPS: [&str; 4] = ["", "(other)", "</script><img src=x>", "商店\u{1b}[2J"];

/// The label follows `price`, a tag, and whether `left` equals `right`. The rows are in the order of `left`.
fn rows(count: u64) -> Vec<Vec<String>> {
    let mut rng = Rng::new(1);
    let row = |line: u64| {
        let (left, right, tags, price) = (2 * line / count, rng.below(2), rng.below(3), rng.fraction());
        let logit = 3.0 * f64::from(left == right) + f64::from(tags == 2) - 4.0 * price;
        let y = u64::from(rng.fraction() < 1.0 / (1.0 + (-logit).exp()));
        // The frequent users come last.
        let user = if line < count / 2 { 1000 + line } else { rng.below(20) };
        let (shop, tags) = (SHOPS[rng.below(4) as usize], ["", "a", "a|b"][tags as usize]);
        let line = format!("{y},{left},{right},{shop},{tags},{:.3},{price:.3},{user}", rng.fraction());
        line.split(',').map(String::from).collect()
    };
    (0..count).map(row).collect()
}

fn csv<'a>(rows: impl IntoIterator<Item = &'a Vec<String>>) -> String {
    rows.into_iter().fold(COLUMNS.join(",") + "\n", |text, row| text + &row.join(",") + "\n")
}

fn trained(rows: &[Vec<String>]) -> Folder {
    let folder = Folder::new();
    folder.write("net", NET);
    folder.write("rows.csv", csv(rows));
    folder.run("train --net net --train-data rows.csv --out run").ok();
    folder
}

fn eval(folder: &Folder, rows: String, flags: &str) -> Value {
    folder.sculler(&format!("eval --model run --data - --json {flags}")).stdin(rows).run().ok().json()
}

#[test]
fn a_slice_has_the_figures_of_its_rows_alone() {
    let rows = rows(3000);
    let folder = trained(&rows);
    let mut all = folder.run("eval --model run --data rows.csv --by SHOP --json").ok().json();
    let slices = all.as_object_mut().unwrap().remove("by").unwrap();
    assert_eq!((all, slices.as_object().unwrap().len()), (eval(&folder, csv(&rows), ""), 4));
    for shop in SHOPS {
        assert_eq!(slices[shop], eval(&folder, csv(rows.iter().filter(|row| row[3] == shop)), ""));
    }
    let text = folder.run("eval --model run --data rows.csv --by y").ok().stdout;
    let lines: Vec<Vec<_>> = text.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(
        (&lines[2][..], lines[3][3]),
        (&["y", "examples", "loss", "auc", "gauc", "calibration"][..], "-")
    );
    assert!(!folder.run("eval --model run --data rows.csv --by shop").ok().stdout.contains('\u{1b}'));
    folder.run("eval --model run --data rows.csv --by shoe").refused("shoe");

    folder.write("net", NET.replace("format=csv, header=true", "format=jsonl"));
    folder.write(
        "rows.jsonl",
        r#"{"y": 1, "left": 0, "right": 1, "shop": "", "tags": "", "noise": 0, "price": 1, "user": 2}"#,
    );
    folder.run("train --net net --train-data rows.jsonl --out json").ok();
    folder.run("eval --model json --data rows.jsonl --by shoe").ok().logged("no row has a value");
}

#[test]
fn of_many_values_the_commonest_get_a_slice_and_the_rest_share_one() {
    let rows = rows(3000);
    let folder = trained(&rows);
    let output = folder.run("eval --model run --data rows.csv --by user --json").ok().logged("the commonest");
    let (of_file, of_stream) = (&output.json()["by"], &eval(&folder, csv(&rows), "--by user")["by"]);
    assert_eq!(of_file["7"], eval(&folder, csv(rows.iter().filter(|row| row[7] == "7")), ""));
    assert_eq!(
        (number(&of_file["(other)"]["examples"]), number(&of_stream["(other)"]["examples"])),
        (520.0, 2000.0)
    );
    for slices in [of_file, of_stream].map(|slices| slices.as_object().unwrap()) {
        let examples: f64 = slices.values().map(|slice| number(&slice["examples"])).sum();
        assert_eq!((slices.len(), examples), (1001, 3000.0));
    }
}

#[test]
fn values_that_are_one_id_share_a_slice_and_no_slice_goes_unused() {
    let mut rows = rows(131_073);
    let folder = trained(&rows[..200]);
    for (line, row) in rows.iter_mut().enumerate() {
        (row[3], row[7]) = (["2", "2.0", "20", "2"][line % 4].into(), line.to_string());
    }
    let slices = &eval(&folder, csv(&rows[..200]), "--by shop")["by"];
    assert_eq!([&slices["2"]["examples"], &slices["20"]["examples"]], [150, 50]);
    // With just so many values, the count of each is back at 0.
    folder.write("unique.csv", csv(&rows));
    let found = folder.run("eval --model run --data unique.csv --by user --json").ok().json();
    assert_eq!(found["by"].as_object().unwrap().len(), 1001);
}

#[test]
fn importance_survives_long_crossed_lists_and_names_a_feature_that_is_the_weight() {
    let (folder, long) = (Folder::new(), "x ".repeat(300));
    folder.write("rows.csv", format!("1,{long},y,2\n0,y,{long},1\n").repeat(3));
    folder.write(
        "net",
        r#"data(format=csv, columns=[y, a, b, w])
        w = numbers(w)
        score = sigmoid(add(linear(cross_ids(ids(a, split=" "), ids(b, split=" "))), fc(w, size=1)))
        output(score)
        minimize(log_loss(score, label(y), weight=w), adagrad(lr=0.001))"#,
    );
    folder.run("train --net net --train-data rows.csv --out run").ok();
    let output = folder.run("eval --model run --data rows.csv --importance --json").ok();
    let found = output.logged(r#""w" also weighs the rows"#).json();
    assert_eq!(found["importance"].as_object().unwrap().len(), 2, "{found}");
}

#[test]
fn a_columns_importance_is_what_shuffling_it_in_the_file_costs() {
    let rows = rows(12_000);
    let folder = trained(&rows);
    let with_threads = |threads| {
        folder
            .run(&format!("eval --model run --data rows.csv --importance --json --threads {threads}"))
            .ok()
            .json()
    };
    let found = with_threads(1);
    assert_eq!(found, with_threads(3));
    assert_eq!(found["importance"].as_object().unwrap().len(), 6, "{found}");
    for (column, name) in COLUMNS.iter().enumerate().take(7).skip(1) {
        let (mut shuffled, mut rng) = (rows.clone(), Rng::new(2));
        for row in &mut shuffled {
            row[column].clone_from(&rows[rng.below(rows.len() as u64) as usize][column]);
        }
        let rise = number(&eval(&folder, csv(&shuffled), "")["loss"]) - number(&found["loss"]);
        let importance = number(&found["importance"][name]);
        assert!((importance - rise).abs() < 0.002 + 0.12 * rise, "{name}: {importance} and {rise}");
        assert_eq!(importance > 0.01, !["shop", "noise"].contains(name), "{name}: {importance}");
    }
}

#[test]
fn importance_is_the_same_where_only_some_batches_have_lists() {
    let folder = Folder::new();
    let rows = |tags: &str| format!("1,{tags}\n0,c\n").repeat(200);
    folder.write("rows.csv", format!("y,tags\n{}{}", rows("a"), rows("a b")));
    let importance = |format: &str| {
        let layers = r#"score = sigmoid(linear(ids(tags, split=" ")))
            output(score)
            minimize(log_loss(score, label(y)), adagrad(lr=0.5))"#;
        folder.write("net", format!("data(format={format})\n{layers}"));
        folder.run("train --net net --train-data rows.csv --out run --fresh").ok();
        eval(&folder, folder.text("rows.csv"), "--importance")["importance"].clone()
    };
    assert_eq!(importance("parquet"), importance("csv"));
}

#[test]
fn lists_of_one_length_are_shuffled_together_and_queries_stay_whole() {
    let (folder, mut rng) = (Folder::new(), Rng::new(1));
    let row = |line: usize| {
        let (grade, length) = (rng.below(2), rng.below(3) as usize);
        format!("{grade},{},{}{grade},{}x\n", line / 300, "7 ".repeat(length), "x ".repeat(length))
    };
    folder.write("rows.csv", (0..1500).map(row).collect::<String>());
    folder.write(
        "net",
        r#"data(format=csv, columns=[grade, query, items, kinds])
        score = fc(pool(sequence(ids(items, kinds, split=" "), dim=2), how=last), size=1)
        output(score)
        minimize(rank_loss(score, label(grade), ids(query)), adam(lr=0.1))
        defaults(batch_size=300, passes=4)"#,
    );
    folder.run("train --net net --train-data rows.csv --out run").ok();
    let mut found = eval(&folder, folder.text("rows.csv"), "--importance");
    let importance = found.as_object_mut().unwrap().remove("importance").unwrap();
    assert_eq!(found, eval(&folder, folder.text("rows.csv"), ""));
    assert!(importance["items"] == importance["kinds"] && number(&importance["items"]) > 0.0, "{importance}");
    assert_eq!(importance["query"], Value::Null);
}

#[test]
fn the_report_holds_the_figures_keeps_text_as_text_and_replaces_no_data() {
    let folder = trained(&rows(1000));
    let line = "eval --model run --data rows.csv --by shop --json --report";
    let printed = folder.run(&format!("{line} page.html")).ok().json();
    let page = folder.text("page.html");
    assert!(page.matches("</script>").count() == 2 && !page.contains("<img") && !page.contains('\u{1b}'));
    let data = page.split(r#"type="application/json">"#).nth(1).unwrap().split("</script>").next().unwrap();
    let data: Value = serde_json::from_str(data).unwrap();
    for slice in data["slices"]["values"].as_array().unwrap() {
        assert_eq!(slice[1], printed["by"][slice[0].as_str().unwrap()]);
    }
    assert_eq!(data["importance"][0][1], printed["importance"][data["importance"][0][0].as_str().unwrap()]);
    assert!(["roc", "calibration"].iter().all(|curve| data[curve].as_array().unwrap().len() > 10));

    folder.run(&format!("{line} page.html")).ok();
    folder.run(&format!("{line} rows.csv")).refused("no page");
    folder.run(&format!("{line} nowhere/page.html")).refused("cannot write");
}
