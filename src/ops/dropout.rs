//! `dropout(x, rate=)`: in training, zeroes each item with chance `rate` and scales up the rest.

use std::ops::Range;

use super::node::Layer;
use super::op::{Mode, Op, Sinks, Step};
use super::signature::{ArgumentKind, Bounds, Parameter, Signature};
use super::site::{Built, CallSite};
use crate::math::{hash, random};

pub(super) static CALL: Signature = Signature {
    name: "dropout",
    parameters: &[Parameter::dense("x"), Parameter::new("rate", ArgumentKind::Number(Bounds::BelowOne))],
    build,
};

/// One 64-bit draw decides four items, so the rate is rounded down to a multiple of 1/65536.
const LEVELS: f32 = 65536.0;

fn build(site: CallSite) -> Built {
    let threshold = (site.number("rate") * LEVELS) as u16;
    let op = Dropout { threshold, scale: LEVELS / (LEVELS - f32::from(threshold)) };
    let layer = Layer::new(site.width("x"), vec![site.node("x")], op);
    site.layer(layer)
}

#[derive(Clone)]
struct Dropout {
    threshold: u16,
    scale: f32,
}

impl Op for Dropout {
    fn forward(&mut self, step: &Step, out: &mut [f32]) {
        step.blocks(out, 4 * step.width(), |rows, out| self.mask(step, rows, step.input(0), out));
    }

    fn backward(&mut self, step: &Step, _out: &[f32], gradient: &mut [f32], sinks: &mut Sinks) {
        sinks
            .input(0, |to| step.blocks(to, 4 * step.width(), |rows, to| self.mask(step, rows, gradient, to)));
    }
}

impl Dropout {
    /// The mask is drawn again on the way back, which is cheaper than keeping it.
    fn mask(&self, step: &Step, rows: Range<usize>, whole: &[f32], to: &mut [f32]) {
        let width = step.width();
        let from = &whole[rows.start * width..rows.end * width];
        let Mode::Train { seed, step: number, trainer } = step.mode else { return to.copy_from_slice(from) };
        let stream = [seed, number, trainer as u64].into_iter().fold(step.wiring.stream, hash::combine);
        let factors = [0.0, self.scale];
        for (row, (from, to)) in rows.zip(from.chunks_exact(width).zip(to.chunks_exact_mut(width))) {
            let first_draw = row * width.div_ceil(4);
            for (draw, (from, to)) in from.chunks(4).zip(to.chunks_mut(4)).enumerate() {
                let bits = random::bits(stream, (first_draw + draw) as u64);
                for (item, (from, to)) in from.iter().zip(to).enumerate() {
                    *to = from * factors[usize::from((bits >> (16 * item)) as u16 >= self.threshold)];
                }
            }
        }
    }
}
