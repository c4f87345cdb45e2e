//! What scoring and `--init-from` say when a result would be wrong in silence.

use crate::support::{Client, Folder, number};

const HEAD: &str = "data(format=csv, columns=[label, shop, tags, price])\ny = label(label)\n";
const TAIL: &str = "output(p)\nminimize(log_loss(p, y), adagrad())\nmetric(auc(p, y))\n";

/// One row in five is positive. `shop` and `tag` begin the ids of their columns.
fn rows(count: usize, shop: &str, tag: &str) -> String {
    let row = |row: usize| {
        format!(
            "{},{shop}{},{tag}{}|{tag}{},{}\n",
            u8::from(row.is_multiple_of(5)),
            row % 10,
            row % 3,
            row % 7,
            row % 4
        )
    };
    (0..count).map(row).collect()
}

fn trained(layers: &str) -> Folder {
    let folder = Folder::new();
    folder.write("rows.csv", rows(600, "s", "t"));
    folder.write("old.net", format!("{HEAD}{layers}\n{TAIL}"));
    folder.run("train --net old.net --train-data rows.csv --batch-size 50 --out old").ok();
    folder
}

const SHOP_AND_TAGS: &str = r#"p = sigmoid(linear([ids(shop), ids(tags, split="|")]))"#;

#[test]
fn a_column_of_mostly_unknown_ids_is_named() {
    let folder = trained(SHOP_AND_TAGS);
    folder.write("shops.csv", rows(300, "S", "t"));
    folder.write("tags.csv", rows(300, "s", "T"));
    for command in ["predict --model old --data", "eval --model old --data"] {
        assert!(!folder.run(&format!("{command} rows.csv")).ok().stderr.contains("warning"));
        for (file, odd, sound) in [("shops.csv", "shop", "tags"), ("tags.csv", "tags", "shop")] {
            let log = folder.run(&format!("{command} {file}")).ok().stderr;
            assert!(
                log.contains(&format!("column {odd:?} (100%)")) && !log.contains(&format!("{sound:?}")),
                "{log}"
            );
        }
    }
    let train = "train --net old.net --train-data rows.csv --fresh --test-data";
    assert!(!folder.run(&format!("{train} rows.csv")).ok().stderr.contains("warning"));
    let warning = "in the test data, most ids are unknown to the model in column \"shop\" (100%),";
    folder.run(&format!("{train} shops.csv")).ok().logged(warning);

    let (server, endpoint) = folder.serve("--model old");
    let mut client = Client::connect(&endpoint);
    folder.text("tags.csv").lines().for_each(|row| drop(client.ask(row)));
    assert!(server.wait_for_log("unknown to the model").contains("column \"tags\" (100%)"));
}

#[test]
fn equal_scores_draw_a_warning() {
    let folder = trained(SHOP_AND_TAGS);
    folder.write("new.csv", rows(2000, "S", "T"));
    folder.run("predict --model old --data new.csv").ok().logged("`p` is the same for each of 2000 rows");
    folder.run("eval --model old --data new.csv").ok().logged("all scores are equal");
    folder.write("new.csv", rows(2000, "S", "T") + "0,s1,t1,1\n");
    assert!(!folder.run("predict --model old --data new.csv").ok().stderr.contains("equal"));
}

#[test]
fn a_score_that_overflows_is_an_error_wherever_it_is_asked_for() {
    let folder = trained("wide = fc(numbers(price), size=8, init=10)\np = fc(wide, size=1, act=sigmoid)");
    let (good, huge) = ("0,s,t,1", "0,s,t,3e38");
    folder.write("huge.csv", format!("{good}\n{huge}\n{good}\n"));
    for target in ["p", "wide"] {
        let predict = format!("predict --model old --data huge.csv --target {target}");
        let stopped =
            folder.run(&predict).refused(&format!("row 2 of the data: the score `{target}` is not a number"));
        assert_eq!(stopped.stdout.lines().count(), 1);
        let skipped = folder.run(&format!("{predict} --max-bad-rows 1")).ok().logged("left out 1 bad rows");
        assert_eq!(skipped.stdout, stopped.stdout.repeat(2));
    }
    let (_server, endpoint) = folder.serve("--model old");
    let mut client = Client::connect(&endpoint);
    assert!(client.ask(huge).starts_with("ERR\tthe score `p` is not a number"));
    assert!(client.ask(good).parse::<f32>().is_ok());
    let error = sculler::Model::load(folder.path("old")).unwrap().score([good, huge]).unwrap_err();
    assert!(error.to_string().starts_with("line 2: the score `p`"), "{error}");
}

