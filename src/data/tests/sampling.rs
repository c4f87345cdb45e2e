//! The sample that `init` studies. In these builds it reads 256 KiB of plain files, and 2 MiB of others.

use super::*;

/// The sampled rows' numbers, and the estimated total.
fn sample(source: &DataSource, format: Format, rows: u64) -> (Vec<usize>, Option<u64>) {
    let (layout, mut numbers) = (schema(format, "label n id", "n", "id").layout, Vec::new());
    let size = raw::sample(source, &layout, raw::Limit { rows, bytes: 1 << 20 }, |row, cell| {
        if cell.column == b"n" {
            assert_eq!(row, numbers.len() as u64);
            numbers.push(str::from_utf8(cell.text).unwrap().parse().unwrap());
        }
    });
    (numbers, size.unwrap().total_rows)
}

/// Rows of one length, so that equal parts of a file have as many.
fn even(rows: std::ops::Range<usize>) -> String {
    rows.map(|row| format!("1\t{row:07}\tx\n")).collect()
}

#[track_caller]
fn assert_spread(numbers: &[usize], total: usize) {
    assert!(numbers.is_sorted_by(|a, b| a < b));
    for fifth in 0..5 {
        let share =
            numbers.iter().filter(|&&row| row * 5 / total == fifth).count() as f64 / numbers.len() as f64;
        assert!((0.14..0.26).contains(&share), "fifth {fifth} has {share} of the sample");
    }
}

#[test]
fn small_data_is_taken_whole() {
    let folder = Folder::new();
    folder.write("rows/a", counted(0..300));
    folder.write("rows/b", "");
    folder.write("rows/c.gz", gzip(counted(300..1000)));
    assert_eq!(sample(&folder.source("rows"), Format::Tsv, 1000), ((0..1000).collect(), Some(1000)));
}

#[test]
fn every_part_of_the_data_is_sampled_alike() {
    const ROWS: usize = 100_000;
    let folder = Folder::new();
    folder.write("plain", even(0..ROWS));
    folder.write("zipped", gzip(even(0..ROWS)));
    folder.write("uneven/a", even(0..ROWS / 20));
    folder.write("uneven/b", even(ROWS / 20..ROWS));
    for file in 0..200 {
        folder.write(&format!("many/{file}"), even(file * ROWS / 200..(file + 1) * ROWS / 200));
    }
    for name in ["plain", "zipped", "uneven"] {
        let (numbers, total) = sample(&folder.source(name), Format::Tsv, 2000);
        assert_spread(&numbers, ROWS);
        assert!(numbers.len() == 2000 && total.unwrap().abs_diff(ROWS as u64) < 2000, "{name}: {total:?}");
        assert!(sample(&folder.source(name), Format::Tsv, 2000).0 == numbers);
    }
    let (numbers, total) = sample(&folder.source("many"), Format::Tsv, 2000);
    assert!(numbers[0] < 500 && numbers[1999] >= ROWS - 500 && total == Some(ROWS as u64));
    assert!((0..5).all(|fifth| numbers.iter().filter(|&&row| row * 5 / ROWS == fifth).count() > 200));
}

#[test]
fn lines_inside_quoted_cells_are_not_taken_for_rows() {
    let folder = Folder::new();
    let row = |row| format!("1,{row:05},\"a\n1,99999,b\n1,99999,c\"\n");
    folder.write("rows", (0..40_000).map(row).collect::<String>());
    let (numbers, _) = sample(&folder.source("rows"), Format::Csv, 20_000);
    assert!(numbers.len() > 5000 && !numbers.contains(&99_999));
    assert_spread(&numbers, 40_000);
}

#[test]
fn a_sample_is_bounded_in_bytes() {
    let folder = Folder::new();
    folder.write(
        "rows",
        gzip((0..190).map(|row| format!("1\t{row}\t{}\n", "x".repeat(10_000))).collect::<String>()),
    );
    let (numbers, total) = sample(&folder.source("rows"), Format::Tsv, 1000);
    assert_eq!((numbers.len(), total), (104, Some(190)));
}
