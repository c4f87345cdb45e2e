//! Lists within a cell, as databases and programming languages print them.

use crate::data::reading::Reading;

/// What R, Scala, Python and SQL put before a list's bracket.
#[rustfmt::skip]
const CONSTRUCTORS: [&str; 12] = [
    "c", "list", "array", "set", "frozenset", "map", "seq", "vector", "wrappedarray", "arraybuffer", "arrayseq", "",
];
const EMPTY_IN_R: [&[u8]; 3] = [b"character(0)", b"integer(0)", b"numeric(0)"];

/// How a cell holds ids: the arguments `split=` and `value_after=`.
#[derive(Clone, Copy)]
pub(crate) struct ListSyntax<'a> {
    pub split: Option<&'a str>,
    pub value_after: Option<&'a str>,
    pub reading: Reading,
}

impl ListSyntax<'_> {
    /// Gives each item that is not empty, trimmed, with the text of its value. In brackets, items lose their quotes.
    #[inline]
    pub fn each_item<'c>(self, cell: &'c [u8], mut each: impl FnMut(&'c [u8], Option<&'c [u8]>)) {
        let inside = strip_brackets(cell, self.reading);
        let (mut text, mut mark) = (inside.unwrap_or(cell), self.split.unwrap_or_default().as_bytes());
        if let (None, None, [mark]) = (inside, self.value_after, mark) {
            let items = cell.split(|byte| byte == mark).map(<[u8]>::trim_ascii);
            return items.filter(|item| !item.is_empty()).for_each(|item| each(item, None));
        }
        let minds_quotes = inside.is_some() && self.reading != Reading::First;
        // Brackets show a list whatever the net expects, and nearly all who write them use commas.
        if minds_quotes
            && !mark.is_empty()
            && text.contains(&b',')
            && (mark == b" " || find(text, mark).is_none())
        {
            mark = b",";
        }
        while !text.is_empty() {
            let quoted = if minds_quotes { quoted_length(text) } else { 0 };
            let end = find(&text[quoted..], mark).map(|end| quoted + end);
            let item = text[..end.unwrap_or(text.len())].trim_ascii();
            if !item.is_empty() {
                match self.split_value(item) {
                    (id, None) if inside.is_some() => each(unquoted(id), None),
                    (id, value) => each(id, value),
                }
            }
            text = end.map_or(&[], |end| &text[end + mark.len()..]);
        }
    }

    /// An item's id, and what follows the last `value_after`.
    #[inline]
    pub fn split_value(self, item: &[u8]) -> (&[u8], Option<&[u8]>) {
        let Some(mark) = self.value_after.map(str::as_bytes) else { return (item, None) };
        let Some(at) = item.windows(mark.len()).rposition(|window| window == mark) else {
            return (item, None);
        };
        // A quote may be around the whole item, as in `['a:0.3']`.
        match unquoted(item) {
            inner if inner.len() < item.len() && !inner.contains(&item[0]) => self.split_value(inner),
            _ => (unquoted(item[..at].trim_ascii()), Some(unquoted(item[at + mark.len()..].trim_ascii()))),
        }
    }
}

#[inline]
fn find(text: &[u8], mark: &[u8]) -> Option<usize> {
    match mark {
        [] => None,
        [byte] => text.iter().position(|each| each == byte),
        _ => text.windows(mark.len()).position(|window| window == mark),
    }
}

fn enclosed(text: &[u8], [open, close]: [u8; 2]) -> Option<&[u8]> {
    text.strip_prefix(&[open])?.strip_suffix(&[close])
}

fn unquoted(item: &[u8]) -> &[u8] {
    enclosed(item, *b"''").or(enclosed(item, *b"\"\"")).unwrap_or(item)
}

/// How much of the text is a first item's quoted part, within which a mark is text.
fn quoted_length(text: &[u8]) -> usize {
    let start = text.len() - text.trim_ascii_start().len();
    let Some(&quote @ (b'\'' | b'"')) = text.get(start) else { return 0 };
    let mut at = start + 1;
    while let Some(&byte) = text.get(at) {
        if byte == quote {
            return at + 1;
        }
        at += 1 + usize::from(byte == b'\\');
    }
    // A quote that never closes takes the rest, or else each later one would be searched to the end again.
    text.len()
}

/// What stands within `[a, b]`, `{a,b}`, `('a', 'b')`, `c("a", "b")` and their like.
#[inline]
pub(crate) fn strip_brackets(cell: &[u8], reading: Reading) -> Option<&[u8]> {
    match (cell.last()?, reading) {
        (_, Reading::First) => enclosed(cell, *b"[]"),
        (b'}', _) => enclosed(cell, *b"{}"),
        (b']' | b')', _) => strip_constructor(cell),
        _ => cell.strip_suffix("】".as_bytes())?.strip_prefix("【".as_bytes()),
    }
}

fn strip_constructor(cell: &[u8]) -> Option<&[u8]> {
    let (name, rest) = cell.split_at(cell.iter().position(|byte| !byte.is_ascii_alphabetic())?);
    if !CONSTRUCTORS.iter().any(|known| known.as_bytes().eq_ignore_ascii_case(name)) {
        return EMPTY_IN_R.contains(&cell).then_some(&[]);
    }
    let Some(inside) = enclosed(rest, *b"()") else { return enclosed(rest, *b"[]") };
    match inside {
        // NumPy's `array([1, 2], dtype=int32)`.
        [b'[', rest @ ..] if !name.is_empty() => Some(&rest[..rest.iter().rposition(|&byte| byte == b']')?]),
        [b'\'' | b'"', ..] => Some(inside),
        // `(500) Days of Summer (2009)` is no list.
        _ => (!inside.contains(&b')')).then_some(inside),
    }
}

/// The numbers of a cell such as `1 2 3`, `1,,3` or `[1, 2, 3]`.
pub(crate) fn vector_items(cell: &[u8], reading: Reading) -> impl Iterator<Item = &[u8]> {
    let cell = strip_brackets(cell, reading).unwrap_or(cell);
    let mark = b";|^,\x02".iter().find(|mark| cell.contains(mark)).copied();
    let items = cell.split(move |byte| mark.map_or(byte.is_ascii_whitespace(), |mark| *byte == mark));
    items.map(<[u8]>::trim_ascii).filter(move |item| mark.is_some() || !item.is_empty())
}
