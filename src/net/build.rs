//! Turns statements into nodes, and gives every node a name.

use std::collections::{HashMap, HashSet};

use super::graph::{Graph, Statements};
use super::names::{nearest, suggest};
use super::source::{Mistake, Span};
use super::statements::STATEMENTS;
use super::syntax::{Expr, Form, Item};
use crate::ops::{Arguments, CALLS, NodeClass, Nodes};

#[derive(Default)]
pub(super) struct Builder {
    pub nodes: Nodes,
    pub statements: Statements,
    /// Every name that the text defines, in order.
    names: Vec<String>,
    defined: HashMap<String, usize>,
    /// The columns of `data(...)` in lower case, if no other may be read.
    pub known_columns: Option<HashSet<String>>,
    /// The name of the statement in hand, and how often each call occurs in it.
    owner: String,
    call_counts: HashMap<String, usize>,
    /// Where `early_stop=` stands, which is checked once all metrics are known.
    pub early_stop: Option<Span>,
    /// The last statement.
    pub end: Span,
}

impl Builder {
    pub fn build(statements: &[Item]) -> Result<Graph, Mistake> {
        let end = statements.last().map(|last| last.value.span).unwrap_or_default();
        let mut builder = Self { end, ..Self::default() };
        for (name, span) in statements.iter().filter_map(|statement| statement.name.as_ref()) {
            if name.is_empty() || name.contains(char::is_control) {
                return Err(span.mistake("a name may not be empty, or hold control characters"));
            }
            if !builder.nodes.reserve(name) {
                return Err(
                    span.mistake(format!("`{name}` is defined twice; give each call a name of its own"))
                );
            }
            builder.names.push(name.clone());
        }
        // Columns are checked against `data`, wherever it stands.
        let is_data =
            |statement: &&Item| matches!(&statement.value.form, Form::Call(call, _) if call == "data");
        for statement in
            statements.iter().filter(is_data).chain(statements.iter().filter(|item| !is_data(item)))
        {
            builder.statement(statement)?;
        }
        builder.complete()?;
        Ok(Graph::new(builder.nodes.into_list(), builder.statements))
    }

    fn statement(&mut self, Item { name, value }: &Item) -> Result<(), Mistake> {
        let Form::Call(call, items) = &value.form else {
            return Err(value
                .span
                .mistake("expected a call, as in `hidden = fc(x, size=64)` or `output(hidden)`"));
        };
        self.owner = name.as_ref().map_or(call, |(name, _)| name).clone();
        self.call_counts = HashMap::new();
        items.iter().for_each(|item| self.count_calls(&item.value));
        if let Some((name, _)) = name {
            let node = self.call(Some(name), call, value.span, items)?;
            self.defined.insert(name.clone(), node);
            return Ok(());
        }
        if let Some((_, statement)) = STATEMENTS.iter().find(|(name, _)| name == call) {
            return statement(self, value.span, items);
        }
        let node = self.call(None, call, value.span, items)?;
        Err(value.span.mistake(match self.nodes[node].class() {
            NodeClass::Metric => format!("write metric({call}(...))"),
            NodeClass::Loss => format!("write minimize({call}(...), adam())"),
            _ => format!("nothing uses this result; give it a name, as in `x = {call}(...)`"),
        }))
    }

    fn count_calls(&mut self, expr: &Expr) {
        match &expr.form {
            Form::Atom(_) => {}
            Form::List(items) => items.iter().for_each(|item| self.count_calls(item)),
            Form::Call(call, items) => {
                *self.call_counts.entry(call.clone()).or_default() += 1;
                items.iter().for_each(|item| self.count_calls(&item.value));
            }
        }
    }

    pub fn call(
        &mut self,
        name: Option<&String>,
        call: &str,
        span: Span,
        items: &[Item],
    ) -> Result<usize, Mistake> {
        let statements = STATEMENTS.iter().map(|&(name, _)| name);
        let Some(&call) = CALLS.iter().find(|known| known.name == call) else {
            if statements.clone().any(|name| name == call) {
                return Err(span.mistake(format!("{call}(...) stands on a line of its own, without a name")));
            }
            let all = CALLS.iter().map(|call| call.name).chain(statements);
            let hint = match nearest(call, all.clone()) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => format!("the calls are {}", all.collect::<Vec<_>>().join(", ")),
            };
            return Err(span.mistake(format!("there is no call `{call}`; {hint}")));
        };
        let bound = self.bind(call.name, span, call.parameters, items)?;
        let name = name.cloned().unwrap_or_else(|| self.name_for(call.name, &bound.arguments));
        self.nodes.add(name, call, bound.arguments).map_err(|problem| bound.places.locate(problem))
    }

    /// A nested call is named after its statement. Several tables in one statement are told apart by
    /// what they read, so that swapping them does not swap their rows.
    fn name_for(&mut self, call: &str, arguments: &Arguments) -> String {
        let mut name = format!("{}.{call}", self.owner);
        let is_one_of_several = self.call_counts.get(call).is_some_and(|&count| count > 1);
        if let Some(&ids) = arguments.get("ids").nodes().first().filter(|_| is_one_of_several) {
            name = format!("{name}.{}", self.first_column(ids));
        }
        self.nodes.fresh_name(&name.replace(char::is_control, "_"))
    }

    fn first_column(&self, ids: usize) -> String {
        let first = |node: usize| {
            let node = &self.nodes[node];
            node.arguments
                .get("columns")
                .items()
                .first()
                .and_then(|column| column.text())
                .unwrap_or(&node.name)
        };
        let crossed: Vec<&str> = self.nodes[ids].arguments.nodes().map(first).collect();
        if crossed.is_empty() { first(ids).to_owned() } else { crossed.join(".") }
    }

    pub fn defined(&self, name: &str, span: Span, wanted: NodeClass) -> Result<usize, Mistake> {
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
        Err(span.mistake(if self.names.iter().any(|later| later == name) {
            format!("`{name}` is used before it is defined; move its line up")
        } else if CALLS.iter().any(|call| call.name == name) && wanted == NodeClass::Optimizer {
            format!("an optimizer is a call: write {name}()")
        } else if is_column {
            format!(
                "`{name}` is a column, not a name of the net; read it with {reader}({})",
                super::spell(name)
            )
        } else {
            format!("`{name}` is not defined; {}", suggest(name, "names so far", earlier))
        }))
    }

    pub fn check_column(&self, name: &str, span: Span) -> Result<(), Mistake> {
        if self.known_columns.as_ref().is_some_and(|known| !known.contains(&name.to_lowercase())) {
            let columns = self.statements.layout.columns.iter().map(String::as_str);
            return Err(span.mistake(format!(
                "data(...) has no column `{name}`; {}",
                suggest(name, "columns", columns)
            )));
        }
        Ok(())
    }
}
