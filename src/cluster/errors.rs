//! The errors that trainers and servers report alike.

use std::time::Duration;

use crate::error::Error;

/// A peer that lives but makes no progress is named at each timeout, and fails the job after this many.
pub(super) const STALL_TIMEOUTS: u32 = 10;

pub(crate) fn malformed(why: wire::Malformed) -> Error {
    Error::failure(format!(
        "a peer sent something malformed: {why}. It may run a newer sculler than this process"
    ))
}

pub(super) fn missing(who: &str, timeout: Duration, why: &str) -> Error {
    Error::failure(format!(
        "{who} has been missing for {timeout:?}: {why}. Start every process again with the same command to \
         resume the job; --timeout sets how long they wait for each other"
    ))
}

pub(super) fn stalled(who: &str, duration: Duration) -> Error {
    Error::failure(format!(
        "{who} is alive, but has made no progress for {duration:?}. Look at its input and its disk; \
         the job gives up after {STALL_TIMEOUTS} times --timeout"
    ))
}

/// Such as `trainer 1, trainer 4`, or the first few of many.
pub(super) fn trainer_names(trainers: impl Iterator<Item = usize>) -> String {
    const NAMED: usize = 8;
    let names: Vec<_> = trainers.map(|trainer| format!("trainer {trainer}")).collect();
    let others = names.len().checked_sub(NAMED).filter(|others| *others > 0);
    names[..names.len().min(NAMED)].join(", ")
        + &others.map(|others| format!(" and {others} more")).unwrap_or_default()
}

/// A peer's text, made safe for a terminal.
pub(super) fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() && c != '\n' && c != '\t' { '\u{fffd}' } else { c }).collect()
}
