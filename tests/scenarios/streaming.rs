//! Endless data: bounded tables, following a folder, and bases with deltas.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use crate::support::{Client, Cluster, Folder, Rng, eventually, number};

fn net(bounds: &str) -> String {
    format!(
        "data(columns=[y, item, noise])\ny = label(y)\nclick = sigmoid(linear(ids(item, noise), table=ids, {bounds}))\n\
         output(click)\nminimize(log_loss(click, y), sgd(lr=20))\nmetric(auc(click, y))\n\
         defaults(batch_size=100, shuffle_buffer=0)"
    )
}

/// Forty items recur, and each day other ones are liked. No `noise` id comes twice.
fn day(day: u64, rows: u64, seed: u64) -> String {
    let mut rng = Rng::new(seed);
    let row = |row| {
        let item = rng.below(40);
        let is_liked = (item + 5 * day) % 40 < 20;
        format!("{}\t{item}\t{seed}-{row}\n", u8::from(rng.below(10) < if is_liked { 9 } else { 1 }))
    };
    (0..rows).map(row).collect()
}

fn table_rows(folder: &Folder, out: &str) -> f64 {
    number(&folder.inspect(&format!("{out}/model.sculler"))["tables"][0]["rows"])
}

#[test]
fn bounded_tables_keep_the_hot_ids_and_give_the_same_bytes_on_a_cluster() {
    let folder = Folder::new();
    folder.write("train.tsv", day(0, 40_000, 0));
    folder.write("test.tsv", day(0, 2000, 1));
    // A step has 200 new ids.
    for (bounds, rows) in [("max_rows=2048", 2048.0), ("min_count=3", 40.0), ("ttl_steps=5", 1040.0)] {
        folder.write("net", net(bounds));
        let flags = "--net net --train-data train.tsv --test-data test.tsv --json";
        let summary = folder.run(&format!("train {flags} --trainers 2 --threads 3 --out local")).ok().json();
        assert_eq!(table_rows(&folder, "local"), rows, "{bounds}");
        assert!(number(&summary["test"]["auc"]) > 0.87, "{bounds}: {summary}");
        Cluster::new(3, 2, &format!("{flags} --threads 1 --checkpoint-every 50")).run(&folder);
        folder.assert_same("local/state.sculler", "sculler-out/state.sculler");
    }
}

#[test]
fn a_base_with_its_deltas_scores_as_the_full_export_though_rows_were_evicted() {
    let folder = Folder::new();
    folder.write("net", net("max_rows=8192"));
    folder.write("train.tsv", day(0, 10_000, 0) + &day(3, 10_000, 1));
    folder.run("train --net net --train-data train.tsv --export-every 12 --out out").ok();
    let names = folder.list("out/published");
    assert!(
        names.len() > 2
            && names[0].starts_with("base-")
            && names[1..].iter().all(|it| it.starts_with("delta-")),
        "{names:?}"
    );
    let scores = |model: &str| folder.run(&format!("predict --model {model} --data train.tsv")).ok().stdout;
    assert!(scores("out/published") == scores("out/model.sculler"));
    assert!(scores(&format!("out/published/{}", names[0])) != scores("out/model.sculler"));

    fs::remove_file(folder.path(&format!("out/published/{}", names[1]))).unwrap();
    folder.run("predict --model out/published --data train.tsv").refused(&names[2]);
}

#[test]
fn a_delta_holds_only_what_changed_and_has_the_same_bytes_on_a_cluster() {
    let folder = Folder::new();
    folder.write("net", net("storage=f16"));
    folder.write("train.tsv", day(0, 8000, 0));
    let flags = "--net net --train-data train.tsv --export-every 10 --threads 1 --json";
    let summary = folder.run(&format!("train {flags} --trainers 2 --out local")).ok().json();
    Cluster::new(3, 2, flags).run(&folder);
    let names = folder.list("local/published");
    assert_eq!((names.len(), &names), (4, &folder.list("sculler-out/published")));
    for name in &names {
        folder.assert_same(&format!("local/published/{name}"), &format!("sculler-out/published/{name}"));
        let table = folder.inspect(&format!("local/published/{name}"))["tables"][0].take();
        assert!(table["rows"] == 2040 && (table["encoding"] == "f16") == name.starts_with("base"), "{table}");
    }
    let scores = |model: &str| folder.run(&format!("predict --model {model} --data train.tsv")).ok().stdout;
    assert!(scores("local/published") == scores("local/state.sculler"));
    let publish = number(&summary["time"]["publish"]);
    assert!(0.0 < publish && publish < number(&summary["seconds"]), "{summary}");
}

