//! `self_attention(seq, heads=, causal=)`: scaled dot-product attention among a row's positions, each of which
//! holds its query, key and value side by side.

use std::ops::Range;

use super::prelude::*;
use super::softmax::{derive_shares, to_shares};
use crate::math::gemm::Matrix;
use crate::math::row_products::{add_outer, dot_each, weigh};

pub(super) static CALL: Signature = Signature {
    name: "self_attention",
    parameters: &[Parameter::sequence("seq"), HEADS, Parameter::flag("causal")],
    build,
};

pub(super) const HEADS: Parameter = Parameter::width("heads").or(Fallback::Whole(1));

const QUERY: usize = 0;
const KEY: usize = 1;
const VALUE: usize = 2;

fn build(site: CallSite) -> Built {
    let (seq, heads) = (site.node("seq"), site.size("heads"));
    if !site.width("seq").is_multiple_of(3 * heads) {
        let needed = format!("a query, a key and a value of one size for each of {heads} heads");
        return refuse("seq", format!("a position must hold {needed}, but {}", site.sized(seq)));
    }
    let (width, is_causal) = (site.width("seq") / 3, site.flag("causal"));
    let op =
        SelfAttention { heads, size: width / heads, scale: (heads as f32 / width as f32).sqrt(), is_causal };
    site.layer(Layer::new(width, vec![seq], op))
}

struct SelfAttention {
    heads: usize,
    /// That of one head's query.
    size: usize,
    scale: f32,
    is_causal: bool,
}

/// One head at one position.
struct Query {
    head: usize,
    position: usize,
    /// The positions that it attends to.
    seen: Range<usize>,
}

impl Op for SelfAttention {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        let (x, mut shares) = (layer.input_matrix(0), Vec::new());
        self.for_each_query(layer, |query| {
            self.shares(x, &query, &mut shares);
            let out = &mut out[query.position * layer.width() + query.head * self.size..][..self.size];
            weigh(self.part(x, VALUE, &query).rows(query.seen), &shares, out);
        });
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        let (x, stride) = (layer.input_matrix(0), layer.input_width(0));
        let (mut shares, mut logits) = (Vec::new(), Vec::new());
        inputs.write(0, |to| {
            to.fill(0.0);
            self.for_each_query(layer, |query| {
                // Worked out again, since to keep them would take memory for the square of a row's positions.
                self.shares(x, &query, &mut shares);
                let Query { head, position, ref seen } = query;
                let gradient = &gradient[position * layer.width() + head * self.size..][..self.size];
                logits.resize(seen.len(), 0.0);
                dot_each(self.part(x, VALUE, &query).rows(seen.clone()), gradient, &mut logits);
                derive_shares(&shares, self.scale, &mut logits);
                let start = |part, position: usize| position * stride + self.first_column(part, head);
                let of_query = &mut to[start(QUERY, position)..][..self.size];
                weigh(self.part(x, KEY, &query).rows(seen.clone()), &logits, of_query);
                let own = self.part(x, QUERY, &query).row(position);
                add_outer(&logits, own, &mut to[start(KEY, seen.start)..], stride);
                add_outer(&shares, gradient, &mut to[start(VALUE, seen.start)..], stride);
            });
        });
    }
}

impl SelfAttention {
    fn for_each_query(&self, layer: &LayerRows, mut visit: impl FnMut(Query)) {
        for positions in layer.sequences() {
            for head in 0..self.heads {
                for position in positions.clone() {
                    let end = if self.is_causal { position + 1 } else { positions.end };
                    visit(Query { head, position, seen: positions.start..end });
                }
            }
        }
    }

    fn first_column(&self, part: usize, head: usize) -> usize {
        (part * self.heads + head) * self.size
    }

    /// The queries, keys or values of the query's head, at all positions.
    fn part<'a>(&self, x: Matrix<'a>, part: usize, query: &Query) -> Matrix<'a> {
        let first = self.first_column(part, query.head);
        x.columns(first..first + self.size)
    }

    /// How much the query attends to each position that it sees.
    fn shares(&self, x: Matrix, query: &Query, shares: &mut Vec<f32>) {
        shares.resize(query.seen.len(), 0.0);
        let keys = self.part(x, KEY, query).rows(query.seen.clone());
        dot_each(keys, self.part(x, QUERY, query).row(query.position), shares);
        to_shares(shares, self.scale);
    }
}
