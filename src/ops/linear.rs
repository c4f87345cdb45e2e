//! `linear(ids)`: a bias plus one weight for each id. With `size=`, that many such sums.

use super::pooling::Pooling;
use super::prelude::*;
use super::table::{self, MAX_DIM};

pub(super) static CALL: Signature = Signature {
    name: "linear",
    parameters: &table::parameters(
        Parameter::new("size", ArgumentKind::Whole(1, MAX_DIM)).or(Fallback::Whole(1)),
    ),
    build,
};

const BIAS: usize = 0;

fn build(mut site: CallSite) -> Built {
    let size = site.size("size");
    site.total_width("ids", 1)?;
    let table = table::declare(&mut site, size, 0.0)?;
    let bias = site.tensor(&table.table.name, "bias", &[size], Init::Constant(0.0))?;
    let op = Linear { pooling: Pooling { dim: size, column_stride: 0 }, partials: Vec::new() };
    site.layer(Layer::new(size, Vec::new(), op).with_table(table).with_tensors(vec![bias]))
}

#[derive(Clone)]
struct Linear {
    pooling: Pooling,
    partials: Vec<f32>,
}

impl Op for Linear {
    fn forward(&mut self, layer: &LayerContext, out: &mut [f32]) {
        let (size, bias) = (layer.width(), layer.tensor(BIAS));
        layer.blocks(out, layer.ids_per_row() * (size + 3), |rows, out| {
            out.iter_mut().zip(bias.iter().cycle()).for_each(|(out, &bias)| *out = bias);
            self.pooling.add(layer, rows, out);
        });
    }

    fn backward(
        &mut self,
        layer: &LayerContext,
        _out: &[f32],
        gradient: &mut [f32],
        writer: &mut GradientWriter,
    ) {
        writer.tensor(BIAS, |to| layer.sum_columns(&mut self.partials, to, gradient));
    }

    fn scatter(&self, layer: &LayerContext, gradient: &[f32], occurrences: Occurrences, keys: KeyGradients) {
        self.pooling.scatter(layer, gradient, occurrences, keys);
    }
}
