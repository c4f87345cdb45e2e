//! The adjacent rows of a group stay together.

use wire::Codec;

use super::passes::plans;
use super::*;

/// The ids are the groups.
fn grouped_schema() -> Schema {
    Schema { group: Some(0), ..counted_schema() }
}

/// Three files with a few bad rows, and each group's rows. Some ids come again after other groups.
fn write_groups(folder: &Folder) -> Vec<Vec<usize>> {
    let (mut dice, mut groups, mut next) = (Dice::new(1), Vec::new(), 0);
    for (file, count) in [500, 1, 90].into_iter().enumerate() {
        let mut text = String::new();
        for group in 0..count {
            let rows = next..next + dice.pick(&[1, 2, 9, 30, 50]);
            let id = if group % 2 == 0 { group % 10 } else { 1000 * file + group };
            for row in rows.clone() {
                text += &format!("0\t{row}\tquery-{id}\n{}", if row % 3000 == 7 { "bad\n" } else { "" });
            }
            next = rows.end;
            groups.push(rows.collect());
        }
        folder.write(&format!("rows/{file}"), if file == 2 { gzip(text) } else { text.into() });
    }
    groups
}

fn groups_of(batch: &Batch) -> Vec<Vec<usize>> {
    let mut rows = counts(&rows_of(batch)).into_iter();
    let sizes = [0].iter().chain(&batch.group_ends).zip(&batch.group_ends).map(|(start, end)| end - start);
    let groups = sizes.map(|size| rows.by_ref().take(size as usize).collect()).collect();
    assert_eq!(rows.next(), None);
    groups
}

/// Each batch's groups.
fn drain_groups(reader: &mut BatchReader) -> Vec<Vec<Vec<usize>>> {
    let (mut batch, mut batches) = (Batch::default(), Vec::new());
    while reader.next(&mut batch).unwrap() == Next::Rows {
        batches.push(groups_of(&batch));
    }
    batches
}

#[test]
fn groups_are_shuffled_and_batched_whole_on_any_threads_and_from_any_position() {
    let (folder, schema, start) = (Folder::new(), grouped_schema(), Position::default());
    let groups = write_groups(&folder);
    let plan =
        ReadPlan::alone(&DataSource { max_bad_rows: 9, ..folder.source("rows") }, &schema.layout).unwrap();
    for (batch_size, shuffle_buffer) in [(200, 0), (130, 1500), (500, usize::MAX)] {
        let options = ReadOptions { batch_size, shuffle_buffer, training: true, ..IN_ORDER };
        let expected = drain_groups(&mut open(&schema, &plan, options, &start, 1));
        let sizes: Vec<usize> = expected.iter().map(|batch| batch.concat().len()).collect();
        let short = sizes.iter().filter(|&&rows| rows + 50 <= batch_size).count();
        assert!(sizes.iter().all(|&rows| rows <= batch_size) && short <= 1 + sizes.len() / 10, "{sizes:?}");
        let mut found = expected.concat();
        assert_eq!(found == groups, shuffle_buffer == 0);
        found.sort();
        assert!(found == groups);
        let (mut reader, mut batch) = (open(&schema, &plan, options, &start, 3), Batch::default());
        for (index, groups) in expected.iter().enumerate() {
            assert_eq!(reader.next(&mut batch), Ok(Next::Rows));
            assert!(groups_of(&batch) == *groups);
            if index % 3 != 0 {
                let position = Position::from_bytes(&reader.position().to_bytes()).unwrap();
                reader = open(&schema, &plan, options, &position, 1 + index % 4);
            }
        }
        assert_eq!(reader.next(&mut batch), Ok(Next::End));
    }
}

#[test]
fn trainers_and_the_holdout_take_whole_groups() {
    let (folder, schema) = (Folder::new(), grouped_schema());
    let groups = write_groups(&folder);
    let read = |trainers, holdout| {
        let sources = vec![DataSource { max_bad_rows: 9, ..folder.source("rows") }; trainers];
        let (mut found, mut bad_rows) = (Vec::new(), 0);
        for plan in plans(&sources, &schema.layout, FileSharing::Auto) {
            let mut reader =
                open(&schema, &plan, ReadOptions { holdout, ..IN_ORDER }, &Position::default(), 1);
            let own = drain_groups(&mut reader).concat();
            assert!(!own.is_empty());
            found.extend(own);
            bad_rows += reader.position().skipped_rows();
        }
        found.sort();
        (found, bad_rows)
    };
    let (all, bad_rows) = read(3, Holdout::None);
    assert!(all == groups && bad_rows == read(1, Holdout::None).1 && bad_rows > 0);
    let held = read(1, Holdout::Only(0.3)).0;
    assert!(held == read(3, Holdout::Only(0.3)).0 && (50..400).contains(&held.len()));
    let mut both = [held, read(2, Holdout::Skip(0.3)).0].concat();
    both.sort();
    assert!(both == groups);
}

#[test]
fn a_group_larger_than_a_batch_is_refused_only_in_training() {
    let (folder, schema) = (Folder::new(), grouped_schema());
    folder.write("rows", "0\t0\ta\n".repeat(7) + &"0\t0\tb\n".repeat(8));
    let plan = ReadPlan::alone(&folder.source("rows"), &schema.layout).unwrap();
    let read = |training| {
        drain(&mut open(&schema, &plan, ReadOptions { training, ..IN_ORDER }, &Position::default(), 1))
    };
    assert_refused(read(true), &["line 8", "more than 7 adjacent rows", "--batch-size"]);
    assert_eq!(read(false).unwrap().iter().map(Vec::len).collect::<Vec<_>>(), [7, 8]);
}
