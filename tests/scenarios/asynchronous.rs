//! `--mode async`: as good a model, bounded staleness, and no waiting for the dead.

use crate::support::{Cluster, Folder, all_ok, number};

const FLAGS: &str = "--net ctr-lr.net --train-data train.tsv --batch-size 100 --threads 1 --json";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.copy_net("ctr-lr.net");
    folder.synth("train.tsv", "criteo", 60_000, 1);
    folder
}

#[test]
fn async_reaches_the_auc_of_sync_and_uses_each_row_once() {
    let folder = folder();
    folder.synth("test.tsv", "criteo", 10_000, 2);
    let [sync, not] = ["sync", "async"].map(|mode| {
        let flags = format!("{FLAGS} --test-data test.tsv --mode {mode} --out {mode}");
        Cluster::new(2, 3, &flags).run(&folder)[0].json()
    });
    assert_eq!((&sync["examples"], &not["examples"]), (&60_000.into(), &60_000.into()));
    assert!(number(&not["test"]["auc"]) > number(&sync["test"]["auc"]) - 0.005, "{not} against {sync}");
}

#[cfg(unix)]
#[test]
fn the_others_run_on_past_a_paused_trainer_up_to_the_bound_and_no_further() {
    let folder = folder();
    let flags =
        format!("{FLAGS} --mode async --staleness 25 --batch-size 1 --checkpoint-every 0 --log-every 50");
    let cluster = Cluster::new(1, 2, &flags.replace("--batch-size 100 ", ""));
    let processes = cluster.start(&folder);
    processes[0].wait_for_log("step 100");
    let status = format!("status --endpoints {} --json", cluster.endpoints[0]);
    let trainers = || folder.run(&status).ok().json()["trainers"].take();
    let lead =
        |trainers: &serde_json::Value| number(&trainers[0]["batches"]) - number(&trainers[1]["batches"]);
    processes[1].signal(libc::SIGSTOP);
    // A trainer that the server holds back sends no more steps.
    let is_held_back = |now: serde_json::Value| lead(&now) >= 26.0 && number(&now[0]["quiet_seconds"]) > 0.3;
    assert!(crate::support::eventually(|| is_held_back(trainers())));
    assert_eq!(
        lead(&trainers()),
        26.0,
        "it has had the values of 25 batches past the other's, and has sent their gradients"
    );
    processes[1].signal(libc::SIGCONT);
    assert_eq!(all_ok(processes)[0].json()["examples"], 60_000);
}

#[test]
fn the_job_ends_without_a_dead_trainer_and_reports_its_unread_rows() {
    let folder = folder();
    let flags = format!("{FLAGS} --mode async --passes 12 --log-every 50 --test-data test.tsv");
    folder.synth("test.tsv", "criteo", 2000, 2);
    let lines = Cluster::new(2, 2, &flags).lines();
    let start = |(place, line)| folder.start(&format!("{line} --out out-{place}"));
    let mut processes: Vec<_> = lines.iter().enumerate().map(start).collect();
    processes[0].wait_for_log("step 100");
    processes.remove(0).kill();
    let survivor = all_ok(processes).remove(0).logged("ended without trainer 0").logged("went unread");
    assert_eq!(survivor.json()["test"], folder.run("eval --model out-1 --data test.tsv --json").ok().json());
}
