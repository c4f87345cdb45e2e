use std::fs;
use std::path::{Path, PathBuf};

use super::reader::{ModelReader, WHOLE};
use super::*;
use crate::error::{ErrorKind, Result};
use crate::file::{self, Head};

fn frozen(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/frozen/v1").join(name)
}

/// The frozen model under another head, with sound checksums.
fn load_with_head(change: impl FnOnce(&mut Head)) -> Result<Weights> {
    let mut reader = ModelReader::open(&frozen(MODEL_FILE), WHOLE).unwrap();
    let mut head = reader.head().clone();
    change(&mut head);
    let mut copy = tempfile::NamedTempFile::new().unwrap();
    let mut writer = file::ArrayWriter::new(&mut copy, FileKind::Model, head).unwrap();
    while let Some(block) = reader.next().unwrap() {
        writer.put(&block).unwrap();
    }
    writer.finish().unwrap();
    Weights::load(copy.path())
}

/// The container's own tests flip every bit of a byte.
#[test]
fn a_file_that_is_cut_or_changed_at_any_byte_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("broken.sculler");
    for name in [MODEL_FILE, STATE_FILE] {
        let sound = fs::read(frozen(name)).unwrap();
        for place in 0..sound.len() {
            let mut flipped = sound.clone();
            flipped[place] ^= 1 << (place % 8);
            for bytes in [&sound[..place], &flipped] {
                // A file system may flush a file that is written over, which takes long.
                let _ = fs::remove_file(&path);
                fs::write(&path, bytes).unwrap();
                let error = Weights::load(&path).err().unwrap();
                let text = error.to_string();
                assert!(text.contains("broken.sculler: ") && text.contains("damaged"), "{text}");
                assert_eq!(error.kind(), ErrorKind::Input);
            }
        }
    }
}

#[test]
fn what_a_later_version_adds_to_extra_is_ignored() {
    assert!(load_with_head(|head| head.extra = b"notes".into()).is_ok_and(|weights| weights.step() > 0));
}

#[test]
fn a_call_of_a_later_version_is_named_with_advice() {
    let error = load_with_head(|head| head.net = head.net.replace("normalize(", "attention(")).err().unwrap();
    assert!(["attention", "newer sculler"].iter().all(|text| error.to_string().contains(text)), "{error}");
}

#[test]
fn weights_that_are_not_the_nets_are_refused() {
    let error = load_with_head(|head| head.net = head.net.replace("share=tower", "share=t")).err().unwrap();
    assert!(error.to_string().contains("not those of its net"), "{error}");
}
