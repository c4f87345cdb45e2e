//! How the learning rate changes with the step, and how weights shrink with it.

use std::f64::consts::FRAC_PI_2;

wire::record! {
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub(crate) struct Schedule {
        pub warmup_steps: u64,
        pub decay: Decay,
        /// They follow the warm-up.
        pub decay_steps: u64,
        /// A step takes this share of a weight, times its rate, whatever the gradient is.
        pub weight_decay: f32,
    }
}

wire::choice! {
    /// How the rate falls to zero.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub(crate) enum Decay {
        0 => None,
        1 => Linear,
        2 => Cosine,
    }
}

impl Schedule {
    pub(crate) const NONE: Self =
        Self { warmup_steps: 0, decay: Decay::None, decay_steps: 0, weight_decay: 0.0 };

    /// The share of `lr` in update number `step`, counted from 1.
    pub(super) fn share(&self, step: u64) -> f64 {
        if step < self.warmup_steps {
            return step as f64 / self.warmup_steps as f64;
        }
        let done = (step - self.warmup_steps).saturating_sub(1);
        let left = self.decay_steps.saturating_sub(done) as f64 / self.decay_steps.max(1) as f64;
        match self.decay {
            Decay::None => 1.0,
            Decay::Linear => left,
            Decay::Cosine => sine(FRAC_PI_2 * left) * sine(FRAC_PI_2 * left),
        }
    }
}

/// For angles up to π/2, by its series, since the system's differs in its last bits.
fn sine(angle: f64) -> f64 {
    angle
        * (1..=11).rfold(1.0, |rest, term| 1.0 - rest * angle * angle / f64::from(2 * term * (2 * term + 1)))
}
