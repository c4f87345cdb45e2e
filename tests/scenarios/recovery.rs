//! Real processes that share no folder are killed, stopped and starved of disk, and end in the undisturbed model.
//! tools/chaos.sh does the same many more times, and tests/simulator at every point of the protocol.

mod lost_hosts;
mod replacement;

use crate::support::{Cluster, Folder, Process, Rng, all_ok};

const FLAGS: &str = "--net net --train-data train.tsv --test-data test.tsv --threads 1 --test-every 150";
const NET: &str = "
data(format=tsv, columns=[label, I1..I13, C1..C26])
y = label(label)
slots = embedding(ids(C1..C26), dim=4, min_count=2, max_rows=4096)
click = fc(mlp([slots, numbers(I1..I13, transform=log1p)], sizes=[16], dropout=0.1), size=1, act=sigmoid)
output(click)
minimize(log_loss(click, y), adam(lr=0.003))
metric(auc(click, y))
defaults(batch_size=16, passes=4, shuffle_buffer=500)
";

/// Holds the data, and in `local` the result of an undisturbed run of so many trainers.
fn prepared(trainers: usize) -> Folder {
    let folder = Folder::new();
    folder.write("net", NET);
    folder.synth("train.tsv", "criteo", 8000, 1);
    folder.synth("test.tsv", "criteo", 200, 2);
    folder.run(&format!("train {FLAGS} --trainers {trainers} --out local")).ok();
    folder
}

/// Two trainers and then two servers, each with an output folder of its own.
fn lines(flags: &str) -> Vec<String> {
    let lines = Cluster::new(2, 2, &format!("{FLAGS} --checkpoint-every 40 {flags}")).lines();
    lines.iter().enumerate().map(|(place, line)| format!("{line} --out out-{place}")).collect()
}

fn start(folder: &Folder, lines: &[String]) -> Vec<Process> {
    lines.iter().map(|line| folder.start(line)).collect()
}

#[track_caller]
fn assert_undisturbed(folder: &Folder, out: &str) {
    for file in ["model.sculler", "state.sculler"] {
        folder.assert_same(&format!("local/{file}"), &format!("{out}/{file}"));
    }
}

#[test]
fn killing_any_process_or_all_of_them_changes_no_byte() {
    let (folder, lines, mut rng) = (prepared(2), lines(""), Rng::new(0));
    let mut processes = start(&folder, &lines);
    for (turn, victims) in [&[1][..], &[3], &[2], &[0], &[0, 1, 2, 3]].into_iter().enumerate() {
        processes[0].wait_for_log(&format!("checkpoint of step {} is saved", 120 * (turn + 1)));
        // This waits for nothing: it moves the kill to some point within a step.
        std::thread::sleep(std::time::Duration::from_millis(rng.below(10)));
        victims.iter().for_each(|&victim| processes[victim].kill());
        victims.iter().for_each(|&victim| processes[victim] = folder.start(&lines[victim]));
    }
    all_ok(processes).remove(0).logged("resumes from the checkpoint of step");
    assert_undisturbed(&folder, "out-0");
    let steps: Vec<_> = folder.events("out-0", "test").iter().map(|line| line["step"].clone()).collect();
    assert_eq!(steps, [150, 300, 450, 600, 750, 900, 1000], "the history tells of each test once");
}

#[test]
fn a_local_run_resumes_after_a_kill() {
    let (folder, line) = (prepared(1), format!("train {FLAGS} --checkpoint-every 100"));
    let mut process = folder.start(&line);
    process.wait_for_log("checkpoint of step 300 is saved");
    process.kill();
    folder.run(&line).ok().logged("resumes from the checkpoint of step");
    assert_undisturbed(&folder, "sculler-out");
}

#[cfg(unix)]
#[test]
fn sigterm_checkpoints_and_exits_0() {
    let (folder, line) = (prepared(1), format!("train {FLAGS}"));
    let process = folder.start(&line);
    process.wait_for_log("test");
    process.signal(libc::SIGTERM);
    process.wait().ok().logged("is saved").logged("the same command resumes");
    folder.run(&line).ok().logged("resumes from the checkpoint of step");
    assert_undisturbed(&folder, "sculler-out");
}

#[cfg(unix)]
#[test]
fn a_server_that_is_frozen_until_its_peers_drop_it_changes_no_byte() {
    let folder = prepared(2);
    let processes = start(&folder, &lines("--timeout 8s"));
    processes[0].wait_for_log("checkpoint of step 120 is saved");
    processes[3].signal(libc::SIGSTOP);
    processes[0].wait_for_log("it fell silent");
    processes[3].signal(libc::SIGCONT);
    all_ok(processes);
    assert_undisturbed(&folder, "out-0");
}

#[test]
fn a_damaged_or_missing_shard_is_named_and_never_a_fresh_start() {
    let (folder, line) = (prepared(1), format!("train {FLAGS} --checkpoint-every 300"));
    let mut process = folder.start(&line);
    process.wait_for_log("checkpoint of step 300 is saved");
    process.kill();
    let place = "sculler-out/checkpoints/server-0";
    let names =
        folder.list(place).into_iter().filter(|name| name.ends_with(".sculler") && !name.starts_with('.'));
    // The shard that sorts first is the committed one, even if the kill came during the next checkpoint.
    for name in names.take(3) {
        let (path, mut rng) = (format!("{place}/{name}"), Rng::new(0));
        let whole = folder.read(&path);
        for _ in 0..4 {
            let (at, mut flipped) = (rng.below(whole.len() as u64) as usize, whole.clone());
            flipped[at] ^= 1 << rng.below(8);
            for damaged in [&flipped[..], &whole[..at]] {
                folder.write(&path, damaged);
                folder.run(&line).refused(&name);
            }
        }
        if name.starts_with("shard") {
            std::fs::remove_file(folder.path(&path)).unwrap();
            folder.run(&line).refused(&name);
        }
        folder.write(&path, whole);
    }
    folder.run(&line).ok();
    assert_undisturbed(&folder, "sculler-out");
}

/// A limit on the size of files stands in for a full disk, which only root could arrange.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_keeps_the_last_checkpoint_and_says_so() {
    let (folder, lines) = (prepared(2), lines(""));
    let processes = start(&folder, &lines);
    processes[0].wait_for_log("checkpoint of step 120 is saved");
    let limit = libc::rlimit { rlim_cur: 1000, rlim_max: 1000 };
    // SAFETY: the call reads one `rlimit`, and is given none to write.
    let status =
        unsafe { libc::prlimit(processes[3].id() as i32, libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut()) };
    assert_eq!(status, 0);
    for process in processes {
        process.wait().failed("server 1").logged("The last checkpoint is kept").logged("three in a row");
    }
    all_ok(start(&folder, &lines)).remove(0).logged("resumes from the checkpoint of step");
    assert_undisturbed(&folder, "out-0");
}

#[cfg(target_os = "linux")]
#[test]
fn memory_stays_flat_on_a_fixed_vocabulary() {
    let folder = prepared(2);
    let processes = start(&folder, &lines("--passes 1000"));
    let memory_at = |step: u64| {
        processes[0].wait_for_log(&format!("checkpoint of step {step} is saved"));
        processes.iter().map(Process::resident_bytes).collect::<Vec<_>>()
    };
    let (early, late) = (memory_at(1000), memory_at(6000));
    assert!(
        early.iter().zip(&late).all(|(early, late)| *late < early + (8 << 20)),
        "{early:?} grew to {late:?}"
    );
}
