//! `--allow-new`: where the weights of a layer go when it has more inputs than before.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use crate::file::{Array, Block};
use crate::net::Graph;
use crate::store::Init;

/// These give one number for each of their input's, in its place.
const IN_PLACE_CALLS: [&str; 3] = ["dropout", "layer_norm", "batch_norm"];

/// A tensor that has a row for each input of its layer, and gains rows.
pub(super) struct Widening {
    /// Each run of the old weights, with its start among the new.
    moves: Vec<(Range<usize>, usize)>,
    /// The new weights that start at zero, so that the layer gives what it gave before.
    pub zeros: Vec<Range<usize>>,
    /// Whether the old inputs were not all found again, and are taken to be the first.
    pub is_guessed: bool,
}

/// Some adjacent inputs of a layer.
struct Segment {
    /// Where they come from. It is the same in both nets.
    origin: String,
    width: usize,
    /// Zero weights on inputs that start at zero would keep both from ever learning.
    starts_at_zero: bool,
}

impl Widening {
    /// None unless `wider` is `stored` with more inputs.
    pub fn find(old: &Graph, new: &Graph, stored: &Array, wider: &Array) -> Option<Self> {
        let (&[old_rows, ref rest @ ..], &[new_rows, ref new_rest @ ..]) =
            (&stored.shape[..], &wider.shape[..])
        else {
            return None;
        };
        if new_rows <= old_rows || rest != new_rest {
            return None;
        }
        let (before, now) = (segments(old, input_of(old, stored)?), segments(new, input_of(new, wider)?));
        let row_len: usize = rest.iter().product();
        let mut unplaced: HashMap<(&str, usize), VecDeque<Range<usize>>> = HashMap::new();
        for (segment, weights) in with_weights(&before, row_len) {
            unplaced.entry((&segment.origin, segment.width)).or_default().push_back(weights);
        }
        let mut widening = Self { moves: Vec::new(), zeros: Vec::new(), is_guessed: false };
        for (segment, weights) in with_weights(&now, row_len) {
            match unplaced.get_mut(&(&*segment.origin, segment.width)).and_then(VecDeque::pop_front) {
                Some(old) => widening.add_move(old, weights.start),
                None if segment.starts_at_zero => {}
                None => widening.zeros.push(weights),
            }
        }
        if unplaced.values().any(|left| !left.is_empty()) {
            let (kept, added) = (0..stored.tensor_len(), stored.tensor_len()..wider.tensor_len());
            widening = Self { moves: vec![(kept, 0)], zeros: vec![added], is_guessed: true };
        }
        // A norm's new gains and statistics keep their first values.
        widening.zeros.retain(|_| !rest.is_empty());
        Some(widening)
    }

    fn add_move(&mut self, old: Range<usize>, start: usize) {
        match self.moves.last_mut() {
            Some((last, to)) if last.end == old.start && *to + last.len() == start => last.end = old.end,
            _ => self.moves.push((old, start)),
        }
    }

    /// The parts of a block of the old tensor, each in its new place.
    pub fn place(&self, block: &Block) -> Vec<Block> {
        let part = |(old, start): &(Range<usize>, usize)| {
            let shared = old.start.max(block.start)..old.end.min(block.start + block.items());
            (!shared.is_empty()).then(|| {
                let mut part = Block::empty(block.array, start + shared.start - old.start);
                part.extend(block, shared.start - block.start..shared.end - block.start);
                part
            })
        };
        self.moves.iter().filter_map(part).collect()
    }
}

/// The node whose values the tensor has a row for.
fn input_of(graph: &Graph, tensor: &Array) -> Option<usize> {
    let (node, layer) =
        graph.layers().find(|(_, layer)| layer.tensors.iter().any(|it| it.name == tensor.name))?;
    let call = graph.node(node).call;
    let is_by_input = if call == "fc" { tensor.shape.len() == 2 } else { IN_PLACE_CALLS.contains(&call) };
    is_by_input.then(|| layer.inputs[0])
}

fn with_weights(segments: &[Segment], row_len: usize) -> impl Iterator<Item = (&Segment, Range<usize>)> {
    segments.iter().scan(0, move |end, segment| {
        let start = *end;
        *end += segment.width * row_len;
        Some((segment, start..*end))
    })
}

/// A node's values, by the columns and layers that they come from.
fn segments(graph: &Graph, node: usize) -> Vec<Segment> {
    let (id_columns, mut pending, mut segments) = (graph.id_columns(), vec![node], Vec::new());
    while let Some(node) = pending.pop().map(|index| graph.node(index)) {
        let table = node.layer().and_then(|layer| layer.table.as_ref());
        let origins: Vec<String> = match (node.call, node.layer(), table) {
            (call, Some(layer), _) if call == "concat" || IN_PLACE_CALLS.contains(&call) => {
                pending.extend(layer.inputs.iter().rev());
                continue;
            }
            ("embedding", _, Some(used)) => {
                let columns = used.ids.iter().flat_map(|ids| &id_columns[ids]);
                columns.map(|column| format!("{:?} in {:?}", column.name, used.table.name)).collect()
            }
            ("numbers", ..) => {
                node.arguments.get("columns").texts().iter().map(|it| format!("{it:?}")).collect()
            }
            _ => vec![node.name.clone()],
        };
        let (width, starts_at_zero) =
            (node.width() / origins.len(), table.is_some_and(|used| used.table.init == Init::Constant(0.0)));
        segments.extend(origins.into_iter().map(|origin| Segment { origin, width, starts_at_zero }));
    }
    segments
}
