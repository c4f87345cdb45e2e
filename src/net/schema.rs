//! What a net asks of the reader, and the rules by which it wants cells read.

use super::graph::{Graph, Statements};
use crate::data::{
    IdInput, Label, LabelRole, NumberInput, NumberStyle, Reading, RowSampling, Schema, SequenceLists,
    WeightInput,
};
use crate::ops::{Node, NodeClass, NodeKind, Value};

impl Graph {
    /// For each input node, its index among the schema's number inputs or id inputs.
    pub fn input_places(&self) -> Vec<usize> {
        let mut places = vec![0; self.nodes.len()];
        let (mut numbers, mut ids) = (0, 0);
        for (index, node) in self.nodes() {
            let count = match node.kind {
                NodeKind::Numbers(_) => &mut numbers,
                NodeKind::Ids(_) => &mut ids,
                _ => continue,
            };
            places[index] = *count;
            *count += 1;
        }
        places
    }

    pub fn schema(&self) -> Schema {
        let Statements { data, layout, sample, .. } = &self.statements;
        let places = self.input_places();
        let mut schema = Schema {
            layout: layout.clone(),
            sample: sample
                .map(|(label, keep_negatives)| RowSampling { label: places[label], keep_negatives }),
            group: self.ranked_group().map(|group| places[group]),
            label_columns: data.as_ref().map(|data| data.get("labels").texts()).unwrap_or_default(),
            weights: self.weight_inputs(&places),
            sequences: self.sequence_lists(&places),
            keeps_empty_rows: self.statements.objective.is_none(),
            ..Schema::default()
        };
        for (index, node) in self.nodes() {
            match &node.kind {
                NodeKind::Numbers(NumberInput::Label(label)) if self.takes_rates(index, label) => {
                    schema.numbers.push(NumberInput::Label(Label { role: LabelRole::Rate, ..label.clone() }));
                }
                NodeKind::Numbers(NumberInput::Label(label)) if self.holds_grades(index, label) => {
                    schema
                        .numbers
                        .push(NumberInput::Label(Label { role: LabelRole::Grade, ..label.clone() }));
                }
                NodeKind::Numbers(input) => schema.numbers.push(input.clone()),
                NodeKind::Ids(ids) => schema.ids.push(match ids.input {
                    IdInput::Cross(a, b) => IdInput::Cross(places[a], places[b]),
                    ref input => input.clone(),
                }),
                _ => {}
            }
        }
        let flag =
            |(_, label): (_, &Label)| NumberInput::Label(Label { role: LabelRole::Flag, ..label.clone() });
        schema.numbers.extend(self.optional_labels().map(flag));
        let inputs = |(_, ids): (_, Vec<usize>)| ids.into_iter().map(|node| places[node]).collect();
        schema.tables = self.tables().into_values().map(inputs).collect();
        schema
    }

    /// The labels with `missing=skip`. After all other number inputs, a flag for each tells the rows that have it.
    fn optional_labels(&self) -> impl Iterator<Item = (usize, &Label)> {
        self.nodes().filter_map(|(index, node)| match &node.kind {
            NodeKind::Numbers(NumberInput::Label(label)) if label.may_be_missing => Some((index, label)),
            _ => None,
        })
    }

    /// The number inputs that are the flags of those labels that a node is computed from.
    pub fn label_flags(&self, node: usize) -> Vec<usize> {
        if self.optional_labels().next().is_none() {
            return Vec::new();
        }
        let reached = self.reached([node].into_iter());
        let first = self.nodes().filter(|(_, node)| matches!(node.kind, NodeKind::Numbers(_))).count();
        self.optional_labels()
            .zip(first..)
            .filter(|((label, _), _)| reached[*label])
            .map(|(_, flag)| flag)
            .collect()
    }

    /// The id input by which `rank_loss` groups rows.
    fn ranked_group(&self) -> Option<usize> {
        self.nodes().find(|(_, node)| node.call == "rank_loss")?.1.arguments.get("group").node()
    }

    fn holds_grades(&self, node: usize, label: &Label) -> bool {
        let ranks =
            |it: &Node| matches!(it.call, "rank_loss" | "ndcg") && it.arguments.get("y").node() == Some(node);
        label.role == LabelRole::Real && self.readers(node).any(ranks)
    }

