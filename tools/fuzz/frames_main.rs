//! The fuzz target that needs only the wire crate. It reports each kind of message as it first decodes one.

#![no_main]

mod frames;

use std::collections::BTreeSet;
use std::sync::Mutex;

static DECODED: Mutex<BTreeSet<u8>> = Mutex::new(BTreeSet::new());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut decoded = DECODED.lock().unwrap();
    for tag in frames::fuzz(input) {
        if decoded.insert(tag) {
            eprintln!("decoded tag {tag}: {} of {} messages", decoded.len(), frames::known_tags().len());
        }
    }
});
