//! Arrays of floats in frames of their own: sent and received in place, and readable by any decoder.

use sculler_wire::protocol::{Decoder, Floats, Message, Push, Step, Values, put_message};
use sculler_wire::{Checksum, Codec, Encoder, FRAME_LIMIT, Fault, put_preamble};

fn floats(count: usize) -> Floats {
    Floats::F32((0..count).map(|at| at as f32).collect::<Vec<_>>().into())
}

fn messages(long: usize) -> Vec<Message> {
    let halves = Floats::Bf16((0..long + 1).map(|at| at as u16).collect::<Vec<_>>().into());
    let tables = vec![floats(0), floats(long + 9).slice(2..long), halves, floats(1)];
    let push = Push { rows: 3, dense: floats(long), tables: tables.clone(), counts: vec![vec![1, 2]] };
    let step = Step { push: Some(push), keys: Some(vec![vec![5; long / 8]]), ..Step::default() };
    let values = Values { dense: floats(long / 2), tables, ..Values::default() };
    vec![Message::Step(step.clone()), Message::Ack, Message::Values(values), Message::Step(step)]
}

/// The stream, taken from the encoder `piece` bytes at a time while more messages are pushed.
fn encode(messages: &[Message], piece: usize) -> Vec<u8> {
    let (mut encoder, mut stream) = (Encoder::new(8, Checksum::default()), Vec::<u8>::new());
    let mut messages = messages.iter();
    while messages.next().map(|message| encoder.push(message)).is_some() || encoder.unsent_bytes() > 0 {
        let before = stream.len();
        for bytes in encoder.unsent() {
            stream.extend(&bytes[..bytes.len().min(piece - (stream.len() - before))]);
        }
        encoder.sent(stream.len() - before);
    }
    stream
}

macro_rules! decode {
    ($decoder:expr, $stream:expr, $piece:expr) => {{
        let (mut decoder, mut bytes, mut messages) = ($decoder, &$stream[..], Vec::new());
        let mut fault = None;
        while !bytes.is_empty() && fault.is_none() {
            let count = decoder.space().len().min($piece).min(bytes.len());
            decoder.space()[..count].copy_from_slice(bytes.split_off(..count).unwrap());
            decoder.filled(count);
            messages.extend(std::iter::from_fn(|| {
                decoder.next(64 << 20).inspect_err(|it| fault = Some(*it)).ok()?
            }));
        }
        (messages, fault)
    }};
}

/// A message cut into frames at these places.
fn framed(payload: &[u8], cuts: &[usize]) -> Vec<u8> {
    let (mut stream, mut from) = (Vec::new(), 0);
    put_preamble(&mut stream);
    for (index, &to) in cuts.iter().chain([&payload.len()]).enumerate() {
        let part = &payload[std::mem::replace(&mut from, to)..to];
        let word = part.len() as u32 | u32::from(index < cuts.len()) << 31;
        stream.extend(
            [word, crc32fast::hash(&word.to_le_bytes()), crc32fast::hash(part)]
                .map(u32::to_le_bytes)
                .concat(),
        );
        stream.extend(part);
    }
    stream
}

#[test]
fn arrays_come_back_whatever_the_pieces_and_however_many_frames_they_fill() {
    let small = (1..30).map(|piece| (40, piece));
    for (long, piece) in
        small.chain([(9000, 1000), (FRAME_LIMIT / 4, 100_003), (FRAME_LIMIT / 2 + 3, usize::MAX)])
    {
        let sent = messages(long);
        assert!(decode!(Decoder::default(), encode(&sent, piece), piece) == (sent, None), "{long}, {piece}");
    }
}

#[test]
#[allow(deprecated)]
fn the_released_types_read_them_and_are_read() {
    for long in [40, FRAME_LIMIT / 2 + 3] {
        let sent = messages(long);
        let (released, fault) =
            decode!(sculler_wire::Decoder::default(), encode(&sent, usize::MAX), usize::MAX);
        assert!(fault.is_none() && released.iter().map(Codec::to_bytes).eq(sent.iter().map(Codec::to_bytes)));
        let mut stream = Vec::new();
        put_preamble(&mut stream);
        released.iter().for_each(|message| sculler_wire::put_message(message, &mut stream));
        assert!(decode!(Decoder::default(), stream, 100_003) == (sent, None));
    }
}

