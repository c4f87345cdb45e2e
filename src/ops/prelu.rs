//! `prelu(x)`: each item, times a learned slope where it is negative.

use super::prelude::*;
use crate::math::gemm::Matrix;

pub(super) static CALL: Signature =
    Signature { name: "prelu", parameters: &[Parameter::vectors("x"), SHARE], build };

const FIRST_SLOPE: f32 = 0.25;

fn build(mut site: CallSite) -> Built {
    let (width, owner) = (site.width("x"), site.owner("share"));
    let slope = site.tensor(&owner, "slope", &[width], Init::Constant(FIRST_SLOPE))?;
    let layer = Layer::new(width, vec![site.node("x")], Prelu { width });
    site.layer(layer.with_tensors(vec![slope]))
}

struct Prelu {
    width: usize,
}

impl Prelu {
    /// Sets `out` to `values`, times the slope where the input is not positive.
    fn scale(&self, layer: &LayerRows, values: &[f32], out: &mut [f32]) {
        for (at, out) in rows_mut(out, self.width) {
            let factors = row(layer.input(0), at, self.width).iter().zip(layer.tensor(0));
            for ((out, value), (&x, &slope)) in out.iter_mut().zip(row(values, at, self.width)).zip(factors) {
                *out = value * if x > 0.0 { 1.0 } else { slope };
            }
        }
    }
}

impl Op for Prelu {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        self.scale(layer, layer.input(0), out);
    }

    fn backward(
        &self,
        layer: &LayerRows,
        gradient: &mut [f32],
        saved: &mut [f32],
        inputs: &mut InputGradients,
    ) {
        inputs.write(0, |to| self.scale(layer, gradient, to));
        for ((saved, gradient), &x) in saved.iter_mut().zip(&*gradient).zip(layer.input(0)) {
            *saved = gradient * if x > 0.0 { 0.0 } else { x };
        }
    }

    fn tensor_gradient<'a>(&self, result: &LayerResult<'a>, _: usize) -> Option<TensorGradient<'a>> {
        Some(TensorGradient::BlockedRowSum(Matrix::new(result.saved, result.layer.len(), self.width)))
    }

    /// The row's part in the gradient of the slopes.
    fn saved_width(&self, _: usize) -> usize {
        self.width
    }
}
