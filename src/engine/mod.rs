//! Runs a graph over a batch. Buffers are kept between steps.

mod layers;
mod observe;
mod plan;
mod sparse;
#[cfg(test)]
mod tests;

pub(crate) use layers::Engine;

pub(crate) use crate::ops::Mode;
