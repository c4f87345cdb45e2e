use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;

use super::*;
use crate::math::random::below;
use crate::os::{FileStamp, MappedFile};

type Rows = BTreeMap<u64, Vec<f32>>;

/// Whole numbers, and in each row one of 127, so that every encoding holds them exactly.
fn rows(keys: impl IntoIterator<Item = u64>, dim: u64) -> Rows {
    let weight = |key, place| if place == key % dim { 127.0 } else { below(key, place, 255) as f32 - 127.0 };
    keys.into_iter().map(|key| (key, (0..dim).map(|place| weight(key, place)).collect())).collect()
}

fn spread(count: u64) -> impl Iterator<Item = u64> {
    (0..count).map(|draw| below(1, draw, u64::MAX))
}

fn written(rows: &Rows, dim: usize, encoding: Encoding, piece_rows: usize) -> Vec<u8> {
    let arrays = vec![Array::bare("w", ArrayRole::Tensor, &[1]), Array::bare("t", ArrayRole::Table, &[dim])];
    let head = Head { step: 7, net: "a net".into(), arrays, extra: Vec::new() };
    let mut writer = ArrayWriter::model(Vec::new(), head, vec![Encoding::F32, encoding]).unwrap();
    writer.put(&Block { weights: vec![0.5], ..Block::empty(0, 0) }).unwrap();
    for piece in rows.iter().collect::<Vec<_>>().chunks(piece_rows) {
        let keys = piece.iter().map(|(key, _)| **key).collect();
        let weights = piece.iter().flat_map(|(_, row)| *row).copied().collect();
        writer.put(&Block { keys, weights, ..Block::empty(1, 0) }).unwrap();
    }
    writer.finish().unwrap()
}

fn read_in_order(bytes: &[u8]) -> Result<Rows> {
    let (mut reader, mut rows) = (ArrayReader::new(bytes, &[FileKind::Model])?, Rows::new());
    while let Some(block) = reader.next()? {
        let weights = block.weights.chunks(block.weights.len() / block.items());
        rows.extend(block.keys.iter().copied().zip(weights.map(Vec::from)));
    }
    Ok(rows)
}

fn mapped(path: &Path, bytes: &[u8]) -> Result<MappedTables> {
    // A file system may flush a file that is written over, which takes long.
    let _ = fs::remove_file(path);
    fs::write(path, bytes).unwrap();
    let mut reader = ArrayReader::new(bytes, &[FileKind::Model])?;
    reader.next()?;
    let file = File::open(path).unwrap();
    let opened = FileStamp::of(&file);
    MappedTables::new(MappedFile::new(file).unwrap(), opened, &reader)
}

fn look_up(tables: &MappedTables, keys: &[u64], dim: usize) -> Result<Rows> {
    let (mut weights, mut is_known) = (vec![f32::NAN; keys.len() * dim], vec![false; keys.len()]);
    tables.read(|| {
        is_known.fill(false);
        tables.look_up(0, keys, &mut weights, &mut is_known)
    })?;
    let found = || keys.iter().zip(weights.chunks(dim)).zip(&is_known);
    assert!(found().all(|((_, row), &is_known)| is_known || row.iter().all(|&weight| weight == 0.0)));
    Ok(found().filter(|(_, is_known)| **is_known).map(|((&key, row), _)| (key, row.into())).collect())
}

fn keys_of(rows: &Rows) -> Vec<u64> {
    rows.keys().copied().collect()
}

#[test]
fn every_row_is_found_and_no_other_however_the_keys_lie() {
    let folder = tempfile::tempdir().unwrap();
    let crowded =
        || (0..9000).chain((0..9000).map(|key| u64::MAX - 3 * key)).chain((14..64).map(|bit| 1 << bit));
    for (rows, dim, encoding) in [
        (rows(spread(90_000), 1), 1, Encoding::F32),
        (rows(crowded(), 3), 3, Encoding::F16),
        (rows(spread(17_000), 16), 16, Encoding::Int8),
        (rows(spread(300), 1100), 1100, Encoding::F32),
        (rows([5], 2), 2, Encoding::F32),
        (Rows::new(), 2, Encoding::Int8),
    ] {
        let bytes = written(&rows, dim, encoding, usize::MAX);
        assert!(bytes == written(&rows, dim, encoding, 77) && read_in_order(&bytes).unwrap() == rows);
        let tables = mapped(&folder.path().join("model"), &bytes).unwrap();
        let near = rows.keys().rev().flat_map(|key| [key.wrapping_sub(1), *key, key.wrapping_add(1)]);
        assert!(look_up(&tables, &near.chain([0, u64::MAX]).collect::<Vec<_>>(), dim).unwrap() == rows);
    }
}

