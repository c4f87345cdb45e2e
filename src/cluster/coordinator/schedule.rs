//! When metrics, tests, publishing and checkpoints are due.

use std::time::Duration;

use wire::protocol::{BarrierRequest, Interval, Schedule};

use crate::cluster::transport::Time;

/// Automatic checkpoints come this often at most, and take no more than one part in this many of the time.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(60);
const CHECKPOINT_COST_RATIO: u32 = 25;

/// Something that recurs, and when it last did.
struct Timer {
    interval: Interval,
    step: u64,
    at: Time,
}

impl Timer {
    fn fire_if_due(&mut self, auto: Duration, step: u64, now: Time) -> bool {
        let is_due = step > self.step
            && match self.interval {
                Interval::Never => false,
                Interval::Auto => now - self.at >= auto,
                Interval::Millis(millis) => now - self.at >= Duration::from_millis(millis),
                Interval::Steps(steps) => step.checked_div(steps) > self.step.checked_div(steps),
            };
        if is_due {
            (self.step, self.at) = (step, now);
        }
        is_due
    }
}

pub(super) struct Scheduler {
    log: Timer,
    test: Timer,
    publish: Timer,
    checkpoint: Timer,
    auto_interval: Duration,
}

impl Scheduler {
    pub fn new(schedule: &Schedule, step: u64, now: Time) -> Self {
        let intervals = [schedule.log, schedule.test, schedule.publish, schedule.checkpoint];
        let [log, test, mut publish, checkpoint] =
            intervals.map(|interval| Timer { interval, step, at: now });
        // The steps up to a checkpoint may have been waiting for their time, and no further step may come.
        if let Interval::Millis(_) = publish.interval {
            publish.step = 0;
        }
        Self { log, test, publish, checkpoint, auto_interval: CHECKPOINT_INTERVAL }
    }

    /// Automatic metric updates begin often and thin out, so that short and long runs both have readable curves.
    pub fn metrics_due(&mut self, step: u64, seconds: f64, now: Time) -> bool {
        let auto = (seconds / 4.0).clamp(0.1, 1.0).max(seconds / 30.0).min(30.0);
        self.log.fire_if_due(Duration::from_secs_f64(auto), step, now)
    }

    pub fn barrier_due(&mut self, step: u64, now: Time, pass_over: bool, stopping: bool) -> BarrierRequest {
        let timers = [&mut self.test, &mut self.publish, &mut self.checkpoint];
        let [test, publish, checkpoint] =
            timers.map(|timer| timer.fire_if_due(self.auto_interval, step, now));
        BarrierRequest { pass_over, test, publish, checkpoint: checkpoint || stopping, stopping }
    }

    pub fn checkpoint_took(&mut self, step: u64, cost: Duration, now: Time) {
        // One that fell due meanwhile was left out, and no further step may come.
        if !matches!(self.checkpoint.interval, Interval::Steps(_)) {
            self.checkpoint.step = self.checkpoint.step.min(step);
        }
        (self.auto_interval, self.checkpoint.at) =
            (CHECKPOINT_INTERVAL.max(cost * CHECKPOINT_COST_RATIO), now);
    }
}
