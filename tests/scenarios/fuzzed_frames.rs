//! Runs the frame fuzzer's target on seeded input, so that it cannot fall behind the frame format unnoticed.

#[path = "../../tools/fuzz/frames.rs"]
mod frames;

use std::collections::BTreeSet;

use crate::support::Rng;

#[test]
fn the_frame_fuzzer_reaches_the_decoder_of_every_message() {
    let (mut rng, mut decoded) = (Rng::new(0), BTreeSet::new());
    for tag in (0..=u8::MAX).cycle().take(256 * 100) {
        // Mostly zeros, since counts and flags must be small for a message to be whole.
        let byte = |_| if rng.below(16) == 0 { rng.below(3) as u8 } else { 0 };
        let fields: Vec<u8> = (0..200).map(byte).collect();
        let (cut, is_continued) = (rng.below(256) as u8, 0);
        decoded.extend(frames::fuzz(&[&[cut, is_continued, tag][..], &fields].concat()));
    }
    assert_eq!(Vec::from_iter(decoded), frames::known_tags());
}
