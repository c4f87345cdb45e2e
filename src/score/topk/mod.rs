//! `topk`: each query's best items, by the inner product of two layers.
//!
//! The items' vectors are held in memory, and the queries pass by in batches.

mod api;
mod exclusions;
mod items;
mod search;
mod tower;

pub use api::{Matches, TopK};
pub(crate) use search::{TopKRequest, print_topk};
