//! `layer_norm(x)`: each row brought to mean 0 and variance 1, then a learned gain and bias.

use super::prelude::*;
use crate::math::gemm::Matrix;

pub(super) static CALL: Signature =
    Signature { name: "layer_norm", parameters: &[Parameter::vectors("x"), SHARE], build };

const EPSILON: f32 = 1e-5;
const GAIN: usize = 0;
const BIAS: usize = 1;

fn build(mut site: CallSite) -> Built {
    let (width, owner) = (site.width("x"), site.owner("share"));
    let gain = site.tensor(&owner, "gain", &[width], Init::Constant(1.0))?;
    let bias = site.tensor(&owner, "bias", &[width], Init::Constant(0.0))?;
    let layer = Layer::new(width, vec![site.node("x")], LayerNorm { width });
    site.layer(layer.with_tensors(vec![gain, bias]))
}

struct LayerNorm {
    width: usize,
}

impl Op for LayerNorm {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], saved: &mut [f32]) {
        let width = self.width;
        for ((at, out), saved) in rows_mut(out, width).zip(saved.chunks_exact_mut(width + 1)) {
            let x = row(layer.input(0), at, width);
            let mean = sum(x) / width as f32;
            let variance = sum_pairs(x, x, |x, _| (x - mean) * (x - mean)) / width as f32;
            let inverse = 1.0 / (variance + EPSILON).sqrt();
            combine(&mut saved[..width], x, |_, x| (x - mean) * inverse);
            saved[width] = inverse;
            let weights = layer.tensor(GAIN).iter().zip(layer.tensor(BIAS));
            for ((out, standard), (gain, bias)) in out.iter_mut().zip(saved).zip(weights) {
                *out = *standard * gain + bias;
            }
        }
    }

    fn backward(
        &self,
        layer: &LayerRows,
        gradient: &mut [f32],
        saved: &mut [f32],
        inputs: &mut InputGradients,
    ) {
        let width = self.width;
        inputs.write(0, |to| {
            for (at, to) in rows_mut(to, width) {
                let (standard, inverse) = row(saved, at, width + 1).split_at(width);
                to.copy_from_slice(row(gradient, at, width));
                combine(to, layer.tensor(GAIN), |gradient, gain| gradient * gain);
                let (mean, along) = (sum(to) / width as f32, dot(to, standard) / width as f32);
                combine(to, standard, |gradient, standard| (gradient - mean - standard * along) * inverse[0]);
            }
        });
        for (at, saved) in rows_mut(saved, width + 1) {
            combine(&mut saved[..width], row(gradient, at, width), |standard, gradient| gradient * standard);
        }
    }

    fn tensor_gradient<'a>(&self, result: &LayerResult<'a>, tensor: usize) -> Option<TensorGradient<'a>> {
        Some(TensorGradient::BlockedRowSum(match tensor {
            GAIN => Matrix::new(result.saved, result.layer.len(), self.width + 1).columns(0..self.width),
            _ => result.gradient_matrix(),
        }))
    }

    /// A row's standardised items, which `backward` multiplies by their gradients, then the inverse of its deviation.
    fn saved_width(&self, _: usize) -> usize {
        self.width + 1
    }
}
