//! `softmax(x)`: each row's exponentials, scaled to add up to 1.

use super::prelude::*;
use crate::math::exp_each;

pub(super) static CALL: Signature =
    Signature { name: "softmax", parameters: &[Parameter::vectors("x")], build };

fn build(site: CallSite) -> Built {
    if site.width("x") == 1 {
        return refuse("act", "a softmax of one number is always 1; use size=2, or a sigmoid");
    }
    site.probabilities_of_x(Softmax)
}

struct Softmax;

impl Op for Softmax {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        let width = layer.width();
        for (logits, out) in layer.input(0).chunks_exact(width).zip(out.chunks_exact_mut(width)) {
            let largest = largest(logits);
            out.iter_mut().zip(logits).for_each(|(out, logit)| *out = logit - largest);
        }
        exp_each(out);
        for out in out.chunks_exact_mut(width) {
            let total = sum(out);
            out.iter_mut().for_each(|out| *out /= total);
        }
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        let width = layer.width();
        inputs.write(0, |to| {
            for (at, to) in rows_mut(to, width) {
                let (p, gradient) = (row(layer.output(), at, width), row(gradient, at, width));
                let mean = dot(p, gradient);
                for (to, (p, gradient)) in to.iter_mut().zip(p.iter().zip(gradient)) {
                    *to = p * (gradient - mean);
                }
            }
        });
    }
}

/// Turns one row's logits, times `scale`, into their softmax.
pub(super) fn to_shares(logits: &mut [f32], scale: f32) {
    let largest = largest(logits);
    logits.iter_mut().for_each(|logit| *logit = scale * (*logit - largest));
    exp_each(logits);
    let inverse = 1.0 / sum(logits);
    logits.iter_mut().for_each(|share| *share *= inverse);
}

/// Turns the gradients of those `shares` into the logits'.
pub(super) fn derive_shares(shares: &[f32], scale: f32, gradients: &mut [f32]) {
    let mean = dot(shares, gradients);
    combine(gradients, shares, |gradient, share| scale * share * (gradient - mean));
}

/// In eight lanes, so that a long row vectorises.
#[inline(always)]
pub(super) fn largest(values: &[f32]) -> f32 {
    let larger = |a: f32, b: f32| if b > a { b } else { a };
    let (blocks, rest) = values.as_chunks::<8>();
    let mut lanes = [f32::NEG_INFINITY; 8];
    for block in blocks {
        for lane in 0..8 {
            lanes[lane] = larger(lanes[lane], block[lane]);
        }
    }
    lanes.iter().chain(rest).copied().fold(f32::NEG_INFINITY, larger)
}
