//! How `protocol` stays compatible with the bytes of version 1.

use sculler_wire::protocol::{Decoder, Message, put_message};
use sculler_wire::{Codec, put_preamble, record};

/// The frozen frames, each read by a decoder of either release.
macro_rules! frozen_messages {
    ($decoder:ty) => {{
        let (mut bytes, mut decoder) = (&include_bytes!("v1.frames")[..], <$decoder>::default());
        let mut messages = Vec::new();
        while !bytes.is_empty() {
            let count = std::io::Read::read(&mut bytes, decoder.space()).unwrap();
            decoder.filled(count);
            messages.extend(std::iter::from_fn(|| decoder.next(usize::MAX).unwrap()));
        }
        messages
    }};
}

/// A value's `Debug` text without its names, so that only the order and the values of fields count.
fn values(message: &impl std::fmt::Debug) -> Vec<String> {
    let text = format!("{message:?}");
    let words = text.split([' ', ',', '(', ')', '[', ']', '{', '}']);
    let is_value =
        |word: &&str| !word.is_empty() && !word.ends_with(':') && !word.starts_with(char::is_uppercase);
    words.filter(is_value).map(String::from).collect()
}

#[test]
#[allow(deprecated)]
fn protocol_reads_and_writes_the_frozen_frames() {
    let messages: Vec<Message> = frozen_messages!(Decoder);
    let released = frozen_messages!(sculler_wire::Decoder);
    assert_eq!(messages.len(), released.len());
    let mut written = Vec::new();
    put_preamble(&mut written);
    for (message, released) in messages.iter().zip(&released) {
        assert!(values(message).starts_with(&values(released)), "{message:?} was {released:?}");
        put_message(message, &mut written);
    }
    assert!(written == include_bytes!("v1.frames"));
}

record! {
    #[derive(Debug, PartialEq)]
    struct Released {
        step: u64,
        ..
    }

    #[derive(Debug, PartialEq)]
    struct Grown {
        step: u64,
        ..
        pub name: String,
        pub limit: Option<u32>,
    }
}

#[test]
fn a_record_that_has_grown_reads_and_writes_its_released_bytes() {
    let (released, grown) =
        (Released { step: 7 }.to_bytes(), Grown { step: 7, name: String::new(), limit: None });
    assert_eq!(grown.to_bytes(), released);
    assert_eq!(Grown::from_bytes(&released), Ok(grown));
}

#[test]
fn trailing_fields_are_written_up_to_the_last_that_is_set() {
    for (name, limit, length) in [("a", None, 13), ("", Some(0), 17), ("a", Some(3), 18)] {
        let grown = Grown { step: 7, name: name.into(), limit };
        let bytes = grown.to_bytes();
        assert_eq!((bytes.len(), Grown::from_bytes(&bytes)), (length, Ok(grown)));
        assert!(Released::from_bytes(&bytes).is_err(), "a stored field is never dropped in silence");
        assert!(Grown::from_bytes(&bytes[..length - 1]).is_err());
    }
}
