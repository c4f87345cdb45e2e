//! The thread pool: parallel loops, and background jobs that fill the gaps between them.
//!
//! Which thread runs a task is a matter of timing, so a result must depend on the task's index alone.

mod pending;
mod pool;
mod signal;
mod sync;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::math::Parallel;
pub(crate) use pending::Pending;
use pool::Pool;

/// More threads than this are never started.
pub(crate) const MAX_THREADS: usize = 1024;

/// A handle to the pool. Several threads may use it at once, and so may its own tasks.
#[derive(Clone)]
pub(crate) struct Team {
    threads: usize,
    workers: Option<Arc<Workers>>,
}

/// Ends the workers when the last handle goes.
struct Workers(Arc<Pool>);

impl Drop for Workers {
    fn drop(&mut self) {
        // What is left of a run's seconds is its serial part, which `make bench` reports.
        log::debug!("the threads shared {:.6} s of work", self.0.shared_time().as_secs_f64());
        self.0.close();
    }
}

impl Team {
    /// The caller counts as one of the threads, so a team of one starts none.
    pub(crate) fn new(threads: usize) -> Self {
        let threads = threads.clamp(1, MAX_THREADS);
        Self { threads, workers: (threads > 1).then(|| Arc::new(Workers(Pool::start(threads - 1)))) }
    }

    pub(crate) fn threads(&self) -> usize {
        self.threads
    }

    /// Calls `task` once for each index below `tasks`, and returns when all calls have.
    pub(crate) fn run(&self, tasks: usize, task: impl Fn(usize) + Sync) {
        match &self.workers {
            Some(workers) if tasks > 1 => workers.0.run(tasks, &task),
            _ => (0..tasks).for_each(task),
        }
    }

    /// Calls `task` once for each item.
    pub(crate) fn each<T: Send>(&self, items: &mut [T], task: impl Fn(usize, &mut T) + Sync) {
        self.chunks(items, 1, |index, chunk| task(index, &mut chunk[0]));
    }

    /// Calls `task` once for each run of `len` items. The last run may be shorter.
    pub(crate) fn chunks<T: Send>(&self, items: &mut [T], len: usize, task: impl Fn(usize, &mut [T]) + Sync) {
        let (total, len) = (items.len(), len.max(1));
        let first = SharedItems(items.as_mut_ptr());
        self.run(total.div_ceil(len), |index| {
            let start = index * len;
            // SAFETY: each index comes once, so the chunks are disjoint parts of the borrowed slice.
            let chunk =
                unsafe { std::slice::from_raw_parts_mut(first.get().add(start), len.min(total - start)) };
            task(index, chunk);
        });
    }

    /// Queues a job for workers that have no loop to help with. It must not block for long:
    /// a thread that waits for another job may take it up meanwhile.
    pub(crate) fn spawn<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Pending<T> {
        Pending::new(self.workers.as_ref().map(|workers| Arc::clone(&workers.0)), Box::new(job))
    }
}

impl Parallel for Team {
    fn threads(&self) -> usize {
        self.threads
    }

    fn for_each<T: Send>(&self, items: Vec<T>, task: impl Fn(T) + Sync) {
        let mut items: Vec<_> = items.into_iter().map(Some).collect();
        self.each(&mut items, |_, item| item.take().into_iter().for_each(&task));
    }
}

struct SharedItems<T>(*mut T);

// SAFETY: threads use the pointer only to reach disjoint items, which is sending them.
unsafe impl<T: Send> Sync for SharedItems<T> {}

impl<T> SharedItems<T> {
    fn get(&self) -> *mut T {
        self.0
    }
}