#[test]
fn init_from_names_what_the_new_net_reads_otherwise() {
    let layers = r#"slots = embedding(ids([shop, price], buckets=1000), dim=2)
        bag = linear(ids(tags, split="|"))
        band = linear(bucketize(price, edges=[1, 2]))
        pairs = linear(cross_ids(ids(shop), ids(price)))
        dense = numbers(price, transform=log1p)
        p = fc([slots, dense, add(bag, band, pairs)], size=1, act=sigmoid)"#;
    let folder = trained(layers);
    let log = |from: &str, to: &str| {
        assert!(layers.contains(from));
        folder.write("new.net", format!("{HEAD}{}\n{TAIL}", layers.replace(from, to)));
        folder.run("train --net new.net --init-from old --train-data rows.csv --passes 0 --fresh").ok().stderr
    };
    for (from, to, warning) in [
        (
            "buckets=1000",
            "buckets=2000",
            r#"table "slots" that were learned for column "shop", column "price""#,
        ),
        ("buckets=1000", "buckets=1000, space=common", "space=common"),
        ("[shop, price]", "[tags, price]", r#"table "slots" that were learned for column "shop":"#),
        ("[shop, price]", "[price, shop]", r#"`slots` has column "price" where that run had "shop""#),
        (r#"split="|""#, r#"split=";""#, r#"table "bag""#),
        ("edges=[1, 2]", "edges=[1, 3]", r#"table "band""#),
        ("ids(shop), ids(price)", "ids(price), ids(shop)", r#"column "shop x price""#),
        ("ids(shop), ids(price)", "ids(shop, buckets=9), ids(price)", r#"table "pairs""#),
        ("band, pairs", "band", r#"does not train table "pairs", so its 20 rows"#),
        (", transform=log1p", "", "trained on `dense` = numbers(price, size=1, transform=log1p"),
    ] {
        let log = log(from, to);
        assert!(log.lines().any(|line| line.contains("warning") && line.contains(warning)), "{to}: {log}");
    }
    for (from, to) in [
        ("dim=2", "dim=2, min_count=2"),
        (r#"ids(tags, split="|")"#, r#"[ids(tags, split="|", space=tags), ids(shop)]"#),
    ] {
        let log = log(from, to);
        assert!(!log.contains("warning"), "{to}: {log}");
    }
    folder.write("new.net", folder.text("old.net").replace("format=csv", "format=csv, reading=1"));
    folder
        .run("train --net new.net --init-from old --train-data rows.csv --passes 0")
        .ok()
        .logged("put reading=2");
}

#[test]
fn the_loss_of_sampled_rows_is_that_of_all_rows() {
    // Weights that stay at 0 give each row the loss ln 2.
    let folder = Folder::new();
    folder.write("rows.csv", rows(2000, "s", "t"));
    let net = format!("{HEAD}sample(y, keep_negatives=0.1)\n{SHOP_AND_TAGS}\n{TAIL}");
    folder.write("net", net.replace("adagrad()", "sgd(lr=1e-20)"));
    let flags = "--net net --train-data rows.csv --test-data rows.csv --holdout 0.2 --trainers 2 --json";
    let summary = folder.run(&format!("train {flags}")).ok().json();
    let evaluated = folder.run("eval --model sculler-out --data rows.csv --json").ok().json();
    assert!(
        number(&summary["examples"]) < 600.0 && evaluated["examples"] == 2000 && evaluated == summary["test"]
    );
    for figures in [&summary["train"], &summary["valid"], &evaluated] {
        assert!((number(&figures["loss"]) - 2f64.ln()).abs() < 1e-6, "{summary}");
    }
}

#[test]
fn export_writes_no_other_format_and_inspect_takes_a_runs_folder() {
    let folder = trained(SHOP_AND_TAGS);
    for name in ["m.onnx", "m.PT", "m.json"] {
        folder.run(&format!("export --from old --out {name}")).refused("only sculler's own format");
    }
    assert_eq!(folder.inspect("old"), folder.inspect("old/model.sculler"));
}

#[test]
fn json_is_one_line_with_spaces_and_its_keys_in_order() {
    let folder = trained(&format!("{SHOP_AND_TAGS}\nmetric(\"a,\\n \\\"b\"=rmse(p, y))"));
    let output = folder.run("eval --model old --data rows.csv --json").ok();
    let [loss, rmse, auc] = ["loss", "a,\n \"b", "auc"].map(|key| output.json()[key].to_string());
    let expected = format!(r#"{{"examples": 600, "loss": {loss}, "a,\n \"b": {rmse}, "auc": {auc}}}"#);
    assert_eq!(output.stdout, expected + "\n");
}

#[cfg(target_os = "linux")]
mod limits {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpStream;

    use super::*;
    use crate::support::{DEADLINE, Process};

    fn set_limit(process: &Process, resource: u32, most: u64) {
        let limit = libc::rlimit { rlim_cur: most, rlim_max: most };
        // SAFETY: the limit outlives the call, and the old one is not asked for.
        let set = unsafe { libc::prlimit(process.id() as i32, resource, &limit, std::ptr::null_mut()) };
        assert_eq!(set, 0);
    }

    #[test]
    fn serve_queues_as_many_clients_as_it_allows() {
        let folder = trained(SHOP_AND_TAGS);
        let (server, endpoint) = folder.serve("--model old");
        server.signal(libc::SIGSTOP);
        // A client that finds the queue full is never connected, since nothing is accepted.
        let connect = |_| TcpStream::connect_timeout(&endpoint.parse().unwrap(), DEADLINE).map(drop);
        (0..900).try_for_each(connect).unwrap();
    }

    #[test]
    fn serve_says_when_it_runs_out_of_descriptors_and_goes_on() {
        let folder = trained(SHOP_AND_TAGS);
        let (server, endpoint) = folder.serve("--model old");
        set_limit(&server, libc::RLIMIT_NOFILE, 20);
        let mut clients: Vec<_> = (0..30).map(|_| Client::connect(&endpoint)).collect();
        assert!(server.wait_for_log("cannot accept a client").contains("ulimit -n"));
        clients.drain(..29);
        assert!(clients[0].ask("0,s1,t1,1").parse::<f32>().is_ok());
    }

    #[test]
    fn rows_with_many_ids_take_predict_and_eval_little_memory() {
        let bags = r#"ids(shop, split="|"), ids(tags, split="|")"#;
        let folder = trained(&format!("p = fc(embedding(cross_ids({bags}), dim=512), size=1, act=sigmoid)"));
        // Each line has 16,384 pairs of its own, whose rows take 32 MiB.
        let bag = |line: usize| (0..128).map(|id| format!("{line}-{id}")).collect::<Vec<_>>().join("|");
        let lines: String = (0..10).map(|line| format!("0,{0},{0},1\n", bag(line))).collect();
        for (command, printed) in [("predict", 10), ("eval", 1)] {
            let mut process = folder.start(&format!("{command} --model old --data - --threads 1"));
            set_limit(&process, libc::RLIMIT_DATA, 250 << 20);
            process.take_stdin().write_all(lines.as_bytes()).unwrap();
            assert_eq!(process.wait().ok().stdout.lines().count(), printed);
        }
    }

    #[test]
    fn short_lines_with_many_ids_take_serve_little_memory() {
        let bags = r#"ids(shop, split="|"), ids(tags, split="|")"#;
        let folder = trained(&format!("p = fc(embedding(cross_ids({bags}), dim=16), size=1, act=sigmoid)"));
        let (server, endpoint) = folder.serve("--model old --threads 1");
        // Each line has 65,536 pairs, and no two lines share any: 4 MiB of rows a line.
        let bag = |line: usize| (0..256).map(|id| format!("{line}-{id}")).collect::<Vec<_>>().join("|");
        let lines: String = (0..100).map(|line| format!("0,{0},{0},1\n", bag(line))).collect();
        let mut stream = TcpStream::connect(&endpoint).unwrap();
        stream.write_all(lines.as_bytes()).unwrap();
        assert!(BufReader::new(stream).lines().take(100).all(|line| line.unwrap().parse::<f32>().is_ok()));
        assert!(server.resident_bytes() < 100 << 20, "{} bytes", server.resident_bytes());
    }
}
