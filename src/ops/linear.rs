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
    let op = Linear(Pooling { dim: size, column_stride: 0 });
    site.layer(Layer::new(size, Vec::new(), op).with_table(table).with_tensors(vec![bias]))
}

struct Linear(Pooling);

impl Op for Linear {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        out.iter_mut().zip(layer.tensor(BIAS).iter().cycle()).for_each(|(out, &bias)| *out = bias);
        self.0.add(layer, out);
    }

    fn tensor_gradient<'a>(&self, result: &LayerResult<'a>, _: usize) -> Option<TensorGradient<'a>> {
        Some(TensorGradient::BlockedRowSum(result.gradient_matrix()))
    }

    fn scatter(&self, result: &LayerResult, ids: Occurrences, keys: KeyGradients) {
        self.0.scatter(result, ids, keys);
    }
}
