//! Splits, shuffling, positions, holdouts and samples.

use wire::Codec;

use super::*;
use crate::data::files::{Division, Listing, ListingUse, Manifests};

pub(super) fn plans(sources: &[DataSource], layout: &DataLayout, sharing: FileSharing) -> Vec<ReadPlan> {
    let list = |(trainer, source)| {
        let listing = Listing::new(source, layout, trainer, ListingUse::Job).unwrap();
        let files = FileManifest::from_bytes(&listing.manifest.to_bytes()).unwrap();
        (Arc::new(listing), files)
    };
    let listings: Vec<_> = sources.iter().enumerate().map(list).collect();
    let everyone = Manifests::of(listings.iter().map(|(_, manifest)| manifest));
    let plan = |(trainer, (source, (listing, _))): (usize, (_, &(Arc<Listing>, _)))| {
        let division = Division::new(listing, layout, false, &everyone, sharing).unwrap();
        ReadPlan::of_splits(source, listing, trainer, division.splits(listing, trainer))
    };
    sources.iter().zip(&listings).enumerate().map(plan).collect()
}

fn splits(schema: &Schema, plans: &[ReadPlan], options: ReadOptions) -> Result<Vec<Vec<usize>>> {
    plans
        .iter()
        .map(|plan| Ok(counts(&drain(&mut open(schema, plan, options, &Position::default(), 1))?.concat())))
        .collect()
}

fn sorted(splits: Vec<Vec<usize>>) -> Vec<usize> {
    let mut rows = splits.concat();
    rows.sort();
    rows
}

#[test]
fn each_row_is_read_once_whoever_holds_which_files() {
    let schema = counted_schema();
    for seed in 0..40 {
        let (mut dice, folder, mut rows) = (Dice::new(seed), Folder::new(), 0);
        let trainers = 1 + dice.below(5);
        let mut patterns = vec![vec!["empty".to_owned()]; trainers];
        folder.write("empty/_SUCCESS", "");
        for file in 0..=dice.below(6) {
            let count = dice.pick(&[0, 1, 3, 200, 200, 5000]) + dice.below(2) * dice.below(40);
            let header = dice.pick(&["", "Title\nlabel\tn\tid\n"]);
            let text = (header.to_owned() + &counted(rows..rows + count))
                .replace('\n', dice.pick(&["\n", "\r\n", "\r", "\n\n"]));
            let bytes = if dice.below(3) == 0 { gzip(text) } else { text.into_bytes() };
            let holders = 1 + dice.below((1 << trainers) - 1);
            for trainer in (0..trainers).filter(|trainer| holders >> trainer & 1 == 1) {
                let name = format!("host{trainer}/day{file}/part");
                folder.write(&name, &bytes);
                let place = dice.below(patterns[trainer].len());
                patterns[trainer].insert(place, name);
            }
            rows += count;
        }
        let sources: Vec<_> = patterns.iter().map(|names| folder.source(&names.join(" "))).collect();
        let options = ReadOptions { batch_size: 50, shuffle_buffer: 300, ..IN_ORDER };
        let read = splits(&schema, &plans(&sources, &schema.layout, FileSharing::Auto), options).unwrap();
        assert!(sorted(read).into_iter().eq(0..rows), "seed {seed}");
    }
}

#[test]
fn splits_are_even_and_follow_the_shard_flag() {
    let (folder, schema) = (Folder::new(), counted_schema());
    for trainer in 0..2 {
        folder.write(&format!("{trainer}/rows"), counted(0..10));
    }
    for file in 0..5 {
        folder.write(&format!("many/{file}.gz"), gzip(counted(1000 + 100 * file..1100 + 100 * file)));
    }
    let sizes = |pattern, shard| {
        let plans = plans(&vec![folder.source(pattern); 2], &schema.layout, shard);
        splits(&schema, &plans, IN_ORDER).unwrap().iter().map(Vec::len).collect::<Vec<_>>()
    };
    assert_eq!(sizes("0/rows", FileSharing::Auto), [5, 5]);
    assert_eq!(sizes("0/rows", FileSharing::Own), [10, 10]);
    assert_eq!(sizes("{id}/rows", FileSharing::Auto), [10, 10]);
    assert_eq!(sizes("{id}/rows", FileSharing::Split), [5, 5]);
    assert_eq!(sizes("many", FileSharing::Auto), [250, 250]);
}

