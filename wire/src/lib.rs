//! The frames and messages of sculler's cluster protocol. No I/O, and no knowledge of models.
#![forbid(unsafe_code)]

mod codec;
mod frame;
pub mod protocol;
mod released;

pub use codec::{Codec, Malformed, Reader, is_default, put_field};
pub use frame::{FRAME_LIMIT, Fault, VERSION, put_preamble};
#[allow(deprecated)]
pub use released::*;
