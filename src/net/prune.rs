//! The parts of a net that training, a model and a list of targets each need.

use std::collections::HashSet;

use super::graph::{Graph, Statements};
use super::names::suggest;
use super::text::spell_each;
use crate::error::{Error, Result};
use crate::ops::{Node, NodeClass};

impl Graph {
    /// What the loss, the metrics and `sample` need.
    pub fn for_training(&self) -> Result<Self> {
        if self.statements.objective.is_none() {
            let example = "minimize(log_loss(score, y), adam())";
            return Err(Error::input(format!("the net has nothing to learn; add a line such as {example}")));
        }
        let trained = self.reached_by_gradients();
        if !self.layers().any(|(index, layer)| trained[index] && layer.has_weights()) {
            return Err(Error::input("the net has nothing to learn: no layer with weights reaches its loss"));
        }
        let is_frozen = |index: usize| self.is_frozen(index) || self.nodes[index].class() == NodeClass::Loss;
        let mut weighted = self.layers().filter(|&(index, layer)| trained[index] && layer.has_weights());
        if weighted.clone().any(|(index, _)| self.is_frozen(index))
            && weighted.all(|(index, _)| is_frozen(index))
        {
            return Err(Error::input("--freeze names every layer that the loss trains; leave one out"));
        }
        Ok(self.pruned(Statements { outputs: Vec::new(), ..self.statements.clone() }))
    }

    /// What the outputs, the loss and the metrics need.
    pub fn for_model(&self) -> Self {
        self.pruned(Statements { sample: None, ..self.statements.clone() })
    }

    /// What `targets` need, or the outputs if there are none, with notes for the user.
    /// Each of `feeds` names an input or a column, and together they must supply all that is read.
    pub fn for_targets(&self, targets: &[String], feeds: Option<&[String]>) -> Result<(Self, Vec<String>)> {
        let mut outputs = targets.iter().map(|name| self.target(name)).collect::<Result<Vec<_>>>()?;
        if outputs.is_empty() {
            outputs.clone_from(&self.statements.outputs);
        }
        let (data, layout) = (self.statements.data.clone(), self.statements.layout.clone());
        let graph = self.pruned(Statements { data, layout, outputs, ..Statements::default() });
        let mut notes = match feeds {
            Some(feeds) => self.check_feeds(&graph, feeds)?,
            None => Vec::new(),
        };
        let untrained = self.untrained(graph.output_nodes());
        if !untrained.is_empty() {
            notes.push(format!(
                "the loss does not train {untrained}, so the weights there are the initial ones"
            ));
        }
        Ok((graph, notes))
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let used = self.reached(roots(&self.statements));
        let is_reported = |node: &Node| node.layer().is_some() || node.class() == NodeClass::Metric;
        let unused = self.outermost(self.nodes().filter(|&(index, node)| !used[index] && is_reported(node)));
        if !unused.is_empty() {
            warnings.push(format!("no loss, metric or output uses {unused}; training leaves them out"));
        }
        let scores = self.metric_nodes().map(|(_, node)| node.score);
        let untrained =
            self.untrained(&scores.chain(self.output_nodes().iter().copied()).collect::<Vec<_>>());
        if !untrained.is_empty() {
            warnings.push(format!("an output or a metric uses {untrained}, which the loss does not train"));
        }
        for (_, loss) in self.nodes().filter(|(_, node)| node.call == "next_item") {
            let before = self.reached(loss.arguments.get("states").node().into_iter());
            let sees_ahead = |node: &Node| node.arguments.get("causal").flag() == Some(false);
            if self.nodes().any(|(index, node)| before[index] && sees_ahead(node)) {
                let name = &loss.name;
                warnings.push(format!(
                    "the states of `{name}` can see the ids that they are to pick; set causal=true"
                ));
            }
        }
        warnings
    }

    /// Names the layers on the way to `nodes` that have weights which the loss does not reach.
    fn untrained(&self, nodes: &[usize]) -> String {
        if self.statements.objective.is_none() {
            return String::new();
        }
        let weights = |index: usize| {
            let layer = self.nodes[index].layer().into_iter();
            layer.flat_map(|layer| {
                let table = layer.table.iter().map(|used| &used.table.name);
                table.chain(layer.tensors.iter().map(|tensor| &tensor.name))
            })
        };
        let by_loss = self.reached_by_gradients();
        let trained: HashSet<_> =
            self.live.iter().filter(|&&index| by_loss[index]).flat_map(|&index| weights(index)).collect();
        let needed = self.reached(nodes.iter().copied());
        self.outermost(
            self.nodes()
                .filter(|&(index, _)| needed[index] && weights(index).any(|name| !trained.contains(name))),
        )
    }

