//! Decides, once, which layers run and where each finds what it reads.

use std::collections::HashMap;
use std::ops::Range;

use super::plan::{
    LossTerm, MetricInputs, NetOutput, NetPlan, PlannedLayer, PlannedList, PlannedTable, PlannedTensor,
    Sharing,
};
use crate::math::{Activation, hash};
use crate::net::Graph;
use crate::ops::{
    self, GradientState, LayerPlan, NodeClass, Positions, TableInputs, ValueLayout, ValueSource,
};
use crate::store::Spec;

/// A value of a layer passes through memory, which takes as long as this many multiplications.
const VALUE_WORK: usize = 32;

impl NetPlan {
    pub fn new(graph: &Graph) -> Self {
        let spec = graph.spec(0);
        let planner = Planner::new(graph, &spec);
        let mut layers: Vec<PlannedLayer> =
            planner.running.iter().filter_map(|&node| planner.layer(node)).collect();
        planner.place_in_concats(&mut layers);
        plan_gradients(&mut layers);
        let tables = spec.tables.iter().enumerate().map(|(index, table)| {
            let reads_it =
                |&layer: &usize| layers[layer].plan.table.as_ref().is_some_and(|table| table.table == index);
            let readers = (0..layers.len()).filter(reads_it).collect();
            let counts_in_it =
                |it: &PlannedLayer| it.plan.frequencies.as_ref().is_some_and(|it| it.table == index);
            let counter = layers.iter().position(counts_in_it);
            PlannedTable { dim: table.dim, counts_keys: table.counts_ids(), readers, counter }
        });
        let losses = graph.losses().map(|(node, factor)| LossTerm {
            layer: planner.layer_index(node),
            factor,
            weight: weight_of(graph, node).map(|weight| planner.source(weight)),
        });
        let metrics = graph.metric_nodes().map(|(_, metric)| MetricInputs {
            kind: metric.kind,
            k: metric.k,
            score: planner.source(metric.score),
            width: graph.node(metric.score).width(),
            label: planner.source(metric.label),
            weight: metric.weight.map(|weight| planner.source(weight)),
            group: metric.group.map(|group| planner.input_places[group]),
            label_flags: [metric.score, metric.label].map(|node| graph.label_flags(node)).concat(),
        });
        let outputs = graph.output_nodes().iter().map(|&index| {
            let (node, source) = (graph.node(index), planner.source(index));
            NetOutput { source, width: node.width(), is_pair: node.call == "softmax" && node.width() == 2 }
        });
        let inputs = graph.nodes().map(|(_, node)| node);
        let inputs = inputs.filter(|node| {
            node.layer().is_none() && matches!(node.class(), NodeClass::Dense | NodeClass::Label)
        });
        let work = |PlannedLayer { op, plan, .. }: &PlannedLayer| {
            let weights: usize = plan.tensors.iter().map(|(_, range)| range.len()).sum();
            plan.width * VALUE_WORK + weights + op.table_work()
        };
        let work_over = |positions: Option<usize>| {
            layers.iter().filter(|it| it.plan.positions == positions).map(work).fold(1, usize::saturating_add)
        };
        let lists = planner.lists.iter().enumerate().map(|(index, &Positions { ids, last })| PlannedList {
            input: planner.input_places[ids],
            columns: graph.node(ids).width(),
            last,
            position_work: work_over(Some(index)),
        });
        Self {
            row_work: work_over(None),
            has_integer_layers: false,
            lists: lists.collect(),
            tensors: planner.tensors(&spec, &layers),
            tables: tables.collect(),
            losses: losses.collect(),
            metrics: metrics.collect(),
            outputs: outputs.collect(),
            inputs: inputs.map(|node| node.name.clone()).collect(),
            layers,
        }
    }
}

struct Planner<'a> {
    graph: &'a Graph,
    /// The layer nodes whose values are read, rising. An embedding that only `fm` uses is not among them.
    running: Vec<usize>,
    /// How often each node's values are read: by running layers, losses, metrics and outputs.
    reads: Vec<usize>,
    input_places: Vec<usize>,
    /// The distinct positions of the layers.
    lists: Vec<Positions>,
    tensors: Vec<Range<usize>>,
    tensor_indices: HashMap<&'a str, usize>,
    table_indices: HashMap<&'a str, usize>,
    /// For each table, its id inputs, rising.
    table_inputs: Vec<Vec<usize>>,
}

impl<'a> Planner<'a> {
    fn new(graph: &'a Graph, spec: &'a Spec) -> Self {
        let input_places = graph.input_places();
        let mut reads = vec![0; input_places.len()];
        let losses = graph.losses().flat_map(|(loss, _)| [Some(loss), weight_of(graph, loss)]);
        let metrics = graph
            .metric_nodes()
            .flat_map(|(_, metric)| [Some(metric.score), Some(metric.label), metric.weight]);
        for root in losses.chain(metrics).flatten().chain(graph.output_nodes().iter().copied()) {
            reads[root] += 1;
        }
        for (node, layer) in graph.layers().rev() {
            if reads[node] > 0 {
                layer.inputs.iter().for_each(|&input| reads[input] += 1);
            }
        }
        let tensors = spec.tensors.iter().scan(0, |end, tensor| {
            let start = *end;
            *end += tensor.len();
            Some(start..*end)
        });
        let mut lists: Vec<_> = graph.layers().filter_map(|(_, layer)| layer.positions).collect();
        lists.sort_unstable_by_key(|list| (list.ids, list.last));
        lists.dedup();
        Self {
            graph,
            lists,
            running: graph.layers().map(|(node, _)| node).filter(|&node| reads[node] > 0).collect(),
            reads,
            input_places,
            tensors: tensors.collect(),
            tensor_indices: spec.tensors.iter().map(|tensor| tensor.name.as_str()).zip(0..).collect(),
            table_indices: spec.tables.iter().map(|table| table.name.as_str()).zip(0..).collect(),
            table_inputs: graph.schema().tables,
        }
    }

