//! A trainer's replacement takes up its work, and nobody goes back to a checkpoint.

use super::{FLAGS, assert_undisturbed, lines, prepared, start};
use crate::support::{Cluster, all_ok, eventually};

#[test]
fn killed_trainers_are_replaced_with_no_rollback_and_no_lost_count() {
    let (folder, lines) = (prepared(2), lines(""));
    let mut processes = start(&folder, &lines);
    let mut logs = String::new();
    for (victim, sign) in
        [(1, "checkpoint of step 120 is saved"), (0, "test at step 300"), (0, "step 520 is saved")]
    {
        processes[0].wait_for_log(sign);
        processes[victim].kill();
        logs += &processes[victim].log();
        processes[victim] = folder.start(&lines[victim]);
    }
    let outputs = all_ok(processes);
    logs.extend(outputs.iter().map(|output| output.stderr.as_str()));
    assert_eq!(logs.matches("takes over at step").count(), 3, "{logs}");
    assert!(!logs.contains("resumes") && !logs.contains("last checkpoint"), "{logs}");
    assert_undisturbed(&folder, "out-0");
    for kind in ["pass", "test"] {
        let figures = |out| {
            let pick = |line: &serde_json::Value| ["step", "train", "test"].map(|key| line[key].clone());
            folder.events(out, kind).iter().map(pick).collect::<Vec<_>>()
        };
        assert_eq!(figures("out-0"), figures("local"));
    }
    assert_eq!(folder.text("out-0/report.html").matches("was replaced").count(), 3);
}

#[test]
fn a_process_with_several_trainers_is_replaced_by_two_and_status_tells() {
    let (folder, cluster) = (prepared(3), Cluster::new(1, 3, &format!("{FLAGS} --checkpoint-every 40")));
    let trainers = |ids: &str| {
        folder.start(&cluster.trainer(0).replace("--trainer-id 0", &format!("--trainer-id {ids}")))
    };
    let (server, mut all) = (folder.start(&cluster.server(0)), trainers("0-2"));
    all.wait_for_log("checkpoint of step 80 is saved");
    all.kill();
    let last = trainers("2");
    let status = || folder.run(&format!("status --json --endpoints {}", cluster.endpoints[0])).ok().json();
    assert!(eventually(|| status()["incidents"][0]["what"] == "trainer 2 was replaced"));
    let status = status();
    assert_eq!(
        (&status["phase"], &status["incidents"][0]["repeated_steps"]),
        (&"waiting for trainers".into(), &0.into())
    );
    let outputs = all_ok([trainers("0-1"), last, server]);
    assert!(outputs.iter().all(|output| !output.stderr.contains("resumes")));
    assert_undisturbed(&folder, "sculler-out");
}

#[cfg(unix)]
#[test]
fn a_lead_that_wakes_after_it_was_replaced_is_shut_out() {
    let (folder, lines) = (prepared(2), lines(""));
    let mut processes = start(&folder, &lines);
    processes[0].wait_for_log("checkpoint of step 120 is saved");
    processes[0].signal(libc::SIGSTOP);
    // This keeps the job from ending meanwhile.
    processes[1].signal(libc::SIGSTOP);
    let old = std::mem::replace(&mut processes[0], folder.start(&lines[0]));
    processes[0].wait_for_log("takes over at step");
    old.signal(libc::SIGCONT);
    old.wait().refused("a newer process has replaced this one");
    processes[1].signal(libc::SIGCONT);
    assert!(all_ok(processes).iter().all(|output| !output.stderr.contains("resumes")));
    assert_undisturbed(&folder, "out-0");
}

#[cfg(unix)]
#[test]
fn a_job_that_waits_for_a_replacement_stops_at_once() {
    let (folder, lines) = (prepared(2), lines("--passes 100000 --timeout 1h"));
    let mut processes = start(&folder, &lines);
    processes[0].wait_for_log("is saved");
    processes.remove(1).kill();
    processes[0].wait_for_log("waiting for trainer 1");
    for process in processes {
        process.signal(libc::SIGTERM);
        process.wait().ok().logged("the same command resumes");
    }
}
