//! Whatever lies under sound checksums is read without a panic, and what `inspect` passes can be used.

use std::io::Write;

use crate::model::{self, Delta, Weights};

pub fn fuzz(input: &[u8]) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&sealed(input)).unwrap();
    let is_usable = Weights::load(file.path()).is_ok() || Delta::read(file.path()).is_ok();
    let Ok(description) = model::inspect(file.path(), None) else { return assert!(!is_usable) };
    assert!(!description.to_string().contains(|c: char| c.is_control() && c != '\n'));
    let has_net = description.json()["outputs"].is_array();
    assert_eq!(is_usable, has_net);
}

/// Mends the checksums, which a fuzzer would never get right.
fn sealed(input: &[u8]) -> Vec<u8> {
    let (mut bytes, mut crc) = (input.to_vec(), crc32fast::Hasher::new());
    let (mut rest, mut len, mut is_length) = (&mut bytes[..], 16, false);
    while let Some(part) = rest.split_off_mut(..len + 4) {
        let (checked, checksum) = part.split_at_mut(len);
        crc.update(checked);
        checksum.copy_from_slice(&crc.clone().finalize().to_le_bytes());
        len = if is_length { u32::from_le_bytes(checked.try_into().unwrap()) as usize } else { 4 };
        is_length = !is_length;
    }
    bytes
}
