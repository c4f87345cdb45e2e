//! Rows that are far larger than their text. In these builds a buffer has 1 MiB or 2 KiB a row, and a batch 2¹⁹ ids.

use wire::Codec;

use super::*;

/// Rows of 30 to 50 items a list, and so 900 to 2,500 pairs.
fn crossed(folder: &Folder) -> (Schema, ReadPlan) {
    let list = |items: usize| (0..items).map(|item| format!("{item} ")).collect::<String>();
    let row = |row: usize| format!("{}\t{row}\t{}\n", row % 2, list(30 + row * 7 % 21));
    folder.write("rows", (0..500).map(row).collect::<String>());
    let mut schema = counted_schema();
    schema.ids = vec![IdInput::Ids(HashedIds { split: Some(" ".into()), ..ids("id") }), IdInput::Cross(0, 0)];
    let plan = ReadPlan::alone(&folder.source("rows"), &schema.layout).unwrap();
    (schema, plan)
}

fn numbers_of(reader: &mut BatchReader) -> Option<Vec<usize>> {
    let mut batch = Batch::default();
    reader.next_rows(&mut batch).unwrap().then(|| batch.numbers[1].iter().map(|&row| row as usize).collect())
}

fn all_numbers(mut reader: BatchReader) -> Vec<Vec<usize>> {
    std::iter::from_fn(|| numbers_of(&mut reader)).collect()
}

const TRAINING: ReadOptions = ReadOptions { batch_size: 10, shuffle_buffer: 500, training: true, ..IN_ORDER };

#[test]
fn a_buffer_of_large_rows_ends_early_at_the_same_row_for_any_threads_and_restarts() {
    let folder = Folder::new();
    let (schema, plan) = crossed(&folder);
    let expected = all_numbers(open(&schema, &plan, TRAINING, &Position::default(), 1));
    let mut rows = expected.concat();
    // A row takes about 13 kB, so about 80 fill a buffer.
    let moved = rows.iter().enumerate().map(|(place, row)| place.abs_diff(*row)).max().unwrap();
    assert!((50..100).contains(&moved) && expected.iter().all(|batch| batch.len() == 10), "{moved}");
    rows.sort();
    assert!(rows.into_iter().eq(0..500));
    assert_eq!(all_numbers(open(&schema, &plan, TRAINING, &Position::default(), 4)), expected);
    let mut position = Position::default();
    for (index, batch) in expected.iter().enumerate() {
        let mut reader = open(&schema, &plan, TRAINING, &position, 1 + index % 2);
        assert_eq!(numbers_of(&mut reader).as_ref(), Some(batch));
        position = Position::from_bytes(&reader.position().to_bytes()).unwrap();
    }
}

#[test]
fn a_released_position_in_a_buffer_beyond_the_limit_loses_no_row() {
    let folder = Folder::new();
    let (schema, plan) = crossed(&folder);
    // Without the crossed ids the buffer holds all rows, as it did with them before there was a limit.
    let mut reader = open(
        &Schema { ids: schema.ids[..1].into(), ..schema.clone() },
        &plan,
        TRAINING,
        &Position::default(),
        1,
    );
    numbers_of(&mut reader);
    let position = reader.position();
    assert_eq!(position.to_bytes().len(), Position::default().to_bytes().len());
    assert_eq!(all_numbers(open(&schema, &plan, TRAINING, &position, 2)), all_numbers(reader));
}

#[test]
fn a_batch_of_too_many_ids_is_refused_in_training_and_ends_early_in_scoring() {
    let folder = Folder::new();
    let (schema, plan) = crossed(&folder);
    let options = ReadOptions { batch_size: 500, ..TRAINING };
    assert_refused(
        drain(&mut open(&schema, &plan, options, &Position::default(), 2)),
        &["524288 ids", "--batch-size"],
    );
    let scored = all_numbers(open(
        &schema,
        &plan,
        ReadOptions { batch_size: 500, ..IN_ORDER },
        &Position::default(),
        2,
    ));
    assert!(scored.iter().all(|batch| batch.len() < 30) && scored.concat().into_iter().eq(0..500));
}

#[test]
fn a_buffer_that_the_host_cannot_hold_is_refused() {
    let folder = Folder::new();
    let (schema, _) = crossed(&folder);
    let plan = ReadPlan::alone(&folder.source("rows rows rows rows rows"), &schema.layout).unwrap();
    let options = ReadOptions { shuffle_buffer: 1 << 40, ..TRAINING };
    assert_refused(
        drain(&mut open(&schema, &plan, options, &Position::default(), 2)),
        &["lower --shuffle-buffer"],
    );
}
