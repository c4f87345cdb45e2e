//! The request to stop, which signals and `launch` make.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::SystemTime;

/// Signals this close are one request: `timeout`, schedulers and wrappers signal both a process and its group.
const SAME_REQUEST_MS: u64 = 1000;

static STOP_REQUESTED: AtomicBool = AtomicBool::new(false);

/// Whether a signal has asked the process to stop since `catch_stop_signals`.
pub(crate) fn stop_requested() -> bool {
    STOP_REQUESTED.load(Ordering::Relaxed)
}

/// Does what a first signal does.
pub(crate) fn request_stop() {
    STOP_REQUESTED.store(true, Ordering::Relaxed);
}

/// Notes a signal to stop, and tells whether it is a second request, which means to end at once.
/// A signal handler may call it.
pub(super) fn note_signal() -> bool {
    static FIRST_AT_MS: AtomicU64 = AtomicU64::new(0);
    request_stop();
    let now_ms = SystemTime::UNIX_EPOCH.elapsed().map_or(1, |since| since.as_millis() as u64);
    let first = FIRST_AT_MS.compare_exchange(0, now_ms, Ordering::Relaxed, Ordering::Relaxed);
    first.is_err_and(|first_ms| now_ms.abs_diff(first_ms) >= SAME_REQUEST_MS)
}
