//! A wrong flag, net or row gets a clear error and exit status 2, before training where it can be known.

use crate::support::{Cluster, Folder};

const NET: &str = "data(format=csv, columns=[label, price, shop])
y = label(label)
p = sigmoid(add(fc(numbers(price), size=1), linear(ids(shop))))
output(p)
minimize(log_loss(p, y), sgd())
metric(auc(p, y))
defaults(batch_size=10, shuffle_buffer=0)
";

const TRAIN: &str = "train --net net --train-data rows.csv";

/// 100 good rows, and then `last`.
fn rows(last: &str) -> String {
    (0..100).map(|row| format!("{},{},s{}\n", row % 2, row % 7, row % 5)).collect::<String>() + last
}

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("net", NET);
    folder.write("rows.csv", rows(""));
    folder
}

/// Training would not end before the test's deadline, so the refusal must come first.
#[track_caller]
fn refused_at_once(folder: &Folder, flags: &str, expected: &str) {
    folder.run(&format!("{TRAIN} --passes 1000000000 --test-every 1000000000000 {flags}")).refused(expected);
    assert!(!folder.path("sculler-out/model.sculler").exists());
}

#[test]
fn a_wrong_flag_is_named() {
    let folder = folder();
    for (flags, expected) in [
        ("--batch-sise 3", "Did you mean `--batch-size`?"),
        ("--batch-size 0", "--batch-size"),
        ("--batch-size 99999999999", "batch size"),
        ("--threads -1", "--threads"),
        ("--trainers 0", "trainers, not 0"),
        ("--timeout 30", "--timeout"),
        ("--mode fast", "sync"),
        ("--staleness 2", "--staleness needs --mode async"),
        ("--holdout 1.5", "--holdout"),
        ("--holdout 0.1 --valid-data rows.csv", "drop one"),
        ("--patience 2", "need --valid-data or --holdout"),
        ("--holdout 0.1 --early-stop auk", "choose from none, loss, auc"),
        ("--label label", "--net and --label"),
        ("--role trainer", "--endpoints"),
        ("--is_local 0", "half a cluster configuration"),
    ] {
        refused_at_once(&folder, flags, expected);
    }
    folder.run("train --net net").refused("--train-data");
    folder.run("train --net net --train-data - --passes 2").refused("--passes");
    folder.sculler(TRAIN).env("SCULLER_KERNEL", "mmx").run().refused("SCULLER_KERNEL");
}

#[test]
fn what_the_end_of_a_run_needs_is_checked_before_its_first_step() {
    let folder = folder();
    folder.write("narrow.csv", "1,2\n0,3\n");
    folder.write("empty.csv", "");
    for (flags, expected) in [
        ("--test-data absent.csv", "absent.csv"),
        ("--valid-data absent-*.csv", "absent-*.csv"),
        ("--test-data narrow.csv", "narrow.csv, line 1"),
        ("--test-data -", "must name files"),
        ("--out rows.csv/out", "give another --out"),
        ("--init-from rows.csv", "not a file that sculler wrote"),
    ] {
        refused_at_once(&folder, flags, expected);
    }
    folder.run("train --net net --train-data empty.csv").refused("no rows");
    folder.run("train --train-data rows.csv").refused("Criteo's layout");
}

#[test]
fn a_wrong_net_is_shown_with_a_caret() {
    let folder = folder();
    folder.write("net", NET.replace("sigmoid(add", "sigmoid(adx"));
    let log = folder.run(TRAIN).refused("`add`").stderr;
    let lines: Vec<_> = log.lines().skip_while(|line| !line.contains("p = sigmoid")).collect();
    assert_eq!(lines[0].find("adx"), lines[1].find('^'), "{log}");

    for (old, new, expected) in [
        ("numbers(price)", "numbers(prize)", "`price`"),
        ("log_loss(p, y)", "log_loss(q, y)", "`q`"),
        ("size=1", "size=0", "size"),
        ("sgd())", "sgd()", "("),
        ("minimize", "# minimize", "nothing to learn"),
        ("ids(shop)", "numbers(shop)", "ids"),
    ] {
        folder.write("net", NET.replace(old, new));
        refused_at_once(&folder, "", expected);
    }
    folder.run("train --net absent.net --train-data rows.csv").refused("absent.net");
}

#[test]
fn an_impossible_size_is_refused_with_its_estimate() {
    let folder = folder();
    folder.write("net", NET.replace("numbers(price)", "fc(numbers(price), size=1000000)"));
    refused_at_once(&folder, "--batch-size 16000000", "TiB");
}

