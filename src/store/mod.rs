//! One server's partition of the parameters, with their optimizer state. It knows nothing of the cluster.
//!
//! A step is a `pull` and then an `apply`, which can serve the next pulls in the same parallel loop.

mod bounds;
mod changes;
mod checkpoint;
mod cut;
mod dense;
mod eviction;
mod index;
mod initial;
mod layout;
mod merge;
mod packed;
mod parameters;
mod piece;
mod publish;
mod row_set;
mod rows;
mod shard;
mod sorted;
mod sparse;
mod spec;
mod spill;
mod step;
mod table;
mod tables;
#[cfg(test)]
mod tests;

pub(crate) use checkpoint::{CutHandle, Snapshot};
pub(crate) use index::ABSENT;
pub(crate) use layout::Storage;
pub(crate) use parameters::{PullMode, Store};
pub(crate) use piece::Piece;
pub(crate) use spec::{Init, Partition, Spec, TableSpec, TensorSpec, size_text};
pub(crate) use spill::SpillOptions;
pub(crate) use step::{Handles, Pull, PushedGradients};
pub(crate) use table::EmbeddingTable;
