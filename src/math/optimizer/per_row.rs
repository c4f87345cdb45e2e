//! AdaGrad with one sum of squares for a whole row of a table.

use super::rules::{Optimizer, Rule, Update};
use crate::math::with_avx2;

/// A row's squares are added into this many sums in turn, and those by halves: an order that vectorizes.
const SUMS: usize = 8;

impl Optimizer {
    /// How many floats of state a table's row of `dim` weights has.
    pub(crate) fn row_state_len(&self, dim: usize) -> usize {
        if let Rule::AdaGradPerRow { .. } = self.rule { 1 } else { dim * self.slots() }
    }

    /// The same for a tensor, which has no rows.
    pub(crate) fn per_weight(self) -> Self {
        match self.rule {
            Rule::AdaGradPerRow { epsilon } => Self { rule: Rule::AdaGrad { epsilon }, ..self },
            _ => self,
        }
    }
}

impl Update {
    /// Like `dense`, for rows of a table that lie end to end, with their state as `row_state_len` has it.
    #[must_use]
    pub(crate) fn rows(
        &self,
        dim: usize,
        weights: &mut [f32],
        state: [&mut [f32]; 2],
        gradients: &[f32],
    ) -> bool {
        let (Rule::AdaGradPerRow { epsilon }, 2..) = (self.optimizer.rule, dim) else {
            return self.dense(weights, state, gradients);
        };
        let ([sums, _], mut next, mut finite) = (state, vec![0.0; dim], true);
        with_avx2(
            #[inline(always)]
            || {
                for ((weights, sum), gradients) in
                    weights.chunks_exact_mut(dim).zip(sums).zip(gradients.chunks_exact(dim))
                {
                    finite &= self.one_row(weights, sum, gradients, epsilon, &mut next);
                }
            },
        );
        finite
    }

    /// A row with anything that is not finite stays as it was.
    #[inline(always)]
    fn one_row(
        &self,
        weights: &mut [f32],
        sum: &mut f32,
        gradients: &[f32],
        epsilon: f32,
        next: &mut [f32],
    ) -> bool {
        let (clip, mut finite) = (self.optimizer.clip.unwrap_or(f32::INFINITY), true);
        for ((next, &weight), &gradient) in next.iter_mut().zip(&*weights).zip(gradients) {
            let gradient = gradient * self.scale;
            finite &= gradient.is_finite();
            *next = gradient.max(-clip).min(clip) + self.optimizer.l2 * weight;
        }
        let ((groups, rest), mut sums) = (next.as_chunks::<SUMS>(), [0.0; SUMS]);
        for group in groups {
            for lane in 0..SUMS {
                sums[lane] += group[lane] * group[lane];
            }
        }
        let [a, b, c, d, e, f, g, h] = sums;
        let squares = rest.iter().fold(((a + e) + (c + g)) + ((b + f) + (d + h)), |sum, it| sum + it * it);
        let next_sum = *sum + squares / weights.len() as f32;
        let root = next_sum.sqrt() + epsilon.max(f32::MIN_POSITIVE);
        for (next, &weight) in next.iter_mut().zip(&*weights) {
            *next = weight - self.rate * *next / root - self.shrink * weight;
            finite &= next.is_finite();
        }
        if finite && next_sum.is_finite() {
            crate::math::copy_row(next, weights);
            *sum = next_sum;
        }
        finite && next_sum.is_finite()
    }
}
