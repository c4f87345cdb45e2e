//! Where a call is checked and turned into a node.

use std::collections::{HashMap, HashSet};
use std::ops::{Deref, Index};

use super::node::{Layer, Node, NodeKind, Positions, Tensor};
use super::op::Op;
use super::parameter::{Arguments, MAX_WIDTH, Parameter, Value};
use crate::data::{LabelRole, NumberInput};
use crate::store::Init;

/// Calls in one net, with those that `mlp` and the like stand for.
const MAX_NODES: usize = 10_000;
const MAX_NAME_BYTES: usize = 256;
const MAX_DENSE_WEIGHTS: u64 = 1 << 30;

/// Declares a call of the net language.
pub(crate) struct Signature {
    pub name: &'static str,
    pub parameters: &'static [Parameter],
    /// Checks the arguments' shapes, and adds the call's node.
    pub build: fn(CallSite) -> Built,
}

/// The new node's index, or what is wrong with the call.
pub(crate) type Built = Result<usize, Problem>;

pub(crate) struct Problem {
    /// The argument at fault. The call as a whole if it has none of this name.
    pub parameter: &'static str,
    pub message: String,
}

pub(super) fn refuse<T>(parameter: &'static str, message: impl Into<String>) -> Result<T, Problem> {
    Err(Problem { parameter, message: message.into() })
}

/// The nodes of a net so far, and what later calls must agree with.
#[derive(Default)]
pub(crate) struct Nodes {
    list: Vec<Node>,
    taken_names: HashSet<String>,
    tensor_shapes: HashMap<String, Vec<usize>>,
    dense_weights: u64,
    /// Each table's first call.
    pub(super) tables: HashMap<String, usize>,
    /// Whether the data's format has lists of its own, which need no `split=`.
    pub has_lists: bool,
}

impl Nodes {
    /// Keeps `fresh_name` away from a name. False if it is taken already.
    pub fn reserve(&mut self, name: &str) -> bool {
        self.taken_names.insert(name.to_owned())
    }

    pub fn fresh_name(&mut self, wanted: &str) -> String {
        let (mut name, mut number) = (wanted.to_owned(), 1);
        while !self.reserve(&name) {
            number += 1;
            name = format!("{wanted}_{number}");
        }
        name
    }

    pub fn add(&mut self, name: String, call: &'static Signature, arguments: Arguments) -> Built {
        (call.build)(CallSite { nodes: self, name, call, arguments })
    }

    /// Records that `label` is read as one of `classes` classes.
    pub fn classify(&mut self, label: usize, classes: usize) -> Result<(), String> {
        let node = &mut self.list[label];
        if let Some(before) = node.arguments.get("classes").whole().filter(|&before| before != classes as u64)
        {
            return Err(format!(
                "`{}` has {before} classes elsewhere in the net, but {classes} here",
                node.name
            ));
        }
        if let NodeKind::Numbers(NumberInput::Label(label)) = &mut node.kind {
            label.role = if classes == 2 { LabelRole::Binary } else { LabelRole::Class(classes) };
            node.arguments.set("classes", Value::Whole(classes as u64));
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn into_list(self) -> Vec<Node> {
        self.list
    }
}

impl Index<usize> for Nodes {
    type Output = Node;

    fn index(&self, node: usize) -> &Node {
        &self.list[node]
    }
}

/// One call, whose arguments have the types that its signature asks for.
pub(crate) struct CallSite<'a> {
    pub(super) nodes: &'a mut Nodes,
    pub(super) name: String,
    call: &'static Signature,
    pub(super) arguments: Arguments,
}

impl Deref for CallSite<'_> {
    type Target = Arguments;

    fn deref(&self) -> &Arguments {
        &self.arguments
    }
}

