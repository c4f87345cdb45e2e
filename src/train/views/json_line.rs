//! The layout of the JSON that commands print and that `metrics.jsonl` holds.

/// One line with a space after each colon and comma, which scripts match.
pub(crate) fn json_line(value: &serde_json::Value) -> String {
    format!("{value:#}").replace(",\n", ", \n").lines().map(str::trim_start).collect()
}
