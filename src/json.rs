//! Writes JSON. Text stays text, also when the JSON is placed inside an HTML page.

use std::fmt::{self, Write};

/// A value that has a JSON form.
pub(crate) trait Json {
    fn json(&self) -> String;
}

/// A JSON object, whose fields keep the order in which they were added.
#[derive(Clone, Default)]
pub(crate) struct Object(Vec<String>);

impl Object {
    pub fn with(mut self, key: &str, value: impl Json) -> Self {
        self.0.push(format!("{}: {}", key.json(), value.json()));
        self
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{}}}", self.0.join(", "))
    }
}

impl Json for str {
    fn json(&self) -> String {
        let mut out = String::from('"');
        for c in self.chars() {
            match c {
                '"' | '\\' => out.extend(['\\', c]),
                _ if c.is_control() || matches!(c, '<' | '\u{2028}' | '\u{2029}') => {
                    let _ = write!(out, "\\u{:04x}", u32::from(c));
                }
                _ => out.push(c),
            }
        }
        out + "\""
    }
}

impl Json for String {
    fn json(&self) -> String {
        self.as_str().json()
    }
}

impl Json for f64 {
    fn json(&self) -> String {
        if self.is_finite() { format!("{self:?}") } else { "null".into() }
    }
}

macro_rules! displayed {
    ($($type:ty),*) => {$(
        impl Json for $type {
            fn json(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

displayed!(bool, u32, u64, usize, Object);

impl<T: Json> Json for Option<T> {
    fn json(&self) -> String {
        self.as_ref().map_or("null".into(), T::json)
    }
}

impl<T: Json> Json for Vec<T> {
    fn json(&self) -> String {
        format!("[{}]", self.iter().map(T::json).collect::<Vec<_>>().join(", "))
    }
}

impl<T: Json + ?Sized> Json for &T {
    fn json(&self) -> String {
        T::json(self)
    }
}