#[test]
fn a_killed_job_goes_on_with_deltas_even_after_one_that_could_not_be_written() {
    let folder = Folder::new();
    folder.write("net", net("max_rows=1024"));
    folder.write("in/0.tsv", day(0, 1000, 0));
    let line = "train --net net --train-data in --follow --checkpoint-every 10 --export-every 10 --out out";
    folder.start(line).wait_for_log("checkpoint of step 10 is saved");
    folder.write("out/published/.base-000000000015.sculler.partial", "what a killed trainer left");
    // A folder in the draft's place fails the write, as a full disk would.
    let obstacle = folder.path("out/published/.delta-000000000020.sculler.partial");
    fs::create_dir(&obstacle).unwrap();
    folder.write("in/1.tsv", day(1, 1000, 1));
    let process = folder.start(line);
    process.wait_for_log("publishing failed");
    fs::remove_dir(obstacle).unwrap();
    process.wait_for_log("checkpoint of step 20 is saved");
    assert_eq!(folder.list("out/published"), ["base-000000000010.sculler", "delta-000000000020.sculler"]);

    folder.run("train --net net --train-data in --out whole").ok();
    let scores = |model: &str| folder.run(&format!("predict --model {model} --data in")).ok().stdout;
    assert!(scores("out/published") == scores("whole"));
}

#[test]
fn a_newer_base_clears_out_what_it_replaces() {
    let folder = Folder::new();
    folder.write("net", net("ttl_steps=2"));
    folder.write("train.tsv", day(0, 6000, 0));
    let log = folder.run("train --net net --train-data train.tsv --export-every 2 --out out").ok().stderr;
    let names = folder.list("out/published");
    assert!(log.matches("base-").count() > 2, "{log}");
    assert!(
        names.len() < 10 && names.iter().filter(|name| name.starts_with("base-")).count() == 1,
        "{names:?}"
    );
}

#[test]
fn serve_follows_a_drifting_cluster_through_the_loss_of_a_server() {
    let folder = Folder::new();
    folder.write("net", net("max_rows=4096"));
    let arrive = |number: u64| {
        folder.write("in/.part", day(number, 4000, number));
        fs::rename(folder.path("in/.part"), folder.path(&format!("in/day-{number}.tsv"))).unwrap();
    };
    arrive(0);
    let flags =
        "--net net --train-data in --follow --export-every 10 --checkpoint-every 15 --threads 1 --out out";
    let cluster = Cluster::new(2, 2, flags);
    let mut processes = cluster.start(&folder);
    processes[0].wait_for_log("delta-000000000020");
    folder.write("first.sculler", folder.read("out/published/base-000000000010.sculler"));
    let (server, endpoint) = folder.serve("--model out/published --reload out/published --threads 1");

    let fresh = day(3, 1000, 99);
    folder.write("fresh.tsv", &fresh);
    let served_auc = || {
        let mut client = Client::connect(&endpoint);
        let scored = fresh.lines().map(|row| (row.starts_with('1'), client.ask(row).parse::<f64>().unwrap()));
        let (clicks, others): (Vec<_>, Vec<_>) = scored.partition(|(is_click, _)| *is_click);
        let wins = clicks.iter().map(|click| others.iter().filter(|other| other.1 < click.1).count());
        wins.sum::<usize>() as f64 / (clicks.len() * others.len()) as f64
    };
    struct Ending<'a>(&'a AtomicBool);
    impl Drop for Ending<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let _ending = Ending(&is_over);
        scope.spawn(|| {
            let mut client = Client::connect(&endpoint);
            while !is_over.load(Ordering::Relaxed) {
                assert!(client.ask("7\tnew").parse::<f64>().is_ok());
            }
        });
        arrive(1);
        processes[0].wait_for_log("checkpoint of step 30 is saved");
        processes[3].kill();
        processes[3] = folder.start(&cluster.server(1));
        (2..=3).for_each(arrive);
        server.wait_for_log("now serving step 80");
        assert!(eventually(|| served_auc() > 0.85));
    });
    processes[0].wait_for_log("resumes from the checkpoint");
    let frozen = folder.run("eval --model first.sculler --data fresh.tsv --json").ok().json();
    assert!(number(&frozen["auc"]) < 0.5, "{frozen}");
    assert!(!server.log().contains("keeping the old model"), "{}", server.log());
}

