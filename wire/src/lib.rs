//! The frames and messages of sculler's cluster protocol. No I/O, and no knowledge of models.
#![deny(unsafe_code)]

mod array;
mod codec;
mod frame;
mod macros;
pub mod protocol;
mod released;

pub use array::{Array, Pool};
pub use codec::{Codec, Malformed, Reader, Writer};
pub use frame::{Checksum, Encoder, FRAME_LIMIT, Fault, VERSION, put_preamble};
pub use macros::is_default;
#[allow(deprecated)]
pub use released::*;
