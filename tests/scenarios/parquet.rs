//! Parquet and zstd. tools/parquet_fixtures.py writes the files, which all hold the rows of `rows.csv`.

use std::fs;

use crate::support::{Folder, Rng, repository};

const WRITTEN: [&str; 11] = [
    "pyarrow.parquet",
    "pyarrow-pages.parquet",
    "pyarrow-v2.parquet",
    "pyarrow-int96.parquet",
    "pyarrow-deltas.parquet",
    "pyarrow-gzip.parquet",
    "polars.parquet",
    "duckdb.parquet",
    "duckdb-v2.parquet",
    "spark-legacy-v2.parquet",
    "spark",
];
const COLUMNS: &str = "y,dt,member,user,item,count,price,ratio,amount,wide,day,at,tags,vector,shop.size,shop.city,events.id,events.weight";
/// Every way to read a cell.
const NET: &str = r#"y = label(y)
single = ids([member, user, item, price, ratio, amount, wide, day, at, shop.city])
ranges = bucketize([ratio, price, count, amount], edges=[[0, 0.7], [0, 0.1, 7], [0, 3], [0, 12.5]])
bags = linear([ids(tags, split=" "), ids(events.id, split=" ", values=events.weight), words(user, space=word)])
slots = embedding([single, ranges, ids([dt, count], buckets=5), time([day, at], offset="+03:00")], dim=2, init=1)
dense = concat(numbers([count, price, ratio, amount, wide, member, shop.size], transform=log1p), numbers(vector, size=3))
p = sigmoid(add(fc(slots, size=1), fc(dense, size=1, init=0.01), bags))
output(p)
minimize(log_loss(p, y), adagrad(lr=0.01))
defaults(batch_size=16, shuffle_buffer=48)
"#;

fn fixture(name: &str) -> Vec<u8> {
    fs::read(repository().join("tests/fixtures/parquet").join(name)).unwrap()
}

/// The fixtures, the nets `csv.net` and `parquet.net`, and the model `csv` that was trained on `rows.csv`.
fn folder() -> Folder {
    let (folder, root) = (Folder::new(), repository().join("tests/fixtures/parquet"));
    let mut paths = vec![root.clone()];
    while let Some(path) = paths.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => {
                folder.write(path.strip_prefix(&root).unwrap().to_str().unwrap(), fs::read(&path).unwrap())
            }
        }
    }
    for format in ["csv", "parquet"] {
        folder.write(&format!("{format}.net"), format!("data(format={format})\n{NET}"));
    }
    folder.run("train --net csv.net --train-data rows.csv --out csv").ok();
    folder
}

/// The same file with unused bytes before its footer, which make it large enough to be divided by ranges.
fn padded(file: &[u8]) -> Vec<u8> {
    let footer_bytes = u32::from_le_bytes(file[file.len() - 8..][..4].try_into().unwrap()) as usize + 8;
    let (pages, footer) = file.split_at(file.len() - footer_bytes);
    [pages, &vec![0; 16 << 20], footer].concat()
}

#[test]
fn each_writers_rows_score_and_train_as_those_of_the_csv_file() {
    let folder = folder();
    let predict = |model: &str, data: &str| {
        folder.run(&format!("predict --model {model} --data {data} --keep {COLUMNS} --threads 3")).ok().stdout
    };
    let expected = predict("csv", "rows.csv");
    assert_eq!(expected.lines().count(), 150);
    for data in WRITTEN {
        let scored = predict("csv", &format!("empty.parquet {data}"));
        scored.lines().zip(expected.lines()).for_each(|(row, expected)| assert_eq!(row, expected, "{data}"));
        assert_eq!(scored.len(), expected.len(), "{data}");
    }
    for (index, data) in ["pyarrow-pages.parquet", "spark", "rows.csv"].into_iter().enumerate() {
        folder.run(&format!("train --net parquet.net --train-data {data} --out out-{index}")).ok();
        assert_eq!(predict(&format!("out-{index}"), "rows.csv"), expected, "{data}");
        assert_eq!(predict(&format!("out-{index}"), "polars.parquet"), expected, "{data}");
    }
}

#[test]
fn rows_of_single_cells_train_as_in_csv_beside_held_out_and_bad_ones() {
    let folder = folder();
    // So many ids that a file's rows are not all worked out at once.
    let ids: Vec<_> =
        (1..50).map(|it| format!("ids([user, item, day, shop.city], buckets={})", 100 + it)).collect();
    let sum =
        format!("add(linear([ids(user), {}]), fc(numbers([ratio, shop.size]), size=1))", ids.join(", "));
    let net =
        format!("p = sigmoid({sum})\noutput(p)\nminimize(log_loss(p, label(member)), adagrad(lr=0.01))");
    let train = |format: &str, data: &str, flags: &str| {
        folder.write("single.net", format!("data(format={format})\n{net}"));
        let flags = format!("--max-bad-rows 50 --batch-size 16 --out single --fresh {flags}");
        folder
            .run(&format!("train --net single.net --train-data {data} {flags}"))
            .ok()
            .logged("skipped a bad row");
        folder.weights("single")
    };
    for flags in ["", "--holdout 0.2 --trainers 2"] {
        let expected = train("csv", "rows.csv", flags);
        for data in ["pyarrow.parquet", "pyarrow-pages.parquet", "pyarrow-int96.parquet"] {
            assert!(train("parquet", data, flags) == expected, "{data} {flags}");
        }
    }
}

