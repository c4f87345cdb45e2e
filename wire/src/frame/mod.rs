//! Messages as checked frames on a byte stream.
//!
//! A stream opens with the preamble. Then each frame is three `u32`s and a payload: the payload's length, whose
//! top bit says that the message goes on in the next frame, a CRC-32 of that word, and a CRC-32 of the payload.
//! The length has its own checksum so that a damaged one is not waited for.
//!
//! A message may be cut into frames anywhere. `Encoder` gives a long array of floats frames of its own, so that it
//! is written from where it lies, and `Decoder` then reads it straight into a buffer of floats.

mod assembly;
mod decoder;
mod encoder;
mod layout;

pub use decoder::{Decoder, Fault};
pub use encoder::{Encoder, put_message, put_preamble};
pub use layout::{Checksum, FRAME_LIMIT, VERSION};
