//! Decides, once, which layers run and where each finds what it reads.

use std::collections::HashMap;
use std::ops::Range;

use super::layers::{Engine, LossTerm, MetricInputs, NetOutput, PlannedLayer};
use super::sparse::TableGradient;
use crate::math::{Activation, AlignedFloats, Precision, hash};
use crate::net::Graph;
use crate::ops::{self, LayerGradient, LayerPlan, Mode, NodeClass, TableInputs, ValueLayout, ValueSource};
use crate::store::Spec;

impl Engine {
    /// Batches must be read with `graph.schema()`, and weights laid out as `graph.spec()`.
    pub fn new(graph: &Graph, precision: Precision) -> Self {
        let spec = graph.spec(0);
        let planner = Planner::new(graph, &spec);
        let mut layers: Vec<PlannedLayer> =
            planner.running.iter().filter_map(|&node| planner.layer(node)).collect();
        planner.place_in_concats(&mut layers);
        let tables = spec.tables.iter().enumerate().map(|(index, table)| {
            let reads_it =
                |&layer: &usize| layers[layer].plan.table.as_ref().is_some_and(|table| table.table == index);
            TableGradient::new(table, (0..layers.len()).filter(reads_it).collect())
        });
        let losses = graph.losses().map(|(node, factor)| LossTerm {
            layer: planner.layer_index(node),
            factor,
            weight: weight_of(graph, node).map(|weight| planner.source(weight)),
        });
        let metrics = graph.metric_nodes().map(|(_, metric)| MetricInputs {
            kind: metric.kind,
            score: planner.source(metric.score),
            width: graph.node(metric.score).width(),
            label: planner.source(metric.label),
            weight: metric.weight.map(|weight| planner.source(weight)),
            group: metric.group.map(|group| planner.input_places[group]),
        });
        let outputs = graph.output_nodes().iter().map(|&index| {
            let (node, source) = (graph.node(index), planner.source(index));
            NetOutput {
                source,
                width: node.width(),
                is_pair: node.call == "softmax" && node.width() == 2,
                copy: Vec::new(),
            }
        });
        let inputs = graph.nodes().map(|(_, node)| node);
        let inputs = inputs.filter(|node| {
            node.layer().is_none() && matches!(node.class(), NodeClass::Dense | NodeClass::Label)
        });
        Engine {
            precision,
            mode: Mode::Score,
            values: layers.iter().map(|_| AlignedFloats::default()).collect(),
            gradients: gradients(&layers),
            written_tensors: vec![false; spec.tensors.len()],
            tables: tables.collect(),
            losses: losses.collect(),
            metrics: metrics.collect(),
            outputs: outputs.collect(),
            inputs: inputs.map(|node| node.name.clone()).collect(),
            spare: Vec::new(),
            scratch: Default::default(),
            tensors: planner.tensors,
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
        Self {
            graph,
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
        let (index, node) = (self.layer_index(node), self.graph.node(node));
        let layer = node.layer()?;
        let tensors = layer.tensors.iter().map(|tensor| self.tensor_indices[tensor.name.as_str()]);
        let plan = LayerPlan {
            width: layer.width,
            layout: ValueLayout { layer: index, stride: layer.width, first_column: 0 },
            inputs: layer
                .inputs
                .iter()
                .map(|&input| (self.source(input), self.graph.node(input).width()))
                .collect(),
            tensors: tensors.map(|index| (index, self.tensors[index].clone())).collect(),
            table: layer.table.as_ref().map(|used| self.table_inputs(used)),
            seed: hash::space(&node.name),
        };
        Some(PlannedLayer { name: node.name.clone(), op: layer.op(), plan })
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
fn gradients(layers: &[PlannedLayer]) -> Vec<LayerGradient> {
    let mut gradients: Vec<LayerGradient> = Vec::new();
    let mut readers = vec![0; layers.len()];
    for PlannedLayer { plan, .. } in layers {
        let mut is_needed = !plan.tensors.is_empty() || plan.table.is_some();
        for &(source, _) in &plan.inputs {
            if let ValueSource::Layer(input) = source {
                is_needed |= gradients[input].is_needed;
                readers[input] += 1;
            }
        }
        gradients.push(LayerGradient { is_needed, ..LayerGradient::default() });
    }
    for (index, ((gradient, layer), readers)) in gradients.iter_mut().zip(layers).zip(readers).enumerate() {
        gradient.is_needed &= layer.plan.layout.layer == index;
        let activation = layer.op.activation();
        gradient.activation = (readers == 1 && activation != Activation::None).then_some(activation);
    }
    gradients
}
