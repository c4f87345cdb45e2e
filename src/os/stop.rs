//! The request to stop, which signals and `launch` make.

use std::sync::atomic::{AtomicBool, Ordering};

static STOP_REQUESTED: AtomicBool = AtomicBool::new(false);

/// Whether a signal has asked the process to stop since `catch_stop_signals`.
pub(crate) fn stop_requested() -> bool {
    STOP_REQUESTED.load(Ordering::Relaxed)
}

/// Does what a first signal does.
pub(crate) fn request_stop() {
    STOP_REQUESTED.store(true, Ordering::Relaxed);
}

/// Notes a signal to stop, and tells whether it is the first.
pub(super) fn note_signal() -> bool {
    static SIGNALLED: AtomicBool = AtomicBool::new(false);
    request_stop();
    !SIGNALLED.swap(true, Ordering::Relaxed)
}