    fn layer_index(&self, node: usize) -> usize {
        self.running.partition_point(|&earlier| earlier < node)
    }

    fn source(&self, node: usize) -> ValueSource {
        match self.graph.node(node).layer() {
            Some(_) => ValueSource::Layer(self.layer_index(node)),
            None => ValueSource::Numbers(self.input_places[node]),
        }
    }

    fn layer(&self, node: usize) -> Option<PlannedLayer> {
        let is_loss = self.graph.node(node).class() == NodeClass::Loss;
        let label_flags = if is_loss { self.graph.label_flags(node) } else { Vec::new() };
        let (index, is_frozen, node) =
            (self.layer_index(node), self.graph.is_frozen(node), self.graph.node(node));
        let layer = node.layer()?;
        let tensors = layer.tensors.iter().map(|tensor| self.tensor_indices[tensor.name.as_str()]);
        let plan = LayerPlan {
            index,
            width: layer.width,
            layout: ValueLayout { layer: index, stride: layer.width, first_column: 0 },
            inputs: layer
                .inputs
                .iter()
                .map(|&input| (self.source(input), self.graph.node(input).width()))
                .collect(),
            tensors: tensors.map(|index| (index, self.tensors[index].clone())).collect(),
            table: layer.table.as_ref().map(|used| self.table_inputs(used)),
            frequencies: layer.frequencies.as_ref().map(|used| self.table_inputs(used)),
            positions: self.lists.iter().position(|&list| Some(list) == layer.positions),
            is_sequence: layer.is_sequence(),
            label_flags,
            seed: hash::space(&node.name),
            is_frozen,
        };
        Some(PlannedLayer {
            name: node.name.clone(),
            op: layer.op.clone(),
            plan,
            gradient: GradientState::default(),
            sharing: Sharing::None,
        })
    }

    /// Lets a layer that only a concatenation reads write into that, which spares a copy each way.
    fn place_in_concats(&self, layers: &mut [PlannedLayer]) {
        for concat in 0..layers.len() {
            let (earlier, [PlannedLayer { op, plan, .. }, ..]) = layers.split_at_mut(concat) else {
                continue;
            };
            let mut place = plan.layout;
            for &(source, width) in plan.inputs.iter().filter(|_| op.joins()) {
                if let ValueSource::Layer(input) = source
                    && self.reads[self.running[input]] == 1
                    && earlier[input].op.can_fill_columns()
                {
                    earlier[input].plan.layout = place;
                }
                place.first_column += width;
            }
        }
    }

    fn tensors(&self, spec: &Spec, layers: &[PlannedLayer]) -> Vec<PlannedTensor> {
        let unused = |range: &Range<usize>| PlannedTensor {
            range: range.clone(),
            matrix: None,
            needs_transpose: false,
            users: Vec::new(),
        };
        let mut tensors: Vec<_> = self.tensors.iter().map(unused).collect();
        let needs_gradient = |&(source, _): &(ValueSource, usize)| matches!(source, ValueSource::Layer(input) if layers[input].gradient.is_needed);
        for PlannedLayer { op, plan, .. } in layers.iter().rev() {
            for (number, &(index, _)) in plan.tensors.iter().enumerate() {
                let tensor = &mut tensors[index];
                tensor.matrix = spec.tensors[index].shape[..].try_into().ok();
                tensor.needs_transpose |= op.is_recurrent() || plan.inputs.iter().any(needs_gradient);
                tensor.users.extend((!plan.is_frozen).then_some((plan.index, number)));
            }
        }
        tensors
    }

    fn table_inputs(&self, used: &ops::TableUse) -> TableInputs {
        let table = self.table_indices[used.table.name.as_str()];
        let ids = used.ids.iter().scan(0, |end, &node| {
            let (input, start) = (self.input_places[node], *end);
            *end += self.graph.node(node).width();
            Some((input, self.table_inputs[table].partition_point(|&earlier| earlier < input), start..*end))
        });
        TableInputs { table, mean: used.mean, ids: ids.collect() }
    }
}

fn weight_of(graph: &Graph, loss: usize) -> Option<usize> {
    graph.node(loss).arguments.get("weight").node()
}

/// Which layers need a gradient, and whose activation can be left to their one reader.
fn plan_gradients(layers: &mut [PlannedLayer]) {
    let (mut learns, mut readers) = (Vec::new(), vec![0; layers.len()]);
    for PlannedLayer { op, plan, .. } in &*layers {
        let mut has_weights = !plan.is_frozen && (!plan.tensors.is_empty() || plan.table.is_some());
        for &(source, _) in &plan.inputs {
            if let ValueSource::Layer(input) = source {
                has_weights |= learns[input] && op.passes_gradients();
                readers[input] += 1;
            }
        }
        learns.push(has_weights);
    }
    for ((PlannedLayer { op, plan, gradient, .. }, learns), readers) in
        layers.iter_mut().zip(learns).zip(readers)
    {
        gradient.is_needed = learns && plan.layout.layer == plan.index;
        gradient.activation = Some(op.activation()).filter(|&it| readers == 1 && it != Activation::None);
    }
}
