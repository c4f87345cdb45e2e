//! How math borrows threads without knowing the pool.

/// Runs numbered tasks, perhaps side by side. `Team` is one.
///
/// # Safety
/// `spread` calls `task` exactly once for each index below `tasks`, and returns only after all calls have.
pub(crate) unsafe trait Spread {
    fn threads(&self) -> usize;

    fn spread(&self, tasks: usize, task: &(dyn Fn(usize) + Sync));
}

/// Keeps the work on the calling thread, as for a product inside a task.
pub(crate) struct Alone;

// SAFETY: it counts through the indices.
unsafe impl Spread for Alone {
    fn threads(&self) -> usize {
        1
    }

    fn spread(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        (0..tasks).for_each(task);
    }
}