#[test]
fn a_bad_row_is_named_by_file_line_column_and_value() {
    let folder = folder();
    for (row, expected) in [
        ("1,seven,s1", "rows.csv, line 101: column \"price\": \"seven\""),
        ("1,inf,s1", "rows.csv, line 101: column \"price\": \"inf\""),
        ("1,1e39,s1", "rows.csv, line 101: column \"price\": \"1e39\""),
        ("2,1,s1", "rows.csv, line 101: column \"label\": the label \"2\""),
        (",1,s1", "rows.csv, line 101: column \"label\""),
        ("1,1", "rows.csv, line 101"),
    ] {
        folder.write("rows.csv", rows(row));
        folder.run(TRAIN).refused(expected);
        let summary = folder.run(&format!("{TRAIN} --max-bad-rows 1 --json")).ok().logged(expected).json();
        assert!(summary["examples"] == 100 && summary["skipped_rows"] == 1, "{summary}");
    }
}

#[test]
fn one_trainers_bad_row_ends_every_process_with_its_place() {
    let folder = folder();
    for (file, last) in [("0/a", ""), ("1/a", ""), ("1/late", "1,seven,s1\n")] {
        folder.write(file, rows(last));
    }
    let mut processes = Cluster::new(2, 2, "--net net --train-data {id} --timeout 10h").start(&folder);
    processes.remove(1).wait().refused("late, line 101");
    for process in processes {
        process.wait().failed("late, line 101").logged("trainer 1");
    }
}

#[test]
fn bad_rows_are_counted_over_the_whole_job() {
    let folder = folder();
    folder.write("0/a", rows("1,x,s1\n"));
    folder.write("1/a", rows("1,y,s1\n"));
    let train = |most| {
        folder.run(&format!("train --net net --train-data {{id}} --trainers 2 --max-bad-rows {most} --json"))
    };
    train(1).refused("together have met 2 bad rows");
    assert_eq!(train(2).ok().json()["skipped_rows"], 2);
}

#[test]
fn a_number_that_is_not_finite_reaches_no_weight_and_the_last_checkpoint_stands() {
    // The first row makes the loss overflow. The second leaves it finite, and only its gradient overflows.
    for (loss, row) in
        [("square_error(z, y)", "1,3e38,s1\n"), ("log_loss(sigmoid(z), y)", "0,1e30,s1\n1,1e30,s1\n")]
    {
        let folder = folder();
        let (start, _) = NET.split_once("p =").unwrap();
        let z = "z = add(fc(numbers(price), size=1), linear(ids(shop)))";
        folder.write("net", format!("{start}{z}\nminimize({loss}, adam())\ndefaults(shuffle_buffer=0)"));
        folder.write("rows.csv", rows(row));
        let flags = "--net net --train-data rows.csv --batch-size 5 --checkpoint-every 4 --timeout 10h";
        for process in Cluster::new(2, 2, flags).start(&folder) {
            let output = process.wait().logged("step 11").logged("finite");
            assert!(matches!(output.code, Some(1 | 2)), "{output:?}");
        }
        // `inspect` refuses a file that holds such a number.
        for server in 0..2 {
            assert_eq!(folder.inspect(&folder.newest_shard("sculler-out", server))["step"], 8);
        }
        assert!(!folder.path("sculler-out/model.sculler").exists());
    }
}

#[test]
fn an_unfinished_run_of_another_job_is_refused_until_fresh() {
    let folder = folder();
    folder.run(TRAIN).ok();
    let finished = folder.read("sculler-out/model.sculler");
    folder.write("tail.csv", "1,seven,s1\n");
    folder.run(&format!("{TRAIN} tail.csv --checkpoint-every 2")).refused("seven");
    assert!(folder.read("sculler-out/model.sculler") == finished);

    folder.run(&format!("{TRAIN} --seed 3")).refused("--seed is 0 there and 3 here").logged("--fresh");
    folder.run(&format!("{TRAIN} --seed 3 --fresh")).ok();
    assert!(folder.read("sculler-out/model.sculler") != finished);
}

#[test]
fn every_trainer_of_a_local_run_counts_towards_its_memory() {
    let folder = Folder::new();
    // The dense weights take 196 MB, of which each trainer holds four copies: over 3 TB in all.
    let deep = "mlp(embedding(ids(u), dim=8), sizes=[7000, 7000])";
    let net =
        format!("data(format=csv)\nminimize(log_loss(fc({deep}, size=1, act=sigmoid), label(y)), adagrad())");
    folder.write("deep.net", net);
    folder.write("rows.csv", "y,u\n1,a\n0,b\n");
    folder.run("train --net deep.net --train-data rows.csv --trainers 4096").refused("would take");
}
