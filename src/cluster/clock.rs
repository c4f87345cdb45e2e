//! A clock that stops while the whole process does, so that time spent suspended counts against no peer.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::transport::Time;

/// A running process reads its clock far more often than this.
const LONGEST_GAP: Duration = Duration::from_millis(500);

/// The last reading, and when it was taken.
#[derive(Clone)]
pub(super) struct Clock(Arc<Mutex<(Time, Instant)>>);

impl Clock {
    pub fn start() -> Self {
        Self(Arc::new(Mutex::new((Time::ZERO, Instant::now()))))
    }

    pub fn now(&self) -> Time {
        let (time, read_at) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let before = std::mem::replace(read_at, Instant::now());
        *time += (*read_at - before).min(LONGEST_GAP);
        *time
    }
}
