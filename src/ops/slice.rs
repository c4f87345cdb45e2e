//! `slice(x, start, size)`: `size` items of each row, from number `start` on. The first is number 0.

use super::prelude::*;
use crate::math::copy_row;

pub(super) static CALL: Signature = Signature {
    name: "slice",
    parameters: &[
        Parameter::vectors("x"),
        Parameter::new("start", ArgumentKind::Whole(0, MAX_WIDTH as u64)),
        Parameter::width("size"),
    ],
    build,
};

fn build(site: CallSite) -> Built {
    let (x, start, size) = (site.node("x"), site.size("start"), site.size("size"));
    if start + size > site.width("x") {
        let (last, sized) = (start + size - 1, site.sized(x));
        return refuse(
            "size",
            format!("this takes the items {start} to {last}, counted from 0, but {sized}"),
        );
    }
    let are_probabilities = site.may_be_probabilities(&[x]);
    site.layer(Layer::new(size, vec![x], Slice { start }).probability_if(are_probabilities))
}

struct Slice {
    start: usize,
}

impl Op for Slice {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        for (at, out) in rows_mut(out, layer.width()) {
            copy_row(&row(layer.input(0), at, layer.input_width(0))[self.start..][..out.len()], out);
        }
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        inputs.write(0, |to| {
            to.fill(0.0);
            for (at, to) in rows_mut(to, layer.input_width(0)) {
                copy_row(row(gradient, at, layer.width()), &mut to[self.start..][..layer.width()]);
            }
        });
    }
}
