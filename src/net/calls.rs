//! Turns a call into a node: matches its arguments to its parameters, and checks the type of each.

use super::builder::Builder;
use super::names::{nearest, suggest};
use super::source::{NetError, Span};
use super::syntax::{Expr, Form, Item};
use crate::ops::{
    ArgumentKind, Arguments, CALLS, Count, Fallback, NodeClass, Parameter, Problem, Value, match_sequences,
};

/// A call's arguments, and where each stands in the text.
pub(super) struct BoundCall {
    pub arguments: Arguments,
    call: Span,
    places: Vec<(&'static str, Span)>,
}

impl BoundCall {
    /// The argument, or the call if it was left out.
    pub fn span(&self, parameter: &str) -> Span {
        self.places.iter().find(|(name, _)| *name == parameter).map_or(self.call, |&(_, span)| span)
    }

    pub fn error(&self, parameter: &str, message: impl Into<String>) -> NetError {
        self.span(parameter).error(message)
    }
}

impl Builder {
    pub fn call(
        &mut self,
        name: Option<&String>,
        call: &str,
        span: Span,
        items: &[Item],
    ) -> Result<usize, NetError> {
        let statements = self.statement_names.iter().copied();
        let Some(&call) = CALLS.iter().find(|known| known.name == call) else {
            if statements.clone().any(|name| name == call) {
                return Err(span.error(format!("{call}(...) stands on a line of its own, without a name")));
            }
            let all = CALLS.iter().map(|call| call.name).chain(statements);
            let hint = match nearest(call, all.clone()) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => format!("the calls are {}", all.collect::<Vec<_>>().join(", ")),
            };
            return Err(span.error(format!("there is no call `{call}`; {hint}")));
        };
        let bound = self.bind(call.name, span, call.parameters, items)?;
        let name = name.cloned().unwrap_or_else(|| self.name_for(call.name, &bound.arguments));
        let arguments = match_sequences(&mut self.nodes, &name, bound.arguments.clone());
        let added = arguments.and_then(|arguments| self.nodes.add(name, call, arguments));
        added.map_err(|Problem { parameter, message }| bound.error(parameter, message))
    }

    pub fn bind(
        &mut self,
        call: &str,
        span: Span,
        parameters: &'static [Parameter],
        items: &[Item],
    ) -> Result<BoundCall, NetError> {
        let mut arguments = Arguments::defaults(parameters);
        let mut places = Vec::new();
        let names = || parameters.iter().map(|parameter| parameter.name);
        let spreads = parameters[0].count == Count::Variadic;
        let unnamed = items.iter().take_while(|item| item.name.is_none()).count();
        for (position, Item { name, value }) in items.iter().enumerate() {
            let place = match name {
                Some((name, span)) => arguments.place(name).ok_or_else(|| {
                    let hint = suggest(name, "arguments", names());
                    span.error(format!("{call} has no argument `{name}`; {hint}"))
                })?,
                None if position >= unnamed => {
                    let hint = "put a list in [brackets]";
                    return Err(value
                        .span
                        .error(format!("an argument after a named one needs a name too; {hint}")));
                }
                None if spreads => 0,
                None if position < parameters.len() => position,
                None => {
                    let names = names().collect::<Vec<_>>().join(", ");
                    return Err(value.span.error(format!("too many arguments: {call} takes {names}")));
                }
            };
            let parameter = &parameters[place];
            let is_repeated = places.iter().any(|&(name, _)| name == parameter.name);
            if let (true, Some((name, span))) = (is_repeated, name) {
                return Err(span.error(format!("`{name}` is given twice")));
            }
            match (self.argument(parameter, value)?, &mut arguments.values[place]) {
                (Value::List(more), Value::List(list)) => list.extend(more),
                (given, slot) => {
                    *slot = given;
                    places.push((parameter.name, value.span));
                }
            }
        }
        for (parameter, value) in parameters.iter().zip(&arguments.values) {
            if matches!(parameter.fallback, Fallback::Required) && *value == Value::Absent {
                let Parameter { name, kind, .. } = *parameter;
                return Err(span.error(format!("{call} needs `{name}`: {}", wanted(kind))));
            }
        }
        Ok(BoundCall { arguments, call: span, places })
    }

    fn argument(&mut self, parameter: &Parameter, expr: &Expr) -> Result<Value, NetError> {
        let is_list = |expr: &Expr| matches!(expr.form, Form::List(_));
        match (parameter.count, &expr.form) {
            (Count::One, _) => self.item(parameter, expr),
            (Count::Lists, Form::List(lists)) if lists.first().is_some_and(is_list) => {
                lists.iter().map(|list| self.list(parameter, list)).collect::<Result<_, _>>().map(Value::List)
            }
            (Count::Lists, _) => Ok(Value::List(vec![self.list(parameter, expr)?])),
            (Count::List | Count::Variadic, _) => self.list(parameter, expr),
        }
    }

    fn list(&mut self, parameter: &Parameter, expr: &Expr) -> Result<Value, NetError> {
        let items = if let Form::List(items) = &expr.form { items } else { std::slice::from_ref(expr) };
        if items.is_empty() {
            return Err(expr.span.error(format!("`{}` needs at least one item", parameter.name)));
        }
        items.iter().map(|item| self.item(parameter, item)).collect::<Result<_, _>>().map(Value::List)
    }

