//! The update formulas.

use super::{Rule, Update};
use crate::math::Kernel;

pub(super) fn apply(
    _: Kernel,
    update: &Update,
    weights: &mut [f32],
    mut state: [&mut [f32]; 2],
    gradients: &[f32],
) -> bool {
    let (optimizer, rate, mut finite) = (update.optimizer, update.rate, true);
    let clip = optimizer.clip.unwrap_or(f32::INFINITY);
    for (index, (weight, &raw)) in weights.iter_mut().zip(gradients).enumerate() {
        let [a, b] = [0, 1].map(|slot| if slot < optimizer.slots() { state[slot][index] } else { 0.0 });
        let clipped = (raw * update.scale).max(-clip).min(clip);
        let (w, g) = (*weight, clipped + optimizer.l2 * *weight);
        let new = match optimizer.rule {
            Rule::Sgd => [w - rate * g, a, b],
            Rule::AdaGrad { epsilon } => [w - rate * g / ((a + g * g).sqrt() + epsilon), a + g * g, b],
            Rule::Adam { beta1, beta2, epsilon } => {
                let (m, v) = (beta1 * a + (1.0 - beta1) * g, beta2 * b + (1.0 - beta2) * g * g);
                [w - rate * m / (v.sqrt() * update.root_correction + epsilon), m, v]
            }
            Rule::Ftrl { beta, l1 } => {
                let n = b + clipped * clipped;
                let z = a + clipped - (n.sqrt() - b.sqrt()) * rate * w;
                let shrunk = (l1.copysign(z) - z) / ((beta + n.sqrt()) * rate + optimizer.l2);
                [if z.abs() > l1 { shrunk } else { 0.0 }, z, n]
            }
        };
        if raw.is_finite() && new.iter().all(|value| value.is_finite()) {
            *weight = new[0];
            (0..optimizer.slots()).for_each(|slot| state[slot][index] = new[1 + slot]);
        } else {
            finite = false;
        }
    }
    finite
}