#[test]
fn rare_types_have_their_usual_text_and_a_bad_value_names_its_row() {
    let folder = folder();
    let net = |inputs: &str| {
        format!(
            "data(format=parquet)\np = sigmoid({inputs})\noutput(p)\nminimize(log_loss(p, label(y)), sgd())"
        )
    };
    folder.write("net", net("linear([ids([uuid, nested]), ids(map.key, values=map.value)])"));
    folder.run("train --net net --train-data rare-types.parquet").ok();
    let keep = "u64,u32,i8,half,huge,local,last,clock,uuid,bytes,nothing,nested,map.key,map.value";
    let output =
        folder.run(&format!("predict --model sculler-out --data rare-types.parquet --keep {keep}")).ok();
    let kept = output.stdout.lines().map(|line| line.rsplit_once('\t').unwrap().0.replace('\t', "|"));
    let first = format!(
        "18446744073709551615|4294967295|-128|1.5|-{}.5|1969-12-31 23:59:59.999999999|9999-12-31 23:59:59|18:30:00|\
         80000000-0000-0000-0000-00000000000a|ff0010||1 2 3|a b|0.5 2.0",
        "9".repeat(60)
    );
    assert_eq!(
        kept.collect::<Vec<_>>(),
        [&first, "0|1||-0.25|0.0|2026-01-05 18:30:00||00:00:01.5||plain||4||"]
    );
    folder.write("net", net("fc(numbers(infinite), size=1)"));
    let train = "train --net net --train-data rare-types.parquet --fresh";
    folder.run(train).refused(r#"rare-types.parquet, row 2: column "infinite": "inf" is too large"#);
    assert_eq!(folder.run(&format!("{train} --max-bad-rows 1 --json")).ok().json()["examples"], 1);
}

#[test]
fn a_guessed_net_reads_lists_structs_and_folders() {
    let folder = folder();
    folder.run("train --train-data spark --label y --out guessed").ok();
    let net = folder.text("guessed/model.net");
    for part in [
        "data(format=parquet",
        "bags = ids(events.id, events.weight, tags,",
        "numbers(vector, size=3",
        "shop.city",
        "dt",
    ] {
        assert!(net.contains(part), "{part} is not in\n{net}");
    }
    assert!(
        folder
            .run("check --net guessed/model.net --data duckdb.parquet")
            .ok()
            .stdout
            .contains("all 150 rows")
    );

    let init = |data: &str| {
        let flat = "--columns member,user,item,count,price,ratio,amount,day,at,shop.city";
        let net = folder.run(&format!("init {data} --label y {flat}")).ok().stdout;
        // What comes before is `data(...)`, which names the format.
        net.split_once("# Two classes").unwrap().1.to_owned()
    };
    assert_eq!(init("polars.parquet"), init("rows.csv"));
}

#[test]
fn a_parquet_file_can_be_joined_to_text_and_text_to_it() {
    let folder = folder();
    folder.write("sizes.csv", "shop.size,name\n0,tiny\n3,huge\n");
    folder.write("keys.csv", "u32\n4294967295\n5\n");
    let predict = |data: &str| {
        folder.run(&format!("predict --model csv --data {data} --keep name --join shop.size=sizes.csv"))
    };
    let expected = predict("rows.csv").ok().stdout;
    assert!(expected.contains("huge"));
    assert_eq!(
        predict("duckdb.parquet").ok().logged("of 150 rows of duckdb.parquet have no match").stdout,
        expected
    );

    folder.write("net", "data(format=parquet)\np = sigmoid(linear(ids(nested)))\noutput(p)\nminimize(log_loss(p, label(y)), sgd())");
    folder.run("train --net net --train-data rare-types.parquet").ok();
    let predict =
        |data: &str| folder.run(&format!("predict --model sculler-out --keep nested --data {data}")).ok();
    let (own, joined) = (predict("rare-types.parquet"), predict("keys.csv --join u32=rare-types.parquet"));
    assert_eq!(joined.stdout.lines().next(), own.stdout.lines().next());
}

#[test]
fn trainers_share_a_file_by_rows_or_by_ranges_on_any_number_of_threads() {
    let folder = folder();
    folder.write("large.parquet", padded(&fixture("pyarrow-pages.parquet")));
    let train = |data: &str, flags: &str, out: &str| {
        folder
            .run(&format!("train --net csv.net --train-data {data} --trainers 3 {flags} --out {out} --json"))
            .ok()
    };
    train("rows.csv", "--holdout 0.2", "text");
    train("pyarrow-pages.parquet", "--holdout 0.2 --threads 3", "rows");
    folder.assert_same("text/model.sculler", "rows/model.sculler");

    // The ranges start within row groups and pages.
    let rows = folder.text("rows.csv");
    let lines: Vec<&str> = rows.lines().collect();
    for (trainer, third) in lines[1..].chunks(50).enumerate() {
        folder.write(&format!("third-{trainer}.csv"), [&lines[..1], third].concat().join("\n"));
    }
    train("third-{id}.csv", "", "thirds");
    for threads in [1, 4] {
        let out = format!("ranges-{threads}");
        train("large.parquet", &format!("--threads {threads}"), &out).logged("part 1 of 3 of the rows");
        assert_eq!(folder.weights(&out), folder.weights("thirds"));
    }
}

#[test]
fn a_killed_run_resumes_within_a_row_group_and_ends_in_the_same_bytes() {
    let folder = folder();
    let train = "train --net parquet.net --train-data pyarrow-pages.parquet spark --passes 20 --threads 2";
    folder.run(&format!("{train} --out whole")).ok();
    let line = format!("{train} --checkpoint-every 7 --out resumed");
    for _ in 0..3 {
        let mut process = folder.start(&line);
        process.wait_for_log("is saved");
        process.kill();
    }
    folder.run(&line).ok().logged("resumes from the checkpoint");
    folder.assert_same("whole/model.sculler", "resumed/model.sculler");
}

#[test]
fn a_changed_type_a_missing_column_and_a_cut_file_are_named_before_the_first_step() {
    let folder = folder();
    let whole = fixture("polars.parquet");
    folder.write("cut.parquet", &whole[..whole.len() / 2]);
    for (file, cause) in [
        (
            "count-as-text.parquet",
            r#", column "count": its type has changed: it holds text, but whole numbers in polars"#,
        ),
        ("rare-types.parquet", r#": there is no column "count""#),
        ("cut.parquet", ": the Parquet file is cut short or damaged"),
    ] {
        let output =
            folder.run(&format!("train --net csv.net --train-data polars.parquet {file} --log-every 1"));
        assert!(!output.refused(&format!("{file}{cause}")).stderr.contains("step 1"));
        folder
            .run(&format!("eval --model csv --data polars.parquet {file}"))
            .refused(&format!("{file}{cause}"));
    }
    let output = folder.run("train --net csv.net --train-data polars.parquet count-as-float.parquet");
    output.ok().logged(r#"count-as-float.parquet, column "count": its type has changed"#);
    folder.run("eval --model csv --data brotli.parquet").refused("the codec Brotli");
    folder.sculler("eval --model csv --data -").stdin(whole).run().refused("name the file itself");
}

#[test]
fn only_the_columns_that_are_read_are_decoded_and_a_damaged_one_is_named() {
    let folder = folder();
    // The first column starts after the magic, with a page's header.
    let mut file = fixture("pyarrow-pages.parquet");
    file[4..24].fill(0x15);
    folder.write("damaged.parquet", file);
    let predict = |data: &str| folder.run(&format!("predict --model csv --data {data}")).ok().stdout;
    assert_eq!(predict("damaged.parquet"), predict("rows.csv"));
    let output = folder.run("eval --model csv --data damaged.parquet");
    output.refused(r#"damaged.parquet, column "y": the Parquet file is cut short or damaged"#);
}

/// `SCULLER_SEEDS` asks for more.
#[test]
fn no_damage_causes_a_panic() {
    let folder = folder();
    for seed in 0..std::env::var("SCULLER_SEEDS").map_or(60, |count| count.parse().unwrap()) {
        let (mut rng, name) = (Rng::new(seed as u64), WRITTEN[seed % (WRITTEN.len() - 1)]);
        let mut file = fixture(name);
        for _ in 0..1 + seed % 3 {
            let at = rng.below(file.len() as u64) as usize;
            file[at] = rng.below(256) as u8;
        }
        folder.write("damaged", file);
        let output = folder.run(&format!("predict --model csv --data damaged --keep {COLUMNS} --threads 1"));
        assert!(!output.stderr.contains("panicked"), "seed {seed}: {}", output.stderr);
        if output.code != Some(0) {
            output.refused("error: damaged");
        }
    }
}

#[test]
fn zstd_is_known_by_its_first_bytes_in_any_number_of_frames() {
    let folder = folder();
    let text = folder.read("rows.csv");
    let frames = text.chunks(5000).flat_map(|part| zstd::encode_all(part, 1).unwrap()).collect::<Vec<u8>>();
    folder.write("frames", &frames);
    folder.write("skippable", [&[0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 9], &frames[..]].concat());
    folder.write("cut", &frames[..frames.len() - 9]);
    let predict = |data: &str| folder.sculler(&format!("predict --model csv --data {data}"));
    let expected = predict("rows.csv").run().ok().stdout;
    for run in [predict("frames"), predict("skippable"), predict("-").stdin(frames)] {
        assert_eq!(run.run().ok().stdout, expected);
    }
    predict("cut").run().refused("cannot read cut").logged("cut short");
    folder.run("init frames --label y").ok();
}
