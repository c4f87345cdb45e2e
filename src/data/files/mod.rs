//! Which files there are, who reads which, and their bytes as text.

mod follow;
mod holdings;
mod input;
mod paths;
mod plan;
mod stream;

pub(super) use follow::Seen;
pub(crate) use holdings::{Holdings, Source};
pub(super) use input::{Input, Origin, Place};
pub(crate) use paths::name_order;
pub(super) use plan::{Part, Share};
pub(crate) use plan::{Plan, Shard};
pub(super) use stream::peek;

/// For locks whose data stay usable after a panic, which reaches the caller by another way.
pub(super) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
