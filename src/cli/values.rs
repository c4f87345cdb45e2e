//! Readers of flag values that commands share, for `#[argh(option, from_str_fn(...))]`.

use std::time::Duration;

use crate::init::Preset;

/// A year: far above any real wait, and safe to add to a clock's reading.
const MAX_SECONDS: f64 = 365.0 * 86400.0;

/// A time with its unit, such as `500ms`, `30s`, `1.5m`, `2h` or `1d`.
pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let units = [("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86400.0)];
    let read =
        |(unit, seconds): &(&str, f64)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * seconds);
    match units.iter().find_map(read) {
        Some(seconds) if (1e-3..=MAX_SECONDS).contains(&seconds) => Ok(Duration::from_secs_f64(seconds)),
        Some(_) => Err("a duration lies between 1ms and 365d".into()),
        None => Err("a duration needs a unit, as in 500ms, 30s, 5m, 2h or 1d".into()),
    }
}

/// A whole number of at least 1.
pub(super) fn positive<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let number = text.parse::<u64>().ok().filter(|&number| number > 0);
    number.and_then(|number| number.try_into().ok()).ok_or("expected a whole number of at least 1".into())
}

pub(super) fn all_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The names in every use of a flag such as `--keep a,I1..I13`.
pub(super) fn names(lists: &[String]) -> crate::error::Result<Vec<String>> {
    if lists.is_empty() { Ok(Vec::new()) } else { crate::net::expand_names(&lists.join(",")) }
}

pub(super) fn preset(text: &str) -> Result<Preset, String> {
    one_of(text, &Preset::NAMES)
}

/// One of a few words, in any letter case.
pub(super) fn one_of<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    found.map(|(_, value)| *value).ok_or_else(|| format!("expected one of {}", names()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_has_a_unit_and_a_sane_size() {
        for (text, ms) in [("250ms", 250), ("30s", 30_000), ("1.5m", 90_000), ("2h", 7_200_000)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(ms)));
        }
        for text in ["30", "", "s", "-1s", "0s", "NaNs", "infs", "1e30d", "5 minutes"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
