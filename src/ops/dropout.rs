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
const BLOCK_ITEMS: usize = 64;

fn build(site: CallSite) -> Built {
    let threshold = (site.number("rate") * LEVELS) as u16;
    let op = Dropout { threshold, scale: LEVELS / (LEVELS - f32::from(threshold)) };
    site.layer_of_x(op)
}

#[derive(Clone, Copy)]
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
        let (Self { threshold, scale }, width) = (*self, layer.width());
        let Mode::Train { seed, step, trainer, .. } = layer.shared.mode else {
            return to.copy_from_slice(from);
        };
        let draws = [seed, step, trainer as u64].into_iter().fold(layer.plan.seed, hash::combine);
        for (vector, (from, to)) in
            layer.vectors().zip(from.chunks_exact(width).zip(to.chunks_exact_mut(width)))
        {
            let mut draw = (vector * width.div_ceil(4)) as u64;
            // A block's draws come first, so that the loop over its items vectorises.
            for (from, to) in from.chunks(BLOCK_ITEMS).zip(to.chunks_mut(BLOCK_ITEMS)) {
                let mut levels = [[0; 4]; BLOCK_ITEMS / 4];
                for levels in &mut levels[..from.len().div_ceil(4)] {
                    let bits = random::bits(draws, draw);
                    *levels = [bits as u16, (bits >> 16) as u16, (bits >> 32) as u16, (bits >> 48) as u16];
                    draw += 1;
                }
                for ((to, from), &level) in to.iter_mut().zip(from).zip(levels.as_flattened()) {
                    *to = from * if level >= threshold { scale } else { 0.0 };
                }
            }
        }
    }
}