#[test]
fn a_cut_never_falls_inside_a_quoted_cell_unnoticed() {
    let (folder, schema) = (Folder::new(), schema(Format::Csv, "label n id", "n", "id"));
    let sources = vec![folder.source("rows"); 2];
    folder.write("rows", (0..5000).map(|row| format!("1,{row},\"a\n1,0,b\"\n")).collect::<String>());
    let read = splits(&schema, &plans(&sources, &schema.layout, FileSharing::Auto), IN_ORDER).unwrap();
    assert!(sorted(read).into_iter().eq(0..5000));
    folder.write("rows", format!("1,0,a\n1,1,\"{}\"\n", "1,2,c\n".repeat(20_000)));
    assert_refused(
        splits(&schema, &plans(&sources, &schema.layout, FileSharing::Auto), IN_ORDER),
        &["quoted cell", "divided"],
    );
}

#[test]
fn a_bad_row_in_the_middle_of_a_split_file_has_its_line() {
    let (folder, schema) = (Folder::new(), counted_schema());
    for line_end in ["\n", "\r\n", "\r"] {
        let text = format!("label\tn\tid\n\n{}1\tseven\tx\n{}", counted(0..7000), counted(7000..9000));
        folder.write("rows.tsv", text.replace('\n', line_end));
        let plans = plans(&vec![folder.source("rows.tsv"); 3], &schema.layout, FileSharing::Auto);
        assert!(plans[2].to_string().starts_with("bytes "));
        assert_refused(
            splits(&schema, &plans, IN_ORDER),
            &["rows.tsv, line 7003", "column \"n\"", "\"seven\""],
        );
    }
}

#[test]
fn batches_depend_on_neither_threads_nor_restarts_nor_skipped_rows() {
    let (folder, mut schema) = (Folder::new(), counted_schema());
    schema.keep = names("n");
    schema.ids.push(IdInput::Ids(HashedIds { split: Some("1".into()), ..ids("id") }));
    let files = [counted(0..5000), counted(5000..5003), counted(5003..7000)];
    for (index, text) in files.iter().enumerate() {
        let dirty = text.replacen('\n', "\nbad\n", 2) + "worse\n";
        folder.write(&format!("clean/{index}"), text);
        folder.write(&format!("dirty/{index}"), if index == 2 { gzip(dirty) } else { dirty.into() });
    }
    let plan = |name, max_bad_rows| {
        ReadPlan::alone(&DataSource { max_bad_rows, ..folder.source(name) }, &schema.layout).unwrap()
    };
    for (batch_size, shuffle_buffer) in [(200, 0), (130, 1000), (100, 3500), (999, usize::MAX)] {
        let options = ReadOptions { batch_size, shuffle_buffer, seed: 3, ..IN_ORDER };
        let start = Position::default();
        let expected = drain(&mut open(&schema, &plan("clean", 0), options, &start, 1)).unwrap();
        assert!(expected.iter().rev().skip(1).all(|batch| batch.len() == batch_size));
        assert_eq!(counts(&expected.concat()).is_sorted(), shuffle_buffer == 0);
        let next_pass =
            drain(&mut open(&schema, &plan("clean", 0), ReadOptions { pass: 1, ..options }, &start, 1))
                .unwrap();
        assert_eq!(next_pass == expected, shuffle_buffer == 0);
        for (threads, saves_memory) in [(1, false), (2, true), (3, false)] {
            let options = ReadOptions { saves_memory, ..options };
            let (dirty, mut batch, mut fraction) = (plan("dirty", 9), Batch::default(), 0.0);
            let mut reader = open(&schema, &dirty, options, &start, threads);
            for (index, rows) in expected.iter().enumerate() {
                assert_eq!(reader.next(&mut batch), Ok(Next::Rows));
                assert!(rows_of(&batch) == *rows && batch.lookups[0].key_indices[0].len() == batch.rows);
                if threads == 3 && index % 3 != 0 {
                    let position = Position::from_bytes(&reader.position().to_bytes()).unwrap();
                    reader = open(&schema, &dirty, options, &position, threads);
                } else if threads == 1 {
                    assert!(
                        std::mem::replace(&mut fraction, reader.fraction().unwrap()) <= fraction
                            && fraction <= 1.0
                    );
                }
            }
            assert_eq!([reader.next(&mut batch), reader.next(&mut batch)], [Ok(Next::End), Ok(Next::End)]);
            assert_eq!((reader.position().skipped_rows(), batch.keys.len()), (9, 1));
            assert_eq!(drain(&mut open(&schema, &dirty, options, &reader.position(), threads)), Ok(vec![]));
            let strict = drain(&mut open(&schema, &plan("dirty", 8), options, &start, threads));
            assert_refused(strict, &["line 2000", "--max-bad-rows 8"]);
        }
    }
}

