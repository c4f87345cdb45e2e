//! Matrix products in 8-bit integers, for scoring.
//!
//! Each column of the weights has a scale, and each row of the inputs a scale and an offset of its own, so a row's
//! result does not depend on its batch. Integer sums are exact, and so equal on every instruction set.

mod dots;
mod inputs;
mod product;
#[cfg(test)]
mod tests;
mod weights;

pub(crate) use product::add_product;
pub(crate) use weights::{Int8Weights, MAX_DEPTH};
