//! One server's partition of the parameters, with their optimizer state. It knows nothing of the cluster.
//!
//! A step is a `pull` and then an `apply`, which can serve the next pulls in the same parallel loop.

mod bounds;
mod dense;
mod eviction;
mod index;
mod initial;
mod merge;
mod parameters;
mod piece;
mod rows;
mod sparse;
mod spec;
mod step;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use index::ABSENT;
pub(crate) use parameters::{PullMode, Store};
pub(crate) use piece::Piece;
pub(crate) use spec::{Init, Partition, Spec, TableSpec, TensorSpec, size_text};
pub(crate) use step::{Handles, Pull, PushedGradients};
pub(crate) use table::EmbeddingTable;
