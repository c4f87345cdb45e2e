//! `dropout(x, rate=)`: in training, zeroes each item with chance `rate` and scales up the rest.

use super::prelude::*;
use crate::math::{hash, random};

pub(super) static CALL: Signature = Signature {
    name: "dropout",
    parameters: &[Parameter::vectors("x"), Parameter::new("rate", ArgumentKind::Number(Bounds::BelowOne))],
    build,
};

/// One 64-bit draw decides four items, so the rate is rounded down to a multiple of 1/65536.
const LEVELS: f32 = 65536.0;

fn build(site: CallSite) -> Built {
    let threshold = (site.number("rate") * LEVELS) as u16;
    let op = Dropout { threshold, scale: LEVELS / (LEVELS - f32::from(threshold)) };
    site.layer_of_x(op)
}

struct Dropout {
    threshold: u16,
    scale: f32,
}

impl Op for Dropout {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        self.mask(layer, layer.input(0), out);
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        inputs.write(0, |to| self.mask(layer, gradient, to));
    }
}

impl Dropout {
    /// The mask is drawn again on the way back, which is cheaper than keeping it.
    fn mask(&self, layer: &LayerRows, from: &[f32], to: &mut [f32]) {
        let width = layer.width();
        let Mode::Train { seed, step, trainer } = layer.shared.mode else { return to.copy_from_slice(from) };
        let draws = [seed, step, trainer as u64].into_iter().fold(layer.plan.seed, hash::combine);
        let factors = [0.0, self.scale];
        for (row, (from, to)) in layer.vectors().zip(from.chunks_exact(width).zip(to.chunks_exact_mut(width)))
        {
            let first_draw = row * width.div_ceil(4);
            for (draw, (from, to)) in from.chunks(4).zip(to.chunks_mut(4)).enumerate() {
                let bits = random::bits(draws, (first_draw + draw) as u64);
                for (item, (from, to)) in from.iter().zip(to).enumerate() {
                    *to = from * factors[usize::from((bits >> (16 * item)) as u16 >= self.threshold)];
                }
            }
        }
    }
}
