//! The progress bar: the last line of a terminal, with the log scrolling above it.
//!
//! It is drawn with carriage returns and spaces alone, which every terminal and console understands.

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::units::{amount, duration, spaced};
use crate::os;
use crate::train::progress::{Event, Progress};

const REDRAW_SECONDS: f64 = 0.1;
const TRACK_CELLS: usize = 20;

/// The bar as it stands on the terminal. Its lock is held for each write to standard error.
static SHOWN: Mutex<String> = Mutex::new(String::new());

fn shown() -> MutexGuard<'static, String> {
    SHOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes whole lines to standard error.
pub(crate) fn write_above_bar(lines: &[u8]) -> io::Result<()> {
    let shown = shown();
    io::stderr().write_all(&[eraser(&shown).as_bytes(), lines, shown.as_bytes()].concat())
}

fn draw(line: String) {
    let mut shown = shown();
    // Writing over the old line, and not erasing it first, avoids a flicker.
    let text = if line.len() >= shown.len() && shown.is_ascii() { "\r".into() } else { eraser(&shown) };
    let _ = io::stderr().write_all((text + &line).as_bytes());
    *shown = line;
}

fn eraser(line: &str) -> String {
    if line.is_empty() { String::new() } else { format!("\r{}\r", " ".repeat(most_cells(line))) }
}

/// No terminal draws the text wider than this.
fn most_cells(text: &str) -> usize {
    text.chars().map(|c| if c.is_ascii() { 1 } else { 2 }).sum()
}

pub(super) struct Bar {
    /// In the job's training seconds, so that a step reads no clock.
    next_draw: f64,
    /// When this process began to train, and the part of the job that was done by then.
    began: Option<(Instant, f64)>,
}

impl Bar {
    pub fn on_terminal() -> Option<Self> {
        let is_wanted = os::terminal_width().is_some() && log::log_enabled!(log::Level::Info);
        is_wanted.then(|| Self { next_draw: 0.0, began: None })
    }

    pub fn show(&mut self, event: &Event<'_>) {
        match event {
            Event::Start(progress) => {
                (self.next_draw, self.began) =
                    (0.0, Some((Instant::now(), part_done(progress).unwrap_or(0.0))))
            }
            Event::Step(progress) if progress.seconds < self.next_draw => {}
            Event::End(_) => draw(String::new()),
            _ => {
                let progress = event.progress();
                self.next_draw = progress.seconds + REDRAW_SECONDS;
                let left = self.began.zip(part_done(progress)).and_then(|((at, before), now)| {
                    (now > before).then(|| at.elapsed().as_secs_f64() * (1.0 - now) / (now - before))
                });
                draw(line(progress, left, os::terminal_width().unwrap_or(0)));
            }
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        draw(String::new());
    }
}

fn part_done(progress: &Progress) -> Option<f64> {
    let passes = progress.passes_done as f64 + progress.fraction?.clamp(0.0, 1.0);
    (progress.most_passes > 0).then(|| (passes / progress.most_passes as f64).min(1.0))
}

/// The parts that fit, in the order of their use. A line that wrapped could not be drawn over.
fn line(progress: &Progress, seconds_left: Option<f64>, columns: usize) -> String {
    let place = match part_done(progress) {
        Some(done) => {
            let cells = TRACK_CELLS.min(columns / 5);
            format!("{:3}% [{:cells$}]", (100.0 * done) as u32, "=".repeat((done * cells as f64) as usize))
        }
        None => format!("{} examples", amount(progress.examples as f64)),
    };
    let left = seconds_left.map(|seconds| format!("{} left", duration(seconds.max(1.0))));
    let pace = [place, format!("{}/s", amount(progress.examples_per_s())), left.unwrap_or_default()];
    let figures = [("loss", progress.train.get("loss"))].into_iter().chain(progress.train.metrics());
    let figures = figures.filter_map(|(name, value)| Some(format!("{} {:.4}", name.escape_debug(), value?)));
    let parts = pace.into_iter().chain(figures).chain([format!("step {}", progress.step)]);
    parts.fold(String::new(), |line, part| {
        let longer = spaced([line.clone(), part]);
        if most_cells(&longer) < columns { longer } else { line }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_fits_any_terminal() {
        let (step, examples, seconds, fraction) = (70, 70_000, 2.0, Some(0.5));
        let progress = Progress { step, examples, seconds, fraction, most_passes: 2, ..Progress::default() };
        assert_eq!(
            line(&progress, Some(185.0), 100),
            " 25% [=====               ]  35.0k/s  3m05s left  step 70"
        );
        (1..100).for_each(|columns| assert!(line(&progress, Some(185.0), columns).len() < columns));
        let stream = Progress { fraction: None, ..progress };
        assert_eq!(line(&stream, None, 80), "70.0k examples  35.0k/s  step 70");
    }
}
