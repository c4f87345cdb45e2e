//! From files to batches.

mod schema;
mod synth;

pub(crate) use schema::*;
pub(crate) use synth::{SynthLayout, synth};
