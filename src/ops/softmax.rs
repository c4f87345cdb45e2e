//! `softmax(x)`: each row's exponentials, scaled to add up to 1.

use super::prelude::*;
use crate::math::exp_each;

pub(super) static CALL: Signature =
    Signature { name: "softmax", parameters: &[Parameter::dense("x")], build };

fn build(site: CallSite) -> Built {
    if site.width("x") == 1 {
        return refuse("act", "a softmax of one number is always 1; use size=2, or a sigmoid");
    }
    site.layer_of_x(Softmax, true)
}

#[derive(Clone)]
struct Softmax;

impl Op for Softmax {
    fn forward(&mut self, layer: &LayerContext, out: &mut [f32]) {
        layer.blocks(out, 8 * layer.width() + 16, |rows, out| {
            softmax(layer.input_rows(0, &rows), layer.width(), out)
        });
    }

    fn backward(
        &mut self,
        layer: &LayerContext,
        out: &[f32],
        gradient: &mut [f32],
        writer: &mut GradientWriter,
    ) {
        let width = layer.width();
        writer.input(0, |to| {
            layer.each_row(to, 4 * width, |at, to| {
                let (p, gradient) = (row(out, at, width), row(gradient, at, width));
                let mean = dot(p, gradient);
                to.iter_mut()
                    .zip(p.iter().zip(gradient))
                    .for_each(|(to, (p, gradient))| *to = p * (gradient - mean));
            });
        });
    }
}

fn softmax(logits: &[f32], width: usize, out: &mut [f32]) {
    for (logits, out) in logits.chunks_exact(width).zip(out.chunks_exact_mut(width)) {
        let largest = largest(logits);
        out.iter_mut().zip(logits).for_each(|(out, logit)| *out = logit - largest);
    }
    exp_each(out);
    for out in out.chunks_exact_mut(width) {
        let total = sum(out);
        out.iter_mut().for_each(|out| *out /= total);
    }
}

/// In eight lanes, so that a long row vectorises.
pub(super) fn largest(values: &[f32]) -> f32 {
    let larger = |a: f32, b: f32| if b > a { b } else { a };
    let (blocks, rest) = values.as_chunks::<8>();
    let lanes = blocks.iter().copied().reduce(|a, b| std::array::from_fn(|lane| larger(a[lane], b[lane])));
    lanes.iter().flatten().chain(rest).copied().fold(f32::NEG_INFINITY, larger)
}
