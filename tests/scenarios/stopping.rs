//! Stops by signal: how many signals make a request, and the status that follows.
#![cfg(unix)]

use std::io::Write;

use crate::roles::Job;
use crate::support::{Cluster, Folder, eventually};

#[test]
fn signals_a_moment_apart_are_one_request_to_stop() {
    for signals in [[libc::SIGTERM, libc::SIGHUP], [libc::SIGINT, libc::SIGTERM]] {
        let job = Job::endless();
        let process = job.start("--log-every 1");
        process.wait_for_log("step 2");
        // Two different signals that wait for a frozen process are both delivered, one right after the other.
        [libc::SIGSTOP, signals[0], signals[1], libc::SIGCONT].into_iter().for_each(|it| process.signal(it));
        process.wait().ok().logged("is saved");
    }
}

#[test]
fn a_later_signal_ends_a_process_that_cannot_stop() {
    let job = Job::endless();
    let cluster = Cluster::new(1, 1, &format!("{} --log-every 1 --timeout 1h", job.flags));
    let mut processes = cluster.start(&job.folder);
    let mut trainer = processes.remove(0);
    trainer.wait_for_log("step 2");
    processes[0].signal(libc::SIGSTOP);
    assert!(eventually(|| {
        trainer.signal(libc::SIGINT);
        !trainer.is_running()
    }));
    assert_eq!(trainer.wait().code, Some(128 + libc::SIGINT));
}

#[test]
fn the_stop_status_tells_a_stop_from_an_end() {
    let job = Job::endless();
    for (command, status) in [("train", 75), ("launch --servers 2 --trainers 2 --", 1), ("launch --", 255)] {
        let line = format!("{command} {} --stop-status {status} --log-every 1 --out out-{status}", job.flags);
        let process = job.folder.start(&line);
        process.wait_for_log("step 2");
        process.signal(libc::SIGTERM);
        let output = process.wait().logged("is saved");
        assert_eq!(
            (output.code, &output.json()["stopped"]),
            (Some(status), &true.into()),
            "{}",
            output.stderr
        );
        assert!(!output.stderr.contains("error") && !output.stderr.contains("died"), "{}", output.stderr);
        job.folder.run(&format!("{} --fresh", line.replace("1000000000", "1"))).ok();
    }
}

#[test]
fn a_server_has_the_stop_status_too() {
    let folder = Folder::new();
    folder.synth("rows.tsv", "criteo", 100, 1);
    let mut processes = Cluster::new(1, 1, "--train-data - --stop-status 9").start(&folder);
    let mut input = processes[0].take_stdin();
    input.write_all(&folder.read("rows.tsv")).unwrap();
    processes[0].wait_for_log("trainer 0 reads");
    processes[1].signal(libc::SIGTERM);
    assert_eq!(processes.remove(1).wait().code, Some(9));
}
