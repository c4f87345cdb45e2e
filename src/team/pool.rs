//! The workers, and how they find work. Joining a loop takes no lock.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::signal::{Signal, lock};
use super::sync::{AtomicBool, AtomicIsize, AtomicPtr, AtomicUsize, MAX_LOOPS, Mutex, thread};

pub(super) trait QueuedJob: Send + Sync {
    /// Does nothing if the job was already taken or given up.
    fn run(&self);
}

#[derive(Default)]
pub(super) struct Pool {
    slots: [LoopSlot; MAX_LOOPS],
    jobs: Mutex<VecDeque<Arc<dyn QueuedJob>>>,
    /// The length of `jobs`, for idle workers to watch without the lock.
    queued: AtomicUsize,
    closed: AtomicBool,
    work_arrived: Signal,
    /// Callers sleep on it. A new loop wakes them too, since one that waits for a job can help.
    pub work_ended: Signal,
}

/// Where one loop is published. Each has its own cache lines.
#[derive(Default)]
#[repr(align(128))]
struct LoopSlot {
    taken: AtomicBool,
    /// Tasks that nobody has claimed. Late claims drive it below zero.
    unclaimed: AtomicIsize,
    unfinished: AtomicUsize,
    /// The `ParallelLoop` on its caller's stack.
    current: AtomicPtr<()>,
}

struct ParallelLoop<'a> {
    tasks: usize,
    task: &'a (dyn Fn(usize) + Sync),
    /// All are kept: dropping one could unwind out of `run` while others still use the loop.
    panics: Mutex<Vec<Box<dyn Any + Send>>>,
}

impl Pool {
    pub fn start(workers: usize) -> Arc<Self> {
        let pool = Arc::new(Self::default());
        for index in 1..=workers {
            let pool = Arc::clone(&pool);
            let started = thread::Builder::new().name(format!("worker-{index}")).spawn(move || pool.work());
            if let Err(error) = started {
                log::warn!("going on with {index} threads, since no more would start: {error}");
                break;
            }
        }
        pool
    }

    pub fn close(&self) {
        self.closed.store(true, Relaxed);
        self.work_arrived.wake(usize::MAX);
    }

    pub fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        let unclaimed = isize::try_from(tasks).expect("a loop has fewer than 2^63 tasks");
        let take = |slot: &&LoopSlot| slot.taken.compare_exchange(false, true, Acquire, Relaxed).is_ok();
        let Some(slot) = self.slots.iter().find(take) else {
            return (0..tasks).for_each(task);
        };
        let current = ParallelLoop { tasks, task, panics: Mutex::default() };
        slot.current.store(ptr::from_ref(&current).cast_mut().cast(), Relaxed);
        slot.unfinished.store(tasks, Relaxed);
        // A swap, since loom does not order a plain store with the late claims that race with it.
        slot.unclaimed.swap(unclaimed, Release);
        self.work_arrived.wake(tasks.saturating_sub(1));
        self.work_ended.wake(usize::MAX);
        self.help(slot);
        self.work_ended.wait_until(|| slot.unfinished.load(Acquire) == 0);
        slot.taken.store(false, Release);
        if let Some(payload) = lock(&current.panics).drain(..).next() {
            panic::resume_unwind(payload);
        }
    }

    pub fn queue(&self, job: Arc<dyn QueuedJob>, is_urgent: bool) {
        let mut jobs = lock(&self.jobs);
        if is_urgent {
            jobs.push_front(job)
        } else {
            jobs.push_back(job)
        }
        self.queued.store(jobs.len(), Relaxed);
        drop(jobs);
        self.work_arrived.wake(1);
    }

    /// Does other work until `done` holds: loops first, since their callers are waiting too.
    pub fn work_until(&self, done: impl Fn() -> bool) {
        while !done() {
            if !self.work_once() {
                self.work_ended.wait_until(|| done() || self.open_slot().is_some());
            }
        }
    }

    /// Helps with a loop, or else runs a job. False if there was neither.
    fn work_once(&self) -> bool {
        self.open_slot().map(|slot| self.help(slot)).is_some() || self.run_a_job()
    }

    fn run_a_job(&self) -> bool {
        if self.queued.load(Relaxed) == 0 {
            return false;
        }
        let mut jobs = lock(&self.jobs);
        let Some(job) = jobs.pop_front() else { return false };
        self.queued.store(jobs.len(), Relaxed);
        drop(jobs);
        job.run();
        self.work_ended.wake(usize::MAX);
        true
    }

    fn open_slot(&self) -> Option<&LoopSlot> {
        self.slots.iter().find(|slot| slot.unclaimed.load(Relaxed) > 0)
    }

    fn work(&self) {
        while !self.closed.load(Relaxed) {
            if !self.work_once() {
                self.work_arrived.wait_until(|| {
                    self.open_slot().is_some() || self.queued.load(Relaxed) > 0 || self.closed.load(Relaxed)
                });
            }
        }
    }

    /// Runs the slot's tasks until none is left to claim.
    fn help(&self, slot: &LoopSlot) {
        let mut finished = 0;
        while let left @ 1.. = slot.unclaimed.fetch_sub(1, Acquire) {
            // SAFETY: the loop was stored before its tasks were published, and its caller stays in `run`
            // until this claim is counted off `unfinished` below.
            let current = unsafe { &*slot.current.load(Relaxed).cast::<ParallelLoop<'_>>() };
            let index = current.tasks - left as usize;
            if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| (current.task)(index))) {
                lock(&current.panics).push(payload);
            }
            finished += 1;
        }
        if finished > 0 && slot.unfinished.fetch_sub(finished, Release) == finished {
            self.work_ended.wake(usize::MAX);
        }
    }
}
