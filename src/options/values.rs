//! Readers of flag values, for `#[argh(option, from_str_fn(...))]`.

use std::time::Duration;

use wire::protocol::Interval;

use crate::data::FileSharing;
use crate::math::Precision;

/// A year: far above any real wait, and safe to add to a clock's reading.
const MAX_SECONDS: f64 = 365.0 * 86400.0;

/// A time with its unit, such as `500ms`, `30s`, `1.5m`, `2h` or `1d`.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let units = [("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86400.0)];
    let read =
        |(unit, seconds): &(&str, f64)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * seconds);
    match units.iter().find_map(read) {
        Some(seconds) if (1e-3..=MAX_SECONDS).contains(&seconds) => Ok(Duration::from_secs_f64(seconds)),
        Some(_) => Err("a duration lies between 1ms and 365d".into()),
        None => Err("a duration needs a unit, as in 500ms, 30s, 5m, 2h or 1d".into()),
    }
}

/// `NAME=FILE`.
pub(crate) fn named_file(text: &str) -> Result<(String, String), String> {
    let parts = text.split_once('=').filter(|(name, file)| !name.is_empty() && !file.is_empty());
    parts
        .map(|(name, file)| (name.into(), file.into()))
        .ok_or("expected NAME=FILE, as in items=vectors.tsv".into())
}

/// A number of bytes with its unit, such as `500MB`, `1.5GB` or `64GiB`, in any letter case.
pub(super) fn size(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let units = [("B", 1), ("KB", 1000), ("KiB", 1 << 10), ("MB", 1_000_000), ("MiB", 1 << 20)];
    let large = [("GB", 1_000_000_000), ("GiB", 1 << 30), ("TB", 1_000_000_000_000), ("TiB", 1_u64 << 40)];
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
    let bytes = number.zip(one_of(unit, &[&units[..], &large].concat()).ok());
    bytes
        .map(|(number, unit)| (number * unit as f64) as u64)
        .ok_or("a size needs a unit, as in 500MB or 64GB".into())
}

/// A whole number of at least 1.
pub(crate) fn positive<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let number = text.parse::<u64>().ok().filter(|&number| number > 0);
    number.and_then(|number| number.try_into().ok()).ok_or("expected a whole number of at least 1".into())
}

pub(crate) fn all_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub(super) fn fraction(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|part| (0.0..1.0).contains(part))
        .ok_or("expected a number between 0 and 1".into())
}

pub(super) fn sharing(text: &str) -> Result<FileSharing, String> {
    one_of(text, &[("auto", FileSharing::Auto), ("split", FileSharing::Split), ("own", FileSharing::Own)])
}

pub(super) fn precision(text: &str) -> Result<Precision, String> {
    one_of(text, &[("f32", Precision::F32), ("bf16", Precision::Bf16)])
}

/// A number of steps, or a time. 0 is never.
pub(super) fn interval(text: &str) -> Result<Interval, String> {
    match text.parse() {
        Ok(0) => Ok(Interval::Never),
        Ok(steps) => Ok(Interval::Steps(steps)),
        Err(_) => duration(text).map(|time| Interval::Millis(time.as_millis() as u64)),
    }
}

/// One of a few words, in any letter case.
pub(crate) fn one_of<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    found.map(|(_, value)| *value).ok_or_else(|| format!("expected one of {}", names()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_has_a_unit() {
        assert_eq!(
            ["500MB", "1.5 gb", "2KiB", "0B"].map(size),
            [500_000_000, 1_500_000_000, 2048, 0].map(Ok)
        );
        assert!(["500", "GB", "-1MB", "1e3MB", "5 apples", "infGB"].iter().all(|text| size(text).is_err()));
    }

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
