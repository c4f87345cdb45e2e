//! `repeat(x, seq)`: a row's vector at each of its positions in `seq`.

use super::prelude::*;
use super::site::{Nodes, Problem};
use crate::math::copy_row;

pub(super) static CALL: Signature =
    Signature { name: "repeat", parameters: &[Parameter::dense("x"), Parameter::sequence("seq")], build };

fn build(site: CallSite) -> Built {
    let layer =
        Layer::new(site.width("x"), vec![site.node("x")], Repeat).with_positions(site.positions("seq"));
    site.layer(layer)
}

/// Checks that the sequences among the arguments of the call `name` fit together. Where the call works on
/// each position, it repeats the vectors that stand beside them.
pub(crate) fn match_sequences(
    nodes: &mut Nodes,
    name: &str,
    mut arguments: Arguments,
) -> Result<Arguments, Problem> {
    let Some((seq, first)) = arguments.nodes().find_map(|node| Some((node, nodes[node].positions()?))) else {
        return Ok(arguments);
    };
    for (parameter, value) in arguments.parameters.iter().zip(&mut arguments.values) {
        let items = if let Value::List(items) = value { items } else { std::slice::from_mut(value) };
        for item in items {
            let Value::Node(node) = item else { continue };
            match nodes[*node].positions() {
                Some(other) if other.last != first.last => {
                    let [a, b] = [seq, *node].map(|node| &nodes[node].name);
                    let problem =
                        format!("`{a}` has up to {} positions and `{b}` {}", first.last, other.last);
                    return refuse(
                        parameter.name,
                        format!("{problem}; sequences that meet need the same last="),
                    );
                }
                None if matches!(parameter.kind, ArgumentKind::Node(NodeClass::Vectors)) => {
                    let values = vec![Value::Node(*node), Value::Node(seq)];
                    let name = nodes.fresh_name(&format!("{name}.repeat"));
                    *node = nodes.add(name, &CALL, Arguments { parameters: CALL.parameters, values })?;
                }
                _ => {}
            }
        }
    }
    Ok(arguments)
}

struct Repeat;

impl Op for Repeat {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        let width = layer.width();
        for (x, positions) in layer.input(0).chunks_exact(width).zip(layer.sequences()) {
            run_mut(out, &positions, width).chunks_exact_mut(width).for_each(|out| copy_row(x, out));
        }
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        let width = layer.width();
        inputs.write(0, |to| {
            for (to, positions) in to.chunks_exact_mut(width).zip(layer.sequences()) {
                sum_of_rows(run(gradient, &positions, width), to);
            }
        });
    }
}
