//! Columns from outside a file: `dt=` folders and `--join`. The reference is a file that has them all.

use crate::support::Folder;

const NET: &str = r#"y = label(y)
slots = embedding([ids([user, item, genre, dt]), ids(tags, split="|")], dim=2, init=1)
p = fc([slots, numbers([price, hour])], size=1, act=sigmoid)
output(p)
minimize(log_loss(p, y), adagrad())
defaults(batch_size=16)
"#;
const ITEMS: &str = "Genre;ITEM;price;tags\njazz;1;2.5;a|b\n;2.0;;\nfolk;3;7;c\nnone;;1;\nnone;;2;\n";
const JOIN: &str = "--join item=items.csv";
const DAYS: [(&str, &str); 3] = [
    ("2026-01-05", "2026-01-05"),
    ("2026-01-06 00%3A30", "2026-01-06 00:30"),
    ("__HIVE_DEFAULT_PARTITION__", ""),
];

/// The same rows in `wide.csv`, and without their added columns in `csv`, `bare` and `jsonl`.
fn folder() -> Folder {
    let (folder, mut wide) = (Folder::new(), String::from("y,user,item,hour,dt,genre,price,tags\n"));
    for (day, (name, dt)) in DAYS.into_iter().enumerate() {
        let (mut rows, mut objects) = (String::new(), String::new());
        for row in 40 * day..40 * day + 40 {
            let (y, user, item, hour) =
                (u8::from(row % 4 == 0 || row % 11 == 0), row % 7, 1 + row % 4, row % 24);
            rows += &format!("{y},u{user},{item},{hour}\n");
            objects += &format!("{{\"y\":{y},\"user\":\"u{user}\",\"item\":{item},\"hour\":{hour}}}\n");
            let joined = ["jazz,2.5,a|b", ",,", "folk,7,c", ",,"][item - 1];
            wide += &format!("{y},u{user},{item},{hour},{dt},{joined}\n");
        }
        folder.write(&format!("csv/dt={name}/part-0.csv"), format!("y,user,item,hour\n{rows}"));
        folder.write(&format!("bare/dt={name}/part-0"), rows);
        folder.write(&format!("jsonl/dt={name}/part-0.json"), objects);
    }
    folder.write("wide.csv", wide);
    folder.write("items.csv", ITEMS);
    folder.write(
        "net",
        format!("data(format=csv, columns=[y, user, item, hour, dt, genre, price, tags])\n{NET}"),
    );
    folder.run("train --net net --train-data wide.csv --out wide").ok();
    folder
}

#[test]
fn rows_train_and_score_as_if_their_file_had_the_added_columns() {
    let folder = folder();
    let predict =
        |data: &str| folder.run(&format!("predict --model wide --keep dt,genre --data {data}")).ok();
    let expected = predict("wide.csv").stdout;
    for data in ["csv", "bare", "jsonl"] {
        let counted = format!("{JOIN}: 30 of 120 rows of {data} have no match");
        assert_eq!(predict(&format!("{data} {JOIN}")).logged(&counted).stdout, expected, "{data}");
        let run = folder.run(&format!("train --net net --train-data {data} {JOIN} --out {data}-out"));
        run.ok().logged(&counted);
        assert_eq!(folder.weights(&format!("{data}-out")), folder.weights("wide"), "{data}");
    }
    // A key may come from an earlier join, and a joined file may be JSON Lines with lists.
    folder.write("skus.tsv", "item\tsku\n1\ts1\n3\ts3\n");
    folder.write(
        "skus.json",
        r#"{"tags": ["a", "b"], "sku": "s1", "price": 2.5, "genre": "jazz"}
           {"sku": "s3", "genre": "folk", "price": 7, "tags": ["c"]}"#,
    );
    assert_eq!(predict("csv --join item=skus.tsv --join sku=skus.json").stdout, expected);
}

#[test]
fn init_and_check_see_the_added_columns_but_not_a_folder_that_all_files_are_in() {
    let folder = folder();
    let init = |data: &str| folder.run(&format!("init {data} --label y")).ok().stdout;
    let expected = init("wide.csv").replace("genre", "Genre");
    let body =
        |net: &str| net.lines().filter(|line| !line.starts_with("data(")).collect::<Vec<_>>().join("\n");
    assert_eq!(body(&init(&format!("csv {JOIN}"))), body(&expected));
    let columns = "--columns y,user,item,hour";
    folder.run(&format!("train --train-data bare {columns} {JOIN} --label y --out guessed")).ok();
    assert!(
        folder.text("guessed/model.net").contains("columns=[y, user, item, hour, dt, Genre, price, tags]")
    );
    folder.run(&format!("eval --model guessed --data csv {JOIN}")).ok();
    assert!(folder.run(&format!("check --net net --data bare {JOIN}")).ok().stdout.contains("jazz"));

    folder.write("split=train/rows.csv", folder.read("wide.csv"));
    assert_eq!(init("split=train"), init("wide.csv"));
    folder.write("labels.csv", "user,churned\nu0,1\nu1,0\nu2,0\nu3,1\nu4,0\nu5,0\nu6,1\n");
    assert!(
        folder.run("init csv --join user=labels.csv --label churned").ok().stdout.contains("label(churned")
    );
}

