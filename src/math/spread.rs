//! How math borrows threads without knowing the pool.

/// Runs numbered tasks, perhaps side by side. `Team` is one.
///
/// # Safety
/// `spread` calls `task` exactly once for each index below `tasks`, and returns only after all calls have.
pub(crate) unsafe trait Spread {
    fn threads(&self) -> usize;

    fn spread(&self, tasks: usize, task: &(dyn Fn(usize) + Sync));
}
