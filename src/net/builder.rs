//! The nodes of a net that is being built, and their names.

use std::collections::{HashMap, HashSet};

use super::graph::Statements;
use super::names::suggest;
use super::source::{NetError, Span};
use super::text::spell;
use crate::ops::{Arguments, CALLS, Node, NodeClass, Nodes};

#[derive(Default)]
pub(super) struct Builder {
    pub nodes: Nodes,
    pub statements: Statements,
    pub statement_names: Vec<&'static str>,
    /// Every name that the text defines, in order.
    pub names: Vec<String>,
    pub defined: HashMap<String, usize>,
    /// The columns of `data(...)` in lower case, if no other may be read.
    pub known_columns: Option<HashSet<String>>,
    /// The name of the statement in hand, and how often each call occurs in it.
    pub owner: String,
    pub call_counts: HashMap<String, usize>,
    /// Where `early_stop=` stands, which is checked once all metrics are known.
    pub early_stop: Option<Span>,
    /// The last statement.
    pub end: Span,
}

impl Builder {
    /// A nested call is named after its statement. Several tables in one statement are told apart by
    /// what they read, so that swapping them does not swap their rows.
    pub fn name_for(&mut self, call: &str, arguments: &Arguments) -> String {
        let mut name = format!("{}.{call}", self.owner);
        let is_one_of_several = self.call_counts.get(call).is_some_and(|&count| count > 1);
        if let Some(&ids) = arguments.get("ids").nodes().first().filter(|_| is_one_of_several) {
            name = format!("{name}.{}", self.first_column(ids));
        }
        self.nodes.fresh_name(&name.replace(char::is_control, "_"))
    }

    fn first_column(&self, ids: usize) -> String {
        let first = |node: usize| {
            let Node { arguments, name, .. } = &self.nodes[node];
            arguments.get("columns").items().first().and_then(|column| column.text()).unwrap_or(name)
        };
        let crossed: Vec<&str> = self.nodes[ids].arguments.nodes().map(first).collect();
        if crossed.is_empty() { first(ids).to_owned() } else { crossed.join(".") }
    }

    pub fn defined(&self, name: &str, span: Span, wanted: NodeClass) -> Result<usize, NetError> {
        if let Some(&node) = self.defined.get(name) {
            return Ok(node);
        }
        let is_column = self.statements.layout.columns.iter().any(|column| column == name);
        let reader = match wanted {
            NodeClass::Ids => "ids",
            NodeClass::Label => "label",
            _ => "numbers",
        };
        let earlier = self.names[..self.defined.len()].iter().map(String::as_str);
        Err(span.error(if self.names.iter().any(|later| later == name) {
            format!("`{name}` is used before it is defined; move its line up")
        } else if CALLS.iter().any(|call| call.name == name) && wanted == NodeClass::Optimizer {
            format!("an optimizer is a call: write {name}()")
        } else if is_column {
            format!("`{name}` is a column, not a name of the net; read it with {reader}({})", spell(name))
        } else {
            format!("`{name}` is not defined; {}", suggest(name, "names so far", earlier))
        }))
    }

    pub fn check_column(&self, name: &str, span: Span) -> Result<(), NetError> {
        if self.known_columns.as_ref().is_some_and(|known| !known.contains(&name.to_lowercase())) {
            let columns = self.statements.layout.columns.iter().map(String::as_str);
            return Err(span
                .error(format!("data(...) has no column `{name}`; {}", suggest(name, "columns", columns))));
        }
        Ok(())
    }
}
