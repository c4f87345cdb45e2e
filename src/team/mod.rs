//! The thread pool: parallel loops, and background jobs that fill the gaps between them.
//!
//! Which thread runs a task is a matter of timing, so a result must depend on the task's index alone.

mod pending;
mod pool;
mod signal;
mod sync;
#[cfg(test)]
mod tests;
mod trace;

use std::panic::Location;
use std::sync::Arc;

use crate::math::Parallel;
pub(crate) use pending::Pending;
use pool::Pool;
use trace::SpanKind;
pub(crate) use trace::{Trace, name_task};

/// More threads than this are never started.
pub(crate) const MAX_THREADS: usize = 1024;

/// A handle to the pool. Several threads may use it at once, and so may its own tasks.
#[derive(Clone)]
pub(crate) struct Team {
    threads: usize,
    workers: Option<Arc<Workers>>,
    trace: Option<Arc<Trace>>,
}

/// Ends the workers when the last handle goes.
struct Workers(Arc<Pool>);

impl Drop for Workers {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Team {
    /// The caller counts as one of the threads, so a team of one starts none.
    pub(crate) fn new(threads: usize) -> Self {
        let threads = threads.clamp(1, MAX_THREADS);
        let workers = (threads > 1).then(|| Arc::new(Workers(Pool::start(threads - 1))));
        Self { threads, workers, trace: None }
    }

    /// Work is cut into the tasks for this many threads, but the caller runs them all. So a trace can time
    /// each task undisturbed, for more threads than there are cores.
    pub(crate) fn modelled(threads: usize) -> Self {
        Self { threads: threads.clamp(1, MAX_THREADS), workers: None, trace: None }
    }

    pub(crate) fn with_trace(self, trace: Arc<Trace>) -> Self {
        Self { trace: Some(trace), ..self }
    }

    /// The same pool, for one of `users` that run side by side: it cuts its work for a share of the threads.
    pub(crate) fn shared_by(&self, users: usize) -> Self {
        Self { threads: self.threads.div_ceil(users), ..self.clone() }
    }

    /// How many threads work should be cut for.
    pub(crate) fn threads(&self) -> usize {
        self.threads
    }

    /// Tells the trace, if there is one, that a training step begins.
    pub(crate) fn mark_step(&self) {
        self.recording().inspect(|trace| trace.mark_step());
    }

    fn recording(&self) -> Option<&Arc<Trace>> {
        self.trace.as_ref().filter(|trace| trace.is_recording())
    }

    /// Calls `task` once for each index below `tasks`, and returns when all calls have: a barrier.
    /// Tasks are begun in order, so the longest should come first.
    #[track_caller]
    pub(crate) fn run(&self, tasks: usize, task: impl Fn(usize) + Sync) {
        if tasks <= 1 || (self.workers.is_none() && self.trace.is_none()) {
            return (0..tasks).for_each(task);
        }
        self.run_loop(tasks, &task, Location::caller().file());
    }

    fn run_loop(&self, tasks: usize, task: &(dyn Fn(usize) + Sync), name: &'static str) {
        let run = |task: &(dyn Fn(usize) + Sync)| match &self.workers {
            Some(workers) => workers.0.run(tasks, task),
            None => (0..tasks).for_each(task),
        };
        let Some(trace) = self.recording() else { return run(task) };
        let id = trace.new_id();
        let _span = trace.span(SpanKind::Loop, id, "");
        run(&|index| {
            let _span = trace.span(SpanKind::Task, id, name);
            task(index);
        });
    }

    /// Calls `task` once for each item.
    #[track_caller]
    pub(crate) fn each<T: Send>(&self, items: &mut [T], task: impl Fn(usize, &mut T) + Sync) {
        self.chunks(items, 1, |index, chunk| task(index, &mut chunk[0]));
    }

    /// Calls `task` once for each run of `len` items. The last run may be shorter.
    #[track_caller]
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
    #[track_caller]
    pub(crate) fn spawn<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Pending<T> {
        self.queue(job, false)
    }

    /// Like `spawn`, ahead of the jobs that are already queued.
    #[track_caller]
    pub(crate) fn spawn_first<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Pending<T> {
        self.queue(job, true)
    }

    #[track_caller]
    fn queue<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
        is_urgent: bool,
    ) -> Pending<T> {
        let (pool, name) = (self.workers.as_ref().map(|it| Arc::clone(&it.0)), Location::caller().file());
        let Some(trace) = self.recording() else { return Pending::new(pool, Box::new(job), is_urgent) };
        let (id, own_trace) = (trace.new_id(), Arc::clone(trace));
        drop(trace.span(SpanKind::Spawn, id, if is_urgent { "spawn first" } else { "" }));
        let job = move || {
            let _span = own_trace.span(SpanKind::Job, id, name);
            job()
        };
        let mut pending = Pending::new(pool, Box::new(job), is_urgent);
        pending.traced = Some((Arc::clone(trace), id));
        pending
    }
}

impl Parallel for Team {
    fn threads(&self) -> usize {
        self.threads
    }

    #[track_caller]
    fn for_each<T: Send>(&self, items: Vec<T>, task: impl Fn(T) + Sync) {
        if items.len() <= 1 {
            return items.into_iter().for_each(task);
        }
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