    /// Lists names, leaving out those such as `hidden.1` that are a part of another in the list.
    fn outermost<'a>(&self, nodes: impl Iterator<Item = (usize, &'a Node)>) -> String {
        let names: Vec<&str> = nodes.map(|(_, node)| node.name.as_str()).collect();
        let all: HashSet<&str> = names.iter().copied().collect();
        let is_part = |name: &str| name.match_indices('.').any(|(dot, _)| all.contains(&name[..dot]));
        let quoted = names.into_iter().filter(|name| !is_part(name)).map(|name| format!("`{name}`"));
        quoted.collect::<Vec<_>>().join(", ")
    }

    fn target(&self, name: &str) -> Result<usize> {
        let is_value = |node: &Node| matches!(node.class(), NodeClass::Dense | NodeClass::Label);
        let values = self.nodes().filter(|(_, node)| is_value(node)).map(|(_, node)| node.name.as_str());
        match self.nodes().find(|(_, node)| node.name == name) {
            Some((index, node)) if is_value(node) => Ok(index),
            Some((_, node)) if node.class() == NodeClass::Sequence => Err(Error::input(format!(
                "`{name}` is a sequence, and a target must be one vector a row, such as pool({name}) gives"
            ))),
            Some((_, node)) => Err(Error::input(format!(
                "`{name}` is {}(...), and a target must be a layer, such as `{}`",
                node.call,
                self.outputs().join(",")
            ))),
            None => Err(Error::input(format!(
                "the net has no `{name}` to target; {}",
                suggest(name, "layers", values)
            ))),
        }
    }

    fn check_feeds(&self, pruned: &Self, feeds: &[String]) -> Result<Vec<String>> {
        let names = |graph: &Self| -> Vec<String> {
            let inputs = graph.inputs().map(|node| node.name.clone());
            inputs.chain(graph.inputs().flat_map(columns)).collect()
        };
        let (all, needed) = (names(self), names(pruned).into_iter().collect::<HashSet<_>>());
        let known: HashSet<_> = all.iter().chain(&self.statements.layout.columns).collect();
        if let Some(feed) = feeds.iter().find(|feed| !known.contains(feed)) {
            let hint = suggest(feed, "inputs", all.iter().map(String::as_str));
            return Err(Error::input(format!(
                "--feed takes inputs or columns, and `{feed}` is neither; {hint}"
            )));
        }

        let targets = pruned.outputs().join(", ");
        let fed_nodes = self.inputs().filter(|node| feeds.contains(&node.name));
        let fed: HashSet<String> = fed_nodes.flat_map(columns).chain(feeds.iter().cloned()).collect();
        if let Some(input) =
            pruned.inputs().find(|node| columns(node).iter().any(|column| !fed.contains(column)))
        {
            let (name, read) = (&input.name, spell_each(&columns(input)).join(", "));
            return Err(Error::input(if pruned.outputs().contains(name) {
                format!(
                    "the target `{name}` is not computed by the net: it is an input, read from {read}, and --feed \
                     does not supply it. To export the prediction, use --target {}",
                    self.outputs().join(",")
                )
            } else {
                format!("{targets} needs the input `{name}`, read from {read}; add it to --feed")
            }));
        }
        let unneeded = feeds.iter().filter(|feed| !needed.contains(*feed));
        Ok(unneeded
            .map(|feed| format!("`{feed}` is not needed for {targets}, so the model does not read it"))
            .collect())
    }

    /// The nodes that read columns.
    fn inputs(&self) -> impl Iterator<Item = &Node> {
        self.nodes().map(|(_, node)| node).filter(|node| !columns(node).is_empty())
    }

    fn pruned(&self, statements: Statements) -> Self {
        let reached = self.reached(roots(&statements));
        let live = self.live.iter().copied().filter(|&index| reached[index]).collect();
        Self { nodes: self.nodes.clone(), live, statements }
    }

    /// For each node, whether it is one of `roots` or lies on the way to one.
    pub(super) fn reached(&self, roots: impl Iterator<Item = usize>) -> Vec<bool> {
        self.reached_through(roots, |_| true)
    }

    fn reached_by_gradients(&self) -> Vec<bool> {
        let passes = |node: &Node| node.layer().is_none_or(|layer| layer.op.passes_gradients());
        self.reached_through(self.losses().map(|(loss, _)| loss), passes)
    }

    fn reached_through(&self, roots: impl Iterator<Item = usize>, passes: fn(&Node) -> bool) -> Vec<bool> {
        let mut reached = vec![false; self.nodes.len()];
        roots.for_each(|root| reached[root] = true);
        for (index, node) in self.nodes().rev() {
            if reached[index] && passes(node) {
                node.arguments.nodes().for_each(|input| reached[input] = true);
            }
        }
        reached
    }
}

fn roots(statements: &Statements) -> impl Iterator<Item = usize> {
    let Statements { sample, outputs, objective, metrics, .. } = statements;
    let objective =
        objective.iter().flat_map(|objective| objective.losses.iter().chain([&objective.optimizer]));
    let others = sample.iter().map(|(label, _)| label).chain(metrics.iter().map(|(_, node)| node));
    outputs.iter().chain(objective).chain(others).copied()
}

fn columns(node: &Node) -> Vec<String> {
    ["column", "columns", "values"]
        .iter()
        .flat_map(|parameter| node.arguments.get(parameter).texts())
        .collect()
}
