//! A call's parameters, with their types and defaults, and the arguments that fill them.

/// The most numbers that a layer may give for one row.
pub(crate) const MAX_WIDTH: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Parameter {
    pub name: &'static str,
    pub kind: ArgumentKind,
    pub count: Count,
    pub fallback: Fallback,
}

/// What one item of an argument must be.
#[derive(Clone, Copy)]
pub(crate) enum ArgumentKind {
    Node(NodeClass),
    /// A whole number between these bounds, both included.
    Whole(u64, u64),
    Number(Bounds),
    Choice(&'static [&'static str]),
    Flag,
    Text,
    /// The name of a column of the data.
    Column,
}

/// The sorts of node that an argument may name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NodeClass {
    /// Numbers for each row: an input, a label or a layer.
    Dense,
    /// A vector for each position of each row.
    Sequence,
    /// No node's class: a parameter that takes both `Dense` and `Sequence`.
    Vectors,
    Label,
    Ids,
    Loss,
    /// No node's class: a parameter that takes both.
    DenseOrLoss,
    Optimizer,
    Metric,
}

#[derive(Clone, Copy)]
pub(crate) enum Bounds {
    Any,
    Positive,
    NotNegative,
    /// From 0 up to, but not including, 1.
    BelowOne,
    /// Above 0, and at most 1.
    Share,
}

impl Bounds {
    pub fn allow(self, number: f64) -> bool {
        // Judged as it will be used: 1e-60 is 0 in single precision.
        let number = number as f32;
        number.is_finite()
            && match self {
                Self::Any => true,
                Self::Positive => number > 0.0,
                Self::NotNegative => number >= 0.0,
                Self::BelowOne => (0.0..1.0).contains(&number),
                Self::Share => number > 0.0 && number <= 1.0,
            }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Any => "a finite number",
            Self::Positive => "a number above 0",
            Self::NotNegative => "a number that is 0 or more",
            Self::BelowOne => "a number that is 0 or more and below 1",
            Self::Share => "a number above 0 and at most 1",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Count {
    One,
    /// A list that is not empty. One item alone is a list of one.
    List,
    /// A list of lists. A plain list is one list.
    Lists,
    /// A list that takes every argument without a name, as in `concat(a, b, c)`.
    Variadic,
}

/// What stands for an argument that is left out.
#[derive(Clone, Copy)]
pub(crate) enum Fallback {
    Required,
    Absent,
    Whole(u64),
    Number(f64),
    Flag(bool),
    Text(&'static str),
}

impl Fallback {
    pub fn value(self) -> Value {
        match self {
            Self::Required | Self::Absent => Value::Absent,
            Self::Whole(number) => Value::Whole(number),
            Self::Number(number) => Value::Number(number),
            Self::Flag(flag) => Value::Flag(flag),
            Self::Text(text) => Value::Text(text.into()),
        }
    }
}

impl Parameter {
    pub const fn new(name: &'static str, kind: ArgumentKind) -> Self {
        Self { name, kind, count: Count::One, fallback: Fallback::Required }
    }

    pub const fn node(name: &'static str, class: NodeClass) -> Self {
        Self::new(name, ArgumentKind::Node(class))
    }

    pub const fn dense(name: &'static str) -> Self {
        Self::node(name, NodeClass::Dense)
    }

    pub const fn sequence(name: &'static str) -> Self {
        Self::node(name, NodeClass::Sequence)
    }

    /// For an op that treats each vector alone. Given a sequence, it works on each position.
    pub const fn vectors(name: &'static str) -> Self {
        Self::node(name, NodeClass::Vectors)
    }

    /// False unless it is given.
    pub const fn flag(name: &'static str) -> Self {
        Self::new(name, ArgumentKind::Flag).or(Fallback::Flag(false))
    }

    pub const fn width(name: &'static str) -> Self {
        Self::new(name, ArgumentKind::Whole(1, MAX_WIDTH as u64))
    }

    pub const fn number(name: &'static str, bounds: Bounds, default: f64) -> Self {
        Self::new(name, ArgumentKind::Number(bounds)).or(Fallback::Number(default))
    }

    /// The first choice is the default.
    pub const fn choice(name: &'static str, choices: &'static [&'static str]) -> Self {
        Self::new(name, ArgumentKind::Choice(choices)).or(Fallback::Text(choices[0]))
    }

    pub const fn or(self, fallback: Fallback) -> Self {
        Self { fallback, ..self }
    }

    pub const fn optional(self) -> Self {
        self.or(Fallback::Absent)
    }

    pub const fn count(self, count: Count) -> Self {
        Self { count, ..self }
    }
}

/// The `weight=` of a loss or a metric.
pub(super) const WEIGHT: Parameter = Parameter::dense("weight").optional();
/// The name under which a layer keeps its tensors. Layers with the same one have the same weights.
pub(super) const SHARE: Parameter = Parameter::new("share", ArgumentKind::Text).optional();

/// An argument, checked against its parameter.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Absent,
    Node(usize),
    Whole(u64),
    Number(f64),
    Flag(bool),
    Text(String),
    List(Vec<Value>),
}

impl Value {
    pub fn node(&self) -> Option<usize> {
        if let Self::Node(node) = *self { Some(node) } else { None }
    }

    pub fn whole(&self) -> Option<u64> {
        if let Self::Whole(number) = *self { Some(number) } else { None }
    }

    pub fn number(&self) -> Option<f64> {
        if let Self::Number(number) = *self { Some(number) } else { None }
    }

    pub fn flag(&self) -> Option<bool> {
        if let Self::Flag(flag) = *self { Some(flag) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// A list's items, none for an absent value, and otherwise the value alone.
    pub fn items(&self) -> &[Value] {
        match self {
            Self::Absent => &[],
            Self::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn nodes(&self) -> Vec<usize> {
        self.items().iter().filter_map(Self::node).collect()
    }

    pub fn numbers(&self) -> Vec<f64> {
        self.items().iter().filter_map(Self::number).collect()
    }

    pub fn texts(&self) -> Vec<String> {
        self.items().iter().filter_map(Self::text).map(str::to_owned).collect()
    }

    pub fn of_nodes(nodes: &[usize]) -> Self {
        Self::List(nodes.iter().copied().map(Self::Node).collect())
    }

    pub fn of_texts(texts: &[String]) -> Self {
        Self::List(texts.iter().cloned().map(Self::Text).collect())
    }
}

/// A value for each parameter of a call, looked up by name.
#[derive(Clone)]
pub(crate) struct Arguments {
    pub parameters: &'static [Parameter],
    pub values: Vec<Value>,
}

impl Arguments {
    pub fn defaults(parameters: &'static [Parameter]) -> Self {
        Self { parameters, values: parameters.iter().map(|parameter| parameter.fallback.value()).collect() }
    }

    /// Absent also when the call has no such parameter.
    pub fn get(&self, name: &str) -> &Value {
        self.place(name).map_or(&Value::Absent, |place| &self.values[place])
    }

    pub fn set(&mut self, name: &str, value: Value) {
        let place = self.place(name).expect("a call sets only parameters that it declares");
        self.values[place] = value;
    }

    pub fn place(&self, name: &str) -> Option<usize> {
        self.parameters.iter().position(|parameter| parameter.name == name)
    }

    /// Every node that the arguments name.
    pub fn nodes(&self) -> impl Iterator<Item = usize> {
        self.values.iter().flat_map(Value::items).filter_map(Value::node)
    }
}
