//! From text to a graph, statement by statement.

use super::builder::Builder;
use super::graph::Graph;
use super::source::{MAX_TEXT_BYTES, NetError, too_long};
use super::statements::STATEMENTS;
use super::syntax::{self, Expr, Form, Item};
use crate::data::Reading;
use crate::error::Result;
use crate::ops::NodeClass;

impl Graph {
    /// A net that a user gives. `origin` names the text in errors.
    pub fn parse(text: &str, origin: &str) -> Result<Self> {
        Self::parse_with(text, origin, Reading::default())
    }

    /// The net in a file of parameters, which names its reading unless that is the first.
    pub fn parse_stored(text: &str, origin: &str) -> Result<Self> {
        Self::parse_with(text, origin, Reading::First)
    }

    /// The net has this reading unless it names one.
    pub fn parse_with(text: &str, origin: &str, reading: Reading) -> Result<Self> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(too_long().at(origin));
        }
        let text = text.trim_start_matches('\u{feff}');
        let graph = syntax::parse(text).and_then(|statements| Builder::build(&statements));
        let graph = graph.map_err(|error| error.into_error(text, origin))?.with_reading(reading);
        // A model file holds the longer, canonical text, and must be readable in its turn.
        let canonical = graph.text();
        if canonical.len() > MAX_TEXT_BYTES {
            return Err(too_long().at(origin));
        }
        syntax::parse(&canonical)
            .map_err(|error| error.into_error(&canonical, &format!("{origin}, written out")))?;
        Ok(graph)
    }
}

impl Builder {
    fn build(statements: &[Item]) -> Result<Graph, NetError> {
        let end = statements.last().map(|last| last.value.span).unwrap_or_default();
        let mut builder =
            Self { end, statement_names: STATEMENTS.map(|(name, _)| name).into(), ..Self::default() };
        for (name, span) in statements.iter().filter_map(|statement| statement.name.as_ref()) {
            if name.is_empty() || name.contains(char::is_control) {
                return Err(span.error("a name may not be empty, or hold control characters"));
            }
            if !builder.nodes.reserve(name) {
                return Err(
                    span.error(format!("`{name}` is defined twice; give each call a name of its own"))
                );
            }
            builder.names.push(name.clone());
        }
        // Columns are checked against `data`, wherever it stands.
        let is_data = |item: &&Item| matches!(&item.value.form, Form::Call(call, _) if call == "data");
        let (data, others): (Vec<_>, Vec<_>) = statements.iter().partition(is_data);
        data.into_iter().chain(others).try_for_each(|statement| builder.statement(statement))?;
        builder.complete()?;
        let nodes = builder.nodes.into_list();
        Ok(Graph { live: (0..nodes.len()).collect(), nodes: nodes.into(), statements: builder.statements })
    }

    fn statement(&mut self, Item { name, value }: &Item) -> Result<(), NetError> {
        let Form::Call(call, items) = &value.form else {
            return Err(value
                .span
                .error("expected a call, as in `hidden = fc(x, size=64)` or `output(hidden)`"));
        };
        self.owner = name.as_ref().map_or(call, |(name, _)| name).clone();
        self.call_counts = Default::default();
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
        Err(value.span.error(match self.nodes[node].class() {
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
}