#[cfg(unix)]
#[test]
fn a_followed_job_that_is_stopped_saves_its_model_and_goes_on_with_the_next_file() {
    let folder = Folder::new();
    let line = "train --label 1 --preset lr --train-data in --follow --batch-size 100 --log-every 1 --json";
    for number in 0..2 {
        folder.write(&format!("in/{number}.tsv"), day(0, 1000, number));
        let process = folder.start(line);
        process.wait_for_log(&format!("step {}", 10 * (number + 1)));
        process.signal(libc::SIGTERM);
        assert_eq!(process.wait().ok().json()["examples"], 1000 * (number + 1));
        folder.run("eval --model sculler-out --data in").ok();
    }
}

#[test]
fn publishing_never_chooses_the_model() {
    let folder = Folder::new();
    folder.write("net", net("min_count=1"));
    folder.write("train.tsv", day(0, 3000, 0));
    folder.write("valid.tsv", day(0, 300, 1));
    let line = "train --net net --train-data train.tsv --valid-data valid.tsv --passes 4";
    folder.run(&format!("{line} --out quiet")).ok();
    folder.run(&format!("{line} --export-every 2 --out published")).ok();
    folder.assert_same("quiet/model.sculler", "published/model.sculler");
}

#[test]
fn a_followed_job_neither_stops_early_nor_writes_over_its_source() {
    let folder = Folder::new();
    folder.write("net", net("min_count=1"));
    folder.write("in/0.tsv", day(0, 3000, 0));
    folder.write("opposite.tsv", day(4, 300, 1));
    let line = "train --net net --train-data in --follow --valid-data opposite.tsv --test-every 2";
    folder.start(line).wait_for_log("at step 30");
    folder.run(&format!("{line} --patience 2")).refused("cannot stop early");
    folder.run("train --net net --train-data in --out done").ok();
    folder.run(&format!("{line} --init-from done --out done")).refused("another --out");
}

#[test]
fn steps_that_a_crash_left_unpublished_are_published_with_no_new_rows() {
    let folder = Folder::new();
    folder.write("net", net("min_count=1"));
    folder.write("in/0.tsv", day(0, 1000, 0));
    let line = "train --net net --train-data in --follow --checkpoint-every 10 --out out --export-every";
    folder.start(&format!("{line} 1h")).wait_for_log("checkpoint of step 10 is saved");
    let server = folder.start("serve --model out/published --reload out/published --listen 127.0.0.1:0");
    server.wait_for_log("waiting for a model");
    folder.start(&format!("{line} 100ms")).wait_for_log("base-000000000010");
    server.wait_for_log("listening on");
}

#[test]
fn a_folder_of_models_means_its_newest_and_a_delta_may_follow_a_run() {
    let folder = Folder::new();
    folder.write("net", net("min_count=1"));
    folder.write("rows.tsv", day(0, 500, 0));
    folder.run("train --net net --train-data rows.tsv --out monday").ok();
    folder.run("train --init-from monday --train-data rows.tsv --out tuesday").ok();
    let scores = |model: &str| folder.run(&format!("predict --model {model} --data rows.tsv")).ok().stdout;
    for (place, flags) in [("wholes", ""), ("deltas", "--since monday")] {
        folder.run(&format!("export --from monday --out {place}/model.sculler")).ok();
        folder.run(&format!("export --from tuesday {flags} --out {place}/tuesday.sculler")).ok();
        assert!(scores(place) == scores("tuesday") && scores(place) != scores("monday"), "{place}");
    }
}
