//! Folders, globs, pipes and followed folders.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use wire::Codec;

use super::*;

#[test]
fn folders_and_globs_give_data_files_in_name_order() {
    let folder = Folder::new();
    for (row, name) in
        ["a/part-9.tsv", "a/part-10.tsv", "a/z/点 [1].txt", "b/part-1.tsv"].into_iter().enumerate()
    {
        folder.write(name, counted(row..row + 1));
    }
    for marker in ["_SUCCESS", ".part-9.tsv.crc", "part-9.tsv.crc", "_temporary/part-0.tsv", "part-11.tmp"] {
        folder.write(&format!("a/{marker}"), "junk");
    }
    let read = |patterns| read_source(&counted_schema(), &folder.source(patterns)).map(|rows| counts(&rows));
    assert_eq!(read("a"), Ok(vec![0, 1, 2]));
    assert_eq!(read("b a/*"), Ok(vec![3, 0, 1, 2]));
    assert_eq!(read("*/part-?.tsv"), Ok(vec![0, 3]));
    assert_eq!(read("**/*.txt"), Ok(vec![2]));
    assert_refused(read("a/*.csv"), &["no file matches", "*.csv"]);
    assert_refused(read("c"), &["cannot read", "check the path"]);
    folder.write("d/_SUCCESS", "");
    assert_refused(read("d"), &["no data files"]);
    folder.write("e[1]/f[2]", counted(5..6));
    assert_eq!(read("e[1]/f[2] e[1]/*"), Ok(vec![5, 5]));
}

#[test]
fn a_pipe_command_gets_each_file_and_its_failure_is_no_parse_error() {
    let folder = Folder::new();
    folder.write("rows/a", "1\t2\tx\n0\t1\tx\n");
    folder.write("rows/b", "0\t3\tx\n");
    let source = |command: &str| DataSource { pipe_command: Some(command.into()), ..folder.source("rows") };
    let (copy, failing) =
        if cfg!(windows) { ("more", "echo junk& exit 3") } else { ("sort", "echo junk; exit 3") };
    let expected = if cfg!(windows) { [2, 1, 3] } else { [1, 2, 3] };
    assert_eq!(counts(&read_source(&counted_schema(), &source(copy)).unwrap()), expected);
    assert_refused(read_source(&counted_schema(), &source(failing)), &["pipe command", "exit status 3"]);
    assert_refused(check_layout(&counted_schema(), &source(failing), 0), &["exit status 3"]);
    if cfg!(unix) {
        assert_refused(
            read_source(&counted_schema(), &source("yes junk | head -n 90000; exit 4")),
            &["exit status 4"],
        );
    }
}

#[test]
fn a_wrong_layout_shows_before_reading() {
    let folder = Folder::new();
    folder.write("good", counted(0..50) + "bad\n");
    folder.write("wrong", "1 3:1\n".repeat(50));
    let check = |name, max_bad_rows| {
        check_layout(&counted_schema(), &DataSource { max_bad_rows, ..folder.source(name) }, 0)
    };
    assert_eq!(check("good", 1), Ok(()));
    assert_refused(check("good", 0), &["line 51"]);
    assert_refused(check("wrong", 1000), &["line 1", "format="]);
}

/// The rows that come before the reader has given this many and is idle.
fn wait_for(reader: &mut BatchReader, rows: usize) -> Vec<usize> {
    let mut found = Vec::new();
    for _ in 0..100 {
        found.extend(counts(&drain(reader).unwrap().concat()));
        if found.len() >= rows {
            break;
        }
    }
    found
}

