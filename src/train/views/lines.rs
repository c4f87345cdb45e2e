//! The run as plain lines in a log.

use log::info;

use super::recent::RecentLoss;
use super::units::{amount, duration, spaced};
use crate::train::progress::{Event, Progress};

/// The figures are new more often than this early in a run, for the sake of the report's curves.
const LEAST_GAP_SECONDS: f64 = 1.0;

#[derive(Default)]
pub(super) struct LogLines {
    /// As of the last line about a step.
    examples: u64,
    seconds: f64,
    loss: RecentLoss,
}

impl LogLines {
    pub fn is_due(&self, event: &Event<'_>) -> bool {
        event.progress().seconds >= self.seconds + LEAST_GAP_SECONDS
    }

    pub fn show(&mut self, event: &Event<'_>) {
        let progress = event.progress();
        let Progress { step, examples, seconds, most_passes: passes, passes_done, .. } = *progress;
        let figures = || [progress.train.to_string(), progress.window.to_string()];
        match event {
            Event::Start(_) => *self = Self { examples, seconds, loss: RecentLoss::starting_at(progress) },
            Event::Step(_) => {}
            Event::Log(_) => {
                let rate = examples.saturating_sub(self.examples) as f64 / (seconds - self.seconds);
                (self.examples, self.seconds) = (examples, seconds);
                let pass =
                    if passes > 1 { format!("pass {}/{passes}", passes_done + 1) } else { String::new() };
                let place = [format!("step {step}"), pass, format!("{examples} examples")];
                // Only a stream's pass is so long that its own loss says little.
                let recent = self.loss.take(progress).filter(|_| progress.fraction.is_none());
                let recent = recent.map(|loss| format!("recent loss {loss:.5}"));
                let rate = if rate.is_finite() { format!("{}/s", amount(rate)) } else { String::new() };
                info!("{}", spaced(place.into_iter().chain([rate]).chain(figures()).chain(recent)));
            }
            Event::Pass(_) => {
                self.loss = RecentLoss::default();
                info!("pass {passes_done}/{passes} ended at step {step}  {}", spaced(figures()))
            }
            Event::Test(_) => {
                let step = progress.tested_step();
                for (name, figures) in [("validation", &progress.valid), ("test", &progress.test)] {
                    if let Some(figures) = figures {
                        let size = format!("{name} at step {step}  {} examples", figures.examples());
                        info!("{}", spaced([size, figures.to_string()]));
                    }
                }
            }
            Event::End(_) => sum_up(progress),
        }
    }
}

fn sum_up(progress: &Progress) {
    let Progress { step, examples, seconds, skipped_rows, .. } = *progress;
    if step == 0 {
        return;
    }
    let rate = amount(progress.examples_per_s());
    info!("trained {examples} examples in {step} steps and {}: {rate} examples/s", duration(seconds));
    let times = progress.times.named();
    let total = times.iter().map(|(_, seconds)| seconds).sum::<f64>().max(f64::MIN_POSITIVE);
    info!("time: {}", spaced(times.map(|(name, seconds)| format!("{name} {:.0}%", 100.0 * seconds / total))));
    if !progress.table_rows.is_empty() {
        let tables = progress.table_rows.iter().map(|(name, rows)| format!("{} {rows}", name.escape_debug()));
        info!("table rows: {}", spaced(tables));
    }
    if skipped_rows > 0 {
        info!("bad rows skipped in the last pass: {skipped_rows}");
    }
}
