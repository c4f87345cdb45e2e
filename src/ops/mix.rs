//! `mix(gate, [a, b, ...])`: the sum of the inputs, each times its item of the gate.

use super::prelude::*;
use crate::math::with_avx2;

pub(super) static CALL: Signature = Signature {
    name: "mix",
    parameters: &[Parameter::vectors("gate"), Parameter::vectors("inputs").count(Count::List)],
    build,
};

const GATE: usize = 0;

fn build(site: CallSite) -> Built {
    let (gate, experts) = (site.node("gate"), site.get("inputs").nodes());
    if site.width("gate") != experts.len() {
        let (count, sized) = (experts.len(), site.sized(gate));
        let example = format!("fc(x, size={count}, act=softmax)");
        return refuse(
            "gate",
            format!("mix needs a gate item for each of its {count} inputs, as from {example}, but {sized}"),
        );
    }
    let width = site.nodes[experts[0]].width();
    if let Some(&other) = experts.iter().find(|&&expert| site.nodes[expert].width() != width) {
        let (first, other) = (site.sized(experts[0]), site.sized(other));
        return refuse("inputs", format!("mix needs equal widths, but {first} and {other}"));
    }
    let inputs = [vec![gate], experts].concat();
    let are_probabilities = site.may_be_probabilities(&inputs);
    site.layer(Layer::new(width, inputs, Mix).probability_if(are_probabilities))
}

struct Mix;

impl Op for Mix {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        let width = layer.width();
        out.fill(0.0);
        for input in layer.inputs().skip(1) {
            let terms = shares(layer, input).zip(layer.input(input).chunks_exact(width));
            with_avx2(
                #[inline(always)]
                || {
                    for (out, (share, values)) in out.chunks_exact_mut(width).zip(terms) {
                        add_scaled(out, share, values);
                    }
                },
            );
        }
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        let width = layer.width();
        inputs.write(GATE, |to| {
            for (at, to) in rows_mut(to, layer.input_width(GATE)) {
                for (input, to) in (1..).zip(to) {
                    *to = dot(row(gradient, at, width), row(layer.input(input), at, width));
                }
            }
        });
        for input in layer.inputs().skip(1) {
            inputs.write(input, |to| {
                for ((at, to), share) in rows_mut(to, width).zip(shares(layer, input)) {
                    set_scaled(to, share, row(gradient, at, width));
                }
            });
        }
    }
}

/// Each row's item of the gate for one of the other inputs.
fn shares<'a>(layer: &LayerRows<'a>, input: usize) -> impl Iterator<Item = f32> + use<'a> {
    layer.input(GATE).chunks_exact(layer.input_width(GATE)).map(move |gate| gate[input - 1])
}
