//! Decides, once, which layers run and where each finds what it reads.

use std::collections::HashMap;
use std::ops::Range;

use super::observe::{Loss, Reading};
use super::sparse::TableGradient;
use super::{Engine, Layer, Output};
use crate::math::{Activation, Precision, hash};
use crate::net::Graph;
use crate::ops::{self, Buffer, Gradient, Mode, NodeClass, Place, Source, TableWire, Wiring};
use crate::store::Spec;

pub(super) fn engine(graph: &Graph, precision: Precision) -> Engine {
    let spec = graph.spec(0);
    let plan = Plan::new(graph, &spec);
    let mut layers: Vec<Layer> = plan.running.iter().filter_map(|&node| plan.layer(node)).collect();
    plan.lodge(&mut layers);
    let tables = spec.tables.iter().enumerate().map(|(index, table)| {
        let reads_it =
            |&layer: &usize| layers[layer].wiring.table.as_ref().is_some_and(|wire| wire.table == index);
        TableGradient::new(table, (0..layers.len()).filter(reads_it).collect())
    });
    let losses = graph.losses().map(|(node, factor)| Loss {
        layer: plan.layer_index(node),
        factor,
        weight: weight_of(graph, node).map(|weight| plan.source(weight)),
    });
    let readings = graph.metric_nodes().map(|(_, metric)| Reading {
        kind: metric.kind,
        score: plan.source(metric.score),
        width: graph.node(metric.score).width(),
        label: plan.source(metric.label),
        weight: metric.weight.map(|weight| plan.source(weight)),
        group: metric.group.map(|group| plan.input_places[group]),
    });
    let outputs = graph.output_nodes().iter().map(|&index| {
        let (node, source) = (graph.node(index), plan.source(index));
        Output {
            source,
            width: node.width(),
            is_pair: node.is_softmax() && node.width() == 2,
            copy: Vec::new(),
        }
    });
    let inputs = graph.nodes().map(|(_, node)| node);
    let inputs = inputs
        .filter(|node| node.layer().is_none() && matches!(node.class(), NodeClass::Dense | NodeClass::Label));
    Engine {
        precision,
        mode: Mode::Score,
        values: layers.iter().map(|_| Buffer::default()).collect(),
        gradients: gradients(&layers),
        written_tensors: vec![false; spec.tensors.len()],
        tables: tables.collect(),
        losses: losses.collect(),
        readings: readings.collect(),
        outputs: outputs.collect(),
        inputs: inputs.map(|node| node.name.clone()).collect(),
        spare: Vec::new(),
        scratch: Default::default(),
        tensors: plan.tensors,
        layers,
    }
}

struct Plan<'a> {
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

impl<'a> Plan<'a> {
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

    fn source(&self, node: usize) -> Source {
        match self.graph.node(node).layer() {
            Some(_) => Source::Layer(self.layer_index(node)),
            None => Source::Numbers(self.input_places[node]),
        }
    }

    fn layer(&self, node: usize) -> Option<Layer> {
        let (index, node) = (self.layer_index(node), self.graph.node(node));
        let layer = node.layer()?;
        let tensors = layer.tensors.iter().map(|tensor| self.tensor_indices[tensor.name.as_str()]);
        let wiring = Wiring {
            width: layer.width,
            place: Place { layer: index, stride: layer.width, first_column: 0 },
            inputs: layer
                .inputs
                .iter()
                .map(|&input| (self.source(input), self.graph.node(input).width()))
                .collect(),
            tensors: tensors.map(|index| (index, self.tensors[index].clone())).collect(),
            table: layer.table.as_ref().map(|used| self.table_wire(used)),
            stream: hash::space(&node.name),
        };
        Some(Layer { name: node.name.clone(), op: layer.op(), wiring })
    }

    /// Lets a layer that only a concatenation reads write into that, which spares a copy each way.
    fn lodge(&self, layers: &mut [Layer]) {
        for host in 0..layers.len() {
            let (earlier, [Layer { op, wiring, .. }, ..]) = layers.split_at_mut(host) else { continue };
            let mut place = wiring.place;
            for &(source, width) in wiring.inputs.iter().filter(|_| op.joins()) {
                if let Source::Layer(input) = source
                    && self.reads[self.running[input]] == 1
                    && earlier[input].op.can_lodge()
                {
                    earlier[input].wiring.place = place;
                }
                place.first_column += width;
            }
        }
    }

    fn table_wire(&self, used: &ops::TableUse) -> TableWire {
        let table = self.table_indices[used.table.name.as_str()];
        let ids = used.ids.iter().scan(0, |end, &node| {
            let (input, start) = (self.input_places[node], *end);
            *end += self.graph.node(node).width();
            Some((input, self.table_inputs[table].partition_point(|&earlier| earlier < input), start..*end))
        });
        TableWire { table, mean: used.mean, ids: ids.collect() }
    }
}

fn weight_of(graph: &Graph, loss: usize) -> Option<usize> {
    graph.node(loss).arguments.get("weight").node()
}

/// Which layers need a gradient, and whose activation can be left to their one reader.
fn gradients(layers: &[Layer]) -> Vec<Gradient> {
    let mut gradients: Vec<Gradient> = Vec::new();
    let mut readers = vec![0; layers.len()];
    for Layer { wiring, .. } in layers {
        let mut is_needed = !wiring.tensors.is_empty() || wiring.table.is_some();
        for &(source, _) in &wiring.inputs {
            if let Source::Layer(input) = source {
                is_needed |= gradients[input].is_needed;
                readers[input] += 1;
            }
        }
        gradients.push(Gradient { is_needed, ..Gradient::default() });
    }
    for (index, ((gradient, layer), readers)) in gradients.iter_mut().zip(layers).zip(readers).enumerate() {
        gradient.is_needed &= layer.wiring.place.layer == index;
        let activation = layer.op.activation();
        gradient.activation = (readers == 1 && activation != Activation::None).then_some(activation);
    }
    gradients
}