#[test]
fn a_files_own_column_comes_first_and_the_joined_one_has_a_longer_name() {
    let folder = folder();
    folder.write("other.csv", "item,hour\n1,noon\n");
    let line = format!("predict --model wide --data csv {JOIN} --join item=other.csv --keep hour,item.hour");
    let output = folder.run(&line).ok().logged(r#"this file's is "item.hour""#);
    assert!(output.stdout.starts_with("0\tnoon\t"), "{}", output.stdout);
}

#[test]
fn the_files_of_a_join_may_spell_names_and_keys_in_other_ways() {
    let folder = folder();
    let predict = |data: &str| folder.run(&format!("predict --model wide --data {data}")).ok();
    folder.write("parts/1.csv", "item,Genre,Price,tags\n1.0,jazz,2.5,a|b\n");
    folder.write("parts/2.csv", "TAGS,price,genre,item,\nc,7,folk,3,0\n");
    let output = predict("csv --join item=parts");
    assert_eq!(output.stdout, predict("wide.csv").stdout);
    assert!(!output.stderr.contains("lacks"), "{}", output.stderr);
    folder.write("parts/0.csv", "item,genre,tags\n9,rock,\n");
    predict("csv --join item=parts").logged(r#"0.csv lacks another file's column "Price""#);

    // Two spellings in one row are two columns, and a repeated name does no harm unless it is read.
    folder.write("cases/1.csv", "item,v,note,note\n2,first,a,b\n");
    folder.write("cases/2.csv", "item,V,v\n1,upper,lower\n");
    let output = predict("wide.csv --join item=cases --keep V,item.V,item.v");
    assert!(output.stdout.starts_with("upper\tupper\tlower\t"), "{}", output.stdout);
}

#[test]
fn a_folder_of_rows_that_is_left_out_for_its_name_is_named() {
    let folder = folder();
    folder.write("csv/dt=checkout.done/part-0.csv", "y,user,item,hour\n1,u1,1,0\n");
    let eval = |data: &str| folder.run(&format!("eval --model wide --json {JOIN} --data {data}")).ok();
    assert_eq!(eval("csv").logged("dt=checkout.done is named like").json()["examples"], 120);
    assert_eq!(eval("csv csv/dt=checkout.done").json()["examples"], 121);
}

#[test]
fn a_wrong_join_is_refused_with_its_cause() {
    let folder = folder();
    folder.write("twice.csv", format!("{ITEMS}rock;3.0;1;\n"));
    folder.write("bad.csv", ITEMS.replace("2.5", "cheap"));
    folder.write("two-prices.csv", "item,genre,price,tags,price\n1,jazz,2,a,3\n");
    folder.write("by-sku.csv", ITEMS.replace("ITEM", "sku"));
    for (join, cause) in [
        ("item=twice.csv", r#"twice.csv, line 7: column "item": the key "3.0" is repeated"#),
        ("item=by-sku.csv", r#"by-sku.csv: there is no column "item" for --join"#),
        ("sku=by-sku.csv", r#"part-0.csv: there is no column "sku" for --join"#),
        ("item=bad.csv", r#"column "price": "cheap" is not a number"#),
        ("item=bad.csv", "the column is from --join item=bad.csv"),
        ("item=two-prices.csv", r#"two-prices.csv: two of its columns are both named "price""#),
        ("item=absent.csv", "cannot read absent.csv"),
        ("items.csv", "COLUMN=FILE"),
    ] {
        for command in ["eval --model wide --data", "train --net net --train-data"] {
            folder.run(&format!("{command} csv --join {join}")).refused(cause);
        }
    }
    folder.run("eval --model wide --data csv").refused(r#"there is no column "price""#);
}

#[test]
fn a_checkpoint_does_not_resume_with_another_joined_file() {
    let folder = folder();
    let train =
        format!("train --net net --train-data csv {JOIN} --passes 1000000 --checkpoint-every 2 --threads 1");
    let mut process = folder.start(&train);
    process.wait_for_log("checkpoint of step");
    process.kill();
    folder.write("items.csv", ITEMS.replace("jazz", "rock"));
    folder.run(&train).refused("csv or items.csv has changed since the checkpoint");
    folder.write("items.csv", ITEMS);
    folder.start(&train).wait_for_log("resumes from the checkpoint");
}

#[cfg(not(feature = "parquet"))]
#[test]
fn a_build_without_the_feature_names_it() {
    let folder = Folder::new();
    for start in [&b"PAR1\x15\x04"[..], b"\x28\xb5\x2f\xfd\x04"] {
        folder.write("rows", start);
        folder.run("init rows --label y").refused("rows").logged("--features parquet");
    }
}