    pub fn item(&mut self, parameter: &Parameter, expr: &Expr) -> Result<Value, NetError> {
        let wrong = |found: String| {
            expr.span.error(format!("`{}` must be {}, {found}", parameter.name, wanted(parameter.kind)))
        };
        let node = match (parameter.kind, &expr.form) {
            (_, Form::List(_)) => return Err(wrong("not a list".into())),
            (ArgumentKind::Node(_), Form::Call(call, items)) => self.call(None, call, expr.span, items)?,
            (ArgumentKind::Node(class), Form::Atom(name)) => self.defined(name, expr.span, class)?,
            (_, Form::Call(..)) => return Err(wrong("not a call".into())),
            (kind, Form::Atom(text)) => {
                if let ArgumentKind::Column = kind {
                    self.check_column(text, expr.span)?;
                }
                return literal(kind, text).ok_or_else(|| wrong(format!("not `{text}`")));
            }
        };
        let found = self.nodes[node].class();
        let hint = match (parameter.kind, found) {
            (ArgumentKind::Node(class), _) if class == found => return Ok(Value::Node(node)),
            (ArgumentKind::Node(NodeClass::Dense | NodeClass::Vectors), NodeClass::Label)
            | (ArgumentKind::Node(NodeClass::Vectors), NodeClass::Dense | NodeClass::Sequence)
            | (
                ArgumentKind::Node(NodeClass::DenseOrLoss),
                NodeClass::Dense | NodeClass::Label | NodeClass::Loss,
            ) => {
                return Ok(Value::Node(node));
            }
            (ArgumentKind::Node(NodeClass::Dense | NodeClass::Vectors), NodeClass::Ids) => {
                "; look ids up with embedding(...) or linear(...) first"
            }
            (ArgumentKind::Node(NodeClass::Dense), NodeClass::Sequence) => {
                "; make one vector of it with pool(...) or attention(...)"
            }
            (ArgumentKind::Node(NodeClass::Sequence), NodeClass::Ids) => {
                "; look ids up with sequence(...) first"
            }
            (ArgumentKind::Node(NodeClass::Sequence), NodeClass::Dense) => {
                ", which has one vector a row; sequence(ids, dim=) gives one for each id of a list"
            }
            (ArgumentKind::Node(NodeClass::Optimizer), NodeClass::Loss) => {
                "; put several losses in [brackets]"
            }
            _ => "",
        };
        Err(wrong(format!("but this is {}{hint}", wanted(ArgumentKind::Node(found)))))
    }
}

fn literal(kind: ArgumentKind, text: &str) -> Option<Value> {
    match kind {
        ArgumentKind::Whole(min, max) => {
            whole(text).filter(|number| (min..=max).contains(number)).map(Value::Whole)
        }
        ArgumentKind::Number(bounds) => {
            number(text).filter(|&number| bounds.allow(number)).map(Value::Number)
        }
        ArgumentKind::Choice(choices) => choices
            .iter()
            .find(|choice| choice.eq_ignore_ascii_case(text))
            .map(|&choice| Value::Text(choice.into())),
        ArgumentKind::Flag => text.to_ascii_lowercase().parse().ok().map(Value::Flag),
        ArgumentKind::Text | ArgumentKind::Column => Some(Value::Text(text.into())),
        ArgumentKind::Node(_) => None,
    }
}

fn number(text: &str) -> Option<f64> {
    text.replace('_', "").parse().ok()
}

/// Also written `1_000_000` or `1e6`.
fn whole(text: &str) -> Option<u64> {
    let exact = |number: &f64| number.fract() == 0.0 && (0.0..=(1u64 << 53) as f64).contains(number);
    text.replace('_', "").parse().ok().or_else(|| number(text).filter(exact).map(|number| number as u64))
}

fn wanted(kind: ArgumentKind) -> String {
    let plain = match kind {
        ArgumentKind::Whole(min, u64::MAX) => return format!("a whole number, {min} or more"),
        ArgumentKind::Whole(min, max) => return format!("a whole number from {min} to {max}"),
        ArgumentKind::Choice(choices) => return format!("one of {}", choices.join(", ")),
        ArgumentKind::Number(bounds) => bounds.describe(),
        ArgumentKind::Flag => "true or false",
        ArgumentKind::Text => "a name or a text in quotes",
        ArgumentKind::Column => "a column's name",
        ArgumentKind::Node(NodeClass::Dense | NodeClass::Vectors) => "a layer or a numbers(...) input",
        ArgumentKind::Node(NodeClass::Sequence) => "a sequence",
        ArgumentKind::Node(NodeClass::Label) => "a label(...) input",
        ArgumentKind::Node(NodeClass::Ids) => "an ids(...) input",
        ArgumentKind::Node(NodeClass::Loss) => "a loss such as log_loss(...)",
        ArgumentKind::Node(NodeClass::DenseOrLoss) => "a layer, a numbers(...) input or a loss",
        ArgumentKind::Node(NodeClass::Optimizer) => "an optimizer such as adam(...)",
        ArgumentKind::Node(NodeClass::Metric) => "a metric such as auc(...)",
    };
    plain.into()
}
