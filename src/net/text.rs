//! The canonical text of a net, which model files hold: one call a line, with every default spelled out.

use std::fmt::Write;

use super::graph::{Graph, Objective};
use super::lexer::is_word_char;
use super::names::run_length;
use crate::ops::{ArgumentKind, Arguments, Count, Fallback, Value};

impl Graph {
    /// Parses back to the same graph, with the same names for its weights.
    pub fn text(&self) -> String {
        let statements = &self.statements;
        let name = |node: usize| spell(&self.nodes[node].name);
        let names = |nodes: &[usize]| nodes.iter().map(|&node| name(node)).collect::<Vec<_>>().join(", ");
        let mut lines: Vec<String> = statements.data.iter().map(|data| self.call("data", data)).collect();
        for (index, node) in self.nodes() {
            lines.push(format!("{} = {}", name(index), self.call(node.call, &node.arguments)));
        }
        if let Some((label, keep_negatives)) = statements.sample {
            lines.push(format!("sample({}, keep_negatives={keep_negatives:?})", name(label)));
        }
        if !statements.outputs.is_empty() {
            lines.push(format!("output({})", names(&statements.outputs)));
        }
        if let Some(Objective { losses, weights, optimizer }) = &statements.objective {
            lines.push(format!("minimize([{}], {}, weights={weights:?})", names(losses), name(*optimizer)));
        }
        lines.extend(
            statements.metrics.iter().map(|(key, node)| format!("metric({}={})", spell(key), name(*node))),
        );
        lines.extend(statements.defaults.iter().map(|defaults| self.call("defaults", defaults)));
        lines.join("\n") + "\n"
    }

    /// One node's call, shortened for a message.
    pub fn call_text(&self, node: usize) -> String {
        const MAX_SHOWN_BYTES: usize = 160;
        let text = self.call(self.nodes[node].call, &self.nodes[node].arguments);
        let shown = &text[..text.floor_char_boundary(MAX_SHOWN_BYTES)];
        if shown.len() < text.len() { format!("{shown}...") } else { text }
    }

    fn call(&self, call: &str, arguments: &Arguments) -> String {
        let mut spelled = Vec::new();
        for (parameter, value) in arguments.parameters.iter().zip(&arguments.values) {
            // What a call reads comes first in its signature, and goes without a name.
            let is_read = matches!(parameter.kind, ArgumentKind::Node(_) | ArgumentKind::Column);
            spelled.push(match (value, parameter.count) {
                (Value::Absent, _) => continue,
                _ if !is_read || !matches!(parameter.fallback, Fallback::Required) => {
                    format!("{}={}", parameter.name, self.value(value))
                }
                (Value::List(items), count) if count == Count::Variadic || items.len() == 1 => {
                    self.items(items)
                }
                _ => self.value(value),
            });
        }
        format!("{call}({})", spelled.join(", "))
    }

    fn value(&self, value: &Value) -> String {
        match value {
            Value::Absent => String::new(),
            Value::Node(node) => spell(&self.nodes[*node].name),
            Value::Whole(number) => number.to_string(),
            Value::Number(number) => format!("{number:?}"),
            Value::Flag(flag) => flag.to_string(),
            Value::Text(text) => spell(text),
            Value::List(items) => format!("[{}]", self.items(items)),
        }
    }

    fn items(&self, items: &[Value]) -> String {
        match items.iter().map(Value::text).collect::<Option<Vec<_>>>() {
            Some(texts) => spell_each(&texts).join(", "),
            None => items.iter().map(|item| self.value(item)).collect::<Vec<_>>().join(", "),
        }
    }
}

/// A name as a net file writes it: in quotes, unless it is a plain word.
pub(crate) fn spell(name: &str) -> String {
    if is_plain(name) {
        return name.to_owned();
    }
    let mut quoted = String::from('"');
    for c in name.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\t' => quoted.push_str("\\t"),
            _ if c.is_control() => _ = write!(quoted, "{}", c.escape_unicode()),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

/// Names as a net file writes them, with each run of three or more as a range.
pub(crate) fn spell_each(mut names: &[impl AsRef<str>]) -> Vec<String> {
    let mut spelled = Vec::new();
    while let Some(first) = names.first().map(AsRef::as_ref) {
        let run = if is_plain(first) { run_length(names.iter().map(AsRef::as_ref)) } else { 1 };
        let run = if run >= 3 { run } else { 1 };
        spelled.push(if run == 1 { spell(first) } else { format!("{first}..{}", names[run - 1].as_ref()) });
        names = &names[run..];
    }
    spelled
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && !name.contains("..") && name.chars().all(is_word_char)
}