    /// The calls that read a node.
    fn readers(&self, read: usize) -> impl Iterator<Item = &Node> + Clone {
        self.nodes()
            .map(|(_, node)| node)
            .filter(move |node| node.arguments.nodes().any(|input| input == read))
    }

    fn sequence_lists(&self, places: &[usize]) -> SequenceLists {
        let mut lists = SequenceLists::default();
        for (index, _) in self.layers().filter(|(_, layer)| layer.positions.is_some()) {
            let list = |read: usize| match &self.nodes[read].kind {
                NodeKind::Ids(_) => Some(places[read]),
                _ => self.nodes[read].positions().map(|positions| places[positions.ids]),
            };
            lists.equally_long.push(self.nodes[index].arguments.nodes().filter_map(list).collect());
        }
        lists.equally_long.iter_mut().for_each(Vec::dedup);
        lists.equally_long.sort_unstable();
        lists.equally_long.dedup();
        if lists.equally_long.is_empty() {
            return lists;
        }
        for (ids, _) in self.nodes().filter(|(_, node)| node.class() == NodeClass::Ids) {
            let lasts: Option<Vec<_>> = self.readers(ids).map(|node| Some(node.positions()?.last)).collect();
            lists.shortened.extend(lasts.into_iter().flatten().max().map(|last| (places[ids], last)));
        }
        lists
    }

    fn weight_inputs(&self, places: &[usize]) -> Vec<WeightInput> {
        let weight = |node: &Node| node.arguments.get("weight").node();
        let mut weights: Vec<usize> = self.nodes().filter_map(|(_, node)| weight(node)).collect();
        weights.sort_unstable();
        weights.dedup();
        weights.retain(|&node| matches!(self.nodes[node].kind, NodeKind::Numbers(NumberInput::Numbers(_))));
        let input = |read: usize| {
            let uses = |node: &Node| node.arguments.nodes().filter(|&input| input == read).count();
            let is_feature = self.readers(read).any(|node| weight(node) != Some(read) || uses(node) > 1);
            WeightInput { input: places[read], is_feature }
        };
        weights.into_iter().map(input).collect()
    }

    /// Whether a label may lie between 0 and 1, since no loss needs it to be one of them.
    fn takes_rates(&self, node: usize, label: &Label) -> bool {
        let mut losses = self.readers(node).filter(|it| it.class() == NodeClass::Loss).map(|it| it.call);
        label.role == LabelRole::Binary
            && self.number_style().reading != Reading::First
            && losses.clone().any(|name| name == "log_loss")
            && losses.all(|name| matches!(name, "log_loss" | "square_error" | "rank_loss"))
    }

    pub fn number_style(&self) -> NumberStyle {
        self.statements.layout.number_style()
    }

    /// Settles the reading, which is `unnamed` unless `data(...)` names one.
    pub(super) fn with_reading(mut self, unnamed: Reading) -> Self {
        let Statements { data: Some(data), layout, .. } = &mut self.statements else { return self };
        layout.reading = match data.get("reading").whole() {
            None => unnamed,
            Some(1) => Reading::First,
            Some(_) => Reading::Second,
        };
        // The first goes unnamed, so that its nets keep their text, and with that their jobs' identity.
        let is_named = layout.reading != Reading::First;
        data.set("reading", if is_named { Value::Whole(layout.reading as u64) } else { Value::Absent });
        self
    }

    /// Whether `data(...)` says nothing of the marks in numbers.
    pub fn lacks_number_marks(&self) -> bool {
        let data = self.statements.data.as_ref();
        data.is_some_and(|data| ["decimal", "thousands"].iter().all(|name| *data.get(name) == Value::Absent))
    }

    /// Writes the marks of numbers into `data(...)`.
    pub fn with_number_marks(mut self, style: NumberStyle) -> Self {
        let Statements { data: Some(data), layout, .. } = &mut self.statements else { return self };
        (layout.decimal_comma, layout.has_thousands) = (style.decimal_comma, style.has_thousands);
        let text = |mark: Option<char>| mark.map_or(Value::Absent, |mark| Value::Text(mark.into()));
        data.set("decimal", text(style.decimal_comma.then_some(',')));
        data.set("thousands", text(style.thousands_mark()));
        self
    }
}
