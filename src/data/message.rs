//! What the parser says of a bad row.

/// Users' text for a message: in quotes, short, and with control characters spelled out.
pub(crate) fn quoted(text: &[u8]) -> String {
    const MAX_SHOWN_BYTES: usize = 80;
    let mut out = String::from('"');
    for letter in String::from_utf8_lossy(&text[..text.len().min(MAX_SHOWN_BYTES)]).chars() {
        if letter == '\'' { out.push(letter) } else { out.extend(letter.escape_debug()) }
    }
    out + if text.len() > MAX_SHOWN_BYTES { "...\"" } else { "\"" }
}

/// Why a row is bad. The reader adds the file and the line.
pub(crate) type RowError = String;