#[test]
fn a_changed_or_missing_byte_never_gives_a_wrong_row() {
    let folder = tempfile::tempdir().unwrap();
    let (path, rows) = (folder.path().join("model"), rows(spread(70), 1));
    let (sound, mut unnoticed) = (written(&rows, 1, Encoding::F16, 70), 0);
    for place in 0..sound.len() {
        let mut flipped = sound.clone();
        flipped[place] ^= 1 << (place % 8);
        assert!(read_in_order(&flipped).is_err() && read_in_order(&sound[..place]).is_err());
        assert!(mapped(&path, &sound[..place]).is_err());
        match mapped(&path, &flipped).and_then(|tables| look_up(&tables, &keys_of(&rows), 1)) {
            Ok(found) => {
                assert!(found == rows);
                unnoticed += 1;
            }
            Err(error) => assert!(error.to_string().contains("damaged"), "{error}"),
        }
    }
    // No lookup reads the block's length, or that length's checksum.
    assert_eq!(unnoticed, 8);
}

#[test]
fn garbage_under_sound_sections_never_panics() {
    let folder = tempfile::tempdir().unwrap();
    let (path, rows) = (folder.path().join("model"), rows(spread(3), 5));
    let sound = written(&rows, 5, Encoding::Int8, 3);
    let mut reader = SectionReader::new(&sound[..]).unwrap();
    let sections: Vec<_> = std::iter::from_fn(|| reader.next().unwrap().map(Vec::from)).collect();
    // The tensor and the head have a test of their own.
    for (section, place) in
        [2, 3].into_iter().flat_map(|at| (0..sections[at].len()).map(move |place| (at, place)))
    {
        for byte in [0, 1, 255].into_iter().filter(|&byte| byte != sections[section][place]) {
            let (mut changed, mut writer) =
                (sections.clone(), SectionWriter::new(Vec::new(), FileKind::Model, 2).unwrap());
            changed[section][place] = byte;
            changed.iter().for_each(|section| writer.put(section).unwrap());
            let bytes = writer.finish().unwrap();
            assert!(read_in_order(&bytes).is_err());
            let found = mapped(&path, &bytes).and_then(|tables| look_up(&tables, &keys_of(&rows), 5));
            assert!(found.iter().flatten().all(|(key, row)| rows[key] == *row));
        }
    }
}

#[cfg(unix)]
#[test]
fn a_mapped_file_may_be_touched_or_removed_but_a_write_or_a_cut_is_an_error() {
    use std::os::unix::fs::FileExt;
    use std::time::{Duration, UNIX_EPOCH};
    let folder = tempfile::tempdir().unwrap();
    let (path, rows) = (folder.path().join("model"), rows(spread(2000), 8));
    let (bytes, keys) = (written(&rows, 8, Encoding::F32, 2000), keys_of(&rows));
    let mut other = rows.clone();
    other.values_mut().for_each(|row| row[0] += 1.0);
    let other = written(&other, 8, Encoding::F32, 2000);
    let after = |change: &dyn Fn(&File)| {
        let tables = mapped(&path, &bytes).unwrap();
        assert!(look_up(&tables, &keys, 8).unwrap() == rows);
        let file = File::options().write(true).open(&path).unwrap();
        change(&file);
        // The file system's clock may not have moved yet.
        file.set_modified(UNIX_EPOCH + Duration::from_secs(1)).unwrap();
        look_up(&tables, &keys, 8).map(|found| found == rows).map_err(|error| error.to_string())
    };
    assert_eq!([after(&|_| ()), after(&|_| fs::remove_file(&path).unwrap())], [Ok(true), Ok(true)]);
    for outcome in [
        after(&|file| file.write_all_at(&other, 0).unwrap()),
        after(&|file| file.write_all_at(&[!bytes[50_000]], 50_000).unwrap()),
        after(&|file| file.set_len(0).unwrap()),
        after(&|file| file.set_len(40_001).unwrap()),
    ] {
        assert!(outcome.unwrap_err().contains("cut short or written over"));
    }
}
