//! Data that changes while a job runs, or before it resumes.

use std::fs;

use crate::support::Folder;

const TRAIN: &str = "train --net ctr-lr.net --train-data train --test-data test --valid-data valid \
                     --early-stop none --passes 1000000 --checkpoint-every 2 --threads 1";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.copy_net("ctr-lr.net");
    for (seed, name) in (0..).zip(["train/a", "test", "valid"]) {
        fs::create_dir_all(folder.path("train")).unwrap();
        folder.synth(name, "criteo", 1000, seed);
    }
    folder
}

/// Flips a label a quarter of the way in, and gives the file's earlier bytes.
fn relabel(folder: &Folder, name: &str) -> Vec<u8> {
    let before = folder.read(name);
    let mut after = before.clone();
    let line_end = (before.len() / 4..).find(|&at| before[at] == b'\n').unwrap();
    after[line_end + 1] ^= 1;
    folder.write("next", after);
    fs::rename(folder.path("next"), folder.path(name)).unwrap();
    before
}

#[cfg(unix)]
#[test]
fn a_running_job_warns_of_a_new_file_and_fails_on_a_changed_one() {
    for name in ["train/a", "test", "valid"] {
        let folder = folder();
        let process = folder.start(TRAIN);
        process.wait_for_log("checkpoint of step");
        folder.write("train/b", folder.read("test"));
        process.wait_for_log("b appeared after the job began");
        relabel(&folder, name);
        process.wait().refused(&format!("{name} has changed since the job began"));
    }
}

#[test]
fn a_checkpoint_resumes_on_a_copy_of_its_data_but_not_after_a_change_of_the_same_size() {
    let folder = folder();
    let mut process = folder.start(TRAIN);
    process.wait_for_log("checkpoint of step");
    process.kill();
    for (name, flag) in [("train/a", "--train-data"), ("test", "--test-data"), ("valid", "--valid-data")] {
        let before = relabel(&folder, name);
        folder.run(TRAIN).refused("has changed since the checkpoint").logged(flag);
        folder.write(name, before);
    }
    assert!(!folder.start(TRAIN).wait_for_log("resumes from the checkpoint").contains("modified"));
}
