//! The workers, and how they find work. Joining a loop takes no lock.

use std::any::Any;
use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{hint, ptr, thread};

/// How many loops can be shared at once. A further one runs on its caller alone.
const SLOTS: usize = 8;
/// A waiting thread spins this often, then yields its core until `PATIENCE` is over, then sleeps.
const SPINS: usize = 128;
/// Longer than the serial gaps inside a step, and short enough to share cores with other processes.
const PATIENCE: Duration = Duration::from_micros(100);

thread_local! {
    /// Whether this thread is inside a task, whose time its loop has counted.
    static IS_NESTED: Cell<bool> = const { Cell::new(false) };
}

pub(super) trait Job: Send + Sync {
    /// Does nothing if the job was already taken or given up.
    fn run(&self);
}

#[derive(Default)]
pub(super) struct Pool {
    slots: [Slot; SLOTS],
    jobs: Mutex<VecDeque<Arc<dyn Job>>>,
    /// The length of `jobs`, for idle workers to watch without the lock.
    queued: AtomicUsize,
    closed: AtomicBool,
    /// How long callers have been inside loops, or waiting for jobs.
    shared_ns: AtomicU64,
    work_arrived: Bell,
    pub work_ended: Bell,
}

/// Where one loop is on offer. Each has its own cache lines.
#[derive(Default)]
#[repr(align(128))]
struct Slot {
    taken: AtomicBool,
    /// Tasks that nobody has claimed. Late claims drive it below zero.
    unclaimed: AtomicIsize,
    unfinished: AtomicUsize,
    /// The `Loop` on its caller's stack.
    current: AtomicPtr<()>,
}

struct Loop<'a> {
    tasks: usize,
    task: &'a (dyn Fn(usize) + Sync),
    panic: Mutex<Option<Box<dyn Any + Send>>>,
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
        self.closed.store(true, SeqCst);
        self.work_arrived.ring(usize::MAX);
    }

    pub fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        let Some(slot) = self.slots.iter().find(|slot| !slot.taken.swap(true, Acquire)) else {
            return (0..tasks).for_each(task);
        };
        let began = Instant::now();
        let current = Loop { tasks, task, panic: Mutex::new(None) };
        slot.current.store(ptr::from_ref(&current).cast_mut().cast(), Relaxed);
        slot.unfinished.store(tasks, Relaxed);
        slot.unclaimed.store(tasks as isize, SeqCst);
        self.work_arrived.ring(tasks - 1);
        self.help(slot);
        self.work_ended.wait_until(|| slot.unfinished.load(SeqCst) == 0);
        slot.taken.store(false, Release);
        self.count_shared_time(began);
        if let Some(payload) = lock(&current.panic).take() {
            panic::resume_unwind(payload);
        }
    }

    pub fn count_shared_time(&self, began: Instant) {
        if !IS_NESTED.get() {
            self.shared_ns.fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
        }
    }

    pub fn shared_time(&self) -> Duration {
        Duration::from_nanos(self.shared_ns.load(Relaxed))
    }

    pub fn queue(&self, job: Arc<dyn Job>) {
        let mut jobs = lock(&self.jobs);
        jobs.push_back(job);
        self.queued.store(jobs.len(), SeqCst);
        drop(jobs);
        self.work_arrived.ring(1);
    }

    /// Runs the oldest queued job, and tells whether there was one.
    pub fn run_a_job(&self) -> bool {
        if self.queued.load(SeqCst) == 0 {
            return false;
        }
        let mut jobs = lock(&self.jobs);
        let Some(job) = jobs.pop_front() else { return false };
        self.queued.store(jobs.len(), SeqCst);
        drop(jobs);
        job.run();
        self.work_ended.ring(usize::MAX);
        true
    }

    fn open_slot(&self) -> Option<&Slot> {
        self.slots.iter().find(|slot| slot.unclaimed.load(SeqCst) > 0)
    }

    fn work(&self) {
        while !self.closed.load(SeqCst) {
            if let Some(slot) = self.open_slot() {
                self.help(slot);
            } else if !self.run_a_job() {
                self.work_arrived.wait_until(|| {
                    self.open_slot().is_some() || self.queued.load(SeqCst) > 0 || self.closed.load(SeqCst)
                });
            }
        }
    }

    /// Runs the slot's tasks until none is left to claim.
    fn help(&self, slot: &Slot) {
        let (mut finished, was_nested) = (0, IS_NESTED.replace(true));
        while let left @ 1.. = slot.unclaimed.fetch_sub(1, Acquire) {
            // SAFETY: the loop was stored before its tasks were offered, and its caller stays in `run`
            // until this claim is counted off `unfinished` below.
            let current = unsafe { &*slot.current.load(Relaxed).cast::<Loop<'_>>() };
            let index = current.tasks - left as usize;
            if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| (current.task)(index))) {
                lock(&current.panic).get_or_insert(payload);
            }
            finished += 1;
        }
        IS_NESTED.set(was_nested);
        if finished > 0 && slot.unfinished.fetch_sub(finished, SeqCst) == finished {
            self.work_ended.ring(usize::MAX);
        }
    }
}

/// Lets threads wait for a change in `SeqCst` atomics. Ringing costs one load while nobody sleeps.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Bell {
    sleepers: AtomicUsize,
    bed: Mutex<()>,
    alarm: Condvar,
}

impl Bell {
    pub fn wait_until(&self, ready: impl Fn() -> bool) {
        for _ in 0..SPINS {
            if ready() {
                return;
            }
            hint::spin_loop();
        }
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            if ready() {
                return;
            }
            thread::yield_now();
        }
        let bed = lock(&self.bed);
        self.sleepers.fetch_add(1, SeqCst);
        drop(self.alarm.wait_while(bed, |()| !ready()));
        self.sleepers.fetch_sub(1, SeqCst);
    }

    /// Wakes up to `count` sleepers. Call it after the change that they wait for.
    fn ring(&self, count: usize) {
        let sleepers = self.sleepers.load(SeqCst);
        if sleepers == 0 {
            return;
        }
        // A thread that has counted itself is asleep by the time that it gives up the lock.
        drop(lock(&self.bed));
        if count >= sleepers {
            self.alarm.notify_all();
        } else {
            (0..count).for_each(|_| self.alarm.notify_one());
        }
    }
}

/// No task runs under these locks, so a panic cannot leave their data half changed.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
