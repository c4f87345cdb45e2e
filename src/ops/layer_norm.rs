//! `layer_norm(x)`: each row brought to mean 0 and variance 1, then a learned gain and bias.

use super::prelude::*;

pub(super) static CALL: Signature =
    Signature { name: "layer_norm", parameters: &[Parameter::dense("x"), SHARE], build };

const EPSILON: f32 = 1e-5;
const GAIN: usize = 0;
const BIAS: usize = 1;

fn build(mut site: CallSite) -> Built {
    let (width, owner) = (site.width("x"), site.owner("share"));
    let gain = site.tensor(&owner, "gain", &[width], Init::Constant(1.0))?;
    let bias = site.tensor(&owner, "bias", &[width], Init::Constant(0.0))?;
    let layer = Layer::new(width, vec![site.node("x")], LayerNorm::default());
    site.layer(layer.with_tensors(vec![gain, bias]))
}

#[derive(Clone, Default)]
struct LayerNorm {
    /// For each row, its standardised items, then the inverse of its deviation.
    standard: Vec<f32>,
    partials: Vec<f32>,
}

impl Op for LayerNorm {
    fn forward(&mut self, layer: &LayerContext, out: &mut [f32]) {
        let width = layer.width();
        self.standard.resize(layer.rows() * (width + 1), 0.0);
        layer.each_row(&mut self.standard, 4 * width, |at, standard| {
            let x = row(layer.input(0), at, width);
            let mean = sum(x) / width as f32;
            let variance = sum_pairs(x, x, |x, _| (x - mean) * (x - mean)) / width as f32;
            let inverse = 1.0 / (variance + EPSILON).sqrt();
            combine(&mut standard[..width], x, |_, x| (x - mean) * inverse);
            standard[width] = inverse;
        });
        layer.each_row(out, 2 * width, |at, out| {
            let weights = layer.tensor(GAIN).iter().zip(layer.tensor(BIAS));
            for ((out, standard), (gain, bias)) in
                out.iter_mut().zip(row(&self.standard, at, width + 1)).zip(weights)
            {
                *out = standard * gain + bias;
            }
        });
    }

    fn backward(
        &mut self,
        layer: &LayerContext,
        _out: &[f32],
        gradient: &mut [f32],
        writer: &mut GradientWriter,
    ) {
        let width = layer.width();
        let standard = |at| row(&self.standard, at, width + 1).split_at(width);
        writer.tensor(BIAS, |to| layer.sum_columns(&mut self.partials, to, gradient));
        writer.tensor(GAIN, |to| {
            layer.sum_rows(&mut self.partials, to, |rows, sums| {
                for at in rows {
                    let terms = row(gradient, at, width).iter().zip(standard(at).0);
                    sums.iter_mut()
                        .zip(terms)
                        .for_each(|(sum, (gradient, standard))| *sum += gradient * standard);
                }
            });
        });
        writer.input(0, |to| {
            layer.each_row(to, 6 * width, |at, to| {
                let (standard, inverse) = standard(at);
                to.copy_from_slice(row(gradient, at, width));
                combine(to, layer.tensor(GAIN), |gradient, gain| gradient * gain);
                let (mean, along) = (sum(to) / width as f32, dot(to, standard) / width as f32);
                combine(to, standard, |gradient, standard| (gradient - mean - standard * along) * inverse[0]);
            });
        });
    }
}