#[test]
fn a_message_reads_alike_wherever_it_is_cut() {
    // The blob holds what looks like the start of two arrays.
    let blob = Message::Write { piece: [&[0, 2, 0, 0, 0][..], &[7; 8], &[1, 3, 0, 0, 0], &[9; 7]].concat() };
    for message in [blob, messages(4).swap_remove(0)] {
        let payload = message.to_bytes();
        for first in 0..=payload.len() {
            for second in first..=payload.len() {
                let stream = framed(&payload, &[first, second]);
                assert_eq!(
                    decode!(Decoder::default(), stream, 64),
                    (vec![message.clone()], None),
                    "{first}, {second}"
                );
            }
        }
    }
}

#[test]
fn a_flipped_bit_in_any_frame_is_a_fault() {
    let (sent, stream) = (messages(10), encode(&messages(10), usize::MAX));
    for at in 12..stream.len() {
        let mut damaged = stream.clone();
        damaged[at] ^= 1 << (at % 8);
        let (received, fault) = decode!(Decoder::default(), damaged, usize::MAX);
        assert!(fault == Some(Fault::Checksum) && sent.starts_with(&received), "byte {at}");
    }
}

#[test]
fn an_array_is_sent_from_its_own_memory_and_checksummed_once_for_all_receivers() {
    static CHECKSUMMED: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    let checksum = Checksum::with(|bytes| {
        CHECKSUMMED.fetch_add(bytes.len(), std::sync::atomic::Ordering::Relaxed);
        crc32fast::hash(bytes)
    });
    let weights = vec![0.5f32; 10_000];
    let address = weights.as_ptr().addr();
    let message = Message::Values(Values { dense: Floats::F32(weights.into()), ..Values::default() });
    for _ in 0..4 {
        let mut encoder = Encoder::new(1024, checksum.clone());
        encoder.push(&message);
        assert!(encoder.unsent().any(|bytes| (bytes.as_ptr().addr(), bytes.len()) == (address, 40_000)));
    }
    assert!((40_000..41_000).contains(&CHECKSUMMED.load(std::sync::atomic::Ordering::Relaxed)));
}

#[test]
fn an_array_is_received_in_place_in_memory_that_is_used_again() {
    let message = Message::Values(Values { dense: floats(100_000), ..Values::default() });
    let stream = encode(&[message.clone(), message.clone(), message], usize::MAX);
    let (mut decoder, mut bytes, mut spaces, mut addresses) =
        (Decoder::default(), &stream[..], Vec::new(), Vec::new());
    while !bytes.is_empty() {
        spaces.push(decoder.space().as_ptr_range().end.addr());
        let count = std::io::Read::read(&mut bytes, decoder.space()).unwrap();
        decoder.filled(count);
        while let Some(Message::Values(Values { dense: Floats::F32(dense), .. })) =
            decoder.next(1 << 20).unwrap()
        {
            assert!(spaces.contains(&dense.as_ptr_range().end.addr()), "it was copied");
            addresses.push(dense.as_ptr());
        }
    }
    assert_eq!(addresses, [addresses[0]; 3]);
}

#[test]
fn an_announced_array_takes_memory_only_as_its_bytes_come() {
    let mut payload = Vec::new();
    put_message(&Message::Values(Values::default()), &mut payload);
    let announcement = [&payload[12..22], &u32::MAX.to_le_bytes(), &[0; 100]].concat();
    let (mut decoder, stream) = (Decoder::default(), framed(&announcement, &[14, 114]));
    decoder.space()[..stream.len() - 12].copy_from_slice(&stream[..stream.len() - 12]);
    decoder.filled(stream.len() - 12);
    assert_eq!(decoder.next(usize::MAX), Ok(None));
    assert!(decoder.is_midway() && decoder.held_bytes() < 1000, "{}", decoder.held_bytes());
}
