//! Compact rows, rows on disk, and checkpoints that are written while training goes on.
//! tools/check_large.py measures them at size.

use crate::support::{Cluster, Folder, all_ok, number};

/// Its wide table is large enough for two servers to save it in the background.
const NET: &str = "
data(format=tsv, columns=[label, I1..I13, C1..C26])
y = label(label)
wide = embedding(ids(C3, C4, C12, C16), dim=1500, max_rows=4096, optimizer=adagrad())
slots = embedding(ids(C1..C26), dim=5, min_count=2, ttl_steps=30, storage=f16, optimizer=adagrad(per_row=true))
click = fc([wide, slots], size=1, act=sigmoid)
output(click)
minimize(log_loss(click, y), adam())
defaults(batch_size=25, passes=1, shuffle_buffer=500)
";
const FLAGS: &str = "--net net --train-data train.tsv --threads 1";
const ON_DISK: &str = "--table-dir rows --table-memory 20MB";

/// Holds the data, and in `local` the result of an undisturbed run.
fn prepared() -> Folder {
    let folder = Folder::new();
    folder.write("net", NET);
    folder.synth("train.tsv", "criteo", 4000, 1);
    folder.run(&format!("train {FLAGS} --out local")).ok();
    folder
}

#[test]
fn kills_around_background_checkpoints_and_rows_on_disk_change_no_byte() {
    let folder = prepared();
    let lines = Cluster::new(2, 1, &format!("{FLAGS} --checkpoint-every 70")).lines();
    let lines = [lines[0].clone(), format!("{} {ON_DISK}", lines[1]), lines[2].clone()];
    let mut processes = lines.each_ref().map(|line| folder.start(line));
    processes[0].wait_for_log("in the background");
    assert_eq!(folder.list("rows").len(), 2);
    processes[1].kill();
    processes[1] = folder.start(&lines[1]);
    all_ok(processes).remove(0).logged("resumes from the checkpoint of step");
    folder.assert_same("local/state.sculler", "sculler-out/state.sculler");
    assert!(folder.list("rows").is_empty() && !folder.path("sculler-out/checkpoints").exists());

    #[cfg(target_os = "linux")]
    a_full_disk_loses_nothing(&folder);
}

/// A limit on the size of files stands in for a full disk. It fails the next spill, or else the next checkpoint.
#[cfg(target_os = "linux")]
fn a_full_disk_loses_nothing(folder: &Folder) {
    let line = format!("train {FLAGS} --checkpoint-every 40 --out full");
    folder.start(&line).wait_for_log("in the background");
    for (flags, fault) in [(ON_DISK, "cannot write rows to rows/"), ("", "The last checkpoint is kept")] {
        let process = folder.start(&format!("{line} {flags}"));
        process.wait_for_log("resumes from");
        let limit = libc::rlimit { rlim_cur: 100_000, rlim_max: 100_000 };
        // SAFETY: the call reads one `rlimit`, and is given none to write.
        let status =
            unsafe { libc::prlimit(process.id() as i32, libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut()) };
        assert_eq!(status, 0);
        process.wait().failed(fault);
    }
    folder.run(&line).ok().logged("resumes from the checkpoint of step");
    folder.assert_same("local/state.sculler", "full/state.sculler");
}

#[test]
fn compact_rows_learn_as_well_and_continue_in_either_storage() {
    let folder = Folder::new();
    folder.synth("train.tsv", "criteo", 10_000, 1);
    folder.synth("test.tsv", "criteo", 5000, 2);
    let net = |storage: &str, per_row: bool| {
        format!(
            "data(format=tsv, columns=[label, I1..I13, C1..C26])
             slots = embedding(ids(C1..C26), dim=16, storage={storage})
             click = fc(slots, size=1, act=sigmoid)
             output(click)
             minimize(log_loss(click, label(label)), adagrad(lr=0.02, per_row={per_row}))
             metric(auc(click, label(label)))
             defaults(batch_size=200, passes=1)"
        )
    };
    let job = "train --train-data train.tsv --test-data test.tsv --json";
    let [plain, compact] = [("f32", false, 142), ("f16", true, 50)].map(|(storage, per_row, bytes)| {
        folder.write(&format!("{storage}.net"), net(storage, per_row));
        let checked = folder.run(&format!("check --net {storage}.net")).ok().stdout;
        assert!(checked.contains(&format!("at {bytes} bytes a row")), "{checked}");
        number(&folder.run(&format!("{job} --net {storage}.net --out {storage}")).ok().json()["test"]["auc"])
    });
    assert!(plain > 0.6 && compact > plain - 0.005, "the AUC is {plain}, and {compact} with compact rows");

    let state = folder.inspect("f16/state.sculler");
    assert!(state["version"] == 2 && state["tables"][0]["optimizer"] == "adagrad_per_row", "{state}");
    folder.run(&format!("{job} --init-from f16 --passes 0 --out again")).ok();
    folder.assert_same("f16/state.sculler", "again/state.sculler");
    for (from, net, auc) in [("f16", "f32", compact), ("f32", "f16", plain)] {
        let moved =
            folder.run(&format!("{job} --init-from {from} --net {net}.net --passes 0 --out moved")).ok();
        assert!((number(&moved.json()["test"]["auc"]) - auc).abs() < 1e-4);
        moved.logged("its state starts anew");
    }
}

#[test]
fn rows_on_disk_need_both_flags_and_a_folder_that_can_be_written() {
    let folder = Folder::new();
    folder.write("net", NET);
    folder.synth("train.tsv", "criteo", 10, 1);
    for (flags, fault) in [
        ("--table-dir rows", "needs --table-memory"),
        ("--table-memory 1GB", "needs --table-dir"),
        ("--table-dir rows --table-memory 100", "a size needs a unit"),
        ("--table-dir net/rows --table-memory 1GB", "give another --table-dir"),
    ] {
        folder.run(&format!("train {FLAGS} {flags}")).refused(fault);
    }
}
