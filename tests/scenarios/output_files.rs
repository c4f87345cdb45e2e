//! What a run does to the files and the folder that it writes, and the small files that flags name.

use std::fs;

use crate::roles::Job;
use crate::support::{Cluster, Folder};

#[cfg(unix)]
#[test]
fn every_file_of_a_run_keeps_its_link_and_its_mode() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let job = Job::short(1);
    let (folder, names) = (&job.folder, ["model.sculler", "state.sculler", "metrics.jsonl", "report.html"]);
    fs::create_dir(folder.path("out")).unwrap();
    for name in names {
        folder.write(&format!("kept/{name}"), "old");
        fs::set_permissions(folder.path(&format!("kept/{name}")), fs::Permissions::from_mode(0o604)).unwrap();
        symlink(format!("../kept/{name}"), folder.path(&format!("out/{name}"))).unwrap();
    }
    job.start("--out out").wait().ok();
    job.assert_local_model("kept");
    for name in names {
        let kept = fs::metadata(folder.path(&format!("kept/{name}"))).unwrap();
        assert!(folder.path(&format!("out/{name}")).is_symlink(), "{name} is no link any more");
        assert!(kept.len() > 3 && kept.permissions().mode() & 0o777 == 0o604, "{name}: {kept:?}");
    }
    assert_eq!((folder.list("out").len(), folder.list("kept").len()), (4, 4));

    symlink("kept/not-yet.sculler", folder.path("current")).unwrap();
    folder.run("export --from out --out current").ok();
    folder.assert_same("kept/not-yet.sculler", "local/model.sculler");
}

#[test]
fn a_second_live_job_is_refused_the_folder_and_a_dead_one_holds_nothing() {
    let job = Job::endless();
    let (folder, flags) = (&job.folder, format!("{} --log-every 1", job.flags));
    // The servers have disks of their own, as on other hosts.
    let cluster = Cluster::new(1, 2, &format!("{flags} --mode async"));
    let _server = folder.start(&format!("{} --out server", cluster.server(0)));
    let mut trainers = [0, 1].map(|id| folder.start(&cluster.trainer(id)));
    trainers[0].wait_for_log("step 2");
    let local = format!("train {} --fresh", flags.replace("1000000000", "1"));
    let refusal = "another running job writes to sculler-out";
    folder.run(&Cluster::new(1, 1, &flags).trainer(0)).refused(refusal);
    trainers[0].kill();
    folder.run(&local).refused(refusal);

    trainers[0] = folder.start(&cluster.trainer(0));
    trainers[0].wait_for_log("trainer 0 reads");
    trainers.iter_mut().for_each(|trainer| trainer.kill());
    folder.run(&local).ok();
    assert!(!folder.list("sculler-out").iter().any(|name| name.ends_with(".lock")));
}

#[test]
fn a_failed_publish_is_tried_again_and_then_fails_the_run() {
    let job = Job::short(1);
    let folder = &job.folder;
    ["heals", "stays"].iter().for_each(|out| folder.write(&format!("{out}/published"), "a file in the way"));
    let [heals, stays] = ["heals", "stays"].map(|out| job.start(&format!("--export-every 20 --out {out}")));
    heals.wait_for_log("Trying again");
    fs::remove_file(folder.path("heals/published")).unwrap();
    heals.wait().ok().logged("base-000000000020");
    let scores = |model: &str| folder.run(&format!("predict --model {model} --data train.tsv")).ok().stdout;
    assert_eq!(scores("heals/published"), scores("local"));
    stays.wait().failed("publishing failed 4 times").logged("published");
}

#[test]
fn a_small_file_that_is_huge_or_endless_is_refused() {
    let folder = Folder::new();
    fs::File::create(folder.path("huge")).unwrap().set_len(17 << 20).unwrap();
    folder.write("hosts", "localhost");
    for file in ["huge", "/dev/zero"].into_iter().filter(|file| cfg!(unix) || *file == "huge") {
        folder.run(&format!("check --net {file}")).refused("at most 16 MiB").logged(file);
        folder.run(&format!("launch --hosts {file} -- --train-data a")).refused("1024 KiB").logged(file);
        folder
            .run(&format!("status --endpoints 127.0.0.1:1 --token-file {file}"))
            .refused("16 KiB")
            .logged(file);
    }
    #[cfg(unix)]
    folder.run("launch --hosts hosts --binary /dev/zero -- --train-data a").refused("ordinary file");
}
