//! Any stream is decoded without a panic, however it is cut, and a message has only one encoding.

use wire::protocol::{Decoder, Message};
use wire::{Codec, Fault};

const MESSAGE_LIMIT: usize = 1 << 10;

/// Gives the tags of the messages that came out of sound frames, as a measure of how deep the input went.
pub fn fuzz(input: &[u8]) -> Vec<u8> {
    if let Ok(message) = Message::from_bytes(input) {
        // Trailing fields may spell out their defaults, which are zeros.
        let defaults = input.strip_prefix(&message.to_bytes()[..]).expect("it has another encoding");
        assert!(defaults.iter().all(|&byte| byte == 0));
    }
    let Some((&cut, rest)) = input.split_first() else { return Vec::new() };
    let [_, messages] = [rest, &framed(rest)].map(|stream| {
        let whole = decode(stream, usize::MAX);
        assert_eq!(decode(stream, usize::from(cut) + 1), whole);
        whole.0
    });
    messages.iter().map(|message| message[0]).collect()
}

/// The tag of every message, as the decoder itself knows them.
pub fn known_tags() -> Vec<u8> {
    let unknown = Message::from_bytes(&[0]);
    (1..=u8::MAX).filter(|&tag| Message::from_bytes(&[tag]) != unknown).collect()
}

/// Makes frames with sound checksums, which a fuzzer would never find. A piece's first byte, if it is odd,
/// says that the message goes on in the next frame.
fn framed(pieces: &[u8]) -> Vec<u8> {
    let mut stream = Vec::new();
    wire::put_preamble(&mut stream);
    for (&flag, payload) in pieces.split(|&byte| byte == 0xAA).filter_map(<[u8]>::split_first) {
        let length = (payload.len() as u32 | u32::from(flag & 1) << 31).to_bytes();
        let checksums = (crc32fast::hash(&length), crc32fast::hash(payload)).to_bytes();
        stream.extend([&length, &checksums, payload].concat());
    }
    stream
}

/// Each message's bytes, and the fault that ended the stream.
fn decode(mut stream: &[u8], most_at_once: usize) -> (Vec<Vec<u8>>, Option<Fault>) {
    let (mut decoder, mut messages) = (Decoder::default(), Vec::new());
    loop {
        match decoder.next(MESSAGE_LIMIT) {
            Err(fault) => return (messages, Some(fault)),
            Ok(Some(message)) => messages.push(message.to_bytes()),
            Ok(None) if stream.is_empty() => return (messages, None),
            Ok(None) => {
                let space = decoder.space();
                let count = space.len().min(stream.len()).min(most_at_once);
                space[..count].copy_from_slice(stream.split_off(..count).unwrap());
                decoder.filled(count);
            }
        }
    }
}
