//! Scoring with a saved model: from files, over TCP and HTTP, and from Rust.

mod checks;
mod decimal;
mod eval;
mod files;
mod model;
mod rows;
mod scorer;
mod serve;
mod targets;
mod topk;
mod unknown_ids;

pub(crate) use eval::{EvalRequest, eval};
pub(crate) use files::predict;
pub use model::Model;
pub(crate) use serve::{ServeOptions, serve};
pub use topk::{Matches, TopK};
pub(crate) use topk::{TopKRequest, print_topk};
pub(crate) use unknown_ids::UnknownIds;
