//! Numbers in few characters.

/// Such as `950`, `85.1k` or `1.20M`.
pub(super) fn amount(value: f64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (size, unit) = units.into_iter().find(|(size, _)| value >= 0.9995 * size).unwrap_or((1.0, ""));
    let scaled = value / size;
    let decimals = usize::from(scaled < 99.95) + usize::from(scaled < 9.995);
    format!("{scaled:.decimals$}{unit}")
}

/// Such as `4.1s`, `3m05s`, `2h07m` or `3d04h`.
pub(super) fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        _ if seconds < 0.995 => format!("{seconds:.2}s"),
        _ if seconds < 9.95 => format!("{seconds:.1}s"),
        whole @ ..60 => format!("{whole}s"),
        whole @ ..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        whole @ ..86400 => format!("{}h{:02}m", whole / 3600, whole / 60 % 60),
        whole => format!("{}d{:02}h", whole / 86400, whole / 3600 % 24),
    }
}

/// Joins the parts of a line that are not empty.
pub(super) fn spaced(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("  ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        assert_eq!(
            [0.0, 99.96, 950.0, 999.7, 85_140.0, 999_600.0].map(amount),
            ["0.00", "100", "950", "1.00k", "85.1k", "1.00M"]
        );
        assert_eq!(
            [0.034, 4.12, 9.97, 59.6, 185.0, 7620.0, 273_600.0].map(duration),
            ["0.03s", "4.1s", "10s", "1m00s", "3m05s", "2h07m", "3d04h"]
        );
    }
}
