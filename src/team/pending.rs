//! A background job, and its result.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Instant;

use super::pool::{Pool, QueuedJob};
use super::signal::lock;
use super::sync::{AtomicBool, Mutex, thread_local};

type JobClosure<T> = Box<dyn FnOnce() -> T + Send>;

thread_local! {
    static INSIDE_JOB: Cell<bool> = const { Cell::new(false) };
}

/// The result of `Team::spawn`. Dropping it cancels a job that has not begun.
#[must_use = "dropping it cancels the job"]
pub(crate) struct Pending<T> {
    job: Arc<JobState<T>>,
    pool: Option<Arc<Pool>>,
}

struct JobState<T> {
    work: Mutex<Option<JobClosure<T>>>,
    result: Mutex<Option<std::thread::Result<T>>>,
    done: AtomicBool,
}

impl<T: Send> QueuedJob for JobState<T> {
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
    pub(super) fn new(pool: Option<Arc<Pool>>, work: JobClosure<T>) -> Self {
        let job =
            Arc::new(JobState { work: Mutex::new(Some(work)), result: Mutex::new(None), done: false.into() });
        if let Some(pool) = &pool {
            pool.queue(job.clone());
        }
        Self { job, pool }
    }

    /// Runs the job here if nobody has begun it. While another thread is at it, runs later jobs.
    pub(crate) fn wait(self) -> T {
        let began = Instant::now();
        self.job.run();
        if let Some(pool) = &self.pool {
            let done = || self.job.done.load(Acquire);
            // A job takes up no other, which might in turn wait for the one beneath it on this stack.
            while !done() && !INSIDE_JOB.with(Cell::get) && pool.run_a_job() {}
            pool.work_ended.wait_until(done);
            pool.count_shared_time(began);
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
