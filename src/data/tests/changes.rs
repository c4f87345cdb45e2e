//! Files that change under a job. In these builds, 256 KiB of its data get a whole checksum.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use super::*;

const ROWS: usize = 10_000;

fn job(folder: &Folder) -> (Dataset, ReadPlan) {
    let (dataset, schema) = (Dataset::new(&folder.source("rows"), false, 0).unwrap(), counted_schema());
    let everyone = [dataset.manifest(&schema, 0).unwrap()];
    let plan = dataset.plan(&schema.layout, &everyone, 0, FileSharing::Auto).unwrap();
    (dataset, plan)
}

/// Writes a file with a time of its own, since the system's clock may not have moved since the last write.
fn write_at(folder: &Folder, text: &str, seconds: u64) {
    let file = File::options().append(true).open(folder.write("rows", text)).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
}

/// The same size, and one label differs where the manifest's checksum does not look.
fn relabelled() -> String {
    counted(0..ROWS).replace("\n0\t2500\t", "\n1\t2500\t")
}

#[test]
fn a_change_is_noticed_between_passes_and_within_one() {
    for (text, how) in
        [(relabelled(), "other contents"), (String::new(), "now has 0"), (counted(0..ROWS + 1), "now has")]
    {
        let (folder, schema) = (Folder::new(), counted_schema());
        write_at(&folder, &counted(0..ROWS), 1);
        let (_, plan) = job(&folder);
        let pass = |threads| open(&schema, &plan, IN_ORDER, &Position::default(), threads);
        write_at(&folder, &counted(0..ROWS), 2);
        assert_eq!(drain(&mut pass(2)).unwrap().concat().len(), ROWS);
        let mut begun = pass(1);
        begun.next(&mut Batch::default()).unwrap();
        write_at(&folder, &text, 3);
        assert_refused(drain(&mut begun), &["rows has changed", how]);
        assert_refused(drain(&mut pass(2)), &["rows has changed", how]);
    }
}

#[test]
fn a_checkpoint_accepts_a_copy_of_its_data_and_no_change_to_it() {
    let (folder, layout) = (Folder::new(), counted_schema().layout);
    write_at(&folder, &counted(0..ROWS), 1);
    let saved = job(&folder).0.version(&layout, 0).unwrap();
    write_at(&folder, &counted(0..ROWS), 2);
    assert_eq!(job(&folder).0.version(&layout, 0), Ok(saved));
    write_at(&folder, &relabelled(), 1);
    assert_refused(job(&folder).0.check_version(&layout, 0, saved), &["has changed since the checkpoint"]);

    let large = |seconds| {
        write_at(&folder, &counted(0..3 * ROWS), seconds);
        job(&folder).0.version(&layout, 0).unwrap()
    };
    let (saved, later) = (large(1), large(2));
    assert!(saved == large(1) && saved.modified != later.modified);
    assert_eq!(job(&folder).0.check_version(&layout, 0, saved), Ok(()));
}

#[test]
fn a_file_that_is_scored_may_grow_but_not_shrink() {
    let (folder, schema) = (Folder::new(), counted_schema());
    let path = folder.write("rows", counted(0..100));
    let plan = ReadPlan::alone(&folder.source("rows"), &schema.layout).unwrap();
    let read =
        || drain(&mut open(&schema, &plan, IN_ORDER, &Position::default(), 1)).map(|it| it.concat().len());
    fs::write(&path, counted(0..120)).unwrap();
    assert_eq!(read(), Ok(120));
    fs::write(&path, counted(0..80)).unwrap();
    assert_refused(read(), &["has changed"]);
}

#[test]
fn the_trainers_of_a_process_plan_from_one_look_at_the_files() {
    let (folder, schema) = (Folder::new(), counted_schema());
    for file in 0..50 {
        folder.write(&format!("rows/{file}"), counted(2 * file..2 * file + 2));
    }
    let dataset = Dataset::new(&folder.source("rows"), false, 0).unwrap();
    let first = dataset.manifest(&schema, 0).unwrap();
    let (here, away) = (folder.0.path().join("rows"), folder.0.path().join("away"));
    fs::rename(&here, &away).unwrap();
    let everyone: Vec<_> = (0..7).map(|trainer| dataset.manifest(&schema, trainer).unwrap()).collect();
    let plan = |trainer| dataset.plan(&schema.layout, &everyone, trainer, FileSharing::Auto).unwrap();
    let plans: Vec<_> = (0..7).map(plan).collect();
    fs::rename(&away, &here).unwrap();
    let read =
        |plan| counts(&drain(&mut open(&schema, plan, IN_ORDER, &Position::default(), 1)).unwrap().concat());
    let mut rows: Vec<_> = plans.iter().flat_map(read).collect();
    rows.sort();
    assert!(everyone[6] == first && rows.into_iter().eq(0..100));
}
