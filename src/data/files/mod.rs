//! Which files there are, who reads which, and their bytes as text.

mod follow;
mod input;
mod manifest;
mod paths;
mod plan;
mod stream;

pub(super) use follow::Seen;
pub(super) use input::{Input, Origin, Place};
pub(crate) use manifest::{DataSource, FileManifest};
pub(crate) use paths::name_order;
pub(crate) use plan::{FileSharing, ReadPlan};
pub(super) use plan::{Part, Share};
pub(super) use stream::peek;

/// For locks whose data stay usable after a panic, which reaches the caller by another way.
pub(super) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
