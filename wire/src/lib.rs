//! The frames and messages of sculler's cluster protocol. No I/O, and no knowledge of models.
#![forbid(unsafe_code)]

mod codec;
mod frame;
mod message;

pub use codec::{Codec, Malformed, Reader};
pub use frame::{Decoder, FRAME_LIMIT, Fault, VERSION, put_message, put_preamble};
pub use message::*;
