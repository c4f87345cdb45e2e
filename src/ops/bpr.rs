//! `bpr(positive, negative)`: −ln sigmoid(positive − negative), the loss of Bayesian personalised ranking.

use super::prelude::*;
use crate::math::exp_each;
use crate::math::scalar::log1p;

pub(super) static CALL: Signature = Signature {
    name: "bpr",
    parameters: &[Parameter::dense("positive"), Parameter::dense("negative"), WEIGHT],
    build,
};

fn build(site: CallSite) -> Built {
    site.require_one_number("positive")?;
    site.require_one_number("negative")?;
    let layer = Layer::loss(vec![site.node("positive"), site.node("negative")], Bpr);
    site.layer(layer)
}

struct Bpr;

impl Op for Bpr {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], saved: &mut [f32]) {
        saved.iter_mut().zip(margins(layer)).for_each(|(saved, margin)| *saved = -margin.abs());
        exp_each(saved);
        for ((out, &odds), margin) in out.iter_mut().zip(&*saved).zip(margins(layer)) {
            *out = log1p(odds) - if margin > 0.0 { 0.0 } else { margin };
        }
    }

    fn backward(
        &self,
        layer: &LayerRows,
        gradient: &mut [f32],
        saved: &mut [f32],
        inputs: &mut InputGradients,
    ) {
        for ((gradient, &odds), margin) in gradient.iter_mut().zip(&*saved).zip(margins(layer)) {
            *gradient *= if margin > 0.0 { odds } else { 1.0 } / (1.0 + odds);
        }
        inputs.write(0, |to| set_scaled(to, -1.0, gradient));
        inputs.write(1, |to| to.copy_from_slice(gradient));
    }

    /// The odds of the less likely order, e^−|margin|, which cannot overflow.
    fn saved_width(&self, _: usize) -> usize {
        1
    }
}

fn margins<'a>(layer: &LayerRows<'a>) -> impl Iterator<Item = f32> + use<'a> {
    layer.input(0).iter().zip(layer.input(1)).map(|(positive, negative)| positive - negative)
}
