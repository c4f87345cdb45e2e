use wire::Codec;

use super::*;
use crate::ErrorKind;
use crate::math::random::below;

const EVERY_KIND: &[FileKind] = &[FileKind::Model, FileKind::State, FileKind::Delta, FileKind::Checkpoint];

fn head() -> Head {
    let arrays = vec![Array::bare("w", ArrayRole::Tensor, &[2, 3]), Array::bare("t", ArrayRole::Table, &[2])];
    Head { step: 7, net: "a net".into(), arrays, extra: Vec::new() }
}

fn tensor(start: usize, len: usize) -> Block {
    Block { weights: (start..start + len).map(|place| place as f32).collect(), ..Block::empty(0, start) }
}

fn rows(keys: impl IntoIterator<Item = u64>) -> Block {
    let keys: Vec<_> = keys.into_iter().collect();
    Block { weights: keys.iter().flat_map(|&key| [key as f32, 0.5]).collect(), keys, ..Block::empty(1, 0) }
}

fn written(blocks: &[Block]) -> Vec<u8> {
    let mut writer = ArrayWriter::new(Vec::new(), FileKind::Model, head()).unwrap();
    blocks.iter().for_each(|block| writer.put(block).unwrap());
    writer.finish().unwrap()
}

/// Sound checksums around sections that need not be sound.
fn sealed(sections: &[Vec<u8>]) -> Vec<u8> {
    let mut writer = SectionWriter::new(Vec::new(), FileKind::Model, 1).unwrap();
    sections.iter().for_each(|section| writer.put(section).unwrap());
    writer.finish().unwrap()
}

fn read(bytes: &[u8]) -> Result<Vec<Block>> {
    let mut reader = ArrayReader::new(bytes, EVERY_KIND)?;
    std::iter::from_fn(|| reader.next().transpose()).collect()
}

#[track_caller]
fn refused(bytes: &[u8], text: &str) {
    let error = read(bytes).unwrap_err();
    assert!(error.kind() == ErrorKind::Input && error.to_string().contains(text), "{error}");
}

#[test]
fn bytes_do_not_depend_on_how_items_were_cut() {
    let whole = written(&[tensor(0, 6), rows(0..150_000)]);
    let cut = [tensor(0, 1), tensor(1, 0), tensor(1, 5), rows(0..1), rows(1..65_536), rows(65_536..150_000)];
    assert!(whole == written(&cut));
    let blocks = [tensor(0, 6), rows(0..65_536), rows(65_536..131_072), rows(131_072..150_000)];
    assert!(read(&whole).unwrap() == blocks);
}

#[test]
fn every_truncation_flipped_bit_and_appended_byte_is_refused() {
    let sound = written(&[tensor(0, 6), rows([3, 9])]);
    for place in 0..sound.len() {
        refused(&sound[..place], "cut short");
        for bit in 0..8 {
            let mut bytes = sound.clone();
            bytes[place] ^= 1 << bit;
            refused(&bytes, if place < 8 { "not a file that sculler wrote" } else { "checksum" });
        }
    }
    refused(&[&sound[..], &[0]].concat(), "more bytes follow its end");
}

#[test]
fn a_section_that_is_cut_out_whole_is_missed() {
    let sound = written(&[tensor(0, 6), rows([3, 9])]);
    let (section, end_mark) = (rows([3, 9]).to_bytes().len() + 12, sound.len() - 8);
    refused(&[&sound[..end_mark - section], &sound[end_mark..]].concat(), "checksum");
}

#[test]
fn a_newer_version_and_a_huge_length_are_refused_by_name() {
    let start = |version: u32, len: u32| {
        let preamble = [&b"\x89SCULLER"[..], &version.to_le_bytes(), &1u32.to_le_bytes()].concat();
        let both = [&preamble[..], &len.to_le_bytes()].concat();
        let checksum = |bytes: &[u8]| crc32fast::hash(bytes).to_le_bytes();
        [&preamble[..], &checksum(&preamble), &len.to_le_bytes(), &checksum(&both)].concat()
    };
    refused(&start(3, 1), "a newer sculler wrote this file, in format version 3");
    refused(&start(1, u32::MAX), "claims 4294967295 bytes");
    refused(b"label\tI1\n", "not a file that sculler wrote");
}

#[test]
fn each_way_that_sections_can_be_wrong_is_named() {
    let with = |blocks: &[Block]| {
        sealed(&[vec![head().to_bytes()], blocks.iter().map(Block::to_bytes).collect()].concat())
    };
    refused(&with(&[tensor(0, 5)]), "tensor \"w\" lacks some of its weights");
    refused(&with(&[tensor(0, 7)]), "lies outside it");
    refused(&with(&[tensor(1, 5)]), "out of order");
    refused(&with(&[tensor(0, 2), tensor(3, 3)]), "out of order");
    refused(&with(&[rows([1]), tensor(0, 6)]), "out of order");
    refused(&with(&[tensor(0, 6), rows([2, 2])]), "keys out of order");
    refused(&with(&[tensor(0, 6), rows([2]), rows([2])]), "out of order");
    refused(&with(&[tensor(0, 6), rows([])]), "is empty");
    refused(&with(&[Block { array: 2, ..tensor(0, 6) }]), "belongs to no array");
    refused(&with(&[Block { ages: vec![1], ..rows([1]) }]), "columns of the wrong length");
    refused(&with(&[Block { weights: vec![0.0, f32::NAN], ..rows([1]) }]), "not finite");
    refused(&sealed(&[]), "in its head");
    for array in [
        Array::bare("w", ArrayRole::Tensor, &[1]),
        Array::bare("u", ArrayRole::Table, &[]),
        Array::bare("t", ArrayRole::Deletions, &[]),
    ] {
        let head = Head { arrays: [head().arrays, vec![array]].concat(), ..head() };
        refused(&sealed(&[head.to_bytes()]), "wrongly");
    }
}

#[test]
fn garbage_under_sound_checksums_never_panics() {
    let sound = [head().to_bytes(), tensor(0, 6).to_bytes(), rows([3, 9]).to_bytes()];
    let mut refusals = 0;
    for seed in 0..20_000 {
        let mut sections = sound.clone();
        for draw in (0..=3 * below(seed, 99, 3)).step_by(3) {
            let section = &mut sections[below(seed, draw, 3) as usize];
            let place = below(seed, draw + 1, section.len() as u64) as usize;
            section[place] = [0, 1, 2, 3, 127, 255][below(seed, draw + 2, 6) as usize];
        }
        refusals += usize::from(read(&sealed(&sections)).is_err());
    }
    assert!(refusals > 10_000, "{refusals}");
}

#[test]
fn a_record_comes_back_whole_or_not_at_all() {
    for record in [&b""[..], b"step 12"] {
        let mut bytes = Vec::new();
        write_record(&mut bytes, record).unwrap();
        assert_eq!(read_record(&mut &bytes[..]).unwrap(), record);
        assert!((0..bytes.len()).all(|len| read_record(&mut &bytes[..len]).is_err()));
        refused(&bytes, "this is a commit record file");
    }
}
