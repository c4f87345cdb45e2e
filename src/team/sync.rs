//! What the pool is built on. `make loom` compiles the pool with loom's models in place of this file.

pub(super) use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicPtr, AtomicUsize, fence};
pub(super) use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};
pub(super) use std::{thread, thread_local};

/// How many loops can be shared at once. A further one runs on its caller alone.
pub(super) const MAX_LOOPS: usize = 32;
const SPINS: usize = 128;
/// Longer than the serial gaps inside a step, and short enough to share cores with other processes.
const YIELD_TIME: Duration = Duration::from_micros(100);

/// Spins, and then yields the core for a while. False if `ready` still does not hold.
pub(super) fn poll_briefly(ready: impl Fn() -> bool) -> bool {
    if ready() || (0..SPINS).inspect(|_| std::hint::spin_loop()).any(|_| ready()) {
        return true;
    }
    let start = Instant::now();
    std::iter::repeat_with(thread::yield_now).take_while(|()| start.elapsed() < YIELD_TIME).any(|()| ready())
}