#[test]
fn a_range_of_a_file_resumes() {
    let (folder, schema) = (Folder::new(), counted_schema());
    folder.write("rows", counted(0..20_000));
    let options = ReadOptions { batch_size: 500, shuffle_buffer: 1500, ..IN_ORDER };
    for plan in plans(&vec![folder.source("rows"); 3], &schema.layout, FileSharing::Auto) {
        let (mut position, mut batch) = (Position::default(), Batch::default());
        for rows in drain(&mut open(&schema, &plan, options, &position, 2)).unwrap() {
            let mut reader = open(&schema, &plan, options, &position, 1);
            reader.next(&mut batch).unwrap();
            assert!(rows_of(&batch) == rows);
            position = reader.position();
        }
        assert_eq!(drain(&mut open(&schema, &plan, options, &position, 1)), Ok(vec![]));
    }
}

#[test]
fn the_holdout_is_the_same_for_any_trainer_count_and_pass() {
    let (folder, schema) = (Folder::new(), counted_schema());
    folder.write("rows", counted(0..10_000));
    let read = |trainers, pass, holdout| {
        let plans = plans(&vec![folder.source("rows"); trainers], &schema.layout, FileSharing::Auto);
        sorted(splits(&schema, &plans, ReadOptions { pass, holdout, ..IN_ORDER }).unwrap())
    };
    let held = read(1, 0, Holdout::Only(0.2));
    assert!((1850..2150).contains(&held.len()));
    assert_eq!(read(3, 5, Holdout::Only(0.2)), held);
    assert!(sorted(vec![read(2, 1, Holdout::Skip(0.2)), held]).into_iter().eq(0..10_000));
}

#[test]
fn sampling_keeps_every_positive_and_reweights_the_negatives() {
    let folder = Folder::new();
    let schema = Schema { sample: Some(RowSampling { label: 0, keep_negatives: 0.25 }), ..counted_schema() };
    folder.write("rows", counted(0..8000));
    let plan = ReadPlan::alone(&folder.source("rows"), &schema.layout).unwrap();
    let read = |training, pass| {
        drain(&mut open(&schema, &plan, ReadOptions { training, pass, ..IN_ORDER }, &Position::default(), 2))
            .unwrap()
            .concat()
    };
    let rows = read(true, 0);
    let count = |label, weight| {
        rows.iter().filter(|row| row.numbers[0] == label && row.weight == Some(weight)).count()
    };
    assert_eq!((count(1.0, 1.0), count(0.0, 4.0)), (4000, rows.len() - 4000));
    assert!((4900..5100).contains(&rows.len()) && read(true, 1) != rows);
    assert_eq!(read(false, 0).len(), 8000);
}
