//! Samples how the job moves: its rates, and which trainers the others wait for.

use std::collections::VecDeque;
use std::time::Duration;

use crate::cluster::errors::{STALL_TIMEOUTS, stalled};
use crate::cluster::transport::Time;
use crate::error::Result;

/// Rates and shares cover about this much of the past.
const RECENT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default)]
pub(super) struct TrainerLag {
    pub awaited: bool,
    pub awaited_share: f64,
    /// For how long it has owed a message, and how many warnings have said so.
    stalled_for: Duration,
    warnings: u32,
}

pub(super) struct ProgressMonitor {
    /// Time, step and examples.
    samples: VecDeque<(Time, u64, u64)>,
    pub lags: Vec<TrainerLag>,
}

impl ProgressMonitor {
    pub fn new(trainers: usize) -> Self {
        Self { samples: VecDeque::new(), lags: vec![TrainerLag::default(); trainers] }
    }

    pub fn heard_from(&mut self, trainer: usize) {
        (self.lags[trainer].stalled_for, self.lags[trainer].warnings) = (Duration::ZERO, 0);
    }

    pub fn count(&mut self, step: u64, examples: u64, now: Time) {
        self.samples.push_back((now, step, examples));
        while self.samples.front().is_some_and(|(at, ..)| *at + RECENT < now) {
            self.samples.pop_front();
        }
    }

    /// Steps and examples a second.
    pub fn rates(&self) -> (f64, f64) {
        let Some((first, last)) = self.samples.front().zip(self.samples.back()) else { return (0.0, 0.0) };
        let seconds = (last.0 - first.0).as_secs_f64().max(f64::MIN_POSITIVE);
        ((last.1 - first.1) as f64 / seconds, (last.2 - first.2) as f64 / seconds)
    }

    /// Takes, for each running trainer, whether it waits. Names one that lives but gets nowhere.
    pub fn sample(&mut self, waits: &[(usize, bool)], elapsed: Duration, timeout: Duration) -> Result<()> {
        let someone_waits = waits.iter().any(|(_, waits)| *waits);
        let weight = elapsed.div_duration_f64(RECENT);
        for &(trainer, waits) in waits {
            let lag = &mut self.lags[trainer];
            lag.awaited = someone_waits && !waits;
            lag.awaited_share += weight * (f64::from(u8::from(lag.awaited)) - lag.awaited_share);
            lag.stalled_for = if waits { Duration::ZERO } else { lag.stalled_for + elapsed };
            if lag.stalled_for >= timeout * (lag.warnings + 1) {
                lag.warnings += 1;
                let error = stalled(&format!("trainer {trainer}"), timeout * lag.warnings);
                if lag.warnings >= STALL_TIMEOUTS {
                    return Err(error);
                }
                log::warn!("{error}");
            }
        }
        Ok(())
    }
}
