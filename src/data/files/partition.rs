//! Folders such as `dt=2026-01-05`, as Hive, Spark, DuckDB and Arrow write them.

use std::path::Path;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The columns that the folders above a file give its rows, each with its cell. Of equal names the innermost counts.
pub(crate) fn partition_cells(file: &Path) -> Vec<(String, String)> {
    let mut cells: Vec<(String, String)> = Vec::new();
    for folder in file.parent().into_iter().flatten().map(|name| name.to_string_lossy()) {
        let Some((name, value)) = folder.split_once('=').filter(|(name, _)| !name.is_empty()) else {
            continue;
        };
        let (name, value) = (unescaped(name), if value == NULL { String::new() } else { unescaped(value) });
        cells.retain(|(outer, _)| *outer != name);
        cells.push((name, value));
    }
    cells
}

/// Writers put `%` and two hex digits for a byte that a path cannot hold.
fn unescaped(text: &str) -> String {
    let (mut rest, mut bytes) = (text.as_bytes(), Vec::new());
    while let Some(&byte) = rest.split_off_first() {
        let digit = |at: usize| char::from(*rest.get(at)?).to_digit(16);
        match digit(0).zip(digit(1)).filter(|_| byte == b'%') {
            Some((high, low)) => {
                bytes.push((16 * high + low) as u8);
                rest = &rest[2..];
            }
            None => bytes.push(byte),
        }
    }
    String::from_utf8_lossy(bytes.trim_ascii()).into_owned()
}
