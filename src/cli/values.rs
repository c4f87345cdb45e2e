//! Readers of flag values that commands share.

pub(super) use crate::options::values::{all_cores, duration, one_of, positive};

/// The names in every use of a flag such as `--keep a,I1..I13`.
pub(super) fn names(lists: &[String]) -> crate::error::Result<Vec<String>> {
    if lists.is_empty() { Ok(Vec::new()) } else { crate::net::expand_names(&lists.join(",")) }
}