impl CallSite<'_> {
    pub(super) fn node(&self, parameter: &str) -> usize {
        self.get(parameter).node().expect("the signature requires a node")
    }

    pub(super) fn size(&self, parameter: &str) -> usize {
        self.get(parameter).whole().expect("the signature requires a whole number") as usize
    }

    pub(super) fn number(&self, parameter: &str) -> f32 {
        self.get(parameter).number().expect("the signature requires a number") as f32
    }

    pub(super) fn flag(&self, parameter: &str) -> bool {
        self.get(parameter).flag() == Some(true)
    }

    pub(super) fn positions(&self, parameter: &str) -> Positions {
        self.nodes[self.node(parameter)].positions().expect("the signature requires a sequence")
    }

    pub(super) fn is(&self, parameter: &str, choice: &str) -> bool {
        self.get(parameter).text() == Some(choice)
    }

    pub(super) fn width(&self, parameter: &str) -> usize {
        self.nodes[self.node(parameter)].width()
    }

    /// The widths of a list's nodes, added up and multiplied by `each`.
    pub(super) fn total_width(&self, parameter: &str, each: usize) -> Result<usize, Problem> {
        let widths = self.get(parameter).nodes().into_iter().map(|node| self.nodes[node].width());
        checked_width(widths.fold(0, usize::saturating_add), each)
    }

    /// The width of two arguments that must have the same one.
    pub(super) fn same_width(&self, first: &'static str, second: &'static str) -> Result<usize, Problem> {
        if self.width(first) != self.width(second) {
            return self.unequal_widths(second, self.node(first), self.node(second));
        }
        Ok(self.width(first))
    }

    /// The width of a list whose nodes have either that width or width 1.
    pub(super) fn common_width(&self, parameter: &'static str) -> Result<usize, Problem> {
        let mut wide = self.get(parameter).nodes().into_iter().filter(|&node| self.nodes[node].width() > 1);
        let Some(first) = wide.next() else { return Ok(1) };
        match wide.find(|&node| self.nodes[node].width() != self.nodes[first].width()) {
            Some(other) => self.unequal_widths(parameter, first, other),
            None => Ok(self.nodes[first].width()),
        }
    }

    fn unequal_widths(&self, parameter: &'static str, first: usize, second: usize) -> Result<usize, Problem> {
        let (call, first, second) = (self.call.name, self.sized(first), self.sized(second));
        refuse(parameter, format!("{call} needs equal widths, but {first} and {second}"))
    }

    /// Accepts an absent argument too.
    pub(super) fn require_one_number(&self, parameter: &'static str) -> Result<(), Problem> {
        match self.get(parameter).node().filter(|&node| self.nodes[node].width() != 1) {
            Some(node) => {
                refuse(parameter, format!("this must be one value a row, but {}", self.sized(node)))
            }
            None => Ok(()),
        }
    }

    /// "`x` has width 3", for messages.
    pub(super) fn sized(&self, node: usize) -> String {
        format!("`{}` has width {}", self.nodes[node].name, self.nodes[node].width())
    }

    pub(super) fn may_be_probabilities(&self, nodes: &[usize]) -> bool {
        nodes.iter().all(|&node| self.nodes[node].may_be_probability())
    }

    /// The input of `node`, if `node` is a call of `activation`.
    pub(super) fn logits(&self, node: usize, activation: &Signature) -> Option<usize> {
        let node = &self.nodes[node];
        node.arguments.get("x").node().filter(|_| node.call == activation.name)
    }

    pub(super) fn classify(&mut self, parameter: &'static str, classes: usize) -> Result<(), Problem> {
        self.nodes.classify(self.node(parameter), classes).or_else(|message| refuse(parameter, message))
    }

    /// The text of `parameter`, which defaults to the call's own name.
    pub(super) fn owner(&mut self, parameter: &str) -> String {
        let owner = self.get(parameter).text().unwrap_or(&self.name).to_owned();
        self.arguments.set(parameter, Value::Text(owner.clone()));
        owner
    }

    /// Declares the tensor `owner.part`. An earlier call may have declared it with the same shape.
    pub(super) fn tensor(
        &mut self,
        owner: &str,
        part: &str,
        shape: &[usize],
        init: Init,
    ) -> Result<Tensor, Problem> {
        let name = format!("{owner}.{part}");
        match self.nodes.tensor_shapes.get(&name) {
            Some(before) if before == shape => {}
            Some(before) => {
                let problem = format!("`{name}` has shape {before:?} in an earlier call, but {shape:?} here");
                return refuse("share", format!("{problem}; calls that share weights need equal sizes"));
            }
            None => {
                let weights = shape.iter().fold(1, |product: u64, &side| product.saturating_mul(side as u64));
                self.nodes.dense_weights = self.nodes.dense_weights.saturating_add(weights);
                if self.nodes.dense_weights > MAX_DENSE_WEIGHTS {
                    let limit = format!("a net may have at most {MAX_DENSE_WEIGHTS} dense weights");
                    return refuse("", format!("{limit}, and `{name}` of shape {shape:?} goes past that"));
                }
                self.nodes.tensor_shapes.insert(name.clone(), shape.to_vec());
            }
        }
        Ok(Tensor { name, shape: shape.to_vec(), init, optimizer: None })
    }

    /// Adds one of the calls that this one stands for, named `NAME.suffix`.
    pub(super) fn part(
        &mut self,
        suffix: &str,
        call: &'static Signature,
        given: Vec<(&str, Value)>,
    ) -> Built {
        let name = self.nodes.fresh_name(&format!("{}.{suffix}", self.name));
        self.nodes.add(name, call, with_defaults(call, given))
    }

    /// Adds another call under this one's name.
    pub(super) fn rewrite(self, call: &'static Signature, given: Vec<(&str, Value)>) -> Built {
        self.nodes.add(self.name, call, with_defaults(call, given))
    }

    /// Adds a layer that reads `x` alone, and is as wide.
    pub(super) fn layer_of_x(self, op: impl Op + 'static) -> Built {
        let layer = Layer::new(self.width("x"), vec![self.node("x")], op);
        self.layer(layer)
    }

    /// The same, for values that `log_loss` may take as probabilities.
    pub(super) fn probabilities_of_x(self, op: impl Op + 'static) -> Built {
        let layer = Layer::new(self.width("x"), vec![self.node("x")], op);
        self.layer(layer.probability_if(true))
    }

    pub(super) fn layer(self, mut layer: Layer) -> Built {
        let of_inputs = layer.inputs.iter().find_map(|&input| self.nodes[input].positions());
        layer.positions = layer.positions.or(of_inputs);
        self.finish(NodeKind::Layer(Box::new(layer)))
    }

    pub(super) fn finish(self, kind: NodeKind) -> Built {
        self.require_one_number("weight")?;
        let Self { nodes, name, call, arguments } = self;
        if nodes.list.len() == MAX_NODES {
            return refuse("", format!("a net may hold at most {MAX_NODES} calls"));
        }
        if name.len() > MAX_NAME_BYTES {
            return refuse("", format!("a call's name may be at most {MAX_NAME_BYTES} bytes long"));
        }
        nodes.list.push(Node { name, call: call.name, arguments, kind });
        Ok(nodes.list.len() - 1)
    }
}

fn with_defaults(call: &Signature, given: Vec<(&str, Value)>) -> Arguments {
    let mut arguments = Arguments::defaults(call.parameters);
    given.into_iter().for_each(|(name, value)| arguments.set(name, value));
    arguments
}

pub(super) fn checked_width(count: usize, each: usize) -> Result<usize, Problem> {
    match count.saturating_mul(each) {
        width @ ..=MAX_WIDTH => Ok(width),
        width => {
            refuse("", format!("a call may give at most {MAX_WIDTH} values a row, and this gives {width}"))
        }
    }
}
