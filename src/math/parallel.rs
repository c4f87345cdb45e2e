//! How math borrows threads without knowing the pool.

/// Runs tasks, perhaps side by side. `Team` is one.
pub(crate) trait Parallel {
    fn threads(&self) -> usize;

    fn for_each<T: Send>(&self, items: Vec<T>, task: impl Fn(T) + Sync);
}
