//! The frames and messages of sculler's cluster protocol. No I/O, and no knowledge of models.
#![forbid(unsafe_code)]

mod codec;

pub use codec::{Codec, Malformed, Reader};
