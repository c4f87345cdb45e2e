//! `piecewise_linear(x, edges=)`: for each range between two edges, how far a number has come through it.
//! An `fc` over these is a broken line in each number, as in Gorishniy et al., "On Embeddings for Numerical Features".

use super::prelude::*;
use super::site::checked_width;
use crate::data::{NumberInput, transform};

pub(super) static CALL: Signature = Signature {
    name: "piecewise_linear",
    parameters: &[
        Parameter::dense("x"),
        Parameter::new("edges", ArgumentKind::Number(Bounds::Any)).count(Count::Lists),
    ],
    build,
};

fn build(site: CallSite) -> Built {
    let (input, lists) = (&site.nodes[site.node("x")], site.get("edges").items());
    let NodeKind::Numbers(NumberInput::Numbers(numbers)) = &input.kind else {
        return refuse("x", format!("x must be a numbers(...) input, but `{}` is not", input.name));
    };
    if lists.len() != input.width() {
        let (width, lists) = (input.width(), lists.len());
        return refuse("edges", format!("give a list of edges for each of the {width} numbers, not {lists}"));
    }
    let mut op = PiecewiseLinear::default();
    for (at, edges) in lists.iter().map(Value::numbers).enumerate() {
        if edges.len() < 2 || !edges.is_sorted_by(|one, next| one < next) {
            return refuse("edges", format!("list {} needs two edges or more, and they must rise", at + 1));
        }
        // As a cell is read, so that a number on an edge ends its range exactly.
        let scale = (*numbers.mean.get(at).unwrap_or(&0.0), *numbers.std.get(at).unwrap_or(&1.0));
        let as_read = |edge: f64| transform(edge, numbers.log1p, scale);
        op.ranges.push(edges.len() - 1);
        for pair in edges.windows(2) {
            let (start, slope) = (as_read(pair[0]), (as_read(pair[1]) - as_read(pair[0])).recip());
            // Two edges may be one number in f32.
            let (start, slope) =
                if start.is_finite() && slope.is_finite() { (start, slope) } else { (0.0, 0.0) };
            op.starts.push(start);
            op.slopes.push(slope);
            op.at_zero.push(progress(0.0, start, slope));
        }
    }
    let layer = Layer::new(checked_width(op.starts.len(), 1)?, vec![site.node("x")], op);
    site.layer(layer)
}

#[derive(Default)]
struct PiecewiseLinear {
    /// How many each number has.
    ranges: Vec<usize>,
    starts: Vec<f32>,
    slopes: Vec<f32>,
    /// Subtracted, so that an empty cell or a usual number gives zeros. Inputs far from zero make training noisy.
    at_zero: Vec<f32>,
}

fn progress(number: f32, start: f32, slope: f32) -> f32 {
    ((number - start) * slope).clamp(0.0, 1.0)
}

impl Op for PiecewiseLinear {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        for (index, out) in rows_mut(out, layer.width()) {
            let mut start = 0;
            for (&number, &ranges) in row(layer.input(0), index, self.ranges.len()).iter().zip(&self.ranges) {
                out[start..start + ranges].fill(number);
                start += ranges;
            }
            let ranges = self.starts.iter().zip(&self.slopes).zip(&self.at_zero);
            for (out, ((&start, &slope), at_zero)) in out.iter_mut().zip(ranges) {
                *out = progress(*out, start, slope) - at_zero;
            }
        }
    }

    fn passes_gradients(&self) -> bool {
        false
    }
}
