//! `interact(a, b, ...)`: the inner product of each pair of vectors. An embedding is one vector for each column.

use super::embedding;
use super::prelude::*;
use super::site::checked_width;
use crate::math::{Pairs, copy_row};

pub(super) static CALL: Signature =
    Signature { name: "interact", parameters: &[Parameter::dense("inputs").count(Count::Variadic)], build };

fn build(site: CallSite) -> Built {
    let inputs = site.get("inputs").nodes();
    let dim_of = |input: usize| {
        let node = &site.nodes[input];
        let table =
            node.layer().and_then(|layer| layer.table.as_ref()).filter(|_| node.call == embedding::CALL.name);
        table.map_or(node.width(), |used| used.table.dim)
    };
    let dim = dim_of(inputs[0]);
    if let Some(&other) = inputs.iter().find(|&&input| dim_of(input) != dim) {
        let (first, name, length) = (&site.nodes[inputs[0]].name, &site.nodes[other].name, dim_of(other));
        let problem = format!("those of `{first}` have {dim} items and those of `{name}` {length}");
        return refuse(
            "inputs",
            format!("interact needs equally long vectors, but {problem}; an fc(...) changes a length"),
        );
    }
    let pairs = Pairs { count: site.total_width("inputs", 1)? / dim, dim };
    if pairs.count < 2 {
        return refuse(
            "inputs",
            "interact needs two vectors or more; only an embedding counts as one for each column",
        );
    }
    site.layer(Layer::new(checked_width(pairs.products(), 1)?, inputs, Interact(pairs)))
}

struct Interact(Pairs);

impl Op for Interact {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], saved: &mut [f32]) {
        let mut start = 0;
        for input in layer.inputs() {
            let width = layer.input_width(input);
            for (at, saved) in rows_mut(saved, self.saved_width(0)) {
                copy_row(row(layer.input(input), at, width), &mut saved[start..][..width]);
            }
            start += width;
        }
        self.0.multiply(saved, out);
    }

    fn backward(
        &self,
        layer: &LayerRows,
        gradient: &mut [f32],
        saved: &mut [f32],
        inputs: &mut InputGradients,
    ) {
        self.0.derive(gradient, saved);
        let mut start = 0;
        for input in layer.inputs() {
            let width = layer.input_width(input);
            inputs.write(input, |to| {
                for (at, to) in rows_mut(to, width) {
                    copy_row(&row(saved, at, self.saved_width(0))[start..][..width], to);
                }
            });
            start += width;
        }
    }

    /// The vectors side by side, which `backward` turns into their gradients.
    fn saved_width(&self, _: usize) -> usize {
        self.0.count * self.0.dim
    }
}
