//! How lists and numbers are written in a net.

use crate::net;

/// Items with commas between them, in lines that are short enough to read.
pub(super) fn wrapped(items: impl IntoIterator<Item = String>, indent: &str) -> String {
    const LINE_BYTES: usize = 96;
    let (mut text, mut line_start) = (String::new(), 0);
    for item in items {
        if text.len() - line_start + item.len() > LINE_BYTES && text.len() > line_start {
            text += ",\n";
            line_start = text.len();
            text += indent;
        } else if !text.is_empty() {
            text += ", ";
        }
        text += &item;
    }
    text
}

/// Names as a net writes them, with ranges, in short lines.
pub(super) fn name_list(names: &[impl AsRef<str>]) -> String {
    wrapped(net::spell_each(names), "    ")
}

/// Four significant digits, which is all that a scale or a rate needs.
pub(super) fn short(number: f64) -> String {
    with_digits(number, 4)
}

pub(super) fn with_digits(number: f64, digits: usize) -> String {
    exact(format!("{number:.*e}", digits - 1).parse().unwrap_or(number))
}

pub(super) fn exact(number: f64) -> String {
    if number == 0.0 || (1e-4..1e15).contains(&number.abs()) {
        (number + 0.0).to_string()
    } else {
        format!("{number:e}")
    }
}

/// A mark is easier to see in quotes, also where a net needs none.
pub(super) fn in_quotes(text: &str) -> String {
    Some(net::spell(text)).filter(|spelled| spelled != text).unwrap_or_else(|| format!("\"{text}\""))
}

/// One name needs no brackets.
pub(super) fn list(names: &[String]) -> String {
    if let [name] = names { name.clone() } else { format!("[{}]", names.join(", ")) }
}