#[cfg(unix)]
#[test]
fn a_quiet_stream_is_idle_and_a_new_reader_goes_on_in_it() {
    let (folder, schema) = (Folder::new(), counted_schema());
    let source = folder.source("fifo");
    assert!(std::process::Command::new("mkfifo").args(&source.patterns).status().unwrap().success());
    let plan = ReadPlan::alone(&source, &schema.layout).unwrap();
    assert!(!plan.kind().is_rereadable() && check_layout(&schema, &source, 0).is_ok());
    let mut reader = open(&schema, &plan, IN_ORDER, &Position::default(), 2);
    assert_eq!(reader.next(&mut Batch::default()), Ok(Next::Idle));
    let mut writer = File::create(&source.patterns[0]).unwrap();
    writer.write_all(b"id\tlabel\tn\nx\t1\t5\nx\t0\t6").unwrap();
    assert_eq!(wait_for(&mut reader, 1), [5]);
    reader = open(&schema, &plan, IN_ORDER, &reader.position(), 2);
    writer.write_all(b"7\nx\t0\t8").unwrap();
    drop(writer);
    assert_eq!(wait_for(&mut reader, 2), [67, 8]);
    assert_eq!(reader.next(&mut Batch::default()), Ok(Next::End));
}

/// Writes a file that has been still for a minute, and leaves it open.
fn arrive(folder: &Folder, name: &str, rows: std::ops::Range<usize>) -> File {
    let file = File::options().append(true).open(folder.write(name, counted(rows))).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    file
}

fn following(folder: &Folder, me: usize, trainers: usize) -> ReadPlan {
    let (dataset, schema) = (Dataset::new(&folder.source("in"), true, me).unwrap(), counted_schema());
    let everyone = vec![dataset.manifest(&schema, me).unwrap(); trainers];
    dataset.plan(&schema.layout, &everyone, me, FileSharing::Auto).unwrap()
}

#[test]
fn a_followed_folder_is_read_once_through_deletions_and_restarts() {
    let (folder, schema) = (Folder::new(), counted_schema());
    let options = ReadOptions { training: true, ..IN_ORDER };
    let remove = |name: &str| fs::remove_file(folder.0.path().join(name)).unwrap();
    arrive(&folder, "in/part-9", 0..10);
    arrive(&folder, "in/part-10", 10..30);
    let plan = following(&folder, 0, 1);
    let (mut reader, mut batch) = (open(&schema, &plan, options, &Position::default(), 2), Batch::default());
    for expected in [0..7, 7..10, 10..17] {
        assert_eq!(reader.next(&mut batch), Ok(Next::Rows));
        assert!(counts(&rows_of(&batch)).into_iter().eq(expected));
    }
    let position = Position::from_bytes(&reader.position().to_bytes()).unwrap();
    remove("in/part-9");
    arrive(&folder, "in/part-8", 30..33);
    reader = open(&schema, &plan, options, &position, 1);
    assert!(wait_for(&mut reader, 16).into_iter().eq(17..33));
    arrive(&folder, "in/part-11", 33..35);
    assert_eq!(wait_for(&mut reader, 2), [33, 34]);
    assert_eq!(wait_for(&mut open(&schema, &plan, options, &reader.position(), 1), 0), [0; 0]);
    remove("in/part-10");
    assert!(wait_for(&mut open(&schema, &plan, options, &position, 1), 5).into_iter().eq(30..35));
}

#[test]
fn a_followed_file_waits_for_its_writer_and_is_shared_among_trainers() {
    let (folder, schema) = (Folder::new(), counted_schema());
    let mut writer = arrive(&folder, "in/a", 0..5);
    arrive(&folder, "in/b", 10..20);
    let mut readers = [0, 1].map(|me| {
        let plan = following(&folder, me, 2);
        open(&schema, &plan, IN_ORDER, &Position::default(), 1)
    });
    if cfg!(any(target_os = "linux", windows)) {
        assert_eq!(wait_for(&mut readers[0], 0), [0; 0]);
    }
    writer.write_all(counted(5..10).as_bytes()).unwrap();
    drop(writer);
    let mut rows = readers.each_mut().map(|reader| wait_for(reader, 10)).concat();
    rows.sort();
    assert!(rows.into_iter().eq(0..20));
}
