//! A background job, and its result.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::pool::{Pool, QueuedJob};
use super::signal::lock;
use super::sync::{AtomicBool, Mutex, thread_local};
use super::trace::{SpanKind, Trace};

type JobClosure<T> = Box<dyn FnOnce() -> T + Send>;

thread_local! {
    static INSIDE_JOB: Cell<bool> = const { Cell::new(false) };
}

/// The result of `Team::spawn`. Dropping it cancels a job that has not begun.
#[must_use = "dropping it cancels the job"]
pub(crate) struct Pending<T> {
    job: Arc<PendingState<T>>,
    pool: Option<Arc<Pool>>,
    /// The trace that knows the job, and by which id.
    pub(super) traced: Option<(Arc<Trace>, u64)>,
}

struct PendingState<T> {
    work: Mutex<Option<JobClosure<T>>>,
    result: Mutex<Option<std::thread::Result<T>>>,
    done: AtomicBool,
}

impl<T: Send> QueuedJob for PendingState<T> {
    fn run(&self) {
        let Some(work) = lock(&self.work).take() else { return };
        let outer = INSIDE_JOB.with(|it| it.replace(true));
        let result = panic::catch_unwind(AssertUnwindSafe(work));
        INSIDE_JOB.with(|it| it.set(outer));
        *lock(&self.result) = Some(result);
        self.done.store(true, Release);
    }
}

impl<T: Send + 'static> Pending<T> {
    pub(super) fn new(pool: Option<Arc<Pool>>, work: JobClosure<T>, is_urgent: bool) -> Self {
        let job = Arc::new(PendingState {
            work: Mutex::new(Some(work)),
            result: Mutex::new(None),
            done: false.into(),
        });
        if let Some(pool) = &pool {
            pool.queue(job.clone(), is_urgent);
        }
        Self { job, pool, traced: None }
    }

    /// Runs the job here if nobody has begun it. While another thread is at it, does other work.
    pub(crate) fn wait(self) -> T {
        let _span = self.traced.as_ref().map(|(trace, id)| trace.span(SpanKind::Wait, *id, ""));
        self.job.run();
        let done = || self.job.done.load(Acquire);
        match &self.pool {
            // A job takes up no other, which might in turn wait for the one beneath it on this stack.
            Some(pool) if INSIDE_JOB.with(Cell::get) => pool.work_ended.wait_until(done),
            Some(pool) => pool.work_until(done),
            None => {}
        }
        let result = lock(&self.job.result).take().expect("a job that is done has a result");
        result.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        let unclaimed = lock(&self.job.work).take();
        drop(unclaimed);
    }
}
