//! Any stream is decoded without a panic, however it is cut, and a message has only one encoding.

use wire::protocol::{Decoder, Message};
use wire::{Codec, Fault};

const MESSAGE_LIMIT: usize = 1 << 10;

pub fn fuzz(input: &[u8]) {
    if let Ok(message) = Message::from_bytes(input) {
        assert_eq!(message.to_bytes(), input);
    }
    let Some((&cut, rest)) = input.split_first() else { return };
    for stream in [rest, &framed(rest)] {
        assert_eq!(decode(stream, usize::from(cut) + 1), decode(stream, usize::MAX));
    }
}

/// Makes frames with sound checksums, which a fuzzer would never find. A piece's first byte is its flag.
fn framed(pieces: &[u8]) -> Vec<u8> {
    let mut stream = Vec::new();
    wire::put_preamble(&mut stream);
    for (&flag, payload) in pieces.split(|&byte| byte == 0xAA).filter_map(<[u8]>::split_first) {
        let header = (payload.len() as u32, flag).to_bytes();
        let checksum = crc32fast::hash(&[&header, payload].concat());
        stream.extend([&header, &checksum.to_bytes(), payload].concat());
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
