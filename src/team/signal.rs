//! Sleeping until atomics change.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::sync::{AtomicUsize, Condvar, Mutex, MutexGuard, fence, poll_briefly};

/// A condition variable whose condition is read without a lock. Waking takes none while nobody sleeps.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Signal {
    sleepers: AtomicUsize,
    mutex: Mutex<()>,
    condvar: Condvar,
}

impl Signal {
    pub fn wait_until(&self, ready: impl Fn() -> bool) {
        if poll_briefly(&ready) {
            return;
        }
        let mut guard = lock(&self.mutex);
        self.sleepers.fetch_add(1, Relaxed);
        // With the fence in `wake`: either this thread sees the change, or that one sees the sleeper.
        fence(SeqCst);
        while !ready() {
            guard = self.condvar.wait(guard).unwrap_or_else(PoisonError::into_inner);
        }
        self.sleepers.fetch_sub(1, Relaxed);
    }

    /// Wakes up to `count` sleepers. Call it after the change that they wait for.
    pub fn wake(&self, count: usize) {
        fence(SeqCst);
        let sleepers = self.sleepers.load(Relaxed);
        if sleepers == 0 {
            return;
        }
        // A thread that has counted itself is asleep by the time that it gives up the lock.
        drop(lock(&self.mutex));
        if count >= sleepers {
            self.condvar.notify_all();
        } else {
            (0..count).for_each(|_| self.condvar.notify_one());
        }
    }
}

/// No task runs under these locks, so a panic cannot leave their data half changed.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
